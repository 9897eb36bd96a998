"""Logging handlers that many processes can share: CSV rows, Chrome traces, timelines and JSON lines."""

import importlib as _importlib
import typing as _typing

from loghandlers.errors import LogFileError
from loghandlers.handlers.csv import CSVRowHandler
from loghandlers.handlers.jsonl import JSONLinesHandler
from loghandlers.handlers.timeline import RotatingTimelineHandler
from loghandlers.handlers.trace import TraceEventHandler
from loghandlers.logger import getLogger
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

if _typing.TYPE_CHECKING:
    from loghandlers.operations.check import check
    from loghandlers.operations.follow_trace import follow_trace
    from loghandlers.operations.merge_rows import merge_rows
    from loghandlers.operations.merge_traces import merge_traces
    from loghandlers.operations.read_events import read_events
    from loghandlers.operations.read_rows import read_rows
    from loghandlers.operations.remove_rows import remove_rows
else:

    def __getattr__(name: str) -> object:
        """An operation is imported on first use, from the module of its name. Most programs only write."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(_importlib.import_module(f"{__name__}.operations.{name}"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
