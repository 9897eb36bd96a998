"""The cells that a file which is mounted alone had no column for."""

import errno
import os

import pytest

from loghandlers import LogFileError, merge_rows, read_rows, remove_rows
from loghandlers.analysis.live.sweep import LiveSweep
from loghandlers.cli.main import main
from loghandlers.following.rows import RowFollower
from loghandlers.formats.options import ReadOptions
from tests.row_logs import write_rows

ROWS = [
    {"n": 0, "loss": 0.5},
    {"n": 1},
    {"n": 1, "loss": 0.25, "acc": 0.9},
    {"n": 2, "loss": float("nan"), "note": "=a,b"},
    {"n": 3, "loss": 0.1},
    {"only": 7},
]
TEXTS = [{name: str(cell).replace("nan", "NaN") for name, cell in row.items()} for row in ROWS]


@pytest.fixture
def mounted(monkeypatch):
    """The paths that cannot be replaced, as if they were mounted. tests/handlers has the real mount."""
    replace, mounted = os.replace, set()

    def refuse(source, target, **options):
        if os.fspath(target) in mounted and os.path.exists(target):
            raise OSError(errno.EBUSY, "Device or resource busy")
        replace(source, target, **options)

    monkeypatch.setattr(os, "replace", refuse)
    return mounted


@pytest.fixture
def path(tmp_path, mounted):
    """A log that could not be replaced while ROWS were logged."""
    mounted.add(str(path := tmp_path / "m.csv"))
    write_rows(path, ROWS)
    mounted.clear()
    assert path.read_text().startswith("n,loss\n")
    return path


def filled(path):
    return [{name: cell for name, cell in row.items() if cell} for row in read_rows(path)]


def test_readers_show_them(path, capsys):
    assert filled(path) == TEXTS
    merge_rows(path, path.with_name("all.csv"))
    assert filled(path.with_name("all.csv")) == TEXTS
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


@pytest.mark.parametrize("tail", [None, 2])
def test_a_follower_shows_each_once(tmp_path, mounted, tail):
    mounted.add(str(path := tmp_path / "m.csv"))
    write_rows(path, ROWS[:3])
    follower = RowFollower(str(path))
    pages = follower.last_rows(tail) if tail else list(follower.poll())
    for row in [*ROWS[3:], {"n": 1, "loss": 0.25, "acc": 0.8}]:
        write_rows(path, [row])
        pages += [*follower.poll(), *follower.poll()]
    shown = [{name: cell for name, cell in row.items() if cell} for page in pages for _, row in page.dicts()]
    assert shown == [*TEXTS, {"n": "1", "loss": "0.25", "acc": "0.8"}][3 - tail if tail else 0 :]


def test_watch_draws_them(tmp_path, mounted):
    mounted.add(str(path := tmp_path / "m.csv"))
    write_rows(path, [{"step": 0, "loss": 0.5}, {"step": 1, "loss": 0.4, "val_acc": 0.7}])
    sweep = LiveSweep([str(path)], ReadOptions())
    assert list(sweep.refresh()[0].curve("val_acc")["mean"]) == [0.7]
    write_rows(path, [{"step": 2, "loss": 0.3}, {"step": 2, "val_acc": 0.8}])
    assert list(sweep.refresh()[0].curve("val_acc")["mean"]) == [0.7, 0.8]


@pytest.mark.parametrize("later", [None, 8])
def test_a_row_that_is_only_saved_stays_when_the_file_gains_its_column(path, later):
    write_rows(path, [{"n": 4, "only": later}])
    assert {"only": "7"} in filled(path)
    assert len(filled(path)) == len(ROWS) + 1


def test_a_file_with_only_a_header_shows_its_saved_rows(tmp_path, mounted):
    mounted.add(str(path := tmp_path / "m.csv"))
    write_rows(path, [{"acc": 1}, {"acc": 2}], columns=["n"], delay=False)
    assert filled(path) == [{"acc": "1"}, {"acc": "2"}]


def test_rows_that_release_0_1_saved_have_no_mark(tmp_path):
    (tmp_path / "m.csv").write_text("n\n1\n")
    (tmp_path / ".m.csv.wide.jsonl").write_text('{"only":7}\n{"n":1,"acc":2}\n')
    assert filled(tmp_path / "m.csv") == [{"n": "1", "acc": "2"}, {"only": "7"}]


@pytest.mark.parametrize("missing", ["", "NA"])
def test_a_follower_that_starts_first_outlasts_a_restart(tmp_path, mounted, missing):
    def new_rows(*rows):
        write_rows(path, rows, missing=missing)
        shown = [row for page in follower.poll() for _, row in page.dicts()]
        return [{name: int(cell) for name, cell in row.items() if cell != missing} for row in shown]

    mounted.add(str(path := tmp_path / "m.csv"))
    follower = RowFollower(str(path))
    for start in 0, 10:
        rows = [{"n": start, "loss": 1}, {"n": start + 1, "acc": start + 5}, {"only": start}]
        assert new_rows(*rows) == rows
        assert new_rows({"n": None, "acc": start + 3}) == [{"acc": start + 3}]
        path.write_text("")
        (tmp_path / ".m.csv.wide.jsonl").unlink()
