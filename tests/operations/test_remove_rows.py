import stat

import pytest

from loghandlers import LogFileError, read_rows, remove_rows
from tests.csv_files import CLEAN_ROWS, SAVED
from tests.row_logs import (
    numbered,
    numbers_by_writer,
    numbers_in,
    start_writer,
    visible,
    while_running,
    write_rows,
)


@pytest.mark.parametrize("name", ["m.csv", "m.jsonl"])
@pytest.mark.parametrize("use_gzip", [False, True])
def test_rows_go_from_every_file_of_a_log(tmp_path, name, use_gzip):
    write_rows(
        tmp_path / name, numbered(range(30), text="a\nb"), maxBytes=150, use_gzip=use_gzip, chmod=0o640
    )
    names = visible(tmp_path)
    assert remove_rows(tmp_path / name, lambda row: int(row["n"]) % 3) == 20
    assert numbers_in(tmp_path / name) == list(range(0, 30, 3))
    assert visible(tmp_path) == names
    for path in map(tmp_path.joinpath, names):
        assert stat.S_IMODE(path.stat().st_mode) == 0o640
        assert path.read_bytes().startswith(b"\x1f\x8b") == (path.suffix == ".gz")


@pytest.mark.parametrize("name", [name for name in SAVED if name.endswith(("utf-8", "16-le marked"))])
def test_saved_files_lose_that_row_and_nothing_else(tmp_path, name):
    path, before = tmp_path / "m.csv", SAVED[name][0]
    path.write_bytes(before)
    assert remove_rows(path, lambda row: row["step"] == "2") == 1
    assert list(read_rows(path)) == CLEAN_ROWS[:1]
    assert before.startswith(path.read_bytes())


def test_json_lines_saved_as_utf_16_stay_so(tmp_path):
    path = tmp_path / "m.jsonl"
    path.write_bytes('{"n": 1}\r\n{"n": 2}\r\n'.encode("utf-16"))
    assert remove_rows(path, lambda row: row["n"] == 1) == 1
    assert path.read_bytes() == '{"n": 2}\r\n'.encode("utf-16")
    write_rows(path, numbered([3]))
    assert numbers_in(path) == [2, 3]


def test_a_file_with_no_match_is_left_alone(tmp_path):
    path = tmp_path / "m.csv"
    write_rows(path, numbered([1]))
    before = path.stat().st_ino
    assert remove_rows(path, lambda row: False) == 0
    assert path.stat().st_ino == before


def test_an_error_leaves_the_file_as_it_was(tmp_path):
    path = tmp_path / "m.csv"
    path.write_text("n,a\n1,\n0,\n")
    with pytest.raises(ZeroDivisionError):
        remove_rows(path, lambda row: 1 / int(row["n"]))
    assert path.read_text() == "n,a\n1,\n0,\n"
    path.write_text("n,a\n1,\n2,3,4\n5")
    with pytest.raises(LogFileError, match=r"m\.csv, line 3"):
        remove_rows(path, lambda row: True)
    assert path.read_text() == "n,a\n1,\n2,3,4\n5"


@pytest.mark.parametrize("options", [{}, {"lock": "soft", "maxBytes": 2000, "use_gzip": True}])
def test_no_row_that_is_appended_meanwhile_is_lost(tmp_path, options):
    path = tmp_path / "m.csv"
    write_rows(path, [{"writer": "a", "n": 1}], **options)
    writers = [start_writer(path, name, 200, **options) for name in "ab"]
    removed = sum(remove_rows(path, lambda row: int(row["n"]) % 2) for _ in while_running(writers))
    assert removed == 201
    assert numbers_by_writer(read_rows(path)) == {name: list(range(0, 200, 2)) for name in "ab"}
