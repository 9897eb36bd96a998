"""Small inputs with their right curves. `runs` has each run's values of a metric, in the order of steps."""

import json
from pathlib import Path

import pytest

from loghandlers import read_curves

pytest.importorskip("pandas")
pytest.importorskip("pyarrow")

CASES = json.loads(Path(__file__).with_name("runs.json").read_text())


def runs_of(metric, path=".", **options):
    frame = read_curves(path, **options).dropna(subset=metric)
    groups = [some for _, some in frame.groupby("run")] if "run" in frame else [frame]
    return sorted(some[metric].tolist() for some in groups)


@pytest.mark.parametrize("case", CASES, ids=[case["case"] for case in CASES])
def test_each_input_gives_its_curves(write, capsys, case):
    write(case["files"])
    assert runs_of(case["metric"]) == sorted(case["runs"])
    assert capsys.readouterr().err == ""
