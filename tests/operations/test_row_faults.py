"""The row operations, killed or let down at each of their file-system calls in turn.

Calls that only look are passed over: a kill there leaves what a kill before the next change leaves.
"""

import shutil

import pytest

from loghandlers import LogFileError, merge_rows, remove_rows
from tests.faults.inject import EIO, FULL, KILL, SHORT_KILL, sweep
from tests.row_logs import numbered, numbers_in, visible, write_rows

pytestmark = pytest.mark.slow


def copies_of(model, steps):
    """Each step, with a fresh copy of the folder `model`."""
    for step in steps:
        yield step, shutil.copytree(model, model.with_name(str(step.number)))


def numbers_if_any(path):
    try:
        return numbers_in(path)
    except LogFileError as error:
        assert error.cause == "no such file"
        return []


def make_shard(folder, extension):
    """A target with row 0, and a wider shard with 1 to 4: compressed, open and spilled."""
    shard, marker = folder / f"shard.{extension}", folder / f"shard.{extension}.lock"
    write_rows(folder / f"all.{extension}", numbered([0]))
    write_rows(shard, numbered([1, 2, 3], text="a\nb"), maxBytes=25, use_gzip=True, lock="soft")
    marker.write_text("1\nanother-host\n")
    write_rows(shard, numbered([4]), lock="soft", lock_timeout=0.001)
    marker.unlink()


def move(folder, extension="csv"):
    return merge_rows(folder / f"shard.{extension}", folder / f"all.{extension}", move=True, lock_timeout=2)


def assert_move_can_finish(folder, extension):
    """Each row is in one place now, and writers of both logs may come before the next mover does."""
    shard, target = folder / f"shard.{extension}", folder / f"all.{extension}"
    assert numbers_in(target) + numbers_if_any(shard) == [0, 1, 2, 3, 4]
    write_rows(shard, numbered([5]), lock="soft")
    write_rows(target, numbered([-1]))
    move(folder, extension)
    found = numbers_in(target)
    found.remove(-1)
    assert found == [0, 1, 2, 3, 4, 5]
    assert visible(folder) == [target.name]


@pytest.mark.parametrize(
    ("extension", "fault"), [("csv", KILL), ("csv", SHORT_KILL), ("csv", EIO), ("csv", FULL), ("jsonl", KILL)]
)
def test_a_move_is_exactly_once(tmp_path, extension, fault):
    make_shard(tmp_path / "model", extension)
    for step, folder in copies_of(tmp_path / "model", sweep(fault, changes_only=True, is_long=fault != KILL)):
        step.run(move, folder, extension, may_raise=True)
        assert_move_can_finish(folder, extension)


def test_a_move_is_exactly_once_when_its_recovery_is_killed_too(tmp_path):
    make_shard(tmp_path / "start", "csv")
    for step, model in copies_of(tmp_path / "start", sweep(SHORT_KILL)):
        step.run(move, model)
        if (model / "all.csv").read_bytes().startswith(b"n,text\n0,\n1"):  # its first rows are cut
            break
    model = model.rename(tmp_path / "model")
    for step in sweep(KILL, changes_only=True):
        folder = shutil.copytree(model, tmp_path / f"again{step.number}")
        step.run(move, folder)
        assert_move_can_finish(folder, "csv")


@pytest.mark.parametrize("fault", [KILL, FULL])
def test_a_copy_is_whole_or_absent(tmp_path, fault):
    def copy(folder):
        return merge_rows(folder / "shard.csv", folder / "new.csv")

    make_shard(tmp_path / "model", "csv")
    for step, folder in copies_of(tmp_path / "model", sweep(fault, changes_only=True)):
        step.run(copy, folder, may_raise=True)
        if not (folder / "new.csv").exists():
            copy(folder)
            assert not list(folder.glob(".new.csv.*"))
        assert numbers_in(folder / "new.csv") == [1, 2, 3, 4]


@pytest.mark.parametrize("fault", [KILL, FULL])
def test_pruning_keeps_every_other_row(tmp_path, fault):
    def prune(folder):
        return remove_rows(folder / "shard.csv", lambda row: row["n"] in "13", lock_timeout=2)

    make_shard(tmp_path / "model", "csv")
    for step, folder in copies_of(tmp_path / "model", sweep(fault, changes_only=True)):
        step.run(prune, folder, may_raise=True)
        assert numbers_in(folder / "shard.csv") in ([1, 2, 3, 4], [2, 3, 4], [2, 4])
        prune(folder)
        assert numbers_in(folder / "shard.csv") == [2, 4]
