"""The note: a hidden file that lists the locks, spill folders and settings of a log's writers."""

from typing import Any, NamedTuple

from loghandlers.formats.base import Format
from loghandlers.fs import files
from loghandlers.fs.permissions import Permissions
from loghandlers.store.options import StoreOptions
from loghandlers.store.paths import LogPaths, temporary_file, temporary_path


class LockSpec(NamedTuple):
    kind: str  # It is "flock" or "soft".
    folder: str | None  # None is beside the file, wherever a host has that mounted.


class Note(NamedTuple):
    locks: frozenset[LockSpec]
    spill_folders: frozenset[str]  # All but the one beside the file.
    settings: dict[str, Any]  # Those of the writer that joined last.
    never_numbered: bool = False  # The log began with no numbered backups, and no writer has made them.
    has_nfs_client: bool = False  # A writer has reached the log over NFS.
    machine: str = ""  # On an object store, the one machine that may write the log.

    def including(self, other: "Note") -> "Note":
        """Merge two notes. Locks are only ever added, so a new writer takes all that earlier ones take."""
        return Note(
            self.locks | other.locks,
            self.spill_folders | other.spill_folders,
            other.settings or self.settings,
            self.never_numbered and not other.settings.get("numbered"),
            self.has_nfs_client or other.has_nfs_client,
            other.machine or self.machine,
        )


ROTATION_SETTINGS = "backups", "use_gzip", "numbered", "dated"
NO_NOTE = Note(frozenset(), frozenset(), {})


def read_note(paths: LogPaths) -> Note:
    document = paths.folder.read_document(paths.note) or {}
    try:
        return Note(
            frozenset(LockSpec(*lock) for lock in document["locks"]),
            frozenset(document["spill_folders"]),
            document["settings"],
            document.get("never_numbered") is True,
            document.get("has_nfs_client") is True,
            str(document.get("machine", "")),
        )
    except (KeyError, TypeError):
        return NO_NOTE


def create_note(paths: LogPaths, note: Note, permissions: Permissions) -> None:
    """Write the first note. Of writers that start together, one wins and the others read it."""
    permissions.make_folder(paths.folder)
    has_backups = any(paths.folder.exists(paths.data + ending) for ending in (".1", ".1.gz"))
    note = note._replace(never_numbered=not (has_backups or note.settings.get("numbered")))
    paths.folder.begin_file(temporary_path(paths), paths.note, _dump(note), permissions)


def replace_note(paths: LogPaths, note: Note, permissions: Permissions) -> None:
    with temporary_file(paths) as temporary:
        paths.folder.write_new(temporary, [_dump(note)], permissions)
        paths.folder.replace(temporary, paths.note)


def settings_of(format: Format, options: StoreOptions) -> dict[str, Any]:
    """Return what an operation needs to know, to carry on as this writer would."""
    rotation = {name: getattr(options, name) for name in ROTATION_SETTINGS}
    if not options.dated:  # Release 0.1 leaves this out too, and rewrites a note that differs from its own.
        del rotation["dated"]
    return {"format": format.name, "format_settings": format.settings, **rotation}


def _dump(note: Note) -> bytes:
    ordered = {"locks": sorted(note.locks, key=str), "spill_folders": sorted(note.spill_folders)}
    return files.dump_document(**(note._asdict() | ordered))
