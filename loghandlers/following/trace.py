"""Copy a growing trace into a log, exactly once.

The follower's only state is its checkpoint in the log. That is committed together with the events, so any
number of followers can take over from each other.
"""

import os
import stat
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

from loghandlers.errors import LogFileError, errors_in
from loghandlers.following.source import EventsRead, GrowingTrace, ReadPosition
from loghandlers.formats.base import Entry
from loghandlers.formats.trace.convert import EventConverter
from loghandlers.fs.folders import folder_at
from loghandlers.fs.processes import digest
from loghandlers.report import Reporter
from loghandlers.store.checkpoints import Checkpoint
from loghandlers.store.shared_file import SharedFile
from loghandlers.store.writer import Writer

POLL_SECONDS = 0.2
STEP_BYTES = 1 << 20
_SPARE_STEPS = 3  # one that a kill cut short, a restart, and a remainder
_STORED_KEYS = ("run", "bookmark", "relay", "events", "entry_bytes")  # FollowState's fields, in format 1


class FollowState(NamedTuple):
    """The position in the follower's checkpoint."""

    run: int  # how often the source has restarted
    position: ReadPosition
    converter: dict[str, Any]
    # With these two, the step that led here can be made again, entry for entry.
    events: int = 0
    entry_bytes: int = 0

    @classmethod
    def load(cls, stored: dict[str, Any] | None) -> "FollowState":
        if stored is None:
            return cls(0, ReadPosition(), {})
        run, position, *rest = (stored[key] for key in _STORED_KEYS)
        return cls(run, ReadPosition(*position), *rest)

    def dump(self) -> dict[str, Any]:
        return dict(zip(_STORED_KEYS, (self.run, list(self.position), *self[2:]), strict=True))


class Step(NamedTuple):
    entries: list[Entry]
    goal: FollowState
    copied: int = 0  # events
    errors: tuple[LogFileError, ...] = ()
    warning: str = ""


class Follower:
    def __init__(
        self,
        source: str | os.PathLike[str],
        writer: Writer,
        on_copied: Callable[[int], object] = lambda count: None,
    ) -> None:
        self.source = os.path.abspath(source)
        self.count = 0  # of the events that this follower copied
        self._key = ""  # of the source's checkpoint
        self._writer = writer
        self.reporter = Reporter(self.source)
        self._on_copied = on_copied
        self._checkpoint: Checkpoint | None = None  # as last seen; checked under the lock before each step
        self._entry_bytes = 2 * STEP_BYTES

    @property
    def _state(self) -> FollowState:
        return FollowState.load(self._checkpoint.position if self._checkpoint else None)

    def follow(self, stop: threading.Event) -> None:
        """Copy until `stop` is set, and then a little more, for the events of the last moment."""
        while True:
            is_last = stop.is_set()
            try:
                is_behind = self._take_steps(_SPARE_STEPS)
            except OSError as error:  # a full disk, or a lock timeout; the source keeps the events
                self.reporter.warn_once(f"following waits ({error})", cause=("follow", error.errno))
                is_behind, is_last = False, stop.is_set()
            if is_last:
                return
            if not is_behind:
                stop.wait(POLL_SECONDS)

    def copy_once(self, stop: threading.Event) -> None:
        """Copy what the source holds now, however fast it grows meanwhile."""
        if not os.path.exists(self.source):
            self.reporter.warn_once("it does not exist yet, so there is nothing to copy")
            return
        self._take_steps(self._size() // STEP_BYTES + _SPARE_STEPS, stop)
        if waiting := sum(len(begun) for *_, begun in self._state.converter.get("begun", ())):
            self.reporter.warn_once(f"spans that have not ended, and wait for a later run: {waiting}")

    def _size(self) -> int:
        status = folder_at(os.path.dirname(self.source)).stat(self.source)
        return status.st_size if status else 0

    def _take_steps(self, steps: int, stop: threading.Event | None = None) -> bool:
        """Take up to `steps` steps. Return False if the source had nothing new, or is missing."""
        while steps and not (stop and stop.is_set()):
            path = os.path.realpath(self.source)  # a link may be changed to the next run's trace
            if self._key != f"follow:{path}":
                self._key, self._checkpoint = f"follow:{path}", None
            try:
                if not stat.S_ISREG(os.stat(path).st_mode):
                    raise LogFileError("only a regular file can be followed", self.source)
                opened = folder_at(os.path.dirname(path)).open(path)
            except FileNotFoundError:
                return False
            with opened, open(opened.fd, "rb", buffering=0, closefd=False) as file:
                if not self._advance(GrowingTrace(file)):
                    return False
            if self._checkpoint is not None:  # else another follower took this step
                steps -= 1
        return True

    def _advance(self, trace: GrowingTrace) -> bool:
        if self._checkpoint is None:
            self._writer.run(self._load_checkpoint)
        checkpoint = self._checkpoint or Checkpoint()
        with errors_in(self.source):
            step = self._repeat_step(trace, checkpoint) if checkpoint.skip else self._next_step(trace)
        if step:
            self._checkpoint = None
            self._writer.run(lambda log: self._commit(log, checkpoint, step))
            self._on_copied(step.copied)
        return step is not None

    def _load_checkpoint(self, log: SharedFile) -> None:
        if os.path.realpath(log.paths.data) == os.path.realpath(self.source):
            raise LogFileError("a trace cannot be followed into itself", self.source)
        self._checkpoint = log.checkpoint(self._key)
        if policy := log.options.policy:  # small entries fill each file nearly to its limit
            self._entry_bytes = min(self._entry_bytes, policy.max_bytes // 8)

    def _next_step(self, trace: GrowingTrace) -> Step | None:
        state = self._state
        batch = trace.read(state.position, state.position.offset + STEP_BYTES)
        if batch is None:
            return None if trace.holds(state.position) else self._restart_step(self._entry_bytes)
        if batch.end == state.position:
            return None
        return self._copy_step(trace, batch, self._entry_bytes)

    def _repeat_step(self, trace: GrowingTrace, checkpoint: Checkpoint) -> Step:
        """Make an interrupted step again. Some of its entries are in the log, so they must be the same."""
        state, goal = self._state, FollowState.load(checkpoint.goal)
        if goal.run != state.run:
            return self._restart_step(goal.entry_bytes)
        batch = trace.read(state.position, goal.position.offset)
        if batch is None or not trace.holds(goal.position):
            warning = "it restarted while no follower ran, so the events that were not yet copied are gone"
            return Step([None] * checkpoint.skip, goal, warning=warning)
        errors = [error for error in batch.errors if (error.byte or 0) < goal.position.offset]
        same = EventsRead(batch.events[: goal.events], errors, goal.position, goal.converter["base_ns"])
        return self._copy_step(trace, same, goal.entry_bytes)

    def _copy_step(self, trace: GrowingTrace, batch: EventsRead, entry_bytes: int) -> Step:
        state, warning = self._state, ""
        converter = self._converter(entry_bytes)
        by_lane = converter.group_by_lane(batch.events)
        if converter.base_ns is None:
            converter.base_ns = batch.base_ns
        if converter.base_ns is None and by_lane:
            converter.base_ns, assumption = trace.assume_origin()
            warning = assumption and f"it has no time origin, so {assumption}"
        entries = converter.entries(by_lane)
        goal = FollowState(state.run, batch.end, converter.state, len(batch.events), entry_bytes)
        errors = (
            *batch.errors,
            *[LogFileError("an event has no phase, time or duration")] * converter.unusable,
        )
        return Step(entries, goal, converter.count, errors, warning)

    def _restart_step(self, entry_bytes: int) -> Step:
        converter = self._converter(entry_bytes)
        entries = converter.finish()
        return Step(
            entries, FollowState(self._state.run + 1, ReadPosition(), {}, 0, entry_bytes), converter.count
        )

    def _converter(self, entry_bytes: int) -> EventConverter:
        # Each run has lanes of its own: a restart may repeat the origin, and then times overlap.
        state = self._state
        return EventConverter(
            os.path.basename(self.source), f"{digest(self._key)}.{state.run}", entry_bytes, state.converter
        )

    def _commit(self, log: SharedFile, checkpoint: Checkpoint, step: Step) -> None:
        if log.checkpoint(self._key) != checkpoint:  # another follower was faster
            return
        if step.warning:
            self.reporter.warn_once(step.warning)
        position = step.goal.dump()
        log.transfer(self._key, step.entries, position, counted=False, refuse=log.drop)
        self._checkpoint = Checkpoint(position)
        self.count += step.copied
        log.stats.written += step.copied
        log.stats.dropped += len(step.errors)
        for error in step.errors:
            self.reporter.warn_once(f"{error}. It and any like it are counted and skipped", cause=error.cause)
