"""Run a function in a forked child that is killed, or let down, at its Nth file-system call.

    for step in sweep(KILL):
        folder = tmp_path / str(step.number)
        prepare(folder)
        outcome = step.run(work, folder)
        audit(folder)

The last step lies past the last call, so it is a run without a fault. The calls are those of `os` and
`fcntl`. In the child, `open` is the standard library's pure Python one, so file objects make them too.
"""

import _pyio
import builtins
import errno
import fcntl
import gc
import io
import itertools
import os
import pickle
import signal
import sys
import tempfile
import traceback
import warnings
from dataclasses import dataclass, field

import concurrent_log_handler

KILL = "kill"  # SIGKILL before the call
SHORT_KILL = "short-kill"  # a write stores half of its bytes, then SIGKILL
EIO = "EIO"  # any one call fails
ENOSPC = "ENOSPC"  # one call that needs space fails
SHORT = "short"  # a write stores half of its bytes, and says so
FULL = "full"  # a write stores half of its bytes, and from then on each call that needs space fails
KILLS = (KILL, SHORT_KILL)
FAILURES = (EIO, ENOSPC, SHORT, FULL)
FAULTS = KILLS + FAILURES

_WRITES = {"write", "pwrite"}
_NEED_SPACE = _WRITES | {"mkdir", "link", "symlink", "rename", "replace", "fsync", "fdatasync", "sendfile"}
_CHANGES = _NEED_SPACE | {"unlink", "remove", "rmdir", "truncate", "ftruncate", "utime"}
_CHANGES |= {"chmod", "fchmod", "chown", "fchown"}
_LOOKS = {"open", "close", "read", "readinto", "pread", "stat", "lstat", "fstat", "access", "readlink"}
_LOOKS |= {"listdir", "scandir", "statvfs"}
_HANG_SECONDS = 120

_access, _write = os.access, os.write
_report_to = None  # in a child, the descriptor of the file that its parent reads
_lifted = False


@dataclass
class Outcome:
    call: str | None = None  # the one that met the fault; None if there were too few
    killed: bool = False
    value: object = None  # what the function returned,
    error: BaseException | None = None  # or raised
    notes: list = field(default_factory=list)
    stderr: str = ""


def note(value):
    """Add to the outcome's `notes`, which survive a kill."""
    _report("note", value)


def lift():
    """In the child: from here on, no call is counted or fails."""
    global _lifted
    _lifted = True


class Step:
    """One fault at one call, counted from 1. With `changes_only`, calls that only look are not counted.

    A fault that is a function stands for another program: it runs just before the call.
    """

    def __init__(self, fault, number, *, changes_only=False):
        self.fault = fault
        self.number = number
        self.changes_only = changes_only
        self.outcome = None

    def __repr__(self):
        return f"{self.fault} at call {self.number}: {self.outcome and self.outcome.call}"

    def run(self, work, *args, setup=None, may_raise=False):
        """Call `work(*args)` in a child. `setup(*args)` comes first, unharmed; its result replaces `args`."""

        def in_child():
            arguments = [setup(*args)] if setup else args
            _Injector(self).install()
            return work(*arguments)

        self.outcome = outcome = in_fork(in_child, may_raise=True)
        print(self)  # pytest shows it if the audit fails
        if outcome.error and not (may_raise and outcome.call):
            raise AssertionError(f"{self} raised:\n{outcome.stderr}") from outcome.error
        return outcome


def sweep(fault, *, changes_only=False, is_long=False):
    """Yield steps at call 1, 2, 3..., up to the first that runs without meeting its fault.

    A long sweep takes every fourth call, unless LOGHANDLERS_SWEEP=all.
    """
    stride = 4 if is_long and os.environ.get("LOGHANDLERS_SWEEP") != "all" else 1
    for number in itertools.count(1, stride):
        step = Step(fault, number, changes_only=changes_only)
        yield step
        if step.outcome.call is None:
            assert number > 1, "the function made no call that this fault applies to"
            return


def in_fork(work, *args, may_raise=False):
    """Call `work(*args)` in a child, with no fault. The child ends by `os._exit`, so it closes nothing."""
    with tempfile.TemporaryFile() as reports, tempfile.TemporaryFile() as stderr:
        pid = fork()
        if not pid:
            _be_child(work, args, reports.fileno(), stderr.fileno())
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        stderr.seek(0)
        outcome = Outcome(killed=status == -signal.SIGKILL, stderr=stderr.read().decode(errors="replace"))
        reports.seek(0)
        while reports.peek(1):
            name, value = pickle.load(reports)
            if name == "note":
                outcome.notes.append(value)
            else:
                setattr(outcome, name, value)
    assert status != -signal.SIGALRM, f"the child hung after {outcome.call}:\n{outcome.stderr}"
    assert status in (0, -signal.SIGKILL), f"the child ended with {status}:\n{outcome.stderr}"
    if outcome.error and not may_raise:
        raise AssertionError(f"the child raised:\n{outcome.stderr}") from outcome.error
    return outcome


def fork():
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # about pytest's threads
        return os.fork()


def _be_child(work, args, reports, stderr):
    global _report_to
    status = 1
    try:
        _report_to = reports
        gc.disable()  # the parent's garbage would close files at random points
        os.dup2(stderr, 2)
        sys.stderr = io.TextIOWrapper(io.FileIO(2, "w", closefd=False), "utf-8", write_through=True)
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(_HANG_SECONDS)
        try:
            _report("value", work(*args))
        except BaseException as error:
            sys.stderr.write("".join(traceback.format_exception(error, limit=-12)))
            _report("error", _portable(error))
        status = 0
    finally:
        os._exit(status)


def _portable(error):
    try:
        return pickle.loads(pickle.dumps(error))
    except Exception:
        return RuntimeError(repr(error))


def _report(name, value):
    _write(_report_to, pickle.dumps((name, value)))


class _Injector:
    def __init__(self, step):
        self._step = step
        self._numbers = itertools.count(1)
        self._full = False

    def install(self):
        calls = [(os, name) for name in _CHANGES | _LOOKS if hasattr(os, name)]
        for module, name in [*calls, (fcntl, "flock"), (fcntl, "lockf")]:
            setattr(module, name, self._wrap(name, getattr(module, name)))
        builtins.open = io.open = concurrent_log_handler._open = _pyio.open

    def _wrap(self, name, real):
        def call(*args, **options):
            if _lifted or (name in _WRITES and args[0] in (1, 2)) or _is_about_status(args):
                return real(*args, **options)
            if self._full and _needs_space(name, args):
                raise _error(errno.ENOSPC, args)
            if not self._applies_to(name, args) or next(self._numbers) != self._step.number:
                return real(*args, **options)
            _report("call", f"{name}({', '.join(map(_brief, args))})")
            if callable(self._step.fault):
                self._step.fault()
                return real(*args, **options)
            return self._strike(name, real, args)

        return call

    def _applies_to(self, name, args):
        fault = self._step.fault
        if fault in (SHORT, SHORT_KILL):
            return name in _WRITES and len(args[1]) > 1
        if fault in (ENOSPC, FULL):
            return _needs_space(name, args)
        return not self._step.changes_only or name in _CHANGES or _needs_space(name, args)

    def _strike(self, name, real, args):
        fault, written = self._step.fault, 0
        if fault in (SHORT, SHORT_KILL, FULL) and name in _WRITES and len(args[1]) > 1:
            written = real(args[0], bytes(args[1])[: len(args[1]) // 2], *args[2:])
        if fault in KILLS:
            os.kill(os.getpid(), signal.SIGKILL)
        self._full = fault == FULL
        if written:
            return written
        if name == "access":  # it has no other way to report an error
            return False
        if name == "close":  # the descriptor is gone even if this fails
            real(*args)
        raise _error(errno.EIO if fault == EIO else errno.ENOSPC, args)


def _is_about_status(args):
    """Whether the call names a status file. Those are no part of a log, and have tests of their own."""
    return any(isinstance(path, str) and "/.status" in path for path in args)


def _needs_space(name, args):
    if name == "open":
        return bool(args[1] & os.O_CREAT) and not _access(args[0], os.F_OK)
    return name in _NEED_SPACE


def _error(code, args):
    path = [os.fspath(args[0])] if args and isinstance(args[0], str | os.PathLike) else []
    return OSError(code, os.strerror(code), *path)


def _brief(argument):
    if isinstance(argument, bytes | bytearray | memoryview):
        return repr(bytes(argument[:30]))
    return os.path.basename(argument) if isinstance(argument, str | os.PathLike) else repr(argument)
