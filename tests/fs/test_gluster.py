"""The gate for lock calls. It is a local flock on GlusterFS too, so any folder shows how it works."""

import fcntl
import os
from types import SimpleNamespace

import pytest

from loghandlers.fs.files import Descriptor
from loghandlers.fs.folders import gluster
from loghandlers.fs.mounts import parse_table
from tests.children import Child, stop_self


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "runs/1").mkdir(parents=True)
    table = parse_table(f"36 25 0:32 / {tmp_path} rw - fuse.glusterfs server:/volume rw")
    return gluster.GlusterFolder(str(tmp_path / "runs/1"), table[str(tmp_path)])


@pytest.fixture
def pauses(monkeypatch):
    """The pauses at the gate, which move a clock of their own."""
    pauses = []
    monkeypatch.setattr(gluster, "time", SimpleNamespace(sleep=pauses.append, monotonic=lambda: sum(pauses)))
    return pauses


def is_locked(path):
    with Descriptor(str(path)) as file:
        try:
            fcntl.flock(file.fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def test_all_folders_of_a_mount_have_one_gate(folder, tmp_path):
    with folder.lock_gate():
        assert is_locked(tmp_path)
    assert not is_locked(tmp_path)


def test_a_user_who_cannot_open_the_mount_point_has_the_next_folder(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "access", lambda path, mode: path != tmp_path)
    with folder.lock_gate():
        assert is_locked(tmp_path / "runs")


def test_a_child_that_was_forked_meanwhile_does_not_keep_the_gate(folder, tmp_path):
    with folder.lock_gate():
        Child(stop_self).wait_until_stopped()
    assert not is_locked(tmp_path)


def test_a_stopped_holder_costs_one_wait(folder, pauses):
    def stop_in_gate():
        with folder.lock_gate():
            stop_self()

    for holders in 1, 2:
        holder = Child(stop_in_gate).wait_until_stopped()
        for _ in range(3):
            with folder.lock_gate():
                assert sum(pauses) == pytest.approx(5 * holders, abs=0.1)
        holder.resume().result()
        with folder.lock_gate():
            assert sum(pauses) == pytest.approx(5 * holders, abs=0.1)


def test_a_lock_is_taken_even_if_the_gate_cannot_be_opened(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(folder, "_gate_path", str(tmp_path / "gone"))
    with Descriptor(str(tmp_path / "lock"), os.O_CREAT) as file:
        folder.lock(file.fd)
        assert is_locked(tmp_path / "lock")
