"""Deals with what ended processes have left: spans that belong in the trace, and files that nobody needs."""

import os
import random
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial

from loghandlers.fs import files, processes
from loghandlers.status.file import NEW, SETTLED, StatusFile
from loghandlers.status.processes import Process, join, last_attempt
from loghandlers.status.stored import Name, StatusFolder, Stored
from loghandlers.status.unfinished import settle
from loghandlers.store.shared_file import SharedFile

# Runs a function with the trace at a path locked and recovered.
WithLock = Callable[[str, Callable[[SharedFile], None]], None]

# How many processes without unfinished spans are read at a time, so that the start of a job does not cost the
# square of its size. This rank's ended ones count for less, so that files go faster than they come.
_MOST_LOOKS_HERE, _MOST_LOOKS_ELSEWHERE, _ENDED_COUNTS_AS = 16.0, 3.0, 0.25
_MOST_DEAD_WORKERS = 16
_random = random.Random()  # the program may have seeded the global one, and rely on its sequence


class Leftovers:
    """Tidies up after the other processes that have written a handler's log or its shards."""

    def __init__(self, own: StatusFile) -> None:
        self._header = own.header
        self._pattern = processes.digest(own.header.pattern)
        self._log_folder = os.path.dirname(own.folder)
        self._folder = StatusFolder(self._log_folder)
        self._done: set[str] = set()  # the tags of ended processes that need no further look

    def tidy(self, with_lock: WithLock) -> None:
        """Copy dead processes' spans to the trace, and delete this rank's files that no reader would show."""
        ended = [stored for own in self._ended() for stored in own]
        tags_by_log = defaultdict(set)
        for stored in ended:
            if stored.has_unfinished_spans and stored.header.pattern == self._header.pattern:
                tags_by_log[stored.header.log].add(stored.tag)
        for log, tags in tags_by_log.items():
            with_lock(os.path.join(self._log_folder, log), partial(settle, tags=tags))
        self._done.update(stored.tag for stored in ended)
        self._delete_replaced(
            [process for process in join(ended) if process.rank == (self._header.rank or 0)]
        )

    def delete_own_closed(self) -> None:
        """Delete the files of this process's earlier handlers for the same log."""
        own = (processes.tag(), self._pattern)
        for stored in self._folder.read(
            name for name in self._folder.names() if (name.tag, name.pattern) == own
        ):
            if stored.header.state != "running" and not stored.spans:
                files.discard(stored.path)

    def _ended(self) -> Iterator[list[Stored]]:
        """Yield the files of each process that has ended, beginning with those of this rank."""
        names: dict[str, list[Name]] = defaultdict(list)
        for name in self._folder.names():
            names[name.tag].append(name)
        self._done &= names.keys()
        rank = self._header.rank or 0
        patience = {True: _MOST_LOOKS_HERE, False: _MOST_LOOKS_ELSEWHERE}
        for tag in sorted(
            names.keys() - self._done, key=lambda tag: (names[tag][0].rank != rank, _random.random())
        ):
            is_here = processes.is_here(tag)
            if patience[is_here] <= 0 or not self._is_worth_reading(names[tag], is_here):
                continue
            own = self._read(names[tag])
            if has_ended := all(map(_has_ended, own)):
                yield own
            if not any(stored.has_unfinished_spans for stored in own):
                patience[is_here] -= _ENDED_COUNTS_AS if has_ended and names[tag][0].rank == rank else 1

    def _is_worth_reading(self, names: list[Name], is_here: bool) -> bool:
        """Judge a process by its files' names. Only a trace needs other ranks; rank 0 takes other hosts'."""
        rank, ours = self._header.rank or 0, [name for name in names if name.pattern == self._pattern]
        if not ours:
            return False
        if ours[0].rank != rank:
            is_settled = all(name.text.endswith(SETTLED) for name in ours)
            if is_settled or not (self._header.is_trace and (is_here or rank == 0)):
                return False
        return not is_here or processes.is_known_dead(ours[0].tag)

    def _read(self, names: list[Name]) -> list[Stored]:
        """Read a process's files, and delete one that it was creating when it was killed."""
        found = list(self._folder.read(names))
        for name in names if not found and processes.is_known_dead(names[0].tag) else ():
            if name.text.endswith(NEW):
                files.discard(os.path.join(self._folder.path, name.text))
        return found

    def _delete_replaced(self, ended: list[Process]) -> None:
        """The last attempt that has ended stays, since it shows a reader that this one is a resume."""
        shown = last_attempt(ended)
        workers = [process for process in shown if process.is_worker]
        kept = {id(process) for process in shown} - set(map(id, workers[:-_MOST_DEAD_WORKERS]))
        for process in ended:
            if id(process) not in kept and not any(stored.has_unfinished_spans for stored in process.files):
                for stored in process.files:
                    files.discard(stored.path)


def _has_ended(stored: Stored) -> bool:
    return stored.is_alive is False or (stored.header.state != "running" and not stored.spans)
