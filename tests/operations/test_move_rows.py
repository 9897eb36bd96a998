import os
import shutil

import pytest

from loghandlers import check, merge_rows, read_rows, remove_rows
from tests.row_logs import (
    numbered,
    numbers_by_writer,
    numbers_in,
    row_writer,
    start_python,
    start_writer,
    visible,
    write_rows,
)

MOVER = """
import os, sys, time, loghandlers
while not os.path.exists(sys.argv[3]):
    loghandlers.merge_rows(sys.argv[1], sys.argv[2], move=True)
    time.sleep(0.01)
"""


def test_a_move_with_no_sources_returns_0_and_creates_nothing(tmp_path):
    assert (
        merge_rows([tmp_path, tmp_path / "x*.csv", tmp_path / "no" / "*"], tmp_path / "a.csv", move=True) == 0
    )
    assert os.listdir(tmp_path) == []


def test_a_move_appends_in_the_dialect_of_its_target(tmp_path):
    (tmp_path / "all.csv").write_bytes("Title\r\nb;a\r\n1;é".encode("utf-16"))
    (tmp_path / "shard.csv").write_text("a,c\nx;y,1.5\n")
    merge_rows(tmp_path, tmp_path / "all.csv", move=True)
    assert (tmp_path / "all.csv").read_bytes() == 'Title\r\nb;a;c\r\n1;é;\r\n;"x;y";1.5\r\n'.encode("utf-16")
    assert not [name for name in os.listdir(tmp_path) if "shard" in name]


def test_a_move_loses_no_column_that_the_writers_of_its_target_would_ignore(tmp_path):
    write_rows(tmp_path / "all.csv", numbered([0]), new_columns="ignore")
    write_rows(tmp_path / "shard.csv", numbered([1], more=2))
    merge_rows(tmp_path, tmp_path / "all.csv", move=True)
    assert (tmp_path / "all.csv").read_text() == "n,more\n0,\n1,2\n"


def test_a_move_takes_only_tables_from_a_folder(tmp_path):
    others = {"config.json": '{"lr": 0.1}\n', "slurm.log": "started\ndone\n", "trace.json": "[]"}
    for name, text in (others | {"a.csv": "n\n1\n"}).items():
        (tmp_path / name).write_text(text)
    assert merge_rows(tmp_path, tmp_path / "all.csv", move=True) == 1
    assert visible(tmp_path) == ["all.csv", *others]


def test_a_move_takes_spilled_rows_too(tmp_path):
    marker = tmp_path / "shard.csv.lock"
    marker.write_text("1\nanother-host\n")
    write_rows(tmp_path / "shard.csv", numbered([1]), lock="soft", lock_timeout=0.01)
    with pytest.raises(TimeoutError, match="another-host"):
        merge_rows(tmp_path, tmp_path / "all.csv", move=True, lock_timeout=0.01)
    marker.unlink()
    assert merge_rows(tmp_path, tmp_path / "all.csv", move=True) == 1


def test_writers_go_on_while_their_rows_are_delivered(tmp_path):
    with row_writer(tmp_path / "shard.csv") as log:
        log(n=0)
        merge_rows(tmp_path, tmp_path / "all.csv", move=True, on_row=lambda row: log(n=1))
    assert (tmp_path / "shard.csv").read_text() == "n\n1\n"
    assert numbers_in(tmp_path / "all.csv") == [0]


@pytest.mark.parametrize("then", ["the same move", "other options", "another move", "remove_rows"])
def test_an_interrupted_move_hides_no_row_and_is_finished_by_the_next_operation(tmp_path, then):
    shard, target = tmp_path / "shard.csv", tmp_path / "all.csv"
    shard.write_text("n,text\n" + "".join(f"{n},{'x' * 1000}\n" for n in range(400)))

    def interrupt(row):
        if row["n"] == "300":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        merge_rows(shard, target, move=True, on_row=interrupt)
    arrived = numbers_in(target)
    assert arrived
    assert arrived + numbers_in(shard) == list(range(400))
    if then == "the same move":
        assert merge_rows(shard, target, move=True) == 400 - len(arrived)
    elif then == "other options":
        seen = []
        assert merge_rows(shard, target, move=True, encoding="utf-8", on_row=seen.append) == len(seen)
        assert [int(row["n"]) for row in seen] == list(range(len(arrived), 400))
    elif then == "another move":
        assert merge_rows(shard, tmp_path / "other.csv", move=True) == 0
    else:
        assert remove_rows(shard, lambda row: True) == 0
    assert numbers_in(target) == list(range(400))


@pytest.mark.parametrize(
    ("extension", "options", "targets"),
    [
        ("csv", {"use_gzip": True}, ["all", "all"]),
        ("csv", {"lock": "soft"}, ["one", "other"]),
        ("jsonl", {"backupCount": 999}, ["all", "all"]),
    ],
)
def test_two_movers_take_each_row_once_from_rotating_writers(tmp_path, extension, options, targets):
    shards, stop = tmp_path / "shards", tmp_path / "stop"
    shards.mkdir()
    targets = [tmp_path / f"{name}.{extension}" for name in targets]
    movers = [start_python(MOVER, shards, target, stop) for target in targets]
    writers = [
        start_writer(shards / f"{shard}.{extension}", name, 300, maxBytes=500, **options)
        for name, shard in {"a": 1, "b": 1, "c": 2}.items()
    ]
    statuses = [writer.wait() for writer in writers]
    stop.touch()
    assert statuses + [mover.wait() for mover in movers] == [0] * 5
    merge_rows(shards, targets[0], move=True)

    found = numbers_by_writer(read_rows(tmp_path))
    if targets[0] != targets[1]:
        found = {name: sorted(numbers) for name, numbers in found.items()}
    assert found == {name: list(range(300)) for name in "abc"}
    assert visible(shards) == []


@pytest.mark.slow
@pytest.mark.parametrize("later_moves", [0, 300])
def test_a_target_never_forgets_an_interrupted_move_or_a_copy_of_one(tmp_path, later_moves):
    def interrupt(row):
        if row["n"] == "3":
            raise KeyboardInterrupt

    target, run = tmp_path / "all.csv", tmp_path / "run"
    write_rows(run / "m.csv", numbered([1, 2, 3]), maxBytes=1)
    with pytest.raises(KeyboardInterrupt):
        merge_rows(run, target, move=True, on_row=interrupt)
    shutil.copytree(run, tmp_path / "copy")
    later = list(range(10, 10 + later_moves))
    merge_rows(run, target, move=True)
    (shards := tmp_path / "shards").mkdir()
    for n in later:
        (shards / f"{n}.csv").write_text(f"n\n{n}\n")
    merge_rows(shards, target, move=True)
    assert list(read_rows(tmp_path / "copy/m.csv")) == []
    check(tmp_path / "copy", repair=True)
    assert numbers_in(target) == [1, 2, 3, *later]
    assert not list((tmp_path / "copy").glob(".*.moving"))
    assert (tmp_path / ".all.csv.ledger").stat().st_size < 8000


def test_two_opposite_moves_both_finish(tmp_path):
    """Each mover holds its target, and stops in `on_row` for an earlier source until the other does too."""
    for n, name in enumerate(["a", "b", "first a", "first b"]):
        write_rows(tmp_path / f"{name}.csv", numbered([n]))
    code = """
import pathlib, sys, time, loghandlers
folder, source, target = pathlib.Path(sys.argv[1]), *sys.argv[2:]
def meet(row):
    (folder / source).touch()
    while not (folder / target).exists():
        time.sleep(0.01)
sources = [folder / f"first {source}.csv", folder / f"{source}.csv"]
loghandlers.merge_rows(sources, folder / f"{target}.csv", move=True, on_row=meet, lock_timeout=30)
"""
    movers = [start_python(code, tmp_path, *pair) for pair in ("ab", "ba")]
    assert [mover.wait() for mover in movers] == [0, 0]
    assert sorted(numbers_in(tmp_path)) == [0, 1, 2, 3]
    assert len(list(tmp_path.glob("*.csv"))) == 1
