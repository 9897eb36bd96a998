import json
import re
import sys
from collections import defaultdict
from itertools import pairwise
from pathlib import Path

import pytest

from loghandlers import read_curves
from loghandlers.cli.main import main
from tests.audit import csv_rows, trace_events
from tests.examples.running import EXAMPLES, needs, run

pytestmark = [pytest.mark.slow, needs("pyarrow")]


@pytest.mark.parametrize(
    ("example", "first", "rate", "validation"),
    [
        pytest.param("lightning_train.py", 0, "lr", "val_loss", marks=needs("lightning")),
        pytest.param(
            "huggingface_train.py",
            1,
            "learning_rate",
            "eval_loss",
            marks=[needs("transformers"), needs("accelerate")],
        ),
    ],
)
def test_two_ranks_are_killed_and_resume(tmp_path, capsys, example, first, rate, validation):
    command = sys.executable, Path(__file__).with_name("two_ranks.py"), "--steps", "30"
    run(tmp_path, *command, EXAMPLE=str(EXAMPLES / example), HF_HUB_OFFLINE="1", OMP_NUM_THREADS="1")
    folder = tmp_path / "run"

    rows = csv_rows(folder / "metrics.csv")
    assert len(rows[0]) < 20
    losses = {rank: [row for row in rows if row["rank"] == rank and row["loss"]] for rank in "01"}
    for own in losses.values():
        assert [int(row["step"]) for row in own] == [*range(first, 15), *range(first + 10, first + 30)]
    [params] = csv_rows(folder / "params.csv")
    assert params[rate] == "0.01"
    assert [name for name in params if name.endswith("token")] == []

    spans = defaultdict(list)
    for event in trace_events(folder / "trace.json"):
        if event["ph"] == "X" and event["name"] in ("step", "evaluate", "checkpoint"):
            spans[re.match(r"rank (\d)", event["group"])[1]].append(event)
    for own in spans["0"], spans["1"]:
        steps = defaultdict(list)
        for span in own:
            steps[span["name"]].append(span["args"]["step"])
        assert steps["step"][-20:] == list(range(first + 10, first + 30))
        assert steps["checkpoint"] == [10, 20, 30]
        assert set(steps["evaluate"]) - {0} == {10, 20, 30}
        assert all(0 < a["dur"] <= b["ts"] - a["ts"] for a, b in pairwise(own))

    curves = read_curves(folder)
    assert list(curves["step"]) == list(range(first, first + 30))
    resumed = zip(losses["0"][-20:], losses["1"][-20:], strict=True)
    assert list(curves["loss"][10:]) == pytest.approx(
        [(float(a["loss"]) + float(b["loss"])) / 2 for a, b in resumed]
    )
    assert curves[validation].count() == 3
    assert main(["compare", str(folder), "--format", "jsonl"]) == 0
    out, err = capsys.readouterr()
    assert (json.loads(out)[f"best_{validation}"], err) == (curves[validation].min(), "")


@pytest.mark.parametrize(
    "framework",
    [
        pytest.param("lightning", marks=needs("lightning")),
        pytest.param("huggingface", marks=[needs("transformers"), needs("accelerate")]),
    ],
)
def test_summary_names_the_slow_rank_and_its_span(tmp_path, capsys, framework):
    command = sys.executable, Path(__file__).with_name("slow_rank.py"), framework
    run(tmp_path, *command, HF_HUB_OFFLINE="1", OMP_NUM_THREADS="1")
    for span in "forward", "data":
        assert main(["summary", str(tmp_path / span / "trace.json")]) == 0
        output = capsys.readouterr().out
        assert re.search(rf"^Straggler: rank 1\b.*\b{span} takes", output, re.M), output
