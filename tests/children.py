"""Run parts of a test in other processes."""

import os
import pickle
import select
import signal
import subprocess
import sys
import textwrap
import time
import traceback
import warnings
from pathlib import Path

ROOT = Path(__file__).parent.parent
PATIENCE = 90  # seconds, after which a process is taken to hang


def fork():
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # xdist has threads
        return os.fork()


class Child:
    """`function(*args)` in a forked process, which ends by `os._exit` and so runs no exit hooks."""

    running = frozenset()

    def __init__(self, function, *args, **keywords):
        self._outcome, outcome = os.pipe()
        self.pid = fork()
        if not self.pid:
            Child.running = frozenset()
            try:
                try:
                    data = pickle.dumps((function(*args, **keywords), None))
                except BaseException:
                    data = pickle.dumps((None, traceback.format_exc()))
                Child.end_all()
                with open(outcome, "wb") as pipe:
                    pipe.write(data)
            finally:
                os._exit(0)
        os.close(outcome)
        Child.running |= {self}

    def result(self, patience=PATIENCE):
        assert select.select([self._outcome], [], [], patience)[0], "the child hangs"
        with open(self._outcome, "rb", closefd=False) as pipe:
            value, error = pickle.load(pipe)
        self.wait()
        assert error is None, error
        return value

    def has_ended(self):
        return bool(select.select([self._outcome], [], [], 0)[0])

    def wait(self):
        """Return the exit code, or the negated signal."""
        status = os.waitpid(self.pid, 0)[1]
        Child.running -= {self}
        os.close(self._outcome)
        return os.waitstatus_to_exitcode(status)

    def wait_until_stopped(self):
        change = os.waitid(os.P_PID, self.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        assert change.si_code == os.CLD_STOPPED, "the child has ended"
        os.waitpid(self.pid, os.WUNTRACED)
        return self

    def resume(self):
        os.kill(self.pid, signal.SIGCONT)
        return self

    def kill(self):
        os.kill(self.pid, signal.SIGKILL)
        self.wait()

    @classmethod
    def end_all(cls):
        for child in cls.running:
            child.kill()


def in_child(function, *args, **keywords):
    return Child(function, *args, **keywords).result()


def stop_self():
    os.kill(os.getpid(), signal.SIGSTOP)


def before_next_call(owner, name, action):
    """Run `action` once, just before the next call of `owner.name`. For use in a child."""
    original = getattr(owner, name)

    def call(*args, **keywords):
        setattr(owner, name, original)
        action()
        return original(*args, **keywords)

    setattr(owner, name, call)


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.005)


def run_program(folder, source, *arguments):
    """Run `source` as the main module of a new interpreter, in `folder`. It must succeed."""
    program = Path(folder, "program.py")
    program.write_text(textwrap.dedent(source))
    # Without cached bytecode, compiling the package would be most of each child's work.
    cache = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(Path(folder).parent / "bytecode")}
    bytecode = cache if sys.dont_write_bytecode else {}
    done = subprocess.run(
        [sys.executable, "-W", "ignore::DeprecationWarning", program, *map(str, arguments)],
        cwd=folder,
        env={**os.environ, "PYTHONPATH": str(ROOT), **bytecode},
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    assert done.returncode == 0, done.stderr
    return done
