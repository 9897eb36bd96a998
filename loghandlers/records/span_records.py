"""Makes the log record of a span. A span that repeats gets a copy of its first record, with a new time.

In a loop, the constructor of a record finds the same file, thread and process each time. A copy spares that
work, and so pays for a part of storing the span for `status`. Where a program has its own way to make
records, such as a record factory, each record is made that way.
"""

import logging
import os
import sys
import threading
import time
from types import CodeType, FrameType, MethodType
from typing import Any

from loghandlers.records.rows import STANDARD

_MOST_KEPT = 1024
_LOGGING = vars(logging)  # the globals of a method that no program has replaced

# The attributes of first records, by all that they depend on. The code is kept so that its id is not reused.
_first_records: dict[tuple[object, ...], tuple[dict[str, Any], CodeType]] = {}

if hasattr(os, "register_at_fork"):  # cheaper than asking for the process's id each time
    os.register_at_fork(after_in_child=_first_records.clear)


def span_record(caller: FrameType, logger: logging.Logger, level: int, name: Any) -> logging.LogRecord:
    """Return the record that `logger.makeRecord` would make for a span in the frame `caller`."""
    method = logger.makeRecord
    if (
        type(name) is not str
        or not (type(method) is MethodType and getattr(method.__func__, "__globals__", None) is _LOGGING)
        or logging.getLogRecordFactory() is not logging.LogRecord
        or ("asyncio" in sys.modules and current_task())  # from Python 3.12 on, a record names its task
    ):
        return new_record(caller, logger, level, name)

    multiprocessing = sys.modules.get("multiprocessing")
    key = (
        name, logger.name, level, logging.getLevelName(level),
        id(caller.f_code), caller.f_lasti,
        threading.get_ident(), threading.current_thread().name,
        multiprocessing and multiprocessing.current_process().name,
    )  # fmt: skip
    if kept := _first_records.get(key):
        first, _ = kept
        record: logging.LogRecord = object.__new__(logging.LogRecord)
        record.__dict__ = attributes = first.copy()
        attributes["created"] = now = time.time()
        attributes["msecs"] = now % 1 * 1000 // 1
        attributes["relativeCreated"] += (now - first["created"]) * 1000
        return record

    record = new_record(caller, logger, level, name)
    if STANDARD.issuperset(vars(record)):  # any other attribute may differ from call to call
        if len(_first_records) >= _MOST_KEPT:
            _first_records.clear()
        _first_records[key] = dict(vars(record).items()), caller.f_code  # a new dict is quicker to copy
    return record


def new_record(
    caller: FrameType, logger: logging.Logger, level: int, message: object, args: Any = ()
) -> logging.LogRecord:
    """Make the record of a call in the frame `caller`, which spares `logging` its search for that frame."""
    code, line = caller.f_code, caller.f_lineno
    return logger.makeRecord(logger.name, level, code.co_filename, line, message, args, None, code.co_name)


def current_task() -> object:
    """Return the asyncio task that is running, or None."""
    asyncio = sys.modules.get("asyncio")  # a program that has not imported it has no tasks
    find_loop = getattr(asyncio, "_get_running_loop", None)
    return asyncio.current_task() if asyncio and find_loop and find_loop() else None
