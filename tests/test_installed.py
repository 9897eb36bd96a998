"""The demo, from the package as users get it."""

import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests import audit

PROJECT = Path(__file__).resolve().parent.parent


def run(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done


def assert_a_real_run(folder):
    rows = audit.csv_rows(folder / "metrics.csv")
    assert list(rows[0]) == ["rank", "lr", "step", "loss", "val_accuracy"]
    for rank in "0123":
        for rate, steps in ("0.1", range(1, 121)), ("0.5", [*range(1, 71), *range(51, 121)]):
            assert [int(row["step"]) for row in rows if (row["rank"], row["lr"]) == (rank, rate)] == [*steps]
    assert float(rows[-1]["loss"]) < float(rows[0]["loss"]) / 2
    assert float(rows[-1]["val_accuracy"]) > 0.8
    spans = [event for event in audit.trace_events(folder / "trace.json") if event["ph"] == "X"]
    parts = list(folder.glob("timeline/framework/pevents/*/*"))
    assert len(parts) > 1
    assert sum(event["ph"] == "X" for part in parts for event in audit.trace_events(part)) == len(spans)
    assert sum("unfinished" in span["args"] for span in spans) == 8  # two for each rank of the hung run
    assert len(audit.json_rows(folder / "log.jsonl")) == len(spans) - 8 + len(rows) + 16


@pytest.mark.slow
def test_the_demo(tmp_path):
    done = run(sys.executable, "-m", "loghandlers", "demo", "{a} b", cwd=tmp_path)
    assert (done.stderr, "metrics.csv" in done.stdout) == ("", True)
    assert_a_real_run(tmp_path / "{a} b")
    assert "rank 2 (" in next(line for line in done.stdout.splitlines() if line.startswith("load"))
    if importlib.util.find_spec("pyarrow"):
        ranking = done.stdout.partition("best_loss")[2].splitlines()[1:4]
        assert [line.split()[0] for line in ranking] == ["lr=1.5", "lr=0.5", "lr=0.1"]
        assert (tmp_path / "{a} b/curves.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_when_installed_outside_the_checkout(source, tmp_path):
    if not os.environ.get("LOGHANDLERS_TEST_INSTALL"):
        pytest.skip("set LOGHANDLERS_TEST_INSTALL=1 to let this test download packages")
    if source == "wheel":
        assert importlib.util.find_spec("build"), "install the package `build`"
        run(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, PROJECT, cwd=tmp_path)
        [requirement] = tmp_path.glob("*.whl")
    else:
        assert shutil.which("git")
        requirement = f"git+{PROJECT.as_uri()}"
    run(sys.executable, "-m", "venv", "env", cwd=tmp_path)
    run(tmp_path / "env/bin/pip", "install", requirement, cwd=tmp_path)
    assert "loghandlers[analysis]" in run(tmp_path / "env/bin/loghandlers", "demo", cwd=tmp_path).stdout
    assert_a_real_run(tmp_path / "loghandlers-demo")
    assert list(tmp_path.glob("env/lib/*/site-packages/loghandlers/py.typed"))
