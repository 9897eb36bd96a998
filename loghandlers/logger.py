"""An adapter on the ordinary logger: no message needed, any key, bound values and spans."""

import inspect
import logging
import sys
from collections.abc import Mapping, MutableMapping
from contextlib import nullcontext
from typing import Any, cast

from loghandlers.records.calls import STANDARD_LOGGERS, new_record
from loghandlers.records.rows import ORDER, WAS_MAPPING, as_plain_data, extra_for
from loghandlers.records.values import Row, text_keys
from loghandlers.spans import Span, is_compiling

_OPTIONS = frozenset({"exc_info", "extra", "stack_info", "stacklevel"})  # of a log call in `logging`
_LOGGING = vars(logging)  # a call from there comes through another adapter


class RowLogger(logging.LoggerAdapter[logging.Logger]):
    """The logger that `getLogger` returns. A call needs no message, and its keywords are fields."""

    def __init__(self, logger: logging.Logger, bound: Row) -> None:
        super().__init__(logger, bound)
        self._bound = bound

    def bind(self, /, **values: Any) -> "RowLogger":
        """Return a new logger that adds these values to each call's row."""
        return RowLogger(self.logger, {**self._bound, **values})

    def span(self, name: str, /, *, track: str | None = None, level: int = logging.INFO, **args: Any) -> Span:
        """Time a `with` block or a function as one event. An exception adds `error` to its args."""
        if is_compiling():
            return cast(Span, nullcontext())
        if type(name) is not str and inspect.isroutine(name):
            raise TypeError(f'a span needs a name; write @log.span("{name.__name__}")')
        return Span(self.logger, name, track, level, {**self._bound, **args} if self._bound else args)

    def process(self, msg: Any, kwargs: MutableMapping[str, Any]) -> tuple[Any, MutableMapping[str, Any]]:
        """Move the bound values and the call's keywords into its `extra`, as plain data."""
        row = text_keys(extra) if (extra := kwargs.get("extra")) else {}
        if not _OPTIONS.issuperset(kwargs):
            row |= {key: kwargs.pop(key) for key in list(kwargs) if key not in _OPTIONS}
        if type(msg) is not str and isinstance(msg, Mapping):
            msg = as_plain_data(text_keys(msg))  # so that it can be read back if a queue turns it into text
            kwargs["extra"] = self._extra_beside(msg, row)
        else:
            row = self._bound | row if self._bound else row
            kwargs["extra"] = extra_for(row) if row else None
        return msg, kwargs

    def _extra_beside(self, message: Row, row: Row) -> Row:
        """Return the `extra` for a mapping message. It holds no copy of that, which a filter would miss."""
        extra = extra_for({key: value for key, value in self._bound.items() if key not in message} | row)
        if self._bound:
            extra[ORDER] = [*self._bound, *message, *extra.get(ORDER, ())]
        extra[WAS_MAPPING] = True
        return extra

    def debug(self, /, msg: object = "", *args: object, **kwargs: Any) -> None:
        self._send(logging.DEBUG, msg, args, kwargs)

    def info(self, /, msg: object = "", *args: object, **kwargs: Any) -> None:
        self._send(logging.INFO, msg, args, kwargs)

    def warning(self, /, msg: object = "", *args: object, **kwargs: Any) -> None:
        self._send(logging.WARNING, msg, args, kwargs)

    def error(self, /, msg: object = "", *args: object, **kwargs: Any) -> None:
        self._send(logging.ERROR, msg, args, kwargs)

    def exception(self, /, msg: object = "", *args: object, **kwargs: Any) -> None:
        self._send(logging.ERROR, msg, args, {"exc_info": True, **kwargs})

    def critical(self, /, msg: object = "", *args: object, **kwargs: Any) -> None:
        self._send(logging.CRITICAL, msg, args, kwargs)

    def log(self, /, level: int, msg: object = "", *args: object, **kwargs: Any) -> None:
        self._send(level, msg, args, kwargs)

    def _send(self, level: int, msg: object, args: tuple[object, ...], kwargs: dict[str, Any]) -> None:
        logger = self.logger
        if not logger.isEnabledFor(level):
            return
        msg, _ = self.process(msg, kwargs)
        caller = sys._getframe(1).f_back
        is_standard = len(kwargs) == 1 and type(logger) in STANDARD_LOGGERS
        if is_standard and caller and caller.f_globals is not _LOGGING:
            record = new_record(caller, logger, level, msg, args)
            if extra := kwargs["extra"]:  # it is from `extra_for`, so its keys need no check
                record.__dict__.update(extra)
            logger.handle(record)
        else:
            kwargs["stacklevel"] = kwargs.get("stacklevel", 1) + 2  # past this method and its caller
            logger.log(level, msg, *args, **kwargs)


def getLogger(name: str | None = None) -> RowLogger:
    """Return an adapter on `logging.getLogger(name)`, for which `log.info(step=1)` works with any key."""
    return RowLogger(logging.getLogger(name), {})
