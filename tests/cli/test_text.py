import sys

import pytest

from loghandlers.cli.text import aligned

HEADER = ["run", *(f"metric_{number}" for number in range(12))]
ROWS = [HEADER, *([run, *(f"{run}{number}" for number in range(12))] for run in "ab")]
SIDES = "<" + ">" * 12


@pytest.fixture
def on_terminal(monkeypatch):
    def lay_out(width, *arguments):
        monkeypatch.setenv("COLUMNS", str(width))
        monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
        text = aligned(*arguments)
        assert max(map(len, text.splitlines())) <= width
        return text

    return lay_out


def test_a_pipe_gets_the_whole_table(monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    assert [line.split() for line in aligned(ROWS, SIDES, 10).splitlines()] == ROWS


@pytest.mark.parametrize("width", [20, 40, 80, 200])
def test_columns_that_do_not_fit_continue_below(on_terminal, width):
    found = {}
    for table in on_terminal(width, ROWS, SIDES).split("\n\n"):
        for name, *cells in map(str.split, table.splitlines()):
            found.setdefault(name, [name]).extend(cells)
    assert list(found.values()) == ROWS


def test_optional_columns_are_left_out_and_named(on_terminal):
    table, note = on_terminal(80, ROWS, SIDES, 10).split("\n\n")
    assert [line.split() for line in table.splitlines()] == [row[:8] for row in ROWS]
    assert "5 more: metric_7, metric_8" in note


def test_rows_with_one_name_keep_their_second_column(on_terminal):
    rows = [["run", "rank", "x" * 20, "y" * 20], ["a", "0", "1", "2"], ["a", "1", "3", "4"]]
    assert on_terminal(40, rows, "<>>>").splitlines()[-1].split() == ["a", "1", "4"]


def test_a_long_name_keeps_both_ends(on_terminal):
    rows = [["run", "loss"], ["first/" + "x" * 100 + "/seed1", "0.5"]]
    assert on_terminal(40, rows, "<>").splitlines()[1].split() == ["first/xx...xxx/seed1", "0.5"]


def test_wide_letters_and_accents_are_aligned():
    assert aligned([["模型", "1"], ["e\u0301", "2"]], "<>") == "模型  1\ne\u0301     2"
