"""Reading many logs at once."""

import itertools
import os
import subprocess
from collections import Counter

import pytest

from loghandlers import check, merge_rows, read_events, read_rows
from loghandlers.reading import snapshots
from loghandlers.store.snapshot import Snapshot
from tests.row_logs import numbered, numbers_by_writer, numbers_in, start_python, start_writer, write_rows


def write_shards(folder, count=8, **options):
    for shard in range(count):
        write_rows(folder / f"m{shard}.csv", numbered(range(10 * shard, 10 * shard + 10)), **options)
    return list(range(10 * count))


@pytest.mark.parametrize("target", ["all.csv", "z.csv"])
@pytest.mark.parametrize("options", [{}, {"maxBytes": 16}])
def test_a_move_at_any_point_of_a_read_leaves_each_row_once(tmp_path, monkeypatch, target, options):
    real = snapshots.Snapshot
    for moment in range(4):
        folder, calls = tmp_path / str(moment), iter(range(99))
        everything = write_shards(folder, 3, **options)

        def move_and_take(*arguments, folder=folder, calls=calls, moment=moment):
            if next(calls) == moment:
                merge_rows(folder / "m[02].csv", folder / target, move=True)
            return real(*arguments)

        monkeypatch.setattr(snapshots, "Snapshot", move_and_take)
        rows = read_rows(folder)
        merge_rows(folder, folder / target, move=True)
        assert sorted(int(row["n"]) for row in rows) == everything


@pytest.mark.slow
def test_each_row_is_read_once_while_another_process_moves_the_shards(tmp_path):
    code = """
import sys, loghandlers
for line in sys.stdin:
    loghandlers.merge_rows(line.strip(), line.strip() + "/all.csv", move=True)
"""
    with start_python(code, stdin=subprocess.PIPE, text=True) as mover:
        for attempt in range(10):
            everything = write_shards(folder := tmp_path / str(attempt))
            print(folder, file=mover.stdin, flush=True)
            while (folder / "m7.csv").exists() or list(folder.glob(".*.move")):
                assert sorted(numbers_in(folder)) == everything


@pytest.mark.slow
def test_no_row_is_missed_or_doubled_under_running_writers_and_a_collector(tmp_path):
    write_rows(tmp_path / "all.csv", [{"writer": "first", "n": 0}])
    writers = [start_writer(tmp_path / f"{name}.csv", name, 500, maxBytes=2000) for name in "bcd"]
    code = "import sys, loghandlers\nwhile True: loghandlers.merge_rows(sys.argv[1], sys.argv[2], move=True)"
    collector, seen = start_python(code, tmp_path, tmp_path / "all.csv"), Counter()
    try:
        while any(writer.poll() is None for writer in writers):
            found = numbers_by_writer(read_rows(tmp_path))
            for numbers in found.values():
                assert sorted(numbers) == list(range(len(numbers)))
            counts = Counter({name: len(numbers) for name, numbers in found.items()})
            assert counts >= seen
            seen = counts
    finally:
        collector.kill()
        collector.wait()


def test_a_move_among_too_many_logs_is_reported(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(snapshots, "_MOST_FILES", 2)
    everything = write_shards(tmp_path, 5, maxBytes=16)
    assert numbers_in(tmp_path) == everything
    assert capsys.readouterr().err == ""
    rows = read_rows(tmp_path)
    merge_rows(tmp_path, tmp_path / "all.csv", move=True)
    list(rows)
    assert "rows may be missed" in capsys.readouterr().err


def test_a_rotation_after_the_shared_listing_is_noticed(tmp_path, monkeypatch):
    write_shards(tmp_path, 2)
    real, rows = snapshots.Snapshot, iter([[{"n": 20}]])

    def take_and_rotate(*arguments):
        snapshot = real(*arguments)
        write_rows(tmp_path / "m1.csv", next(rows, []), maxBytes=16)
        return snapshot

    monkeypatch.setattr(snapshots, "Snapshot", take_and_rotate)
    assert numbers_in(tmp_path) == list(range(21))


@pytest.mark.parametrize(
    ("name", "text", "read"),
    [("m{}.csv", "n\n1\n", read_rows), ("t{}.json", '[{"ph":"i","ts":1e15}]', read_events)],
)
def test_the_folder_is_not_listed_for_each_log(tmp_path, monkeypatch, name, text, read):
    for shard in range(60):
        (tmp_path / name.format(shard)).write_text(text)
    listed = []
    for function in os.listdir, os.scandir:
        monkeypatch.setattr(os, function.__name__, lambda path, f=function: listed.append(path) or f(path))
    assert len(list(read(tmp_path))) == 60
    assert listed.count(str(tmp_path)) < 10
    assert check(tmp_path) == []
    assert listed.count(str(tmp_path)) < 20


def test_a_file_that_goes_just_after_any_look_at_it_is_not_called_irregular(tmp_path, monkeypatch):
    def stat_and_delete(name, **options):
        status = real(name, **options)
        if name == str(path) and next(looks) == last_look:
            path.unlink()
        return status

    path, real = tmp_path / "m.csv", os.stat
    for last_look in range(4):  # noqa: B007 (the function above reads it)
        path.write_text("n\n1\n")
        looks = itertools.count()
        with monkeypatch.context() as patch:
            patch.setattr(os, "stat", stat_and_delete)
            with Snapshot(str(path)) as snapshot:
                assert snapshot.exists or not path.exists()
