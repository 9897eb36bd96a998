"""Gives each host a shard of its own on an object store, where hosts would overwrite each other's records.

The shard of `metrics.csv` is called `metrics.host=NAME-MACHINE.csv`, and readers of `metrics.csv` join it.
A host keeps the plain name only if no launcher shows other hosts, and no other has written there lately.
"""

import os
import re
import socket
import time
from collections.abc import Callable

from loghandlers.formats.base import Entry, Format
from loghandlers.fs import processes
from loghandlers.fs.folders.object_store import NAMED
from loghandlers.store.note import read_note
from loghandlers.store.options import Stats, StoreOptions
from loghandlers.store.paths import LogPaths
from loghandlers.store.rotation.backups import TimelineBackups
from loghandlers.store.shared_file import SharedFile
from loghandlers.store.writer import Writer

_LOOK_SECONDS = 5.0
_SHARD = re.compile(r"(.*)\.host=[\w-]*-[0-9a-f]{8}(\.[^.]*)?")
_COUNTS_OF_HOSTS = "SLURM_JOB_NUM_NODES", "SLURM_NNODES", "GROUP_WORLD_SIZE", "PET_NNODES", "NNODES"
_NUMBERS_OF_HOSTS = "NODE_RANK", "GROUP_RANK", "JOB_COMPLETION_INDEX"
_SIZES = ("WORLD_SIZE", "LOCAL_WORLD_SIZE"), ("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE")


def open_writer(path: str, format: Format, options: StoreOptions, stats: Stats) -> Writer:
    """Return the writer for `path` that suits its mount."""
    kind = _ShardingWriter if LogPaths.for_writing(path).folder.is_object_store else Writer
    return kind(path, format, options, stats)


def log_of_shard(name: str) -> str | None:
    """Return the name or path that the handlers were given, if this is a host's shard."""
    match = _SHARD.fullmatch(name)
    return match[1] + (match[2] or "") if match else None


class _ShardingWriter(Writer):
    """Writes to the plain name until another host comes, and from then on to this host's shard."""

    def __init__(self, path: str, format: Format, options: StoreOptions, stats: Stats) -> None:
        super().__init__(path, format, options, stats)
        self._shard: Writer | None = None
        self._look_at = 0.0
        if (kind := self._log.paths.folder.mount.kind) in NAMED:
            format.reporter.warn_once(
                f"{kind.removeprefix('fuse.')} mounts an object store, where a kill can cost a whole file. "
                "If you can, log to a disk, and upload the finished files"
            )

    @property
    def pending(self) -> int:
        return super().pending + (self._shard.pending if self._shard else 0)

    def write(self, entry: Entry, at_once: bool) -> None:
        if shard := self._choose():
            shard.write(entry, at_once)
        else:
            super().write(entry, at_once)

    def flush(self) -> None:
        super().flush()
        if self._shard:
            self._shard.flush()

    def run(self, work: Callable[[SharedFile], object]) -> None:
        if shard := self._choose():
            shard.run(work)
        else:
            super().run(work)

    def close(self, *, publish: bool = False) -> None:
        super().close(publish=publish and not self._shard)
        if self._shard:
            self._shard.close(publish=publish)

    def _choose(self) -> Writer | None:
        """Return the writer of this host's shard, if it needs one."""
        if self._shard is None and time.monotonic() > self._look_at:
            log = self._log
            if _job_has_several_hosts() or _is_taken(LogPaths(self.path)):
                self._shard = Writer(_shard_of(self.path), log.format, log.options, log.stats)
            self._look_at = time.monotonic() + _LOOK_SECONDS
        return self._shard


def _job_has_several_hosts() -> bool:
    def number(name: str) -> int:
        text = os.environ.get(name, "")
        return int(text) if text.isdecimal() else 0

    return (
        any(number(name) > 1 for name in _COUNTS_OF_HOSTS)
        or any(map(number, _NUMBERS_OF_HOSTS))
        or any(0 < number(here) < number(everywhere) for everywhere, here in _SIZES)
    )


def _is_taken(paths: LogPaths) -> bool:
    """Whether another machine has written the log lately. A notebook resumes on a new machine each day."""
    if read_note(paths).machine in ("", processes.machine()):
        return False
    changed = [status.st_mtime for path in (paths.state, paths.note) if (status := paths.folder.stat(path))]
    return time.time() - max(changed, default=0.0) < processes.STALE_SECONDS


def _shard_of(path: str) -> str:
    host = f"{_host_name()}-{processes.machine()}"
    folder, name = os.path.split(path)
    if TimelineBackups.is_open_path(path):  # Its readers take the whole folder, with every node.
        return os.path.join(folder, f"{host}-{name}")
    stem, extension = os.path.splitext(name)
    return os.path.join(folder, f"{stem}.host={host}{extension}")


def _host_name() -> str:
    return re.sub(r"[^A-Za-z0-9]", "-", socket.gethostname())[:64]
