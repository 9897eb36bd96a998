import sys
from pathlib import Path

import pytest

from tests.audit import csv_rows
from tests.examples.running import EXAMPLES, needs, run

pytestmark = [pytest.mark.slow, needs("hydra")]


def test_a_sweep_and_a_later_run_append_to_one_table(tmp_path):
    program = sys.executable, EXAMPLES / "hydra_sweep.py"
    run(tmp_path, *program, "--multirun", "optimizer.lr=0.01,0.1", "optimizer.momentum=0.0,0.9")
    run(tmp_path, *program, "+optimizer.decay=0.5")

    results = csv_rows(tmp_path / "run/results.csv")
    assert [(row["optimizer.lr"], row["optimizer.momentum"], row["optimizer.decay"]) for row in results] == [
        ("0.01", "0.0", ""),
        ("0.01", "0.9", ""),
        ("0.1", "0.0", ""),
        ("0.1", "0.9", ""),
        ("0.1", "0.0", "0.5"),
    ]
    for result in results:
        curve = csv_rows(Path(result["folder"]) / "curve.csv")
        assert [int(row["step"]) for row in curve] == list(range(20))
        assert curve[-1]["loss"] == result["loss"]
