"""Facts about a log call that `logging` would be slow to find: its record's frame, and its task."""

import logging
import sys
from types import FrameType
from typing import Any

STANDARD_LOGGERS = (logging.Logger, logging.RootLogger)  # a subclass may have its own way to log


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
