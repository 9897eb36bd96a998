"""The disk fills, refuses or frees. Records wait in a spill, then in memory, then in a rescue file."""

import errno
import os
import re
import resource
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

import loghandlers
from loghandlers.store import writer
from loghandlers.store.backlog import memory
from tests import audit
from tests.audit import KINDS
from tests.children import ROOT, wait_until
from tests.faults.inject import in_fork
from tests.faults.logs import LOCKS, Writer, held, ids, ids_of, litter, shown, stored

pytestmark = pytest.mark.parametrize("kind", KINDS)


def counts(log):
    return log.stats.written, log.stats.spilled, log.stats.pending, log.stats.dropped


@contextmanager
def size_limit(size):
    """For use in a child: the limit is the whole process's. Its stderr is a file, so that is limited too."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    yield
    resource.setrlimit(resource.RLIMIT_FSIZE, before)


@contextmanager
def refusing(code, folder):
    """Writes to files in `folder` fail."""
    real = os.pwrite

    def call(fd, *args):
        if any(os.path.samestat(os.fstat(fd), path.stat()) for path in folder.rglob("*")):
            raise OSError(code, os.strerror(code))
        return real(fd, *args)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "pwrite", call)
        yield


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The log's folder. The temporary folder is beside it."""
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path / "run"


@pytest.mark.parametrize("lock", LOCKS)
def test_a_file_that_reaches_its_limit_stays_whole_and_gets_the_rest_later(kind, lock, folder):
    def work():
        log = Writer(kind, folder, "a", lock=lock).log(30)
        size = os.path.getsize(log.handler.baseFilename)
        with size_limit(size + 10):  # inside the next record
            log.log(2)
            assert stored(kind, folder) == ids("a", 30)
            assert shown(kind, folder) == ids("a", 32)
            assert counts(log) == (30, 2, 0, 0)
        return counts(log.log().close())

    outcome = in_fork(work)
    assert outcome.value == (33, 2, 0, 0)
    assert stored(kind, folder) == ids("a", 33)
    assert outcome.stderr.count("\n") == 1
    assert "raise the limit on file size" in outcome.stderr
    assert litter(kind, folder) == []


@pytest.mark.parametrize("lock", LOCKS)
@pytest.mark.parametrize("before", [0, 2])
def test_records_wait_in_memory_until_the_disk_frees(kind, lock, before, folder, capsys):
    log = Writer(kind, folder, "a", lock=lock).log(before)
    with refusing(errno.ENOSPC, folder):
        log.log(5)
        assert counts(log) == (before, 0, 5, 0)
    assert counts(log.log().close()) == (before + 6, 0, 0, 0)
    assert stored(kind, folder) == ids("a", before + 6)
    first, second = capsys.readouterr().err.splitlines()
    assert str(folder) in first
    assert "free some space" in first
    assert "wait in memory" in second
    assert litter(kind, folder) == []


def test_an_idle_process_stores_its_memory_by_itself(kind, folder, monkeypatch):
    monkeypatch.setattr(writer, "_RETRY_SECONDS", 0.01)
    log = Writer(kind, folder, "a").log()
    with refusing(errno.ENOSPC, folder):
        log.log(3)
    wait_until(lambda: log.stats.written + log.stats.spilled >= 4)
    log.close()
    assert stored(kind, folder) == ids("a", 4)


def test_memory_is_limited_and_the_newest_records_are_dropped(kind, folder, capsys, monkeypatch):
    assert memory.MAX_BYTES == 64 << 20
    monkeypatch.setattr(memory, "MAX_BYTES", 64 << 10)
    log = Writer(kind, folder, "a").log(padding="")
    with refusing(errno.ENOSPC, folder):
        log.log(10, padding="x" * 10_000)
        assert counts(log) == (1, 0, 6, 4)
    log.log().close()
    assert stored(kind, folder) == [*ids("a", 7), "a11"]
    assert capsys.readouterr().err.count("newer ones are dropped") == 1


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EOPNOTSUPP], ids=errno.errorcode.get)
def test_close_rescues_memory_to_a_file_that_merge_takes(kind, code, folder, capsys):
    log = Writer(kind, folder, "a").log(2)
    with refusing(code, folder):
        log.log(2).log(late=1).close()
    assert log.stats.pending == 0
    rescued = re.search(r"3 records .* saved in (\S+)", capsys.readouterr().err)[1]
    assert ids_of(audit.rows_in(kind, rescued)) == ids("a", 5, first=2)
    merged = folder / f"merged{Path(rescued).suffix}"
    merge = loghandlers.merge_rows if kind in ("csv", "jsonl") else loghandlers.merge_traces
    merge([log.handler.baseFilename, rescued], merged)
    read = loghandlers.read_rows if kind in ("csv", "jsonl") else loghandlers.read_events
    assert sorted(ids_of([row.get("args", row) for row in read(merged)])) == ids("a", 5)


def test_memory_outlives_a_close_that_cannot_rescue_it(kind, folder, capsys):
    log = Writer(kind, folder, "a").log()
    with refusing(errno.ENOSPC, folder.parent):
        log.log(2).close()
    assert "2 records are in memory" in capsys.readouterr().err
    assert os.listdir(folder.parent) == ["run"]
    log.log().close()
    assert stored(kind, folder) == ids("a", 4)


def test_a_mount_that_cannot_append_costs_one_message(kind, folder, capsys):
    spills = folder.parent / "spills"
    log = Writer(kind, folder, "a", spill_directory=spills).log()
    with refusing(errno.EOPNOTSUPP, folder):
        log.log(5)
        [message] = capsys.readouterr().err.splitlines()
        assert "this mount cannot append" in message
        assert counts(log.close()) == (1, 5, 0, 0)
    assert "records are left in the spill" in capsys.readouterr().err
    Writer(kind, folder, "b").log().close()  # it finds that folder through the note
    assert stored(kind, folder) == [*ids("a", 6), "b0"]
    assert os.listdir(spills) == []


@pytest.mark.parametrize("options", [{}, {"backupCount": 9}])
def test_a_rename_that_fails_costs_one_message_and_no_record(kind, options, folder, capsys, monkeypatch):
    log = Writer(kind, folder, "a", maxBytes=1, **options).log(2)
    real = os.rename

    def rename(source, target):
        if source == log.handler.baseFilename:
            raise PermissionError(errno.EACCES, "in use", source)
        real(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(os, "rename", rename)
        log.log(3)
    log.log()
    assert [len(audit.rows_in(kind, file)) for file in audit.data_files(kind, folder)] == [1, 4, 1]
    assert stored(kind, folder) == ids("a", 6)
    assert (log.stats.rotations, log.stats.spilled) == (2, 0)
    [message] = capsys.readouterr().err.splitlines()
    assert "could not be rotated" in message


def test_a_value_that_no_spill_can_hold_costs_one_record_at_most(kind, folder):
    log = Writer(kind, folder, "a", lock_timeout=0)
    with held(kind, folder):
        log.log().log(huge=10**5000, odd="\ud800", nan=float("nan")).log()
        assert log.stats.pending == 0
    log.log().close()
    assert stored(kind, folder) == (["a0", "a2", "a3"] if log.stats.dropped else ids("a", 4))


ON_A_SMALL_DISK = """
import os, sys
from pathlib import Path
from tests.faults.logs import Writer, ids, litter, stored

kind, disk = sys.argv[1], Path(sys.argv[2])
for lock in "flock", "soft":
    folder, options = disk / lock, {"lock": lock, "maxBytes": 20_000, "use_gzip": True}
    log = Writer(kind, folder, "a", **options).log(10, padding="x" * 3000)
    for column in "bc":
        with open(disk / "filler", "wb", buffering=0) as filler:
            filler.write(bytes(2 << 20))
        log.log(20, padding=os.urandom(1500).hex(), **{column: 1})
        assert log.stats.pending, log.stats
        os.unlink(disk / "filler")
        log.log(5)
    log.close()
    assert stored(kind, folder) == ids("a", 60)
    assert litter(kind, folder) == [] and not log.stats.dropped
"""


@pytest.mark.slow
def test_a_real_disk_fills_and_frees(kind, tmp_path):
    mount = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs -o size=1m tmpfs "$0" && exec "$@"', tmp_path]
    if not shutil.which("unshare") or subprocess.run([*mount, "true"], capture_output=True).returncode:
        pytest.skip("mounting a small tmpfs needs root, on Linux")
    command = [*mount, sys.executable, "-c", ON_A_SMALL_DISK, kind, tmp_path]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "No space left on device" in done.stderr


def test_a_process_with_no_descriptors_left_is_told_so(kind, folder):
    def work():
        log = Writer(kind, folder, "a")
        limit = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (0, limit[1]))
        log.log()
        resource.setrlimit(resource.RLIMIT_NOFILE, limit)
        log.log().close()

    said = in_fork(work).stderr
    assert "ulimit -n" in said and "disk" not in said
    assert stored(kind, folder) == ids("a", 2)
