"""What the readers say of the runs that lightning_cases.py and huggingface_cases.py make."""

import sys
from pathlib import Path

import pytest

import loghandlers
from tests.audit import csv_rows, trace_events
from tests.examples.running import needs, run

pytestmark = [pytest.mark.slow, needs("pyarrow")]


def run_cases(tmp_path_factory, name):
    folder = tmp_path_factory.mktemp(name)
    run(
        folder,
        sys.executable,
        Path(__file__).with_name(f"{name}.py"),
        HF_HUB_OFFLINE="1",
        OMP_NUM_THREADS="1",
    )
    return folder


def steps_of(folder, metric):
    curves = loghandlers.read_curves(folder)
    return list(curves.dropna(subset=metric)["step"])


def spans_of(folder):
    return [event for event in trace_events(folder / "trace.json") if event["ph"] == "X"]


def logged(folder, metric):
    return [(int(row["step"]), float(row[metric])) for row in csv_rows(folder / "metrics.csv") if row[metric]]


def assert_failed_in_forward(folder):
    [process] = loghandlers.read_status(folder)
    assert (process["state"], process["spans"]) == ("failed", ["step", "forward"])
    assert process["error"].startswith("ZeroDivisionError")


@needs("lightning")
def test_lightning(tmp_path_factory, subtests):
    """One test, so that one worker runs the program."""
    root = run_cases(tmp_path_factory, "lightning_cases")

    with subtests.test("a late validation has its checkpoint's step, and changes no setting"):
        folder = root / "late_validation"
        assert [step for step, _ in logged(folder, "val_loss")] == [3, 7, 11, 7]
        assert (steps_of(folder, "val_loss"), steps_of(folder, "loss")) == ([3, 7, 11], list(range(12)))
        assert [row["lr"] for row in csv_rows(folder / "params.csv")] == ["0.01"]

    with subtests.test("two fits on one logger are two runs"):
        runs = loghandlers.compare(root / "two_trials")
        values = [value for _, value in logged(root / "two_trials", "val_loss")]
        assert list(runs["lr"]) == [0.1, 0.001]
        assert list(runs["best_val_loss"]) == pytest.approx([min(values[3:]), min(values[:3])])

    for name in "resumes", "resumes_after_validation":
        with subtests.test(name):
            assert steps_of(root / name, "loss") == list(range(20))
            assert steps_of(root / name, "val_loss") == [3, 7, 11, 15, 19]
            assert [row["lr"] for row in csv_rows(root / name / "params.csv")] == ["0.01", "0.02"]
            assert len(loghandlers.compare(root / name)) == 1

    with subtests.test("spans need no hyperparameters"):
        names = [span["name"] for span in spans_of(root / "no_autolog")]
        assert names == [*["data", "forward", "backward", "step"] * 4, "evaluate", "checkpoint"]

    with subtests.test("the status shows where it is, and where it failed"):
        assert (root / "hang/seen.txt").read_text().splitlines()[-1] == "step forward"
        assert_failed_in_forward(root / "crash")

    with subtests.test("hyperparameters that the program adds"):
        [row] = csv_rows(root / "left_as_it_was/params.csv")
        assert (row["seed"], row["lr"], "api_key" in row) == ("1", "0.1", False)
        assert list(root.glob("left_as_it_was/train/checkpoints/*.ckpt"))

    with subtests.test("the rank is the Trainer's"):
        folder = root / "rank_without_a_group"
        assert {row["rank"] for row in csv_rows(folder / "metrics.csv")} == {"3"}
        assert all(span["group"].startswith("rank 3") for span in spans_of(folder))


@needs("transformers")
@needs("accelerate")
def test_hugging_face(tmp_path_factory, subtests):
    root = run_cases(tmp_path_factory, "huggingface_cases")

    with subtests.test("a late evaluation has its model's step where that is known, and cuts nothing"):
        folder = root / "late_evaluation"
        assert [step for step, _ in logged(folder, "eval_loss")] == [2, 4, 6, 6, 4, 0]
        assert {2, 4, 6} <= set(steps_of(folder, "eval_loss"))
        assert steps_of(folder, "loss") == [1, 2, 3, 4, 5, 6]
        assert len(loghandlers.compare(folder)) == 1

    with subtests.test("a run whose loss is NaN is last"):
        runs = loghandlers.compare([root / "diverging" / name for name in ("bad", "unlogged", "good")])
        assert list(runs["state"]) == ["finished", "diverged", "diverged"]
        assert runs["run"][0] == "good"

    for name, rates in ("two_trials", [0.01, 0.0001]), ("search", [0.01, 0.001, 0.0001]):
        if (root / name / "metrics.csv").exists():  # the search needs Optuna
            with subtests.test(name):
                assert list(loghandlers.compare(root / name)["learning_rate"]) == rates
                assert len(loghandlers.compare(root / name, by="learning_rate")) == len(rates)

    with subtests.test("resumes"):
        assert steps_of(root / "resumes", "loss") == list(range(1, 9))
        assert [row["learning_rate"] for row in csv_rows(root / "resumes/params.csv")] == ["0.01", "0.02"]
        names = [span["name"] for span in spans_of(root / "resumes")]
        assert names[:10] == [*["data", "forward", "backward", "step"] * 2, "evaluate", "checkpoint"]

    with subtests.test("a crash"):
        assert_failed_in_forward(root / "crash")
