"""Take snapshots of many logs, which agree with each other even while rows are moved between them.

1. Take a snapshot of each log, which holds its files open.
2. Take another of each log that has grown since, as a move's target does.
3. Start again if a move has advanced in any log since its first snapshot, or if a new log has appeared.
"""

import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from itertools import chain

from loghandlers.fs.listings import Listings
from loghandlers.report import Reporter
from loghandlers.store import move
from loghandlers.store.journal import read_checkpoints
from loghandlers.store.paths import LogPaths
from loghandlers.store.rotation.backups import list_backups
from loghandlers.store.snapshot import Snapshot

_MOST_FILES = 400  # held open at once; `select` takes no descriptor past 1023
_RETRY_SECONDS = 10.0
_ROUNDS_WITHOUT_A_MOVE = 10  # compression and widening delete files too, and may never pause
_TOO_MANY = "logs are being moved, and they are too many to read at one moment; rows may be missed or doubled"


def snapshots_of(logs: list[str], search: Callable[[], list[str]] | None = None) -> Iterator[Snapshot]:
    """Take a snapshot of each log. `search` finds the logs again, since a move may create its target.

    If there are too many files to hold open, the logs are taken a group at a time, as their turn comes.
    """
    deadline, rounds = time.monotonic() + _RETRY_SECONDS, 0
    targets: set[str] = set()  # of the moves that were seen
    while _count_files(logs) <= _file_budget():
        with ExitStack() as stack:
            taken, has_changed = _take_twice(logs, stack)
            if has_changed:
                rounds += 1
                targets.update(filter(None, (move.target_of(snapshot.paths) for snapshot in taken)))
            if targets:  # a move to a log that is not read does no harm
                is_settled = not has_changed or targets.isdisjoint(map(os.path.realpath, logs))
            else:
                is_settled = not has_changed or rounds >= _ROUNDS_WITHOUT_A_MOVE
            found = search() if search and is_settled else []
            if (is_settled and set(logs).issuperset(found)) or time.monotonic() > deadline:
                if not is_settled:
                    Reporter().warn_once("rows are moved without a pause, so some may be missed or doubled")
                stack.pop_all()
                return iter(taken)
        logs = list(dict.fromkeys([*found, *logs]))
    return _in_groups(logs)


def first_looks(logs: Iterable[str]) -> Iterator[Snapshot]:
    """Take cheap snapshots, one at a time, for a pass that may miss a file which is rotated meanwhile."""
    listings = Listings()
    return (Snapshot(log, listings, peek=True) for log in logs)


def _take_twice(logs: list[str], stack: ExitStack) -> tuple[list[Snapshot], bool]:
    """Do steps 1 and 2. Also return whether rows may have been moved meanwhile."""
    if len(logs) < 2:
        return [stack.enter_context(Snapshot(log)) for log in logs], False
    first = _take(logs, stack, hold=True)
    second = _take([log for log in logs if _has_grown(first[log])], stack, hold=True)
    both = [*first.values(), *second.values()]
    has_changed = any(map(_ends_in_a_transfer, both)) or any(map(_has_moved, both))
    for log in second:
        first[log].close()
    return list((first | second).values()), has_changed


def _take(logs: list[str], stack: ExitStack, *, hold: bool) -> dict[str, Snapshot]:
    """Take snapshots between two listings. A log whose rotated files differ in them is taken again."""
    before, after = Listings(), Listings()
    taken = {log: stack.enter_context(Snapshot(log, before)) for log in logs}
    for log in logs:
        if _rotated_files(log, before) != _rotated_files(log, after):
            taken[log].close()
            taken[log] = stack.enter_context(Snapshot(log))
        if hold:
            taken[log].hold_rotated()
    return taken


def _in_groups(logs: list[str]) -> Iterator[Snapshot]:
    def group(start: int) -> list[Snapshot]:
        with ExitStack() as stack:
            taken = _take(logs[start : start + size], stack, hold=False)
            stack.pop_all()
        return list(taken.values())

    def warn_if_moved(snapshot: Snapshot) -> Snapshot:
        if snapshot.staged or not snapshot.exists:
            reporter.warn_once(_TOO_MANY)
        return snapshot

    size, reporter = _file_budget(), Reporter()
    return map(warn_if_moved, chain(group(0), chain.from_iterable(map(group, range(size, len(logs), size)))))


def _rotated_files(log: str, listings: Listings) -> list[tuple[str, int | None]]:
    backups = list_backups(LogPaths(log, listings))
    return [(b.plain, listings.inode(b.plain) or listings.inode(b.packed)) for b in backups]


def _count_files(logs: list[str]) -> int:
    if len(logs) < 2 or len(logs) > _file_budget():
        return len(logs)
    listings = Listings()
    return sum(1 + len(list_backups(LogPaths(log, listings))) for log in logs)


def _file_budget() -> int:
    if sys.platform == "win32":
        return 64
    import resource

    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return _MOST_FILES if limit < 0 else max(1, min(limit // 4, _MOST_FILES))


def _has_grown(snapshot: Snapshot) -> bool:
    """Whether the log may have rows that the snapshot lacks."""
    content, held = snapshot.open_content, snapshot.data_files()
    status = snapshot.paths.folder.stat(snapshot.paths.data)
    with suppress(OSError):
        if content and status:
            return status.st_size != content.size or not os.path.samestat(status, os.fstat(held[-1].fd))
    return bool(content or status)


def _ends_in_a_transfer(snapshot: Snapshot) -> bool:
    """Whether the snapshot has the start of a write that began while it was taken."""
    journal, content = read_checkpoints(snapshot.paths, snapshot.paths.journal), snapshot.open_content
    return bool(journal and content and journal.write.is_cut_in(content))


def _has_moved(snapshot: Snapshot) -> bool:
    """Whether rows of the snapshot may have gone to another log. The checks follow a move's own order."""
    if move.list_staged(snapshot.paths) != snapshot.staged:
        return True
    return any(map(snapshot.paths.folder.is_deleted, snapshot.data_files()))
