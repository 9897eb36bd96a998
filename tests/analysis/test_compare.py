import csv
import io
import json
from pathlib import Path

import pytest

from loghandlers.cli.main import main

pytest.importorskip("pandas")
pytest.importorskip("pyarrow")

SWEEP = {
    "sweep/a/m.csv": "step,loss,val_loss,bs 1,4,,8 2,3,5,8 3,2,6,8",
    "sweep/a/params.csv": "lr,model 0.1,gpt",
    "sweep/b/m.csv": "step,loss,val_loss,bs 1,4,,8 2,3,0.1,8 2,3,4,8 3,1,3,8",
    "sweep/b/params.csv": "lr,model 0.2,gpt 0.2,gpt",
}


@pytest.fixture
def compare(tmp_path, monkeypatch, capsys):
    """Run the command on some files. A space in a file's text stands for a line end."""
    monkeypatch.chdir(tmp_path)

    def compare(files, *arguments, format="jsonl", status=0):
        for name, text in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(text.replace(" ", "\n") + "\n")
        assert main(["compare", *arguments, "--format", format]) == status
        out, err = capsys.readouterr()
        assert bool(err) == bool(status)
        return err or ([json.loads(line) for line in out.splitlines()] if format == "jsonl" else out)

    return compare


@pytest.mark.parametrize("runs", [["sweep/a", "sweep/b/"], ["sweep/*"], ["sweep"]])
def test_runs_come_best_first_with_the_settings_that_differ(compare, runs):
    rows = compare(SWEEP, *runs, "--min", "val_loss")
    names = ["run", "lr", "best_val_loss", "best_step", "last_step", "last_loss", "last_val_loss"]
    assert [list(row) for row in rows] == [names, names]
    assert [list(row.values()) for row in rows] == [["b", 0.2, 3, 3, 3, 1, 3], ["a", 0.1, 5, 2, 3, 2, 6]]


def test_the_formats_agree_and_a_loss_is_the_default(compare):
    header, *rows = csv.reader(io.StringIO(compare(SWEEP, "sweep", format="csv")))
    assert (header[2], [row[0] for row in rows]) == ("best_val_loss", ["b", "a"])
    table = [line.split() for line in compare(SWEEP, "sweep", format="table").splitlines()]
    assert table == [header, *([cell.removesuffix(".0") for cell in row] for row in rows)]


def test_a_run_that_diverged_or_has_just_begun_breaks_nothing(compare):
    files = {
        "1/m.csv": "step,acc", "2/m.csv": "step,acc 1,nan 2,nan", "3/m.csv": "step,acc 1,0.5 2,inf",
        "4/m.csv": "step,acc 1,0.1 2,0.7", "5/params.csv": "lr 0.1",
    }  # fmt: skip
    Path("6").mkdir()
    rows = compare(files, *"123456", "--max", "acc")
    assert [(row["run"], row["best_acc"], row["last_acc"]) for row in rows] == [
        *[("4", 0.7, 0.7), ("3", 0.5, "Infinity"), ("1", None, None)],
        *[("2", None, "NaN"), ("5", None, None), ("6", None, None)],
    ]
    assert compare(files, "1", "5", "--max", "acc")[0]["best_acc"] is None


def test_each_value_of_a_column_can_be_a_run(compare):
    files = {"m.csv": "trial,rank,lr,step,loss 1,0,0.1,1,4 1,1,0.1,1,2 2,0,0.5,1,1 2,1,0.5,1,2"}
    rows = compare(files, "m.csv", "--by", "trial", "--min", "loss")
    assert [(row["run"], row["lr"], row["best_loss"]) for row in rows] == [("2", 0.5, 1.5), ("1", 0.1, 3)]


def test_files_are_runs_unless_they_are_the_shards_of_ranks(compare):
    files = {"a.csv": "step,loss 1,2", "b.csv": "step,loss 1,1"}
    assert [row["run"] for row in compare(files, "*.csv")] == ["b.csv", "a.csv"]
    shards = {f"run/m.{rank}.csv": f"rank,step,loss {rank},1,{rank}" for rank in range(2)}
    assert [(row["run"], row["best_loss"]) for row in compare(shards, *shards)] == [("run", 0.5)]


def test_a_total_that_all_ranks_log_at_the_end_is_no_setting(compare):
    files = {f"{n}/m.csv": f"rank,step,lr,total 0,1,{n}, 0,2,{n},{n}0 1,2,{n},{n}0" for n in (1, 2)}
    assert compare(files, "1", "2", "--min", "total")[1] == {
        "run": "2", "lr": 2, "best_total": 20, "best_step": 2, "last_step": 2, "last_total": 20,
    }  # fmt: skip


def test_a_result_that_has_no_step_can_be_the_target(compare):
    files = {f"{run}/{name}": text for run, acc in [("a", 0.5), ("b", 0.9)] for name, text in
             {"m.csv": "step,loss 1,2 2,1", "test.csv": f"acc {acc}"}.items()}  # fmt: skip
    assert [(row["run"], row["best_acc"]) for row in compare(files, ".", "--max", "acc")] == [
        ("b", 0.9),
        ("a", 0.5),
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["sweep", "--min", "los"], "no column 'los' holds numbers"),
        (["sweep", "--by", "trial"], "no column 'trial'"),
        (["sweep", "--min", "loss", "--max", "loss"], "not allowed with"),
        (["sweep", "absent"], "absent: no such file"),
    ],
)
def test_a_wrong_argument_is_named(compare, arguments, message):
    assert message in compare(SWEEP, *arguments, status=2)
