"""Logging handlers that many processes can share: CSV rows, Chrome traces, timelines and JSON lines."""

import importlib as _importlib
import typing as _typing

from loghandlers.errors import LogFileError
from loghandlers.handlers.compat import ConcurrentRotatingFileHandler, ConcurrentTimedRotatingFileHandler
from loghandlers.handlers.csv import CSVRowHandler
from loghandlers.handlers.jsonl import JSONLinesHandler
from loghandlers.handlers.timeline import RotatingTimelineHandler
from loghandlers.handlers.trace import TraceEventHandler
from loghandlers.logger import RowLogger, getLogger
from loghandlers.records.rows import as_extra
from loghandlers.records.scope import contextualize

__version__ = "0.2.0"

__all__ = [
    "CSVRowHandler",
    "ConcurrentRotatingFileHandler",
    "ConcurrentTimedRotatingFileHandler",
    "JSONLinesHandler",
    "LogFileError",
    "RotatingTimelineHandler",
    "RowLogger",
    "TraceEventHandler",
    "as_extra",
    "check",
    "compare",
    "contextualize",
    "follow_trace",
    "getLogger",
    "merge_rows",
    "merge_traces",
    "plot",
    "read_curves",
    "read_events",
    "read_frame",
    "read_rows",
    "read_status",
    "remove_rows",
    "start_run",
]

if _typing.TYPE_CHECKING:
    from loghandlers.analysis.api import compare, read_curves, read_frame
    from loghandlers.analysis.plot import plot
    from loghandlers.handlers.follow_trace import follow_trace
    from loghandlers.operations.check import check
    from loghandlers.operations.merge_rows import merge_rows
    from loghandlers.operations.merge_traces import merge_traces
    from loghandlers.operations.remove_rows import remove_rows
    from loghandlers.reading.events import read_events
    from loghandlers.reading.rows import read_rows
    from loghandlers.reading.status import read_status
    from loghandlers.start import start_run
else:
    _MODULES = {
        "check": "operations.check",
        "compare": "analysis.api",
        "follow_trace": "handlers.follow_trace",
        "merge_rows": "operations.merge_rows",
        "merge_traces": "operations.merge_traces",
        "plot": "analysis.plot",
        "read_curves": "analysis.api",
        "read_events": "reading.events",
        "read_frame": "analysis.api",
        "read_rows": "reading.rows",
        "read_status": "reading.status",
        "remove_rows": "operations.remove_rows",
        "start_run": "start",
    }

    def __getattr__(name: str) -> object:
        """Import a name on its first use, since most programs only write."""
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(_importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
