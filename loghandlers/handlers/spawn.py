"""Copy handlers into spawned children, and keep a child from writing a record twice.

A child gets the handlers that its parent has when it starts. joblib keeps its workers from one call to the
next without being asked, so there each task brings the handlers that the parent has by then.
"""

import copyreg
import logging
import logging.handlers
import pickle
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from loghandlers.report import Reporter

# Run while the child unpickles its Process object, where any exception would end the child.
_RESTORE = f"""
try:
    from {__name__} import restore_in_child
    hook = restore_in_child(config)
except Exception as error:
    import sys
    print(f"loghandlers: this child did not inherit its parent's handlers ({{error!r}})", file=sys.stderr)
"""

_LOKY_MODULES = ("joblib.externals.loky.process_executor", "loky.process_executor")

_last_packed: "LoggingConfig | None" = None  # in a parent
_last_restored = b""  # in a child
_restored: list[tuple[logging.Logger, "Inheritable"]] = []


class Inheritance(NamedTuple):
    """How a handler came into this process."""

    # Each fork adds 1, and each spawn 2. Of two handlers for one file, that with the lower distance writes.
    distance: int
    old_queues: frozenset[logging.Handler]  # those from before the fork, which replace no handler

    @classmethod
    def spawned(cls, earlier_distance: int = 0) -> "Inheritance":
        return cls(earlier_distance + 2, frozenset())

    @classmethod
    def forked(cls, earlier: "Inheritance | None") -> "Inheritance":
        if earlier:
            return earlier._replace(distance=earlier.distance + 1)
        return cls(1, frozenset(h for logger in _loggers() for h in logger.handlers if _forwards(h)))

    def is_duplicate(self, handler: "Inheritable", source: logging.LogRecord | logging.Logger) -> bool:
        """Whether another handler on the route of a record, or a logger, will write to the same file."""
        logger: Any = logging.root.manager.loggerDict.get(source.name, logging.root)
        on_route = covered = False
        while isinstance(logger, logging.Logger):
            for other in logger.handlers:
                if other is handler:
                    on_route = True
                elif isinstance(other, Inheritable):
                    covered |= other._label == handler._label and _distance(other) < self.distance
                else:
                    covered |= _forwards(other) and other not in self.old_queues
            logger = logger.parent if logger.propagate else None
        return on_route and covered  # off the route, it is the one behind the queue


class Inheritable(logging.Handler):
    """What this module needs of a handler."""

    _label: str  # its path, with any placeholders
    _identity: bytes  # shared by its copies in children
    _inherit: bool
    _inheritance: Inheritance | None  # None if this process made it
    _reporter: Reporter


def _distance(handler: Inheritable) -> int:
    return handler._inheritance.distance if handler._inheritance else 0


def _forwards(handler: logging.Handler) -> bool:
    """Whether it sends records to the parent: a QueueHandler, or the one of Dask's `forward_logging`."""
    kind = type(handler)
    return issubclass(kind, logging.handlers.QueueHandler) or kind.__name__ == "_ForwardingLogHandler"


def _loggers() -> Iterator[logging.Logger]:
    yield logging.root
    for logger in list(logging.root.manager.loggerDict.values()):
        if isinstance(logger, logging.Logger):
            yield logger


class PickledHandler(NamedTuple):
    label: str
    distance: int
    pickled: bytes  # the handler, with the names and filters of its loggers


class LoggingConfig(NamedTuple):
    handlers: list[PickledHandler]  # pickled one by one, so that one that fails to unpickle costs no other
    loggers: dict[str, tuple[int, bool, bool]]  # name -> level, propagate, disabled
    disabled_up_to: int
    attached: list[tuple[bytes, list[str]]]  # each handler's identity, and the names of its loggers


class SpawnHook:
    """Copies the current handlers into a spawned child. `multiprocessing` pickles it with every Process."""

    def __init__(self, *, for_task: bool = False) -> None:
        self._for_task = for_task

    def __reduce__(self) -> tuple[Any, ...]:
        _offer_to_tasks()
        try:
            config = _pack(reuse=self._for_task)
        except Exception as error:
            Reporter().warn_once(
                f"a child does not inherit the handlers ({error!r}); configure logging in it"
            )
            config = None
        if config is None:
            return type(None), ()
        scope = {"source": _RESTORE, "config": pickle.dumps(config), "hook": None}
        return eval, ("exec(source, globals()) or hook", scope)


def offer_to_children() -> None:
    """Put a SpawnHook in multiprocessing's private `_config`, of which each Process gets a copy."""
    import multiprocessing

    with suppress(AttributeError, TypeError):
        multiprocessing.current_process()._config["loghandlers"] = SpawnHook()  # type: ignore[attr-defined]
    _offer_to_tasks()


def _offer_to_tasks() -> None:
    """Have loky, which runs joblib's workers, pickle a SpawnHook with each task."""
    for name in _LOKY_MODULES:
        if task := getattr(sys.modules.get(name), "_CallItem", None):
            copyreg.pickle(task, _reduce_task)


def _reduce_task(task: object) -> tuple[Any, ...]:
    return object.__new__, (type(task),), {"loghandlers": SpawnHook(for_task=True), **vars(task)}


def _pack(*, reuse: bool) -> LoggingConfig | None:
    """Describe the handlers for a child. With `reuse`, they are pickled again only if they have changed."""
    global _last_packed
    attached: dict[Inheritable, list[logging.Logger]] = {}
    for logger in _loggers():
        for handler in logger.handlers:
            if isinstance(handler, Inheritable) and handler._inherit:
                attached.setdefault(handler, []).append(logger)
    identities = [(each._identity, [logger.name for logger in attached[each]]) for each in attached]
    if reuse and _last_packed and _last_packed.attached == identities:
        return _last_packed
    packed, served = [], set()
    for handler, loggers in attached.items():
        try:
            pickled = pickle.dumps((handler, [(logger.name, logger.filters) for logger in loggers]))
        except Exception as error:
            handler._reporter.warn_once(
                "spawned children do not inherit this handler, since a part of it cannot be "
                f"pickled ({error}). Define filters and formatters at the top of a module, or configure "
                "logging in the child and set inherit=False",
                cause="inherit",
            )
        else:
            packed.append(PickledHandler(handler._label, _distance(handler), pickled))
            served.update(loggers)
    if not (packed or (reuse and _last_packed)):  # a worker may have handlers that the parent has removed
        return None
    above = {ancestor for logger in served for ancestor in _up_from(logger)}
    related = (logger for logger in _loggers() if logger in above or not served.isdisjoint(_up_from(logger)))
    settings = {logger.name: (logger.level, logger.propagate, logger.disabled) for logger in related}
    _last_packed = LoggingConfig(packed, settings, logging.root.manager.disable, identities)
    return _last_packed


def _up_from(logger: logging.Logger | None) -> Iterator[logging.Logger]:
    while logger is not None:
        yield logger
        logger = logger.parent


def restore_in_child(pickled: bytes) -> SpawnHook:
    """Install the parent's handlers and levels. Runs in the child, after its main module was imported."""
    global _last_restored
    if pickled == _last_restored:
        return SpawnHook()
    _last_restored = pickled
    while _restored:
        logger, handler = _restored.pop()
        logger.removeHandler(handler)
        handler.close()
    config: LoggingConfig = pickle.loads(pickled)
    if sum(map(_unpack_handler, config.handlers)):
        logging.disable(max(config.disabled_up_to, logging.root.manager.disable))
        existing = {logger.name for logger in _loggers()}
        for name, (level, propagate, disabled) in config.loggers.items():
            # A logger with nothing set is not made: a library may want to make it with a class of its own.
            if name in existing or (level, propagate, disabled) != (logging.NOTSET, True, False):
                logger = logging.getLogger(name)
                logger.setLevel(level)
                logger.propagate, logger.disabled = propagate, disabled
    return SpawnHook()


def _unpack_handler(packed: PickledHandler) -> bool:
    """Add the handler to each of its loggers that has none for its path. Return whether any took it."""
    try:
        handler, attached = pickle.loads(packed.pickled)
    except Exception as error:
        Reporter(packed.label).warn_once(
            f"this child did not inherit the handler ({error}); configure logging in the child"
        )
        return False
    handler._inheritance = Inheritance.spawned(packed.distance)
    added = False
    for name, filters in attached:
        logger = logging.getLogger(name)
        if not any(
            isinstance(other, Inheritable) and other._label == handler._label for other in logger.handlers
        ):
            logger.addHandler(handler)
            logger.filters = logger.filters or filters
            _restored.append((logger, handler))
            added = True
    return added
