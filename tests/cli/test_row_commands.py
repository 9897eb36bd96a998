import json
import signal
from subprocess import PIPE

import pytest

from loghandlers.cli.main import main
from tests.row_logs import numbers_by_writer, numbers_in, start_python, start_writer, write_rows

# A shell's background jobs ignore SIGINT, and so would their children.
INTERRUPTIBLE = "import signal; signal.signal(2, signal.default_int_handler); import loghandlers.__main__"
TRACE = '[{"name": "step", "ph": "X", "pid": 1, "ts": 1700000000000000, "dur": 5, "args": {"n": 1}}]'


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        assert main(arguments) == 0
        return capsys.readouterr().out

    return run


def test_cat_prints_one_clean_table(tmp_path, run):
    write_rows("a.csv", [{"n": 1}, {"n": 2}, {"n": 3, "late": "=x"}], maxBytes=5)
    (tmp_path / "b.csv").write_bytes("Title\r\nnote;n\r\né;4\r\n".encode("utf-16"))
    (tmp_path / "trace.json").write_text(TRACE)
    assert run("cat", "a.csv", "b.csv") == run("cat", ".") == "n,late,note\n1,,\n2,,\n3,'=x,\n4,,é\n"
    assert run("cat", "a.csv", "--format", "jsonl") == '{"n":"1"}\n{"n":"2"}\n{"n":"3","late":"=x"}\n'


def test_cat_says_so_when_one_header_cannot_serve(tmp_path, capsys):
    (tmp_path / "a.csv").write_text("loss\n1\n")
    (tmp_path / "b.csv").write_text("Loss\n2\n")
    assert main(["cat", str(tmp_path)]) == 0
    printed = capsys.readouterr()
    assert printed.out == "loss\n1\nLoss\n2\n"
    assert "another header" in printed.err


def test_cat_of_json_lines_and_traces(tmp_path, run):
    text = '{"n": 1}\n{"n": 2, "opt": {"lr": 0.1}}\n'
    (tmp_path / "m.jsonl").write_text(text)
    (tmp_path / "trace.json").write_text(TRACE)
    assert run("cat", "m.jsonl") == text
    assert run("cat", "m.jsonl", "--format", "csv") == "n,opt.lr\n1,\n2,0.1\n"
    assert json.loads(run("cat", "trace.json"))["args"] == {"n": 1}
    assert "args.n" in run("cat", "trace.json", "--format", "csv")


def test_cat_follow_shows_each_row_once_across_rotation_and_widening(tmp_path):
    arguments = "cat", tmp_path / "m*.csv", "--follow", "--format", "jsonl"
    with start_python(INTERRUPTIBLE, *arguments, stdout=PIPE, stderr=PIPE) as cat:
        try:
            assert b"waiting for rows" in cat.stderr.readline()
            writers = [
                start_writer(tmp_path / f"m{shard}.csv", name, 300, maxBytes=3000, use_gzip=True)
                for name, shard in {"a": 1, "b": 1, "c": 2}.items()
            ]
            rows = [json.loads(cat.stdout.readline()) for _ in range(900)]
            assert [writer.wait() for writer in writers] == [0, 0, 0]
        finally:
            cat.send_signal(signal.SIGINT)
        assert (cat.stdout.read(), cat.stderr.read(), cat.wait()) == (b"", b"", 130)
    assert numbers_by_writer(rows) == {name: list(range(300)) for name in "abc"}


def test_merge_tells_tables_from_traces_by_the_target(tmp_path, run):
    (tmp_path / "run").mkdir()
    (tmp_path / "run" / "m.csv").write_text("n\n1\n2\n")
    (tmp_path / "run" / "trace.json").write_text(TRACE)
    assert run("merge", "run", "-o", "all.json", "--start", "0") == "merged 1 event into all.json\n"
    assert run("merge", "run", "-o", "all.csv") == "merged 2 rows into all.csv\n"
    assert run("merge", "run", "-o", "all.csv", "--move") == "moved 2 rows into all.csv\n"
    assert run("merge", "run", "-o", "all.csv", "--move") == "moved 0 rows into all.csv\n"
    assert numbers_in("all.csv") == [1, 2, 1, 2]


@pytest.mark.parametrize(
    ("conditions", "kept"),
    [
        (["code!=0"], [1, 2, 5]),
        (["code=failed"], [1, 2, 3, 5]),
        (["code=''"], [1, 2, 3, 4]),
        (["code > 0"], [1, 2, 4, 5]),
        (["code==0", "n>=2"], [1, 3, 4, 5]),
    ],
)
def test_remove(tmp_path, run, conditions, kept):
    (tmp_path / "m.csv").write_text("n;code\n1;0\n2;0.0\n3;0,5\n4;failed\n5;\n")
    said = run("remove", "m.csv", *(f"--where={condition}" for condition in conditions))
    assert said == f"removed {5 - len(kept)} of 5 rows from m.csv\n"
    assert numbers_in("m.csv") == kept


@pytest.mark.parametrize(
    ("name", "options"),
    [("m.csv", {}), ("m.csv", {"missing": "?"}), ("m.tsv", {"maxBytes": 9}), ("m.jsonl", {})],
)
@pytest.mark.parametrize("where", ["rc!=0", "rc!='0'", "rc>0", "rc=1"])
def test_remove_keeps_rows_that_were_logged_with_no_value(run, name, options, where):
    rows = [{"n": 1}, {"n": 2, "rc": 0}, {"n": 3, "rc": 1}, {"n": 4}, {"n": 5, "rc": None}]
    write_rows(name, rows, **options)
    run("remove", name, "--where", where)
    assert numbers_in(name) == [1, 2, 4, 5]


@pytest.mark.parametrize("name", ["m.csv", "m.jsonl"])
@pytest.mark.parametrize(
    ("where", "gone"),
    [
        ("id='4711.1'", ["4711.1"]),
        ("job=4711.1", ["4711.1"]),
        ("id=4711.1", ["4711.1", "4711.10"]),
        ("id='007'", ["007"]),
        ("id=007", ["007"]),
        ("id=7", ["7", "7.0"]),
        ("id='7'", ["7"]),
        ("id=12e4567", ["12e4567"]),
        ("id=1234e56", ["1234e56"]),
        ("id<8", ["007", "7", "7.0"]),
    ],
)
def test_remove_tells_ids_from_numbers(run, name, where, gone):
    ids = ["4711.1", "4711.10", "007", "7", "7.0", "12e4567", "13e4567", "1234e56", "12340e55"]
    write_rows(name, [{"n": n, "id": id, "job": id} for n, id in enumerate(ids)])
    run("remove", name, "--where", where)
    assert numbers_in(name) == [n for n, id in enumerate(ids) if id not in gone]


@pytest.mark.parametrize(
    ("where", "cause"),
    [
        ("step>500", "b.csv, line 2: column 'step': the comma in '1,000'"),
        ("step=", "has no value"),
        ("stop=1", "spelling"),
    ],
)
def test_remove_refuses_before_it_removes_anything(tmp_path, capsys, where, cause):
    texts = {"a.csv": "step,loss\n750,1.5\n,2\n", "b.csv": 'step,loss\n"1,000",0.5\n'}
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    assert main(["remove", str(tmp_path), "--where", where]) == 2
    assert cause in capsys.readouterr().err
    assert {name: (tmp_path / name).read_text() for name in texts} == texts


def test_remove_keeps_json_lines_that_lack_the_key(tmp_path, run):
    (tmp_path / "m.jsonl").write_text('{"n": 1, "ok": true}\n{"n": 2, "ok": false}\n{"n": 3}\n')
    run("remove", "m.jsonl", "--where", "ok!=true")
    assert numbers_in("m.jsonl") == [1, 3]


@pytest.mark.parametrize(
    ("where", "left"),
    [("loss>1", [1]), ("loss!=1.234", [2]), ("ok!=true", [1, 2]), ("name!='a and b=c'", [3])],
)
def test_remove_reads_cells_as_people_mean_them(tmp_path, run, where, left):
    (tmp_path / "m.csv").write_text(
        "n;loss;ok;name\n1;0,5;True;a\n2;1,234;TRUE;b\n3;12,500;False;a and b=c\n"
    )
    run("remove", "m.csv", "--where", where)
    assert numbers_in("m.csv") == left


def test_cat_follow_ends_when_its_pipe_is_closed_though_the_log_is_idle(tmp_path):
    write_rows(tmp_path / "m.csv", [{"n": 1}])
    with start_python(INTERRUPTIBLE, "cat", "-f", tmp_path / "m.csv", stdout=PIPE) as process:
        try:
            assert [process.stdout.readline() for _ in range(2)] == [b"n\n", b"1\n"]
            process.stdout.close()
            assert process.wait(60) == 141
        finally:
            process.kill()


def test_cat_follow_refuses_a_folder_of_traces(tmp_path, capsys):
    (tmp_path / "trace.json").write_text(TRACE)
    assert main(["cat", "--follow", str(tmp_path)]) == 2
    assert "this is a trace" in capsys.readouterr().err
