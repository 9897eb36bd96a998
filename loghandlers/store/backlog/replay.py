"""Copies batches into their log, exactly once, and deletes those that have ended.

A writer replays its own batch. It replays another's only if that writer has asked for it, is dead, or is
overdue, so that the work of a crowd does not grow with the square of its size.
"""

import errno
import math
import os
import time
from bisect import bisect_right
from contextlib import suppress
from itertools import groupby
from operator import attrgetter, itemgetter

from loghandlers.formats.base import lines_backwards
from loghandlers.fs import files, processes
from loghandlers.store.backlog import format1
from loghandlers.store.backlog.copying import Copier
from loghandlers.store.backlog.own import (
    ENDED,
    MOST_BYTES,
    Batch,
    OwnBatches,
    is_from_a_predecessor,
)
from loghandlers.store.batch_files import BatchName, list_batches
from loghandlers.store.checkpoints import Checkpoint, Ledger
from loghandlers.store.paths import batches_beside
from loghandlers.store.progress import Progress
from loghandlers.store.shared_file import SharedFile

_LOOK_SECONDS = 5.0
_LATE_SECONDS = 1.0  # A batch is overdue once its checkpoint has stood still for this long past its interval.


class Replayer:
    """Replays the batches of a log. A writer passes its own, and an operation has none."""

    def __init__(self, log: SharedFile, own: OwnBatches | None = None) -> None:
        self._log = log
        self._own = own
        self._copier = Copier(log)
        self._look_at = -math.inf
        self._neighbours: set[int] = set()  # The processes on this machine that had a batch at the last look.
        self._standing: dict[str, tuple[object, float]] = {}  # Each other batch's position, and since when.

    @property
    def knows_of_others(self) -> bool:
        return bool(self._standing)

    def should_look(self) -> bool:
        """Whether another writer's batch may need a replay."""
        return time.monotonic() > self._look_at or any(map(processes.is_dead, self._neighbours))

    def replay(self, *, is_last: bool = False) -> None:
        """Replay what is due, and then our own batches. With `is_last`, those end. Needs the lock."""
        log, own = self._log, self._own.batches if self._own else []
        folders = log.spill_folders() if log.has_spills else []
        format1.replay(log, self._copier, folders)
        requests = self._requests(folders)
        left = set(self._own.left if self._own else ())
        should_look = is_last or log.has_spills or bool(left) or self.should_look()
        listed = (
            list_batches(log.paths.folder, map(batches_beside, log.spill_folders())) if should_look else []
        )
        try:
            if (own or listed) and not self._catch_up(has_own=bool(own or left)):
                listed = []
            if should_look:
                asked = {*map(os.path.basename, requests), *(name + ENDED for name in left)}
                self._look(listed, requests, asked, self._quiet_since(own, is_last))
            if self._own:
                self._own.left -= left
            for batch in own:
                self._replay_own(batch, ends=is_last or not log.options.flush_interval)
        finally:
            log.progress.rest()
        for folder in [*folders, *map(batches_beside, log.spill_folders()[1:] if should_look else [])]:
            with suppress(OSError):
                os.rmdir(folder)

    def _catch_up(self, has_own: bool) -> bool:
        """Read the progress file. Return False if it is another user's, which must not stop our records."""
        try:
            self._log.progress.catch_up()
        except PermissionError:
            if has_own:
                raise
            self._copier.warn_of_other_user(self._log.paths.batches)
            return False
        return True

    def _replay_own(self, batch: Batch, ends: bool) -> None:
        """Transfer one of our batches, but for what another process has copied from its file."""
        log, name = self._log, batch.name
        assert self._own is not None
        is_of_this_log = batch.log_id == log.progress.known.log_id
        is_outdated = not (
            is_of_this_log and self._own.is_newest(batch) and batch.permissions == log.permissions
        )
        if has_ended := ends or is_outdated or batch.size > MOST_BYTES or batch.has_ended():
            batch.end()
        if not is_of_this_log and batch.has_moved():
            self._own.release(batch)
            if batch.records:
                log.reporter.warn_once(
                    "its folder was moved, and records that waited there went along. "
                    "Run `loghandlers check --repair` on the moved folder"
                )
            return
        spilled_until, records = batch.waiting()
        if self._position(name) < spilled_until:
            try:
                self._copier.copy(name.name, name.path, log.progress, ours=True, until=spilled_until)
            except FileNotFoundError as error:
                if error.filename != name.path:  # Otherwise somebody has thrown these records away.
                    raise
        if waiting := records[bisect_right(records, self._position(name), key=itemgetter(1)) :]:
            entries = [entry for entry, _ in waiting]
            is_like_ours = batch.settings.suit(log.format)
            with self._copier.writing_as(log.format if is_like_ours else batch.settings.format):
                log.transfer(name.name, entries, waiting[-1][1], refuse=log.drop, ledger=log.progress)
        batch.forget(self._position(name))
        if has_ended:
            log.progress.finish(name.name)
            self._own.release(batch)
            files.discard(name.path)

    def _look(
        self, listed: list[BatchName], requests: list[str], asked: set[str], quiet_since: float
    ) -> None:
        """Replay other writers' batches that are due, each writer's in their order.

        A batch from another host is due too if it has not changed after `quiet_since`.
        """
        now, earlier = time.monotonic(), self._standing
        self._standing, self._neighbours = {}, set()
        others = [batch for batch in listed if not (self._own and self._own.answers_for(batch))]
        complete: list[BatchName] = []
        for _, group in groupby(others, attrgetter("writer")):
            batches = list(group)
            owner = batches[0].owner
            is_dead = processes.is_known_dead(owner) or is_from_a_predecessor(batches[0])
            is_here = processes.is_here(owner)
            is_due = is_dead or self._own is None
            for batch in batches:
                position, since = earlier.get(batch.name, (None, now))
                since = since if position == self._position(batch) else now
                self._standing[batch.name] = self._position(batch), since
                is_due |= bool(asked & {batch.name, batch.name + ENDED})
                is_due |= now - since > batch.interval + _LATE_SECONDS
            for batch in batches:
                changed_before = math.inf if is_due else -math.inf if is_here else quiet_since
                if not self._replay_other(batch, is_dead or batch.name + ENDED in asked, changed_before):
                    break
                complete.append(batch)
            if is_here and not is_dead:
                self._neighbours.add(int(owner.partition("-")[2]))
        self._look_at = now + _LOOK_SECONDS
        for path in requests:
            files.discard(path)
        for batch in complete:
            if batch.name in asked:  # Its writer may have added records, and found its request still there.
                self._replay_other(batch, False, math.inf)

    def _quiet_since(self, own: list[Batch], is_last: bool) -> float:
        """The first look takes in what an attempt that died on another host has left, before our own rows."""
        if is_last:
            return math.inf
        if self._look_at == -math.inf:
            return own[0].began if own else math.inf
        return -math.inf

    def _replay_other(self, batch: BatchName, has_ended: bool, changed_before: float) -> bool:
        """Replay a batch, unless it has changed since that time. Return whether the log has all of it."""
        log = self._log
        if log.progress.known.is_finished(batch, log.paths):  # It is from a copy, or a kill has left it.
            self._standing.pop(batch.name, None)
            files.discard(batch.path)
            return True
        if changed_before == -math.inf:
            return False
        try:
            disk = log.paths.disk_of(batch.folder)
            if (status := disk.stat(batch.path)) is None:
                return True
            if not log.progress.known.owns(batch, log.paths, disk):
                return False
            has_ended = has_ended or (self._copier.is_stale(status) and not disk.is_locked(batch.path))
            if has_ended or status.st_size > self._position(batch):
                if status.st_mtime > changed_before and not has_ended:
                    return False
                ours = self._own is not None and self._own.wrote(batch)
                if not self._copier.copy(
                    batch.name, batch.path, log.progress, ours=ours, grows=not has_ended
                ):
                    return False
        except OSError as error:
            if error.filename != batch.path and error.errno != errno.ESTALE:
                raise
            if isinstance(error, PermissionError):
                self._copier.warn_of_other_user(batch.folder)
            return False
        if has_ended:
            log.progress.finish(batch.name)
            self._standing.pop(batch.name, None)
            files.discard(batch.path)
        return True

    def _position(self, batch: BatchName) -> int:
        return self._log.progress.checkpoint(batch.name).position or 0

    def _requests(self, folders: list[str]) -> list[str]:
        """Return the paths of the empty files that ask for a replay."""
        paths = []
        for folder in filter(self._copier.may_enter, folders):
            for name in self._log.paths.folder.names(folder):
                if BatchName.parse(folder, name.removesuffix(ENDED)):
                    paths.append(os.path.join(folder, name))
        return paths


def skip_waiting(log: SharedFile) -> None:
    """Move each checkpoint to the end of its batch, so that what waits now never reaches the log."""
    paths = log.paths
    batches = list_batches(paths.folder, map(batches_beside, log.spill_folders()))
    progress = log.progress.catch_up() if batches else Progress()
    sources: list[tuple[Ledger, str, str]] = [
        (log.journal, spill.source, spill.path())
        for spill in format1.list_spills(paths.folder, log.spill_folders())
    ]
    sources += [
        (log.progress, batch.name, batch.path)
        for batch in batches
        if not progress.is_finished(batch, paths) and progress.owns(batch, paths, paths.disk_of(batch.folder))
    ]
    for ledger, source, path in sources:
        with suppress(FileNotFoundError), paths.disk_of(os.path.dirname(path)).open(path) as file:
            unfinished_line, _ = next(lines_backwards(file.content(), 0))
            ledger.advance(source, Checkpoint(unfinished_line))
