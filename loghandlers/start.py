"""`start_run`, which sets up a run's three files in one line, and the row of a run's hyperparameters."""

import logging
import os
from collections.abc import Iterator
from contextlib import suppress
from types import TracebackType
from typing import Any, Self, Unpack

from loghandlers.errors import RecordRefused
from loghandlers.formats.jsontext import dumps
from loghandlers.handlers import validate
from loghandlers.handlers.base import SharedHandler
from loghandlers.handlers.csv import CSVRowHandler
from loghandlers.handlers.options import FileOptions, StrPath, refuse_unknown
from loghandlers.handlers.trace import EventHandler, TraceEventHandler
from loghandlers.logger import RowLogger, getLogger
from loghandlers.records.cells import leaves
from loghandlers.records.launchers import ProcessInfoCache
from loghandlers.records.params import safe_params
from loghandlers.records.rows import PARAMS
from loghandlers.records.values import Row
from loghandlers.report import Reporter
from loghandlers.status.errors import failure
from loghandlers.status.tracker import is_importing_main

_MARK = "_is_of_start_run"  # an attribute of its handlers, which a child's copies have too
_process = ProcessInfoCache()
_reporter = Reporter()


class Run(RowLogger):
    """The logger that `start_run` returns. As a context manager it ends the run."""

    def __init__(self, logger: logging.Logger, handlers: list[SharedHandler]) -> None:
        super().__init__(logger, {})
        self._handlers = handlers

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        _end(self.logger, self._handlers, failure(error))


def start_run(
    folder: StrPath, params: object = None, *, name: str = "train", **options: Unpack[FileOptions]
) -> Run:
    """Send the logger `name` to metrics.csv, params.csv and trace.json in `folder`, and return it.

    params: the hyperparameters, as a mapping, a Namespace, a dataclass or a model. Secrets are left out.
    options: those that all handlers take. `context` adds to the table's `time` and `rank`.

    This ends the logger's previous run. Files that exist are appended to.
    """
    refuse_unknown(start_run, options, FileOptions)  # type: ignore[arg-type]
    if not os.fspath(folder):
        raise ValueError("folder is empty; name the run's folder, or '.' for this one")
    if params is not None:
        with suppress(RecordRefused):  # of the wrong type, they are refused before the previous run ends
            safe_params(params, [], _reporter)
    logger = logging.getLogger(validate.text("name", name))
    params_logger = logger.getChild(PARAMS)
    context = ["time", "rank", *validate.many("context", options.get("context"), validate.text)]
    of_metrics: Any = {**options, "context": context}
    of_params: Any = {**options, "context": ["time"], "ranks": None}
    new: list[tuple[logging.Logger, SharedHandler]] = [
        (logger, CSVRowHandler(os.path.join(folder, "metrics.csv"), **of_metrics)),
        (logger, TraceEventHandler(os.path.join(folder, "trace.json"), **options)),
        (params_logger, CSVRowHandler(os.path.join(folder, "params.csv"), **of_params)),
    ]
    earlier = [*logger.handlers, *params_logger.handlers]
    _end(logger, [old for old in earlier if isinstance(old, SharedHandler) and hasattr(old, _MARK)], None)
    for target, handler in new:
        setattr(handler, _MARK, True)
        target.addHandler(handler)
        target.setLevel(logging.INFO)
        target.propagate = target.disabled = False
        handler._status.announce()  # a run that hangs or fails before its first record has a state too
    if params is not None and not is_importing_main():
        log_params(logger, params, {}, if_changed=True)
    return Run(logger, [handler for _, handler in new])


def log_params(logger: logging.Logger, params: object, beside: Row, *, if_changed: bool) -> None:
    """On rank 0, log hyperparameters to the logger's child `params`, with the cells `beside` them.

    If that child has no handler of its own, they become one JSON cell of a row of the logger itself.
    """
    child = logger.getChild(PARAMS)
    if child.handlers:
        child.propagate = False
    if _process().rank:
        return
    handlers = list(handlers_of(child))
    try:
        row = safe_params(params, [handler.secrets for handler in handlers], _reporter)
    except RecordRefused as reason:
        _reporter.warn_once(f"the hyperparameters are not logged: {reason}")
        return
    cells = row if child.handlers else {PARAMS: dumps(row)}
    if row and not (if_changed and any(_is_stored(cells, handler) for handler in handlers)):
        step = {} if child.handlers else {"step": 0}
        getLogger(child.name).info("hyperparameters", extra=step | beside | cells)


def handlers_of(logger: logging.Logger | None) -> Iterator[SharedHandler]:
    """Yield those of our handlers that a logger's records reach."""
    while logger:
        yield from (handler for handler in logger.handlers if isinstance(handler, SharedHandler))
        logger = logger.parent if logger.propagate else None


def has_rows(handler: SharedHandler) -> bool:
    path = handler.baseFilename
    return not isinstance(handler, EventHandler) and os.path.isfile(path) and os.path.getsize(path) > 0


def _end(logger: logging.Logger, handlers: list[SharedHandler], error: BaseException | None) -> None:
    for handler in handlers:
        logger.removeHandler(handler)
        logger.getChild(PARAMS).removeHandler(handler)
        handler.flush()
        handler._status.close(error)
        handler.close()


def _is_stored(cells: Row, handler: SharedHandler) -> bool:
    """Whether the last such row of the handler's table has these cells."""
    if not has_rows(handler):
        return False
    from loghandlers.reading.rows import read_rows  # only a program that resumes a run needs a reader

    wanted, last = _as_text(cells), None
    with suppress(OSError, ValueError):
        for row in map(_as_text, read_rows(handler.baseFilename)):
            if row.keys() & wanted.keys():
                last = row
    return last is not None and wanted.items() <= last.items()


def _as_text(row: Row) -> dict[str, str]:
    """A row's cells as a CSV file has them, without the empty ones."""
    cells = ((name, dumps(cell) if isinstance(cell, list | dict) else cell) for name, cell in leaves(row))
    return {name: str(cell) for name, cell in cells if cell not in (None, "")}
