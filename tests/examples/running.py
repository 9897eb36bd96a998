"""Running a program of docs/examples as a user would: in an empty folder, with this Python on PATH."""

import importlib.util
import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from tests.audit import csv_rows, trace_events

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = ROOT / "docs" / "examples"
_OF_LAUNCHERS = ("RANK", "LOCAL_RANK", "SLURM_", "TORCHELASTIC_", "OMPI_COMM_", "PMI", "RAY_", "DASK_")


def needs(package):
    """Without importing it, which would take seconds, and leave threads in a process that forks."""
    return pytest.mark.skipif(not importlib.util.find_spec(package), reason=f"{package} is not installed")


@contextmanager
def started(folder, *command, **variables):
    """The running program. Its stderr goes to `folder`/stderr. If the test fails, it is ended."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith(_OF_LAUNCHERS)}
    environment["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    with (
        open(folder / "stderr", "a") as stderr,
        subprocess.Popen(
            command,
            cwd=folder,
            env=environment | variables,
            stdout=subprocess.PIPE,
            stderr=stderr,
            text=True,
            start_new_session=True,
        ) as process,
    ):
        try:
            yield process
        finally:
            _end(process)


def _end(process):
    """SIGTERM comes first, so that a launcher can end the workers that it put in other groups."""
    for number in signal.SIGTERM, signal.SIGKILL:
        if process.poll() is None:
            os.killpg(process.pid, number)
            with suppress(subprocess.TimeoutExpired):
                process.wait(40)


def run(folder, *command, may_complain=False, **variables):
    """Run to the end, which must be a success, by default with no message of ours. Return stdout."""
    with started(folder, *command, **variables) as process:
        output = process.communicate()[0]
    errors = (folder / "stderr").read_text()
    assert process.returncode == 0, errors
    assert may_complain or "loghandlers:" not in errors + output
    return output


def audit_trials(table):
    """Several examples run the same 40 trials. Each is there once, with a real result."""
    rows = csv_rows(table)
    assert sorted(int(row["seed"]) for row in rows) == list(range(40))
    assert all(3 < float(row["pi"]) < 3.3 for row in rows)
    return rows


def audit_trial_spans(trace, rows):
    """Each trial has one span, in the group of the process that logged its row."""
    spans = [event for event in trace_events(trace) if event["ph"] == "X"]
    assert sorted(span["args"]["seed"] for span in spans) == list(range(40))
    places = {int(row["seed"]): f"({row['host']}, pid {row['pid']})" for row in rows}
    assert all(span["group"].endswith(places[span["args"]["seed"]]) for span in spans)
