"""What writers have left unfinished in a log. Looking takes no lock and changes nothing."""

import os
import time
from collections.abc import Iterator

from loghandlers.formats.base import Format
from loghandlers.fs.folders import folder_at
from loghandlers.fs.streams import frozen
from loghandlers.store import move
from loghandlers.store.locking.soft import read_marker
from loghandlers.store.options import StoreOptions
from loghandlers.store.paths import LogPaths, list_temporary
from loghandlers.store.rotation.backups import NumberedBackups, TimelineBackups, list_backups
from loghandlers.store.snapshot import Snapshot

Found = Iterator[tuple[str, str]]  # Each finding has a kind and a description.


def torn_tail(snapshot: Snapshot, format: Format) -> Found:
    if snapshot.open_content is None or not snapshot.open_content.size:
        return
    content = frozen(snapshot.open_content)
    inspection = format.inspect(content, snapshot.known)
    trailer = inspection.layout.trailer if inspection.keep else b""
    tail = content.read(len(trailer) + 256, inspection.keep)
    if (tail.strip() != trailer.strip()) if trailer else tail:
        yield "torn tail", f"it ends in an unfinished record, from byte {inspection.keep}"


def waiting_records(snapshot: Snapshot) -> Found:
    paths = snapshot.paths
    if (count := sum(1 for _, entries in snapshot.spilled() for _ in entries)) or snapshot.has_dead_batches:
        yield "waiting spill", f"{count} records wait in a spill"
    if paths.folder.exists(paths.journal) or snapshot.intent:
        yield "unfinished transfer", "a replay, move or follower was interrupted while appending"
    if target := move.target_of(paths):
        yield "unfinished move", f"some of its rows are on their way to {target}"


def stale_locks(snapshot: Snapshot) -> Found:
    folders = {None, *(lock.folder for lock in snapshot.note.locks if lock.kind == "soft")}
    for path in sorted(map(snapshot.paths.marker, folders)):
        folder = folder_at(os.path.dirname(path))
        marker = read_marker(folder, path)
        if marker and marker.is_stale(time.time(), snapshot.paths, folder):
            yield "stale lock", f"{path} was left by a process that is gone"


def unfinished_rotations(snapshot: Snapshot) -> Found:
    paths, settings = snapshot.paths, snapshot.note.settings
    for stranded in NumberedBackups(paths, StoreOptions()).stranded():
        yield "unfinished rotation", f"{stranded.path()} has not got its number"
    should_be_packed = settings.get("use_gzip") and not settings.get("numbered")
    for backup in list_backups(paths):
        if paths.folder.exists(backup.plain) and (should_be_packed or paths.folder.exists(backup.packed)):
            yield "unfinished rotation", f"{backup.plain} is still to be compressed"
    if paths.folder.exists(paths.swap):
        yield "unfinished rewrite", f"{paths.swap} holds a file that was being replaced"
    for path in _abandoned_work(paths):
        yield "unfinished rewrite", f"{path} was left by a process that is gone"
    if TimelineBackups.is_open_path(paths.data) and snapshot.open_content and snapshot.open_content.size:
        yield "unpublished timeline", "its events are not yet in an hour's folder"


def _abandoned_work(paths: LogPaths) -> Iterator[str]:
    """List what dead processes left unfinished, but not the templates of soft locks, which all leave."""
    for path, _, abandoned in list_temporary(paths):
        if abandoned and (marker := read_marker(paths.folder, path)) and not marker.holder():
            yield path
