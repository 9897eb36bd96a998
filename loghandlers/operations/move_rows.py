"""Merge by moving rows out of live logs. store/move.py explains why each row arrives exactly once."""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager

from loghandlers.errors import LogFileError, RecordRefused, errors_in
from loghandlers.formats.base import Format, Layout
from loghandlers.formats.csv import CSVFormat, Rows
from loghandlers.formats.options import ReadOptions
from loghandlers.fs import files
from loghandlers.fs.streams import NO_CONTENT, Content, frozen, unpacked
from loghandlers.operations.merge_target import create_like
from loghandlers.operations.targets import entries_for, format_to_append_in
from loghandlers.reading.columns import columns_of
from loghandlers.reading.formats import format_of
from loghandlers.reading.late_cells import refuse_late_cells
from loghandlers.reading.pages import Watcher, pages_in
from loghandlers.reading.snapshots import snapshots_of
from loghandlers.reading.tables import pages_of
from loghandlers.store import move
from loghandlers.store.exclusive import LockedLog, exclusive, recover_all
from loghandlers.store.move import StagedFile
from loghandlers.store.paths import LogPaths
from loghandlers.store.rotation.membership import keep
from loghandlers.store.snapshot import Part, Snapshot

_GUESSES = {  # those after which a source's file is kept
    "header": "its header may be a row",
    "title": "its title is not moved",
    "comment": "its comments are not moved",
    "tail": "its unfinished last row is not moved",
}


class _SourceIsBusy(Exception):
    """A source's lock did not come quickly. Its holder may be a move that waits for our target."""


def move_rows(logs: list[str], target: str, options: ReadOptions, watch: Watcher, lock_timeout: float) -> int:
    """Move the logs' rows. Lock the target first, as JADE does, and each source only to stage it.

    No long wait for another lock is made while the target is locked, so moves cannot block each other.
    """
    count, waiting = 0, deque(logs)
    while waiting:
        try:
            with _recovered(target, format_to_append_in(target, logs[0]), lock_timeout) as log:
                while waiting and (staged := _stage(waiting[0], log, options, lock_timeout)) is not None:
                    _create_target(log, staged, waiting)
                    count += _deliver(waiting.popleft(), staged, log, watch)
        except _SourceIsBusy:
            with exclusive(waiting[0], format_of(waiting[0], options), lock_timeout):
                continue
        if not waiting:
            break
        if move.target_of(LogPaths(waiting[0])) == os.path.realpath(target):  # but with other options
            count += finish_move(waiting[0], lock_timeout, watch)
        else:
            finish_move(waiting[0], lock_timeout)
    return count


def preview_move(logs: list[str], target: str, options: ReadOptions) -> Iterator[tuple[str, int]]:
    """Yield each log and the number of rows that a move would take from it, or raise as that move would."""
    format = format_to_append_in(target, logs[0])
    with Snapshot(target) as existing, errors_in(target):
        content = frozen(existing.open_content or NO_CONTENT)
        layout = format.inspect(content, existing.known).layout if content.size else format.blank()
        for log, snapshot in zip(logs, snapshots_of(logs), strict=True):
            layout, count = _check_rows(snapshot, format_of(log, options), format, layout, content)
            yield log, count


def finish_move(source: str, lock_timeout: float, watch: Watcher = lambda page: None) -> int:
    """Wait for the mover that has staged rows of `source`. If it has died, deliver and count them."""
    paths = LogPaths(source)
    target = move.target_of(paths)
    if target is None:
        return 0
    with _recovered(target, format_to_append_in(target, source), lock_timeout) as log:
        if move.target_of(paths) != target:
            return 0
        _create_target(log, staged := move.list_staged(paths), ())
        if count := _deliver(source, staged, log, watch):
            log.reporter.warn_once(
                f"an interrupted move from {source} is now finished, with {count} more rows"
            )
    return count


@contextmanager
def _recovered(path: str, format: Format, lock_timeout: float) -> Iterator[LockedLog]:
    with exclusive(path, format, lock_timeout) as log:
        recover_all(log)
        yield log


def _stage(
    source: str, target: LockedLog, options: ReadOptions, lock_timeout: float
) -> list[StagedFile] | None:
    """Stage the source's files. Return None if a different move of it is under way."""
    patience = min(lock_timeout, 0.5 + os.urandom(1)[0] / 256)  # of two opposite moves, one gives way first
    with ExitStack() as stack:
        try:
            log = stack.enter_context(exclusive(source, format_of(source, options), patience))
        except TimeoutError:
            if patience == lock_timeout:
                raise
            raise _SourceIsBusy from None
        stated = log.format.read_options.stated()
        under_way = move.target_of(log.paths), move.options_of(log.paths)
        if under_way[0] and under_way != (os.path.realpath(target.paths.data), stated):
            return None
        _check_rows(Snapshot(source), log.format, target.format, *target.current())
        recover_all(log)
        staged = move.stage(log, target, stated)
        _remove_hidden_files(log)
        return staged


def _check_rows(
    source: Snapshot, format: Format, target_format: Format, layout: Layout, content: Content
) -> tuple[Layout, int]:
    """Raise any error that delivering the rows would raise. Return the next layout, and the count."""
    count = 0
    with source, errors_in(source.paths.data):
        refuse_late_cells(source.paths)
        if isinstance(target_format, CSVFormat) and not isinstance(format, CSVFormat):
            columns_of(source, format)  # refuses too many keys at once, which converting the rows would not
        for page in pages_of(source, format):
            for entry, rows in entries_for(target_format, page):
                try:
                    rewrite = layout.rewrite([entry], content) if isinstance(entry, Rows) else None
                except RecordRefused as reason:
                    raise LogFileError(str(reason)) from None
                layout, count = rewrite.layout if rewrite else layout, count + rows
    return layout, count


def _remove_hidden_files(source: LockedLog) -> None:
    """Remove the hidden files that locking made beside another program's shard, such as JADE's."""
    if isinstance(source.format, CSVFormat) and not os.path.exists(source.paths.note):
        files.discard(source.paths.state)
        files.discard(source.paths.flock())


def _create_target(target: LockedLog, staged: list[StagedFile], later_sources: Iterable[str]) -> None:
    """Give a target that does not exist yet the mode of its most private source."""
    if staged and not os.path.exists(target.paths.data):
        create_like(target.paths.data, [*(file.path for file in staged), *later_sources])
        target.recover()


def _deliver(source: str, staged: list[StagedFile], target: LockedLog, watch: Watcher) -> int:
    count, options = 0, ReadOptions(**move.options_of(LogPaths(source)))
    for staged_file in staged:
        moved, format = staged_file.moved, format_of(source, options)
        with LogPaths(source).folder.open(staged_file.path) as file:
            stream = unpacked(file.content(), staged_file.path)
            for page in pages_in(Part(staged_file.path, stream, file.size(), skip=moved), format):
                watch(page)
                for entry, rows in entries_for(target.format, page):
                    moved += rows  # one entry at a time, so the checkpoint is a plain row count
                    target.transfer(staged_file.ledger_key, [entry], moved)
        count += moved - staged_file.moved
        if reasons := [text for guess, text in _GUESSES.items() if guess in format.read_options.guesses]:
            keep(staged_file.path, LogPaths(source), " and ".join(reasons), format.reporter)
        move.finish(staged_file, target)
    move.end_move(LogPaths(source))
    return count
