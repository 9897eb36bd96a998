import errno
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time

import pytest

from loghandlers.fs import files, processes
from loghandlers.fs.folders import Folder, folder_at
from loghandlers.fs.permissions import Permissions
from loghandlers.store.locking import soft
from loghandlers.store.locking.soft import SoftLock
from loghandlers.store.paths import LogPaths
from tests.children import ROOT, Child, before_next_call, in_child, stop_self

STALE = processes.STALE_SECONDS + 5


@pytest.fixture
def marker(tmp_path):
    return tmp_path / "log.csv.lock"


@pytest.fixture(autouse=True)
def nothing_is_taken_on_trust(monkeypatch):
    monkeypatch.setattr(soft, "_TRUST_SECONDS", 0)


def lock_for(marker):
    paths = LogPaths(marker.with_suffix(""))
    return SoftLock(paths, paths.folder, Permissions())


def ended_pid():
    child = Child(int)
    child.result()
    return child.pid


def age(path, seconds):
    os.utime(path, (time.time() - seconds,) * 2)


def test_the_marker_is_pid_and_host_and_exists_only_while_held(marker):
    lock = lock_for(marker)
    assert lock.try_acquire()
    host = re.escape(socket.gethostname())
    assert re.fullmatch(rf"{os.getpid()}\n{host}(\?pidns-[0-9a-f]+)?\n", marker.read_text())
    lock.release()
    assert not marker.exists()
    lock.close()
    assert os.listdir(marker.parent) == []


@pytest.mark.parametrize("hard_links", [True, False])
def test_two_locks_in_one_process_exclude_each_other(marker, hard_links, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EPERM, "no hard links here")

    if not hard_links:
        monkeypatch.setattr(os, "link", refuse)
    first, second = lock_for(marker), lock_for(marker)
    assert first.try_acquire()
    assert not second.try_acquire()
    second.release()
    assert first.is_held()
    first.release()
    assert second.try_acquire()


@pytest.mark.parametrize(
    ("content", "cleared_at_once"),
    [
        ("{dead}\n{host}\n", True),
        ("{dead}\n{host}\n12345\n", True),
        ("{alive}\n{host}\n", False),
        ("{dead}\nanother-host\n", False),
        ("{dead}\n{name}?pidns-1\n", False),
        ("{dead}\n{host}", False),
        ("{dead}", False),
        ("0\n{host}\n", False),
        ("9999999999\n{host}\n", False),
        ("", False),
        ("held by \xff\0", False),
    ],
)
def test_only_a_holder_known_to_be_dead_is_cleared_before_it_is_stale(
    marker, content, cleared_at_once, monkeypatch
):
    monkeypatch.setattr(processes, "age_of", lambda pid: 1.0)  # The living process is not the holder.
    facts = {
        "dead": ended_pid(),
        "alive": os.getppid(),
        "host": processes.host(),
        "name": socket.gethostname(),
    }
    marker.write_bytes(content.format(**facts).encode("latin-1"))
    age(marker, processes.STALE_SECONDS - 60)
    lock = lock_for(marker)
    assert lock.try_acquire() == cleared_at_once
    if not cleared_at_once:
        age(marker, STALE)
        assert lock.try_acquire()
    assert marker.read_text() == f"{os.getpid()}\n{processes.host()}\n"


def hold(marker):
    lock = lock_for(marker)
    assert lock.try_acquire()
    stop_self()
    kept = lock.is_held()
    lock.release()
    return kept


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_a_killed_holder_that_nobody_has_waited_for_is_cleared(marker):
    holder, lock = Child(hold, marker).wait_until_stopped(), lock_for(marker)
    assert not lock.try_acquire()
    os.kill(holder.pid, signal.SIGKILL)
    os.waitid(os.P_PID, holder.pid, os.WEXITED | os.WNOWAIT)
    assert lock.try_acquire()


def test_a_container_with_the_same_host_name_does_not_clear_a_live_holder(marker):
    unshare = ["unshare", "--pid", "--fork"]
    if not shutil.which("unshare") or subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("a PID namespace needs root and unshare")
    assert lock_for(marker).try_acquire()
    code = (
        f"from {__name__} import *; import pathlib; print(lock_for(pathlib.Path(sys.argv[1])).try_acquire())"
    )
    assert subprocess.check_output([*unshare, sys.executable, "-c", code, marker], cwd=ROOT) == b"False\n"


def test_age_is_judged_by_the_file_servers_clock(marker, monkeypatch):
    marker.write_text("1\nanother-host\n")
    ahead = time.time() + 10 * STALE
    monkeypatch.setattr(time, "time", lambda: ahead)
    assert not lock_for(marker).try_acquire()


def test_a_slow_holder_keeps_its_marker_young(marker):
    slow = lock_for(marker)
    assert slow.try_acquire()
    age(marker, STALE)
    assert slow.is_held()
    assert not lock_for(marker).try_acquire()


def test_a_writer_that_was_idle_does_not_make_a_stale_marker(marker, monkeypatch):
    idle = lock_for(marker)
    assert idle.try_acquire()
    age(marker, STALE)
    idle.release()
    later = time.monotonic() + STALE
    monkeypatch.setattr(time, "monotonic", lambda: later)
    assert idle.try_acquire()
    assert not lock_for(marker).try_acquire()


def test_a_holder_suspended_for_too_long_learns_of_it_and_leaves_the_new_marker(marker):
    holder, lock = Child(hold, marker).wait_until_stopped(), lock_for(marker)
    age(marker, STALE)
    assert lock.try_acquire()
    assert holder.resume().result() is False
    assert lock.is_held()


def clear_with_a_stop(marker, step):
    """Try for the lock, but stop before the `step`th system call that looks at or changes a name."""
    steps = iter(range(step, -1000, -1))

    def counted(call):
        def counting(*args, **keywords):
            if next(steps) == 0:
                stop_self()
            return call(*args, **keywords)

        return counting

    lock = lock_for(marker)
    for name in "link", "unlink", "open":
        setattr(os, name, counted(getattr(os, name)))
    won = lock.try_acquire()
    stopped = next(steps) < 0
    if not stopped:
        stop_self()
    return won, stopped


@pytest.mark.parametrize("stale_guard", [False, True])
def test_two_who_clear_one_marker_never_both_win(tmp_path, stale_guard):
    for step in range(100):
        marker = tmp_path / f"{step}.csv.lock"
        for path in [marker, tmp_path / f".{step}.csv.guard"][: 1 + stale_guard]:
            path.touch()
            age(path, STALE)
        first = Child(clear_with_a_stop, marker, step).wait_until_stopped()
        second_won = lock_for(marker).try_acquire()
        first_won, stopped = first.resume().result()
        assert first_won != second_won, step
        if not stopped:
            break
    assert 5 < step < 99


def test_one_killed_while_clearing_blocks_nobody(marker):
    def clear():
        before_next_call(Folder, "remove", stop_self)
        lock_for(marker).try_acquire()

    marker.write_text(f"{ended_pid()}\n{processes.host()}\n")
    Child(clear).wait_until_stopped().kill()
    assert lock_for(marker).try_acquire()


@pytest.mark.parametrize("guards_of", ["b", "ab", "bab"])
def test_a_guard_that_one_host_has_left_does_not_keep_another_from_its_dead_marker(
    marker, guards_of, monkeypatch
):
    """Only host a knows that the marker is stale, and only a guard's own host that the guard is."""

    def try_on(host):
        monkeypatch.setattr(processes, "host", lambda: host)
        return lock_for(marker).try_acquire()

    marker.write_text(f"{ended_pid()}\na\n")
    for depth, host in enumerate(guards_of):
        marker.with_name(".log.csv.guard" + "+" * depth).write_text(f"{ended_pid()}\n{host}\n")
    assert not try_on("a")
    assert any(map(try_on, "ba" * len(guards_of)))
    assert list(marker.parent.glob("*guard*")) == []


def test_a_waiter_leaves_the_guard_of_a_live_process(marker):
    guard = marker.with_name(".log.csv.guard")
    marker.write_text(f"{ended_pid()}\nelsewhere\n")
    guard.write_text(f"{os.getppid()}\n{processes.host()}\n")
    assert not lock_for(marker).try_acquire()
    assert guard.exists()


def test_a_marker_that_another_host_releases_as_we_read_it_is_no_error(marker, monkeypatch):
    def vanish(*_):
        marker.unlink()
        raise OSError(errno.ESTALE, "Stale file handle")

    marker.write_text("1\nanother-host\n")
    monkeypatch.setattr(files.Descriptor, "read", vanish)
    assert lock_for(marker).try_acquire()


def test_filelock_and_we_exclude_each_other(marker):
    filelock = pytest.importorskip("filelock")
    ours = lock_for(marker)
    with filelock.SoftFileLock(marker):
        assert not in_child(lambda: lock_for(marker).try_acquire())
    assert ours.try_acquire()
    age(marker, 60)  # past the moment after which it breaks markers that it cannot parse
    with pytest.raises(filelock.Timeout):
        filelock.SoftFileLock(marker).acquire(timeout=0.1)
    assert ours.is_held()


def test_an_old_marker_of_ours_in_a_clients_cache_is_not_the_lock(marker, monkeypatch):
    ours, theirs = lock_for(marker), lock_for(marker)
    assert ours.try_acquire()
    cached = soft.read_marker(folder_at(marker.parent), str(marker))
    ours.release()
    assert theirs.try_acquire()
    monkeypatch.setattr(soft, "read_marker", lambda folder, path: cached if path == ours.path else None)
    assert not ours.try_acquire()
