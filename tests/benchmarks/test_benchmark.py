"""The benchmark works, and its audit is awake. Nothing here asserts a speed."""

import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the benchmark needs Linux")

LOSE_A_RECORD = """
from loghandlers import CSVRowHandler
CSVRowHandler.emit = lambda self, record, emit=CSVRowHandler.emit: record.n == 0 or emit(self, record)
"""


def benchmark(case, fault=""):
    code = f"{fault}\nfrom tests.benchmarks.__main__ import main\nmain()"
    return subprocess.run(
        [sys.executable, "-c", code, "--quick", case],
        cwd=Path(__file__).resolve().parents[2],
        capture_output=True,
        text=True,
        check=False,
    )


def test_a_tiny_run_prints_its_table_unless_a_record_is_lost():
    sound = benchmark("soft")
    assert sound.returncode == 0, sound.stderr
    rows = [line for line in sound.stdout.splitlines() if line.startswith("| CSVRowHandler")]
    assert ["at least 1: " in row for row in rows] == [True, True]

    lossy = benchmark("soft", LOSE_A_RECORD)
    assert lossy.returncode == 1
    assert "soft failed its audit: CSVRowHandler" in lossy.stderr
    assert "| CSVRowHandler" not in lossy.stdout
