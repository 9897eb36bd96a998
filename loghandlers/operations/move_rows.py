"""Merge by moving rows out of live logs. store/claims.py says why each row arrives exactly once."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from loghandlers.errors import LogFileError, RecordRefused, blaming
from loghandlers.formats.base import Content, Format
from loghandlers.formats.csv import CSVFormat, Rows
from loghandlers.operations.logs import format_of
from loghandlers.operations.recode import entries_for
from loghandlers.operations.tables import Watcher, batches_in, batches_of
from loghandlers.store import claims, files
from loghandlers.store.claims import Claim
from loghandlers.store.exclusive import exclusive, settle
from loghandlers.store.files import Descriptor
from loghandlers.store.paths import LogPaths
from loghandlers.store.shared_file import SharedFile
from loghandlers.store.snapshot import Part, Snapshot
from loghandlers.store.streams import unpacked


def move_rows(logs: list[str], target: str, format: Format, watch: Watcher, lock_timeout: float) -> int:
    """The target is locked before each source, as JADE does, and let go between them."""
    count = 0
    for source in logs:
        while (moved := _move(source, target, format, watch, lock_timeout)) is None:
            finish_move(source, lock_timeout)
        count += moved
    return count


def finish_move(source: str, lock_timeout: float) -> None:
    """Wait for the mover that has claimed rows of `source`, or deliver them to its target if it has died."""
    paths = LogPaths(source)
    target = claims.target_of(paths)
    if target is None:
        return
    with _settled(target, appendable_format(target), lock_timeout) as log:
        if claims.target_of(paths) != target:
            return
        if count := _deliver(source, claims.list_claims(paths), log, lambda batch: None):
            log.reporter.say(f"an interrupted move from {source} is now finished, with {count} more rows")


def appendable_format(target: str) -> Format:
    """Whatever keys the target's own writers leave out, a move may lose nothing."""
    format = format_of(target)
    if isinstance(format, CSVFormat):
        return CSVFormat(format.reporter, **format.settings | {"new_columns": "add"})
    return format


@contextmanager
def _settled(path: str, format: Format, lock_timeout: float) -> Iterator[SharedFile]:
    with exclusive(path, format, lock_timeout) as log:
        settle(log)
        yield log


def _move(source: str, target: str, format: Format, watch: Watcher, lock_timeout: float) -> int | None:
    """None if a move to another target is under way."""
    with _settled(target, format, lock_timeout) as into:
        with exclusive(source, format_of(source), lock_timeout) as log:
            if claims.target_of(log.paths) not in (None, os.path.realpath(target)):
                return None
            _rehearse(log, into)
            settle(log)
            claimed = claims.claim(log, into)
            _remove_litter(log)
        return _deliver(source, claimed, into, watch)


def _rehearse(source: SharedFile, target: SharedFile) -> None:
    """Raise now, while the source is as it was, whatever its rows would make the delivery raise."""
    layout, content = target.file.layout, target.file.content()
    with Snapshot(source.paths.data) as snapshot, blaming(source.paths.data):
        for batch in batches_of(snapshot, source.format):
            for entry, _ in entries_for(target.format, batch):
                try:
                    reshaped = layout.reshape([entry], content) if isinstance(entry, Rows) else None
                except RecordRefused as reason:
                    raise LogFileError(str(reason)) from None
                layout = reshaped.layout if reshaped else layout


def _remove_litter(source: SharedFile) -> None:
    """Beside another program's shard, such as JADE's, the only hidden files are those that we just made."""
    if isinstance(source.format, CSVFormat) and not os.path.exists(source.paths.note):
        files.discard(source.paths.state)
        files.discard(source.paths.flock())


def _deliver(source: str, claimed: list[Claim], target: SharedFile, watch: Watcher) -> int:
    count = 0
    format = format_of(source)
    for claim in claimed:
        moved = claim.moved
        with Descriptor(claim.path) as file:
            stream = unpacked(Content(file.size(), file.read), claim.path)
            for batch in batches_in(Part(claim.path, stream, file.size(), skip=moved), format):
                watch(batch)
                for entry, rows in entries_for(target.format, batch):
                    moved += rows  # one entry at a time, so that the position alone says what is in
                    target.transfer(claim.source, [entry], moved)
        count += moved - claim.moved
        claims.finish(claim, target)
    claims.end_move(LogPaths(source))
    return count
