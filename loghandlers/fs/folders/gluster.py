"""Folders on GlusterFS, as its FUSE client mounts them."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path

from loghandlers.fs import caches, locks
from loghandlers.fs.files import Descriptor
from loghandlers.fs.folders.listed import UnknownFolder
from loghandlers.fs.folders.shared import SharedDescriptor

_GATE_SECONDS = 5.0  # A process that keeps the gate for longer has been stopped.
_PAUSE = 0.01
_PAUSE_TO_UNLOCK = 0.0002  # It is shorter, so that a lock's holder gets past those who wait for that lock.

_stuck_gates: set[str] = set()


class _GlusterDescriptor(SharedDescriptor):
    def refresh(self) -> None:
        """Make the client drop its copy of the file, and take the size from the server's answer.

        A listing drops the copy only if the file's time has changed, and a write from a host whose clock is
        behind leaves that time as it is.
        """
        caches.write_nothing(self.fd)
        super().refresh()

    def flush(self) -> None:
        caches.refresh_attributes(self.fd)  # This waits for the writes, which `close` does not.
        super().flush()


class GlusterFolder(UnknownFolder):
    """GlusterFS on its stock settings, under which the client caches attributes and small files."""

    flock_holds = True
    keeps_files_open = True
    _descriptor = _GlusterDescriptor

    def lock(self, fd: int) -> None:
        with self.lock_gate():
            locks.lock(fd)

    def unlock(self, fd: int) -> None:
        with self.lock_gate(_PAUSE_TO_UNLOCK):
            locks.unlock(fd)

    @contextmanager
    def lock_gate(self, pause: float = _PAUSE) -> Iterator[None]:
        """Let one thread of this host at a time make a lock call on this mount.

        If signals interrupt two such calls at once, as when a job is killed, the client deadlocks and the
        whole mount hangs (gluster/glusterfs#4371). The gate is a flock on a folder, which the kernel does
        not pass on to the client. A killed process keeps it until the client has answered.
        """
        with ExitStack() as on_exit:
            with suppress(OSError):  # A process that cannot open the gate must still write its record.
                gate = on_exit.enter_context(Descriptor(self._gate_path))
                on_exit.callback(locks.unlock, gate.fd)  # Closing is not enough if another thread has forked.
                _wait_at_gate(gate, self._gate_path, pause)
            yield

    @cached_property
    def _gate_path(self) -> str:
        """The topmost folder of the mount that this user can open."""
        path = Path(self.path).resolve()
        on_mount = [folder for folder in path.parents if folder.is_relative_to(self.mount.point)]
        return str(next((folder for folder in reversed(on_mount) if os.access(folder, os.R_OK)), path))

    def _forget(self, path: str) -> None:
        if sys.platform == "linux":
            with suppress(OSError):  # A user who may not write the file waits for the name to expire.
                os.setxattr(path, "inode-invalidate", b"1")
        super()._forget(path)


def _wait_at_gate(gate: Descriptor, path: str, pause: float) -> None:
    """Lock the gate, or give up. A stopped holder costs one wait, and not one for each call."""
    deadline = time.monotonic() + _GATE_SECONDS
    while True:
        with suppress(BlockingIOError):
            locks.lock(gate.fd)
            _stuck_gates.discard(path)
            return
        if path in _stuck_gates or time.monotonic() > deadline:
            _stuck_gates.add(path)
            return
        time.sleep(pause)
