import gzip
import math
from decimal import Decimal

import pytest

from loghandlers import LogFileError, read_rows
from tests.csv_files import CLEAN_ROWS, NEW_ROW, SAVED
from tests.row_logs import (
    numbered,
    numbers_by_writer,
    numbers_in,
    row_writer,
    start_writer,
    visible,
    while_running,
    write_rows,
)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("m.csv", {}),
        ("m.tsv", {"use_gzip": True}),
        ("m.dat", {"delimiter": " ", "encoding": "utf-16"}),
        ("m.jsonl", {"use_gzip": True}),
        ("m.log", {"backupCount": 99}),
    ],
)
def test_a_log_is_its_closed_files_and_then_the_open_one(tmp_path, name, options):
    write_rows(tmp_path / name, numbered(range(40), text="x" * 30), maxBytes=400, **options)
    assert len(visible(tmp_path)) > 3
    for source in (tmp_path / name, tmp_path, tmp_path / "m.*", [tmp_path / name, tmp_path]):
        assert numbers_in(source) == list(range(40))


@pytest.mark.parametrize("name", ["m.csv", "m.jsonl"])
def test_spilled_rows_come_last(tmp_path, name):
    marker = tmp_path / f"{name}.lock"
    with row_writer(tmp_path / name, lock="soft", lock_timeout=0.01) as log:
        log(n=0, early="=x")
        marker.write_text("1\nanother-host\n")
        log(n=1, late=0.5)
        spilled = list(read_rows(tmp_path / name))
        marker.unlink()
    assert [int(row["n"]) for row in spilled] == [0, 1]
    assert spilled[1] == list(read_rows(tmp_path / name))[1]


def test_a_reader_yields_what_existed_when_it_started(tmp_path):
    with row_writer(tmp_path / "m.csv", maxBytes=20) as log:
        for n in range(12):
            log(n=n)
        rows = read_rows(tmp_path / "m.csv")
        for n in range(12, 30):
            log(n=n, wider=1)
        assert [int(row["n"]) for row in rows] == list(range(12))


def test_reading_while_writers_rotate_compress_and_widen(tmp_path):
    path = tmp_path / "m.csv"
    write_rows(path, [{"writer": "first", "n": 0}])
    writers = [start_writer(path, name, 200, maxBytes=2000, use_gzip=True) for name in "ab"]
    for _ in while_running(writers):
        found = numbers_by_writer(read_rows(path))
        assert all(numbers == list(range(len(numbers))) for numbers in found.values())
    assert len(found["a"]) == len(found["b"]) == 200


@pytest.mark.parametrize("name", [name for name in SAVED if name.endswith(("utf-8", "16-le marked"))])
def test_the_handler_appends_to_saved_files_in_their_own_dialect(tmp_path, name):
    before, after = SAVED[name]
    path = tmp_path / "m.csv"
    path.write_bytes(before)
    assert list(read_rows(path)) == CLEAN_ROWS
    write_rows(path, [NEW_ROW])
    assert path.read_bytes() == after


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        ("n,Loss\n0,1\n", "only in letter case"),
        ("n,a,a\n0,1,2\n", "'a' is repeated"),
        ('n,a\n0,"x\n0,y\n0,z\n', "never closed"),
        ("n,a\n0,1\n0,1,2\n", "more cells than the header"),
    ],
)
def test_the_handler_keeps_its_records_until_an_ambiguous_file_is_repaired(tmp_path, capsys, saved, cause):
    path = tmp_path / "m.csv"
    path.write_text(saved)
    write_rows(path, numbered([1, 2], loss=0.5))
    assert cause in capsys.readouterr().err
    assert path.read_text() == saved
    path.write_text("n,loss\n0,1\n")
    write_rows(path, numbered([3]))
    assert numbers_in(path) == [0, 1, 2, 3]


def test_types(tmp_path):
    path = tmp_path / "m.tab"
    write_rows(
        path, [{"n": 0, "x": float("nan"), "ok": False, "id": "007"}, {"n": 1, "id": ""}], missing="NA"
    )
    first, second = read_rows(path, types={"n": int, "x": float, "ok": bool, "id": str, "absent": int})
    assert math.isnan(first.pop("x"))
    assert first == {"n": 0, "ok": False, "id": "007"}
    assert second == {"n": 1, "x": None, "ok": None, "id": None}


def test_types_understand_decimal_commas(tmp_path):
    (tmp_path / "m.csv").write_text("a;b;c;n\n1,234;0,5;2,5;7,0\n")
    (row,) = read_rows(tmp_path / "m.csv", types={"a": float, "b": Decimal, "c": str, "n": int})
    assert row == {"a": 1.234, "b": Decimal("0.5"), "c": "2,5", "n": 7}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('x,y\n"0,5","\n"\n"1,234",1\n', "m.csv, line 4: column 'x' holds '1,234'.*thousands"),
        ("x\ty\n750\t1\n1,000\t2\n", "m.csv, line 3: .*thousands"),
        ("x,y\n12e4567,1\n", "m.csv, line 2: .*not a number"),
        ("x,y\nlow,1\n", "m.csv, line 2: column 'x' holds 'low'"),
        ("X,y\n1,1\n", "m.csv: `types` has 'x', but the column is 'X'"),
    ],
)
def test_a_cell_that_its_type_refuses_is_named(tmp_path, text, cause):
    (tmp_path / "m.csv").write_text(text)
    with pytest.raises(LogFileError, match=cause):
        list(read_rows(tmp_path / "m.csv", types={"x": float}))


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("t.json", b'[{"ph": "i", "ts": 1}]', "t.json: this is a trace"),
        ("m.csv.gz", gzip.compress(b"a\n1\n", mtime=0)[:-6], "m.csv.gz: its gzip data is cut off"),
        ("m.jsonl", b'{"a": 1}\noops\n', "m.jsonl, line 2"),
    ],
)
def test_unreadable_input_names_the_file(tmp_path, name, data, cause):
    with pytest.raises(LogFileError, match="no such file"):
        read_rows(tmp_path / name)
    (tmp_path / name).write_bytes(data)
    with pytest.raises(LogFileError, match=cause):
        list(read_rows(tmp_path / name))


@pytest.mark.parametrize(
    ("title", "table"),
    [
        ("Sweep 3: lr=0.1, bs=32, seed=0", "n,loss\n1,2\n"),
        ("Results, May", "n,loss\n1,2\n"),
        ("Results", "n\n1\n"),
    ],
)
def test_a_blank_line_sets_any_title_apart(tmp_path, title, table):
    path = tmp_path / "m.csv"
    path.write_text(f"{title}\n\n{table}")
    write_rows(path, numbered([2]))
    write_rows(path, numbered([3], late="x"))
    assert numbers_in(path) == [1, 2, 3]
    assert path.read_text().startswith(f"{title}\n\n{table.split()[0]},late\n")


@pytest.mark.parametrize("text", ["name,n\n\na,NA\nb,1\n", "name,n\n\na,x\n\nb,1\n", "name,n\n\na,0\nb,1\n"])
def test_a_blank_line_below_the_header_makes_no_title(tmp_path, text):
    (tmp_path / "m.csv").write_text(text)
    assert [row["name"] for row in read_rows(tmp_path / "m.csv")] == ["a", "b"]


def test_a_type_must_be_a_converter(tmp_path):
    with pytest.raises(TypeError, match=r"types\['n'\] must be a converter, such as float"):
        read_rows(tmp_path, types={"n": "float"})


def test_a_spilled_row_past_a_limit_hides_no_other(tmp_path):
    (tmp_path / "m.csv.lock").write_text("1\nanother host\n")
    write_rows(tmp_path / "m.csv", [{"n": 0}, {"x" * (17 << 20): 1}, {"n": 1}], lock="soft", lock_timeout=0)
    assert numbers_in(tmp_path / "m.csv") == [0, 1]


def test_a_warning_shows_the_control_codes_of_a_name_as_text(tmp_path, capsys):
    (tmp_path / "\x1b[2J\n.csv").write_text("Title\n\na,b\n1,2\n")
    list(read_rows(tmp_path))
    [warning] = capsys.readouterr().err.splitlines()
    assert r"\x1b[2J\n.csv" in warning


def test_a_rotated_file_passes_on_only_the_columns_that_it_used(tmp_path):
    rows = [{"n": n, f"key_number_{n}": 1} if n < 200 else {"n": n} for n in range(300)]
    write_rows(tmp_path / "m.csv", rows, maxBytes=2000, backupCount=5, columns=["n", "listed"])
    assert len(numbers_in(tmp_path / "m.csv")) > 130
    write_rows(tmp_path / "m.csv", numbered(range(2000)), maxBytes=2000, columns=["n", "listed"])
    assert (tmp_path / "m.csv").read_text().startswith("n,listed\n")
