"""Moving a log's records into another log, exactly once, while its writers go on.

1. With both logs locked, write the target's path to the source's `.move` file.
2. Stage the source's data files: rename each to a hidden `.moving` name. Its writers then start a new file.
3. With only the target locked, transfer each staged file. Its checkpoint counts the records that are in.
4. Delete each staged file once all its records are in, and the `.move` file last.

After a kill, the next move, removal or repair of the source finds the `.move` file, and delivers the staged
files. Writers do not.

The target never forgets a checkpoint, since a copy of the source's folder may still hold the staged file. To
keep its ledger small, it appends old ones to its `.received` file, which a new move does not read.
"""

import os
import re
import time
from contextlib import suppress
from typing import Any, NamedTuple

from loghandlers.fs import files
from loghandlers.fs.streams import stream_of
from loghandlers.store import moved
from loghandlers.store.checkpoints import Checkpoint
from loghandlers.store.exclusive import LockedLog
from loghandlers.store.journal import read_checkpoints
from loghandlers.store.paths import LogPaths
from loghandlers.store.rotation.backups import list_backups
from loghandlers.store.rotation.membership import keep

_NAME = re.compile(r"(\d+)-[0-9a-f]{16}\.moving")
_MOST_IN_LEDGER = 64


class StagedFile(NamedTuple):
    path: str
    log: str  # The path of the source's open file.
    moved: int = 0  # So many of its records are in the target.

    @property
    def ledger_key(self) -> str:
        return f"move:{os.path.basename(self.path)}"


def target_of(paths: LogPaths) -> str | None:
    """Return the target of an unfinished move. It must get these records, and no other log."""
    document = paths.folder.read_document(paths.move)
    if document is None:
        return None
    return os.path.normpath(os.path.join(os.path.realpath(paths.folder), document["target"]))


def options_of(paths: LogPaths) -> dict[str, Any]:
    """Return the `encoding` and `columns` of an unfinished move. Its row counts depend on them."""
    return dict((paths.folder.read_document(paths.move) or {}).get("options", {}))


def list_staged(paths: LogPaths) -> list[StagedFile]:
    """List the staged files of an unfinished move, oldest first."""
    if (target := target_of(paths)) is None:
        return []
    names = paths.folder.names(prefix=paths.hidden_prefix)
    found = sorted(
        (int(m[1]), name) for name in names if (m := _NAME.fullmatch(name, len(paths.hidden_prefix)))
    )
    staged = [StagedFile(os.path.join(paths.folder, name), paths.data) for _, name in found]
    counts = _counts_in(LogPaths(target), {file.ledger_key for file in staged})
    return [file._replace(moved=counts.get(file.ledger_key, 0)) for file in staged]


def stage(source: LockedLog, target: LockedLog, options: dict[str, Any]) -> list[StagedFile]:
    """Stage all files of a recovered log. Return them, after any that an earlier move has staged."""
    paths = source.paths
    staged, backups = list_staged(paths), list_backups(paths)
    for path in [*(backup.path() for backup in backups), paths.data]:
        source.refuse_if_open_elsewhere(path)
    for backup in backups:
        if backup.is_doubtful:
            keep(
                backup.path(),
                paths,
                f"only its name says that {backup.path()} belongs to it",
                source.reporter,
            )
    if not staged:
        relative = os.path.realpath(target.paths.data)
        with suppress(ValueError):  # Hosts differ in mount points. On another drive it stays absolute.
            relative = os.path.relpath(relative, os.path.realpath(paths.folder))
        paths.folder.remove(paths.move)
        paths.folder.write_new(
            paths.move, [files.dump_document(target=relative, options=options)], source.permissions
        )
    order = max([time.time_ns(), *(_order_of(paths, file) + 1 for file in staged)])
    for offset, path in enumerate([*(backup.path() for backup in backups), paths.data]):
        source.close_data()
        hidden = paths.hidden(f"{order + offset}-{os.urandom(8).hex()}.moving")
        with suppress(FileNotFoundError):
            paths.folder.rename(path, hidden)
        if paths.folder.exists(hidden):  # NFS can fail a rename that it has done.
            staged.append(StagedFile(hidden, paths.data))
    return staged


def finish(staged: StagedFile, target: LockedLog) -> None:
    """Delete a staged file whose records are all in the target, once the disk has them."""
    target.file.sync()
    source = LogPaths(staged.log)
    if status := source.folder.stat(staged.path):
        moved.add(source, status, rows=target.checkpoint(staged.ledger_key).position or staged.moved)
    source.folder.remove(staged.path)
    if len(checkpoints := target.journal.checkpoints("move:")) > _MOST_IN_LEDGER:
        _add_to_received(target, checkpoints)
        target.journal.forget(checkpoints)


def end_move(paths: LogPaths) -> None:
    """Delete the `.move` file, once no staged file is left."""
    paths.folder.remove(paths.move)


def _order_of(paths: LogPaths, staged: StagedFile) -> int:
    return int(os.path.basename(staged.path).removeprefix(paths.hidden_prefix).partition("-")[0])


def _add_to_received(target: LockedLog, checkpoints: dict[str, Checkpoint]) -> None:
    folder, path = target.paths.folder, target.paths.received
    counts = {name: checkpoint.position or 0 for name, checkpoint in checkpoints.items()}
    if not folder.exists(path):
        folder.write_new(path, [], target.permissions)
    with folder.keep(path) as file:
        file.refresh()
        # A kill may have torn the last line, so each begins with a line end.
        file.write(b"\n" + files.dump_document(files.NEWEST_VERSION, moved=counts), file.size())
        file.sync()


def _counts_in(target: LogPaths, keys: set[str]) -> dict[str, int]:
    """Return how many records of each of these staged files the target has."""
    counts = {key: found.position or 0 for key, found in _sources_of(target).items() if key in keys}
    if keys <= counts.keys():
        return counts
    older: dict[str, int] = {}
    with suppress(FileNotFoundError), target.folder.open(target.received) as file:
        for line in stream_of(file.content()):
            match files.parse_document(line, target.received):
                case {"moved": dict(listed)}:
                    older |= {key: listed[key] for key in keys & listed.keys()}
    return older | counts


def _sources_of(target: LogPaths) -> dict[str, Checkpoint]:
    """Return the target's ledger as its next writer will leave it."""
    if journal := read_checkpoints(target, target.journal):
        with suppress(FileNotFoundError), target.folder.open(target.data) as file:
            if journal.write.is_whole_in(file.content()):
                return journal.sources
    ledger = read_checkpoints(target, target.ledger)
    return ledger.sources if ledger else {}
