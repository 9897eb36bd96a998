"""The cells that a file which is mounted alone had no column for."""

import errno
import os

import pytest

from loghandlers import LogFileError, merge_rows, read_rows, remove_rows
from loghandlers.cli.main import main
from tests.row_logs import write_rows

ROWS = [
    {"n": 0, "loss": 0.5},
    {"n": 1},
    {"n": 1, "loss": 0.25, "acc": 0.9},
    {"n": 2, "loss": float("nan"), "note": "=a,b"},
    {"n": 3, "loss": 0.1},
    {"only": 7},
]


@pytest.fixture
def path(tmp_path, monkeypatch):
    """A log that could not be replaced while ROWS were logged. tests/handlers has the real mount."""
    path, replace = tmp_path / "m.csv", os.replace

    def refuse(source, target, **options):
        if os.fspath(target) == str(path) and path.exists():
            raise OSError(errno.EBUSY, "Device or resource busy")
        replace(source, target, **options)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", refuse)
        write_rows(path, ROWS)
    assert path.read_text().startswith("n,loss\n")
    return path


def filled(path):
    return [{name: cell for name, cell in row.items() if cell} for row in read_rows(path)]


def test_readers_show_them(path, capsys):
    expected = [{name: str(cell) for name, cell in row.items()} for row in ROWS]
    expected[3]["loss"] = "NaN"
    assert filled(path) == expected
    merge_rows(path, path.with_name("all.csv"))
    assert filled(path.with_name("all.csv")) == expected
    capsys.readouterr()
    assert main(["cat", str(path), "--tail", "3"]) == 0
    assert capsys.readouterr().out == 'n,loss,acc,note,only\n2,NaN,,"\'=a,b",\n3,0.1,,,\n,,,,7\n'


def test_they_stay_when_the_file_can_be_widened_again(path):
    write_rows(path, [{"n": 4, "acc": 1}])
    assert [row["acc"] for row in filled(path) if "acc" in row] == ["0.9", "1"]


def test_no_operation_parts_them_from_their_rows(path):
    before = path.read_bytes()
    with pytest.raises(LogFileError, match="merge it into a new file"):
        merge_rows(path, path.with_name("all.csv"), move=True)
    with pytest.raises(LogFileError, match="merge it into a new file"):
        remove_rows(path, lambda row: True)
    assert path.read_bytes() == before
