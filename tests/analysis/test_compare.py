import csv
import io
import json
import re
import statistics
import textwrap
from pathlib import Path

import pytest

import loghandlers
from loghandlers.cli.main import main
from tests.row_logs import start_python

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


def two_runs(names):
    """Run b is the better in the first of these metrics if that is a loss, and a in all others."""
    return {
        f"{run}/m.csv": f"step,{','.join(names)} 1,{first},{'5,' * (len(names) - 2)}{rest}".rstrip(",")
        for run, first, rest in [("a", 2, "1" * (len(names) > 1)), ("b", 1, "2" * (len(names) > 1))]
    }


@pytest.mark.parametrize(
    "name", ["val_loss_epoch", "eval_squad_loss", "Loss/Validation", "valLoss", "val/rmse"]
)
def test_the_validation_loss_ranks_however_it_is_spelt(compare, name):
    rows = compare(two_runs([name, "val_loss_scale", "loss"]), ".")
    assert [(row["run"], row[f"best_{name}"]) for row in rows] == [("b", 1), ("a", 2)]


def test_a_score_ranks_if_there_is_no_loss(compare):
    files = {"a/m.csv": "step,val_acc 1,0.5", "b/m.csv": "step,val_acc 1,0.9"}
    assert [row["run"] for row in compare(files, ".")] == ["b", "a"]


def test_runs_that_are_not_ranked_say_so(compare):
    assert re.search("not ranked.*--min or --max", compare(two_runs(["gain"]), ".", format="table"))
    assert "--top needs a ranking" in compare({}, ".", "--top=1", status=2)


@pytest.mark.parametrize("end", ["nan,nan", "0.0,nan"], ids=["NaN", "as the Trainer's filter logs it"])
def test_a_diverged_run_is_last(compare, end):
    files = {"a/m.csv": f"step,loss,grad_norm 1,1,1 2,{end}", "b/m.csv": "step,loss,grad_norm 1,3,1 2,2,1"}
    assert [(row["run"], row["state"]) for row in compare(files, ".")] == [("b", None), ("a", "diverged")]


def test_a_stated_setting_wins_over_its_schedule(compare):
    files = {}
    for run, lr in ("a", 0.2), ("b", 0.1):
        files |= {f"{run}/params.csv": f"learning_rate {lr}"}
        files |= {f"{run}/m.csv": f"step,learning_rate,loss 1,{lr},3 2,{lr / 2},2 3,0,{lr}"}
    rows = compare(files, ".", "--by", "learning_rate")
    assert [(row["learning_rate"], row["best_loss"]) for row in rows] == [(0.1, 0.1), (0.2, 0.2)]


@pytest.mark.parametrize("column", ["job", "version"])
def test_by_groups_by_a_cells_text(compare, column):
    rows = compare({"m.csv": f"{column},step,loss 4711.1,1,2 4711.10,2,1"}, ".", "--by", column)
    assert [row["run"] for row in rows] == ["4711.10", "4711.1"]


def test_only_a_step_that_all_ranks_have_logged_can_be_the_best(compare):
    rows = " ".join(f"{rank},{step},{5 - step}" for step in (1, 2) for rank in range(4))
    [row] = compare({"m.csv": f"rank,step,loss {rows} 0,3,0.1"}, ".")
    assert (row["best_loss"], row["best_step"]) == (3, 2)
    [row] = compare({"m.csv": f"rank,step,loss {rows} 0,3,2 0,4,2 0,5,1 0,6,2"}, ".")
    assert row["best_step"] == 5  # the job went on with one rank


def test_each_trial_of_a_folder_gets_its_own_settings(compare):
    files = {"m.csv": "step,loss 1,3 2,2 1,2 2,1", "params.csv": "lr,model 0.1,a 0.2,a"}
    assert [(row["run"], row["best_loss"]) for row in compare(files, ".")] == [("lr=0.2", 1), ("lr=0.1", 2)]
    files["params.csv"] += " 0.3,a"  # now nothing says which of the three never logged a step
    assert [(row["run"], "lr" in row) for row in compare(files, ".")] == [("#2", False), ("#1", False)]


def test_each_run_has_its_state(compare, tmp_path):
    program = """
        import os, sys, loghandlers
        for folder in sys.argv[1:]:
            loghandlers.start_run(folder).info({"step": 1, "loss": len(folder)})
        os._exit(0)
    """
    start_python(textwrap.dedent(program), tmp_path / "a", tmp_path / "bb").wait()
    assert [(row["run"], row["state"]) for row in compare({}, ".")] == [("a", "finished"), ("bb", "killed")]


GRID = {
    f"lr{lr}_s{seed}/{name}": text
    for lr, losses in {0.01: (3, 5), 0.05: (1, 4), 0.5: (2, 2)}.items()
    for seed, loss in enumerate(losses)
    for name, text in {
        "params.csv": f"lr,seed,output_dir {lr},{seed},out/{lr}{loss}{seed}",
        "m.csv": f"step,val/loss,val/acc,norm {1 + seed},{loss},0.5,1 3,9,0.6,2",
    }.items()
}


def test_runs_are_chosen_by_conditions_and_rank(compare):
    rows = compare(GRID, ".", "--where", "lr<0.1", "--where", "best_val/loss<=4", "--top", "2", "-y", "val/*")
    assert [row["run"] for row in rows] == ["lr0.05_s0", "lr0.01_s0"]
    assert [name for name in rows[0] if "last" in name] == ["last_step", "last_val/loss", "last_val/acc"]
    assert compare(GRID, ".", "--where", "lr>1") == []


def test_a_mean_over_seeds_is_that_of_their_best_values(write):
    write(GRID)
    frame = loghandlers.compare(".", mean_over="seed", where="lr!=0.01")
    assert frame[["run", "lr", "best_val/loss", "std_val/loss", "runs"]].to_numpy().tolist() == [
        ["lr=0.5", 0.5, 2, 0, 2],
        ["lr=0.05", 0.05, 2.5, pytest.approx(statistics.stdev([1, 4])), 2],
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--where", "rate<1"], "no run has the setting 'rate'; there are: run, lr, seed"),
        (["--where", "lr"], "is not a condition"),
        (["--mean-over", "fold"], "no run has the setting 'fold'"),
        (["--top", "0"], "a number of runs"),
        (["-y", "test/*"], "these do: val/loss, val/acc, norm"),
        (["--min", "val/*"], "choose among val/loss, val/acc"),
    ],
)
def test_a_wrong_choice_is_named(compare, arguments, message):
    assert message in compare(GRID, ".", *arguments, status=2)


def test_runs_with_the_same_seed_are_not_averaged(compare):
    files = {f"{run}/m.csv": "seed,step,loss 1,1,2 1,2,1" for run in "ab"}
    assert "a and b both have seed=1" in compare(files, ".", "--mean-over", "seed", status=2)


def test_predictions_are_neither_runs_nor_settings(compare):
    predictions = " ".join(["item,guess", *(f"{n},{n % 3}" for n in range(20))])
    files = {"a/m.csv": "step,loss 1,2", "b/m.csv": "step,loss 1,1"}
    rows = compare(files | {"a/guesses.csv": predictions, "b/test/guesses.csv": predictions}, ".")
    assert [list(row.values())[1:] for row in rows] == [[1, 1, 1, 1], [2, 1, 1, 2]]
    assert [row["run"] for row in rows] == ["b", "a"]
