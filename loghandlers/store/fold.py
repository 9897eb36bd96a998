"""Moving spilled records into their log."""

import os
import time
from contextlib import suppress

from loghandlers.errors import LogFileError
from loghandlers.formats.base import CHUNK_BYTES
from loghandlers.store import files, mounts, owners
from loghandlers.store.shared_file import Postponed, SharedFile
from loghandlers.store.spill import Spill, Spiller, SpillReader, list_spills

_FIRST_BYTES = 256  # a log that still cannot be written must cost each call little


def fold_spills(log: SharedFile, spiller: Spiller | None = None) -> None:
    """Fold in every spill that its writer is not appending to right now. This needs the log's lock."""
    folders = log.spill_folders()
    busy = set()  # writers whose later spills must wait for an earlier one
    for spill in list_spills(folders):
        writer = spill.stem.rpartition("-")[0]
        ours = spiller is not None and spiller.wrote(spill)
        if ours and spiller and spiller.is_writing(spill):
            raise Postponed(0.0)
        if writer in busy or (
            spill.stage == "busy" and not ours and not owners.has_left(spill.owner, spill.path())
        ):
            busy.add(writer)
            continue
        with suppress(FileNotFoundError):  # its writer was quicker, or the listing was out of date
            os.rename(spill.path(), spill.path("fold"))
        if files.exists(spill.path("fold"), fresh=not log.mount.local):
            _fold(log, spill, ours)
    for folder in folders:
        with suppress(OSError):
            os.rmdir(folder)


def _fold(log: SharedFile, spill: Spill, ours: bool) -> None:
    """The ledger says how much of the spill is in, until the spill is gone."""
    path = spill.path("fold")
    with open(path, "rb") as stream:
        mounts.refresh_attributes(stream.fileno())
        reader = SpillReader(stream, path, log.progress(spill.source).position)
        if reader.header and (kind := reader.header.get("format")) != log.format.name:
            raise LogFileError(f"it holds {kind} records; give each kind of handler a file of its own", path)
        size = _FIRST_BYTES
        while entries := reader.read(size):
            log.transfer(spill.source, entries, reader.position, counted=ours, refuse=log.drop)
            size = CHUNK_BYTES
        if reader.damaged:
            kept = log.paths.hidden(f"{time.time_ns()}.torn")
            stream.seek(0)
            files.write_new(kept, stream, log.file.companion_permissions())
            log.reporter.say(f"a spill had unreadable lines, and is kept as {kept}", cause="damaged spill")
    os.unlink(path)
    log.journal.forget(spill.source)
