"""Every ordinary sweep gives its true curves, its true settings and its true winner."""

import os

import pytest

from loghandlers.analysis.api import compare, read_curves
from tests.analysis.simulator import Sweep

pytest.importorskip("pandas")
pytest.importorskip("pyarrow")

SWEEPS = int(os.environ.get("LOGHANDLERS_SWEEPS", 60))  # try a thousand after a change to the model


def rounded(curve):
    return [(step, round(value, 9)) for step, value in sorted(curve.items())]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(SWEEPS))
def test_a_sweep_gives_the_truth(tmp_path, capsys, seed):
    sweep = Sweep(seed)
    sweep.write(tmp_path)
    frame = read_curves(tmp_path).set_index("step")
    runs = [some for _, some in frame.groupby("run")] if "run" in frame else [frame]
    found = [[rounded(run[metric].dropna().to_dict()) for metric in ("loss", "val_loss")] for run in runs]
    assert sorted(found) == sorted([*map(rounded, trial.truth.values())] for trial in sweep.trials), sweep

    table = compare(tmp_path)
    ranked = sorted(sweep.trials, key=lambda trial: min(trial.truth["val_loss"].values()))
    assert list(table["best_val_loss"]) == pytest.approx([min(t.truth["val_loss"].values()) for t in ranked])
    if sweep.settings_in in ("columns", "a row", "a file"):
        for name in "lr", "seed":
            values = [trial.settings[name] for trial in ranked]
            assert len(set(values)) == 1 or list(table[name]) == values, sweep
    assert capsys.readouterr().err == ""
