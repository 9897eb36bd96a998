"""Logging handlers that many processes can share: CSV rows, Chrome traces, timelines and JSON lines."""

from loghandlers.errors import LogFileError
from loghandlers.handlers.csv import CSVRowHandler
from loghandlers.handlers.jsonl import JSONLinesHandler
from loghandlers.handlers.timeline import RotatingTimelineHandler
from loghandlers.handlers.trace import TraceEventHandler
from loghandlers.logger import getLogger
from loghandlers.operations.check import check
from loghandlers.operations.follow_trace import follow_trace
from loghandlers.operations.merge_rows import merge_rows
from loghandlers.operations.merge_traces import merge_traces
from loghandlers.operations.read_events import read_events
from loghandlers.operations.read_rows import read_rows
from loghandlers.operations.remove_rows import remove_rows
from loghandlers.records.extras import as_extra

__all__ = [
    "CSVRowHandler",
    "JSONLinesHandler",
    "LogFileError",
    "RotatingTimelineHandler",
    "TraceEventHandler",
    "as_extra",
    "check",
    "follow_trace",
    "getLogger",
    "merge_rows",
    "merge_traces",
    "read_events",
    "read_rows",
    "remove_rows",
]
