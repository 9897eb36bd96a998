import os
import random

import pytest

from loghandlers import merge_rows, remove_rows
from loghandlers.following.rows import RowFollower
from tests.row_logs import numbered, row_writer, write_rows


def poll(follower):
    return [int(row["n"]) for batch in follower.poll() for _, row in batch.dicts()]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("m.csv", {}),
        ("m.csv", {"maxBytes": 200}),
        ("m.csv", {"maxBytes": 400, "use_gzip": True, "encoding": "utf-16"}),
        ("m.jsonl", {"maxBytes": 900, "use_gzip": True}),
        ("m.log", {"maxBytes": 900, "backupCount": 20, "use_gzip": True}),
    ],
)
@pytest.mark.parametrize("alike", [False, True], ids=["distinct rows", "identical rows"])
def test_each_row_comes_once_whatever_happens_between_polls(tmp_path, seed, name, options, alike):
    rng = random.Random(seed)
    follower, seen = RowFollower(str(tmp_path / name)), []
    numbers = [0] * 150 if alike else list(range(150))
    with row_writer(tmp_path / name, **options) as log:
        for index, n in enumerate(numbers):
            log(n=n, text="a\nb", **({f"late{index}": 1} if rng.random() < 0.05 else {}))
            if rng.random() < (0.5, 0.1, 0.03)[seed]:
                seen += poll(follower)
                assert seen == numbers[: index + 1]
    assert seen + poll(follower) == numbers


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_file_that_grows_a_byte_at_a_time(tmp_path, encoding):
    path = tmp_path / "m.csv"
    follower, seen = RowFollower(str(path)), []
    with open(path, "wb", buffering=0) as file:
        for byte in 'text,n\r\n"é\r\n",10\r\n,11\r\n'.encode(encoding):
            file.write(bytes([byte]))
            seen += poll(follower)
    assert seen == [10, 11]


def test_pruning_moving_and_rewriting_in_place_repeat_no_row(tmp_path):
    path = tmp_path / "m.csv"
    follower = RowFollower(str(path))
    write_rows(path, numbered(range(5)))
    assert poll(follower) == [0, 1, 2, 3, 4]
    remove_rows(path, lambda row: row["n"] in "14")
    write_rows(path, numbered([5]))
    assert poll(follower) == [5]
    write_rows(path, numbered([6]))
    merge_rows(path, tmp_path / "all.csv", move=True)
    write_rows(path, numbered([7, 8]))
    assert poll(follower) == [6, 7, 8]
    path.write_text("n\r\n8\r\n9\r\n")
    assert poll(follower) == [9]


def test_what_was_read_is_not_read_again(tmp_path, monkeypatch):
    path, lengths, pread = tmp_path / "m.csv", [], os.pread
    path.write_text("n\n" + "1\n" * 500_000)
    follower = RowFollower(str(path))
    assert sum(batch.row_count() for batch in follower.poll()) == 500_000
    write_rows(path, numbered([2]))
    monkeypatch.setattr(os, "pread", lambda fd, length, at: lengths.append(length) or pread(fd, length, at))
    assert poll(follower) == [2]
    assert 0 < sum(lengths) < 5000  # with the state


def test_it_says_how_many_rows_a_move_took_before_it_could_show_them(tmp_path, capsys):
    path = tmp_path / "m.csv"
    write_rows(path, numbered([0]))
    follower = RowFollower(str(path))
    assert poll(follower) == [0]
    for numbers in [1], [2, 3], [4]:
        write_rows(path, numbered(numbers))
        merge_rows(path, tmp_path / "all.csv", move=True)
    write_rows(path, numbered([5]))
    assert poll(follower) == [1, 5]
    merge_rows(path, tmp_path / "all.csv", move=True)
    assert poll(follower) == poll(follower) == []
    [said] = capsys.readouterr().err.splitlines()
    assert "3 rows were moved" in said
