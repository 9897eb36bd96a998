"""No power is cut here. These tests see that, when a call returns, all that it wrote has been synced."""

import fcntl
import os
import stat

import pytest

from tests import audit
from tests.contention import LOCKS, log


@pytest.fixture
def synced(monkeypatch):
    """By inode: the size of a file, or the names in a folder, at its last sync."""
    seen, fsync = {}, os.fsync

    def note(fd):
        fsync(fd)
        status = os.fstat(fd)
        seen[status.st_ino] = os.listdir(fd) if stat.S_ISDIR(status.st_mode) else status.st_size

    monkeypatch.setattr(os, "fsync", note)
    return seen


def assert_synced(file, synced):
    assert synced[file.stat().st_ino] == file.stat().st_size
    assert file.name in synced[file.parent.stat().st_ino]


@pytest.mark.parametrize("kind", audit.KINDS)
@pytest.mark.parametrize("lock", LOCKS)
def test_records_and_names_through_widening_and_rotation(kind, lock, tmp_path, synced):
    handler = audit.make_handler(kind, tmp_path, fsync=True, lock=lock, maxBytes=1000)
    for n in range(20):
        log(handler, "a", [n], **{f"key{n // 8}": "x" * 100})
        for file in audit.data_files(kind, tmp_path):
            assert_synced(file, synced)
    assert handler.stats.rotations
    handler.close()


def test_a_spill(tmp_path, synced):
    (tmp_path / "log.csv.lock").write_text("1\nanother host\n")
    handler = audit.make_handler("csv", tmp_path, fsync=True, lock="soft", lock_timeout=0)
    log(handler, "a", range(2))
    [spill] = tmp_path.glob(".log.csv.batches/*.batch")
    assert synced[spill.stat().st_ino] == spill.stat().st_size
    assert spill.name in synced[spill.parent.stat().st_ino]
    assert spill.parent.name in synced[tmp_path.stat().st_ino]


def test_by_default_nothing_is_synced(tmp_path, synced):
    log(audit.make_handler("csv", tmp_path), "a", range(3))
    assert not synced


def test_macos_is_asked_to_empty_the_drives_cache(tmp_path, synced, monkeypatch):
    """There `fsync` stops at that cache. Linux lacks the call, so this only shows that it is made."""
    fully_synced, real = [], fcntl.fcntl

    def on_macos(fd, command, *rest):
        return fully_synced.append(os.fstat(fd).st_ino) if command == 51 else real(fd, command, *rest)

    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", on_macos)
    log(audit.make_handler("csv", tmp_path, fsync=True), "a", [0])
    inode = (tmp_path / "log.csv").stat().st_ino
    assert inode in fully_synced and inode not in synced
