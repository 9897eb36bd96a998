"""Two nodes and their file server, as a scenario sees them from inside a rig."""

import ctypes
import os
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

import loghandlers
from tests import audit
from tests.children import Child, stop_self

CLONE_NEWUTS = 0x04000000
TEXT = 'é "a",\nb'

_libc = ctypes.CDLL(None)


class Cluster:
    """One folder, which the nodes "a" and "b" mount. `stored` is that folder on the server's own disk.

    On NFS, the node "server" works on that disk.
    """

    def __init__(self, name):
        self._name = name
        self.stored = Path(os.environ["BACKING"], name)

    @classmethod
    def create(cls, name):
        """Make the folder where the server expects that: a brick must not be written directly."""
        Path(os.environ["BACKING" if "NODE_A" in os.environ else "MOUNT_A"], name).mkdir()
        return cls(name)

    def subfolder(self, name):
        return Cluster.create(f"{self._name}/{name}")

    def start(self, node, function, *args, **keywords):
        """Call `function(folder, ...)` in a new process on that node."""
        return Child(lambda: function(_enter(node) / self._name, *args, **keywords))

    def run(self, node, function, *args, **keywords):
        return self.start(node, function, *args, **keywords).result()

    def assert_rows(self, kind, **counts):
        audit.assert_exactly_once(audit.all_rows(kind, self.stored), counts)


def _enter(node):
    """Move this process to a node, and return the path of its mount."""
    if node == "server":
        return Path(os.environ["BACKING"])
    if pid := os.environ.get(f"NODE_{node.upper()}"):
        for kind in "net", "uts", "mnt":
            with open(f"/proc/{pid}/ns/{kind}") as namespace:
                assert _libc.setns(namespace.fileno(), 0) == 0
        return Path(os.environ["SHARE"])
    assert _libc.unshare(CLONE_NEWUTS) == 0
    socket.sethostname(f"node-{node}")
    return Path(os.environ[f"MOUNT_{node.upper()}"])


@contextmanager
def link(node, state):
    """Cut the node's link to the server ("cut"), or delay each packet ("20ms")."""
    subprocess.run(["wire", node, state], check=True)
    try:
        yield
    finally:
        subprocess.run(["wire", node, "up"], check=True)


def shared_handler(kind, folder, **options):
    """A handler whose file both nodes share. By default, a timeline has a file for each host."""
    return audit.make_handler(kind, folder, **options, **({"node": "shared"} if kind == "timeline" else {}))


def log(handler, writer, numbers, *, widen_every=0):
    logger = audit.logger_for(handler)
    for n in numbers:
        late = {f"late_{writer}_{n}": n} if widen_every and (n + 1) % widen_every == 0 else {}
        logger.info("step", extra={"writer": writer, "n": n, "text": TEXT, **late})


def write(folder, kind, writer, numbers, *, widen_every=0, **options):
    """Log through a new handler, close it, and return how many records it spilled."""
    handler = shared_handler(kind, folder, **options)
    log(handler, writer, numbers, widen_every=widen_every)
    handler.close()
    return handler.stats.spilled


def read(folder, kind):
    """The rows that our readers find."""
    path = audit.path_of(kind, folder)
    if kind in ("csv", "jsonl"):
        return list(loghandlers.read_rows(path))
    return [event["args"] for event in loghandlers.read_events(path)]


def warnings_in(capfd):
    """The lines on stderr, but for the advice to batch, which depends on the machine's speed."""
    return [line for line in capfd.readouterr().err.splitlines() if "flush_interval" not in line]


def stop_before_writing():
    """Stop this process just before its next write to a data file, which is when it holds the lock."""
    originals = {name: getattr(os, name) for name in ("write", "writev", "pwrite", "pwritev")}

    def stopping(original):
        def call(fd, *args):
            path = Path(os.readlink(f"/proc/self/fd/{fd}"))
            if path.is_absolute() and not path.name.startswith(".") and path.suffix != ".lock":
                vars(os).update(originals)
                stop_self()
            return original(fd, *args)

        return call

    vars(os).update({name: stopping(original) for name, original in originals.items()})


def hold_lock(folder, kind, **options):
    """Log three rows as "holder", and stop with the lock held before the second is written."""
    handler = shared_handler(kind, folder, **options)
    log(handler, "holder", [0])
    stop_before_writing()
    log(handler, "holder", [1, 2])
    handler.close()
