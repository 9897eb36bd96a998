import json
import math
import random
import shutil
import sys

import pytest

import loghandlers
from loghandlers import LogFileError, read_frame, read_rows
from loghandlers.cli.main import main
from loghandlers.reading.tables import find_tables
from loghandlers.records.cells import leaves
from tests import horovod
from tests.children import ROOT
from tests.row_logs import write_rows
from tests.traces import BASE, named, span, write_trace

pd = pytest.importorskip("pandas")
pytest.importorskip("pyarrow")

SAMPLES = ROOT / "tests/fixtures/format1"
MANY = 300_000  # rows, which fill several chunks


@pytest.fixture
def frame_of(tmp_path):
    def frame_of(text, name="m.csv", **options):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_frame(tmp_path / name, **options)

    return frame_of


def values(column):
    return [None if pd.isna(value) else value for value in column.tolist()]


def assert_agrees_with_read_rows(path):
    frame, rows = read_frame(path), [dict(leaves(row)) for row in read_rows(path)]
    assert len(frame) == len(rows)
    assert {name for row in rows for name in row} <= set(frame)
    for name in frame:
        for value, row in zip(values(frame[name]), rows, strict=True):
            cell = row.get(name)
            if value is None:
                assert cell in (None, "") or math.isnan(float(cell))
            elif isinstance(value, str | bool):
                assert str(value) == str(cell) or str(value).lower() == cell
            else:
                assert value == type(value)(cell)
    return len(rows)


@pytest.mark.parametrize("name", ["handlers", "move", "numbered", "rotated", "spill", "torn"])
def test_every_sample_file_agrees_with_read_rows(name, tmp_path):
    folder = shutil.copytree(SAMPLES / name, tmp_path / name)
    assert sum(map(assert_agrees_with_read_rows, [*find_tables(folder), folder])) > 0


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("name", ["m.csv", "m.tsv", "m.jsonl"])
def test_random_rotated_logs_agree_with_read_rows(tmp_path, name, seed):
    generator = random.Random(seed)
    kinds = [
        [0, -3, 2**62], [0.1, -1e-300, 5.0, math.inf, math.nan], [True, False], ["007", "12"], [1, 2.5],
        ["=1+1", "'=a", "-x", 'a,"b"\r\nc', "é", "\ufeffa", " "],
        [{"a": 1}, {"a": 2, "b": [1, "x"]}], [2**70, 1],
    ]  # fmt: skip
    rows = [
        {
            "n": n,
            **{f"c{k}": generator.choice(kind) for k, kind in enumerate(kinds) if generator.random() < 0.6},
        }
        for n in range(60)
    ]
    write_rows(tmp_path / name, rows, maxBytes=2000, backupCount=100, use_gzip=seed % 2 == 0)
    assert assert_agrees_with_read_rows(tmp_path / name) == 60


@pytest.mark.parametrize("name", ["m.csv", "m.jsonl"])
def test_columns_get_their_types(tmp_path, name):
    rows = [
        {"step": 1, "loss": 0.1, "ok": True, "id": "007", "text": "=a"},
        {"step": 2, "loss": math.inf, "ok": False, "id": "8", "text": "NA", "late": 2**60 + 1, "flag": True},
        {"step": 3, "loss": math.nan, "ok": False, "id": "9"},
    ]
    write_rows(tmp_path / name, rows, context=["time"])
    frame = read_frame(tmp_path / name)
    types = {"step": "int64", "loss": "float64", "ok": "bool", "late": "Int64", "flag": "boolean"}
    assert {name: str(frame[name].dtype) for name in types} == types
    assert values(frame["loss"]) == [0.1, math.inf, None]
    assert values(frame["id"]) == ["007", "8", "9"]
    assert values(frame["text"]) == ["=a", "NA", None]
    assert values(frame["late"]) == [None, 2**60 + 1, None]
    assert abs(frame["time"][0] - pd.Timestamp.now("UTC")) < pd.Timedelta(minutes=5)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", "NA", "3"], [1, None, 3]),
        (["+1", " 2"], [1, 2]),
        (["1", "2.5", "1e3"], [1.0, 2.5, 1000.0]),
        (["TRUE", "false"], [True, False]),
        (["1", "0x10"], ["1", "0x10"]),
        (["1.5", "-01"], ["1.5", "-01"]),
        (["1", "1_000"], ["1", "1_000"]),
        (["1", "9" * 20], ["1", "9" * 20]),
        (["None", "NA"], ["None", "NA"]),
    ],
)
def test_cells_as_other_tools_write_them(frame_of, cells, expected):
    column = frame_of("n,a\n" + "".join(f"0,{cell}\n" for cell in cells))["a"]
    assert [(type(value), value) for value in values(column)] == [(type(value), value) for value in expected]


@pytest.mark.parametrize("cell", ["(0.5)", "#DIV/0!", "Total"])
def test_a_cell_that_makes_a_column_of_numbers_text_is_named(frame_of, capsys, cell):
    frame = frame_of(f'id,a\n007,1\n8,"{cell}"\n9,2.5\n')
    [warning] = capsys.readouterr().err.splitlines()
    assert values(frame["a"]) == ["1", cell, "2.5"]
    assert f"column 'a' is left as text, since it holds {cell!r}" in warning


def test_the_last_row_of_a_long_file_can_change_a_columns_type(frame_of):
    frame = frame_of("a,b,c,d\n" + "1.50,1000000000,NA,\n" * MANY + "x,0.5,y,3\n")
    assert frame.iloc[[0, -1], :3].to_numpy().tolist() == [["1.50", 1e9, "NA"], ["x", 0.5, "y"]]
    assert (len(frame), frame["d"].count(), frame["d"].iloc[-1]) == (MANY + 1, 1, 3)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("é;loss\r\n1;0,5\r\n2;1,25\r\n", {}),
        ("é\tloss\n1\t0.5\n2\t1.25\n".encode("utf-16"), {}),
        ("é, loss\n1, 0.5\n\n2, 1.25\n", {}),
        ("é,loss\n1,0.5\n2,1.25\n".encode("cp850"), {"encoding": "cp850"}),
        ("1,0.5\n2,1.25\n", {"columns": ["é", "loss"]}),
    ],
)
def test_saved_dialects(frame_of, text, options):
    assert frame_of(text, **options).to_dict("list") == {"é": [1, 2], "loss": [0.5, 1.25]}


@pytest.mark.parametrize("seed", range(40))
def test_blank_and_short_rows_and_mixed_line_ends_agree_with_read_rows(tmp_path, seed):
    choose = random.Random(seed).choice
    names = ["alpha", "beta", "gamma"][: 1 + seed % 3]
    odd = choose(["", " ", ",".join([""] * len(names)), ",".join([" "] * len(names)), "7", ",".join(names)])
    cells = choose([["1", "2"], ["1", ""], ["x", " y", ""]])
    lines = [choose([odd, *[",".join(choose(cells) for _ in names)] * 3]) for _ in range(12)]
    ends = choose([["\n"], ["\r\n"], ["\n", "\r\n", "\r"]])
    text = "".join(line + choose(ends) for line in [",".join(names), ",".join("1" * len(names)), *lines])
    (tmp_path / "m.csv").write_bytes(text.encode())
    assert assert_agrees_with_read_rows(tmp_path / "m.csv") > 0


def test_a_row_that_is_too_long_is_named(frame_of):
    with pytest.raises(LogFileError, match=f"line {MANY + 2}.*has 3 cells"):
        frame_of("a,b\n" + "1,2\n" * MANY + "1,2,3\n")


def test_chunks_of_different_types_and_with_gaps_are_joined(tmp_path):
    stamp = "2026-01-01T00:00:00+00:00"
    for name, rows in ("a", f"1,,{stamp}\n2,5,\n"), ("b", ",,\n,6,\n"), ("c", f"2.5,,{stamp}\n"):
        (tmp_path / f"{name}.csv").write_text("x,y,time\n" + rows)
    frame = read_frame(tmp_path)
    assert (values(frame.x), values(frame.y)) == ([1, 2, None, 2.5], [None, 5, 6, None])
    assert values(frame.time) == [pd.Timestamp(stamp), None, None, pd.Timestamp(stamp)]
    assert [str(kind) for kind in frame.dtypes] == ["float64", "Int64", "datetime64[us, UTC]"]


@pytest.mark.parametrize("cell", ["1", "0.5", "true", "x", "2026-01-01T00:00:00", "2026-01-01T00:00:00Z"])
def test_a_column_of_any_type_can_be_changed(frame_of, cell):
    frame = frame_of(f"time,n\n{cell},1\n{cell},2\n")
    frame.loc[0, "time"] = first = frame.time[1]
    assert values(frame.time) == [first, first]


def test_types_overrule_and_name_the_line_that_they_refuse(frame_of):
    frame = frame_of("job,id\n12,007\n13,\n", types={"job": str, "id": int})
    assert (values(frame["job"]), values(frame["id"])) == (["12", "13"], [7, None])
    with pytest.raises(LogFileError, match="line 4: column 'a' holds 'x'"):
        frame_of("a,b\n1,1\n\nx,1\n", types={"a": float})
    with pytest.raises(TypeError, match="must be a converter"):
        frame_of("a\n1\n", types={"a": "float"})


def test_source_names_each_rows_log(tmp_path):
    for run, rows in ("a", [{"n": 1}, {"n": 2}]), ("b", [{"m": 3}]):
        write_rows(tmp_path / run / "m.csv", rows)
    frame = read_frame(tmp_path / "*/m.csv", source="run")
    assert frame["run"].tolist() == ["a/m.csv", "a/m.csv", "b/m.csv"]
    with pytest.raises(ValueError, match="'n' is a column already"):
        read_frame(tmp_path / "a", source="n")


def test_a_log_with_no_rows_has_its_columns(frame_of):
    assert (frame_of("a,b\n").shape, frame_of("", "m.jsonl").shape) == ((0, 2), (0, 0))


def test_a_frame_can_be_changed_and_saved_as_parquet(frame_of, tmp_path):
    frame = frame_of('{"a": 1, "b": [1], "c": 0.5}\n{"a": 2, "b": "x"}\n', "m.jsonl")
    frame.loc[0, "a"] = 5
    frame.to_parquet(tmp_path / "m.parquet")
    assert pd.read_parquet(tmp_path / "m.parquet").equals(frame)


def test_a_trace_has_a_row_for_each_event(tmp_path):
    events = [
        named(1, "rank 3"),
        span("load", 20, 1500, args={"step": 1, "batch": {"size": 8}}),
        {"ph": "B", "name": "wait", "ts": 0, "pid": 2},
        {"ph": "E", "ts": 10, "pid": 2},
        {"ph": "i", "name": "done", "ts": 30, "pid": 1},
    ]
    frame = read_frame(write_trace(tmp_path / "t.json", events))
    assert frame.pop("start").tolist() == [pd.Timestamp(BASE + ts, unit="us", tz="UTC") for ts in (0, 20, 30)]
    assert {name: values(frame[name]) for name in frame} == {
        "name": ["wait", "load", "done"],
        "phase": ["X", "X", "i"],
        "track": ["pid 2", "rank 3", "rank 3"],
        "lane": [None] * 3,
        "rank": [None, 3, 3],
        "duration": [1e-5, 0.0015, None],
        "args.step": [None, 1, None],
        "args.batch.size": [None, 8, None],
    }


def test_traces_that_are_empty_or_unfinished(tmp_path):
    assert len(read_frame(write_trace(tmp_path / "t.json", []))) == 0
    (tmp_path / "t.json").write_bytes(horovod.timeline(list(horovod.workload(2))[:-1]))
    assert read_frame(tmp_path)["args.unfinished"].sum() == 1


def test_a_missing_extra_gives_the_install_command(tmp_path, monkeypatch, capsys):
    path = tmp_path / "m.jsonl"
    path.write_text(json.dumps({"a": 1}) + "\n")
    monkeypatch.setitem(sys.modules, "pandas", None)
    for function in loghandlers.read_frame, loghandlers.read_curves, loghandlers.plot:
        with pytest.raises(ImportError, match=r"pip install 'loghandlers\[analysis\]'"):
            function(path)
    for command in ["compare"], ["plot", "-o", str(tmp_path / "m.png")]:
        assert main([*command, str(path)]) == 2
        assert "pip install 'loghandlers[analysis]'" in capsys.readouterr().err
