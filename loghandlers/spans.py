"""Time a block or a function as one complete trace event."""

import functools
import inspect
import itertools
import logging
import sys
from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import AbstractContextManager, nullcontext, suppress
from threading import get_ident
from types import TracebackType
from typing import Any, Self, TypeVar, cast

from loghandlers.records.calls import current_task, new_record
from loghandlers.records.events import span_event
from loghandlers.records.rows import TRACE_EVENT, extra_for
from loghandlers.records.span_clock import distinct_time
from loghandlers.records.span_route import direct_handlers
from loghandlers.records.values import Row
from loghandlers.status.entered import Entered, enter, mark_as_ending, remove, trackers_for

Function = TypeVar("Function", bound=Callable[..., Any])
_Entry = tuple[int, object, int | None, list[Entered]]  # thread, owner of the lane, start, where it is stored

# A task or generator has a numbered lane while it has a span open. Then the number is free for the next.
_open_lanes: dict[object, list[int]] = {}  # owner -> [number, open spans]
_free_numbers: list[int] = []
_new_numbers = itertools.count(1)


class Span:
    """Logs how long a block or a function took. A context manager and a decorator."""

    __slots__ = ("_entries", "_level", "_logger", "_name", "_own_lane", "_row", "_track")

    def __init__(
        self,
        logger: logging.Logger,
        name: str,
        track: str | None,
        level: int,
        row: Row,
        own_lane: bool = False,
    ) -> None:
        self._logger = logger
        self._name = name
        self._track = track
        self._level = level
        self._row = row
        self._own_lane = own_lane
        self._entries: list[_Entry] = []

    def __enter__(self) -> Self:
        logger = self._logger
        if not logger.isEnabledFor(self._level):
            self._entries.append((get_ident(), None, None, []))
            return self
        owner = self if self._own_lane else current_task() if "asyncio" in sys.modules else None
        task = None if owner is None else f"task {_open_lane(owner)}"
        trackers = trackers_for(logger, self._level)
        start = distinct_time()
        stored = []
        for tracker in trackers:  # before Python 3.12 a comprehension is a call
            stored.append(enter(tracker, self._name, start, self._row, self._track, task, logger.filters))
        self._entries.append((get_ident(), owner, start, stored))
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        _, owner, start, stored = self._entries.pop() if len(self._entries) == 1 else self._pop_entry()
        if start is None:
            return
        if (end := distinct_time()) < start:  # the clock was set back
            end = start
        duration = end - start
        task = None if owner is None else f"task {_close_lane(owner)}"
        if kind is GeneratorExit:
            error = None
        logger, level, name = self._logger, self._level, self._name
        row = self._row if error is None else {**self._row, "error": error}
        try:
            if handlers := direct_handlers(logger, level, name, row):
                mark_as_ending(stored, end)
                for handler in handlers:
                    handler._write_span(logger, level, name, start, duration, row, self._track, task)
            else:
                extra = extra_for(row.copy())
                extra[TRACE_EVENT] = span_event(start, duration, self._track, task)
                record = new_record(sys._getframe(1), logger, level, name)
                record.__dict__.update(extra)
                mark_as_ending(stored, end)
                logger.handle(record)
        finally:
            remove(stored, start, duration, error)

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, *exception: Any) -> None:
        self.__exit__(*exception)

    def __call__(self, function: Function) -> Function:
        """Each call gets a span of its own. A generator's lasts until it ends, in a lane of its own."""

        if isinstance(function, staticmethod | classmethod):
            return cast(Function, type(function)(self(function.__func__)))

        def span(own_lane: bool = False) -> AbstractContextManager[object]:
            if is_compiling():
                return nullcontext()
            return Span(self._logger, self._name, self._track, self._level, self._row, own_lane)

        def call(*args: Any, **kwargs: Any) -> Any:
            with span():
                return function(*args, **kwargs)

        async def call_async(*args: Any, **kwargs: Any) -> Any:
            with span():
                return await function(*args, **kwargs)

        def generate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            with span(own_lane=True):
                return (yield from function(*args, **kwargs))

        async def generate_async(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
            with span(own_lane=True), suppress(StopAsyncIteration):  # `yield from`, which async code lacks
                generator = function(*args, **kwargs)
                step = _first_step(generator)
                while True:
                    item = await step
                    try:
                        step = generator.asend((yield item))
                    except GeneratorExit:
                        await generator.aclose()
                        raise
                    except BaseException as error:
                        step = generator.athrow(error)

        wrappers = (
            (inspect.iscoroutinefunction, call_async),
            (inspect.isgeneratorfunction, generate),
            (inspect.isasyncgenfunction, generate_async),
        )
        wrapper: Any = next((wrapper for fits, wrapper in wrappers if fits(function)), call)
        # Profilers and torch.compile tell functions apart by their code. Its flags say if it can be awaited.
        flags = getattr(getattr(function, "__code__", None), "co_flags", 0) & inspect.CO_ITERABLE_COROUTINE
        wrapper.__code__ = wrapper.__code__.replace(co_flags=wrapper.__code__.co_flags | flags)
        return cast(Function, functools.wraps(function)(wrapper))

    def _pop_entry(self) -> _Entry:
        """Remove and return the caller's entry. Threads or tasks may share this span."""
        ours, entries = (get_ident(), current_task()), self._entries[::-1]
        entry = next((entry for entry in entries if entry[:2] == ours), entries[0])
        self._entries.remove(entry)
        return entry


def cancel(span: Span) -> None:
    """Leave a span without an event. This is for an adapter that has begun one for work that never came."""
    _, owner, start, stored = span._pop_entry()
    if owner is not None:
        _close_lane(owner)
    remove(stored, start or 0, -1, None)


def is_compiling() -> bool:
    """Whether `torch.compile` is tracing this call. It can trace a `nullcontext`, but no clock or logger."""
    return "torch._dynamo" in sys.modules and sys.modules["torch"].compiler.is_dynamo_compiling() is True


def _first_step(generator: AsyncGenerator[Any, Any]) -> Any:
    """Start a generator unknown to the event loop, which would else close it and its wrapper both at once."""
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(firstiter=None, finalizer=lambda generator: None)
    try:
        return generator.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)


def _open_lane(owner: object) -> int:
    if owner not in _open_lanes:
        try:
            number = _free_numbers.pop()
        except IndexError:
            number = next(_new_numbers)
        _open_lanes[owner] = [number, 0]
    _open_lanes[owner][1] += 1
    return _open_lanes[owner][0]


def _close_lane(owner: object) -> int:
    lane = _open_lanes[owner]
    lane[1] -= 1
    if not lane[1]:
        del _open_lanes[owner]
        _free_numbers.append(lane[0])
    return lane[0]
