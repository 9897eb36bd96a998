"""Sweeps as other tools lay them out. In each, run b reaches 0.2 at its second point, and run a 0.4."""

import json

import pytest

import loghandlers

pytest.importorskip("pandas")
pytest.importorskip("pyarrow")

RUNS = {"a": [0.9, 0.5, 0.4], "b": [0.8, 0.2, 0.3]}


def tensorboard(run, values):
    lines = (f"{1798719074.5 + n},{10 * n},{value}" for n, value in enumerate(values))
    return {f"run-{run}-tag-val_loss.csv": ["Wall time,Step,Value", *lines]}


def dvclive(run, values):
    return {
        f"{run}/plots/metrics/{name}.tsv": [
            f"step\t{name.rpartition('/')[2]}",
            *(f"{n}\t{value * factor}" for n, value in enumerate(values)),
        ]
        for name, factor in {"train/loss": 0.1, "val/loss": 1, "acc": 2}.items()
    }


def mmengine(run, values):
    """A row of validation has the epoch for its step, and a `time` in seconds."""
    rows = []
    for epoch, value in enumerate(values, 1):
        for step in 4 * epoch - 2, 4 * epoch:
            rows.append(
                {"lr": 0.1, "loss": 5 - step / 9, "time": 0.04, "epoch": epoch, "iter": step, "step": step}
            )
        rows.append({"error": value, "time": 0.002, "step": epoch})
    return {f"{run}/20260101_120000/vis_data/scalars.json": map(json.dumps, rows)}


def ray(run, values):
    lines = (f"{value},1798719124,,False,{n},{run},14375,{n}" for n, value in enumerate(values, 1))
    header = (
        "val_loss,timestamp,checkpoint_dir_name,done,training_iteration,trial_id,pid,iterations_since_restore"
    )
    return {f"{run}/progress.csv": [header, *lines]}


def wandb_chart(*_):
    """One file has all runs."""
    header = ["Step", *(f"{run} - val/loss{end}" for run in RUNS for end in ("", "__MIN", "__MAX"))]
    rows = ([n, *(values[n] for values in RUNS.values() for _ in range(3))] for n in range(3))
    return {"wandb_export.csv": [",".join(f'"{cell}"' for cell in row) for row in (header, *rows)]}


@pytest.mark.parametrize(
    ("tool", "metric", "step"),
    [
        (tensorboard, "Value", {"best_Step": 10}),
        (dvclive, "val/loss", {"best_step": 1}),
        (mmengine, "error", {"best_step": 2}),
        (ray, "val_loss", {"best_training_iteration": 2}),
        (wandb_chart, "val/loss", {"best_Step": 1}),
    ],
)
def test_the_best_run_is_found(tmp_path, tool, metric, step):
    for run, values in RUNS.items():
        for name, lines in tool(run, values).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text("\n".join(lines) + "\n")
    frame = loghandlers.compare(tmp_path, min=None if "loss" in metric else metric)
    assert list(frame[f"best_{metric}"]) == [0.2, 0.4]
    assert frame["run"][0].removeprefix("run-").startswith("b")
    assert frame.loc[0, list(step)].to_dict() == step
