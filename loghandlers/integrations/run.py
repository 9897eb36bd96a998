"""What the adapters share: rows that say how a training began, hyperparameters, and spans."""

import datetime as dt
import logging
import sys
from collections.abc import Mapping
from types import FrameType
from typing import Any, TypeVar

from loghandlers import spans
from loghandlers.logger import getLogger
from loghandlers.records.launchers import ProcessInfoCache
from loghandlers.records.rows import PARAMS
from loghandlers.records.values import Row
from loghandlers.report import Reporter
from loghandlers.start import handlers_of, has_rows, log_params

T = TypeVar("T")

_process = ProcessInfoCache()
_reporter = Reporter()


def find_caller(kind: type[T]) -> T | None:
    """Return the nearest object of this class whose method is running.

    Neither framework passes its Trainer to the hook in which an adapter must meet it.
    """
    frame: FrameType | None = sys._getframe(1)
    while frame:
        if frame.f_code.co_varnames[:1] == ("self",) and isinstance(
            found := frame.f_locals.get("self"), kind
        ):
            return found
        frame = frame.f_back
    return None


class RunLog:
    """Logs a training run through the ordinary logger `name`."""

    def __init__(self, name: str) -> None:
        self.log = getLogger(name)
        self._trial: Row = {}  # in every row
        self._started: Row = {}  # in each row of hyperparameters
        self._in_first_row: Row = {}
        self._open: dict[str, spans.Span] = {}

    def begin_training(self, first_step: int, trial: str | None = None) -> None:
        """Say in the next row that a training has begun. Unless `first_step` is 0, it is a resume."""
        self._trial = {"trial": trial} if trial else {}
        self._started = {"started": dt.datetime.now(dt.UTC).isoformat(timespec="microseconds")}
        self._in_first_row = {"from_step": first_step, **self._started}

    def metrics(self, values: Mapping[str, Any], step: int | None) -> None:
        """Log a row. It has the rank if there is one, since curves need that to average the ranks."""
        self._check_handlers()
        process = _process()
        row: Row = {"rank": process.rank} if process.has_rank else {}
        if process.attempt:
            row["attempt"] = process.attempt
        if step is not None:
            row["step"] = step
        once, self._in_first_row = self._in_first_row, {}
        self.log.info("metrics", extra={**row, **self._trial, **values, **once})

    def params(self, values: Mapping[Any, Any], *, if_changed: bool = False) -> None:
        self._check_handlers()
        log_params(self.log.logger, values, self._trial | self._started, if_changed=if_changed)

    def has_params(self) -> bool:
        """Whether the table that hyperparameters go to has any row."""
        return any(map(has_rows, handlers_of(self.log.logger.getChild(PARAMS))))

    def has_metrics(self) -> bool:
        return any(map(has_rows, handlers_of(self.log.logger)))

    def begin(self, name: str, step: int) -> None:
        """Enter a span that another hook ends."""
        self.cancel(name)
        self._open[name] = self.log.span(name, step=step).__enter__()

    def end(self, name: str, error: BaseException | None = None) -> None:
        if span := self._open.pop(name, None):
            span.__exit__(type(error) if error else None, error, None)

    def end_all(self, error: BaseException | None = None) -> None:
        for name in reversed(list(self._open)):
            self.end(name, error)

    def cancel(self, name: str) -> None:
        """Drop a span that was begun for work which never came."""
        if span := self._open.pop(name, None):
            spans.cancel(span)

    def _check_handlers(self) -> None:
        """Warn if rows would go nowhere."""
        logger = self.log.logger
        if _process().rank:
            return
        if not any(handlers_of(logger)):
            _reporter.warn_once(
                f"the logger {logger.name!r} has no handler of loghandlers, so no file gets its rows; "
                f"call loghandlers.start_run(FOLDER, name={logger.name!r}), or add a CSVRowHandler"
            )
        elif not logger.isEnabledFor(logging.INFO):
            _reporter.warn_once(
                f"the logger {logger.name!r} is disabled or above INFO; set its level to INFO"
            )
