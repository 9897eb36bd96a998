"""Memory stays flat on ten million rows, and on a trace of 1 GB in one line. This needs 3 GB of disk."""

import json
import os
import shutil
import sys

import pytest

from tests.audit import trace_events
from tests.children import run_program
from tests.horovod import BASE, header

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc"),
    pytest.mark.skipif(not os.environ.get("LOGHANDLERS_TEST_LARGE"), reason="set LOGHANDLERS_TEST_LARGE=1"),
]

MEASURED = """
from loghandlers import *
count = {}
print(count, *(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""
FLAT_KIB = 20 << 10


@pytest.fixture
def folders(tmp_path):
    made = [tmp_path / "small", tmp_path / "large"]
    for folder in made:
        folder.mkdir()
    yield made
    shutil.rmtree(tmp_path)


def assert_flat(folders, counts, expression):
    outputs = [run_program(folder, MEASURED.format(expression)).stdout.split() for folder in folders]
    (few, small), (many, large) = (map(int, output) for output in outputs)
    assert (few, many) == counts, expression
    assert large < small + FLAT_KIB, expression


def test_one_and_ten_million_rows(folders):
    counts = 1_000_000, 10_000_000
    for folder, count in zip(folders, counts, strict=True):
        (folder / "m.csv").write_text("n,loss\n" + "1,0.25\n2,0.5\n" * (count // 2))
    assert_flat(folders, counts, 'sum(1 for _ in read_rows("m.csv"))')
    assert_flat(folders, counts, 'merge_rows("m.csv", "copy.csv")')
    assert_flat(folders, counts, 'merge_rows("copy.csv", "moved.csv", move=True)')
    assert_flat(folders, counts, '2 * remove_rows("moved.csv", lambda row: row["n"] == "1")')


def test_a_gigabyte_on_one_line(folders):
    counts = 25_000, 250_000
    event = {"ph": "X", "name": "step", "pid": 1, "ts": 0, "dur": 5, "args": {"text": "x" * 4000}}
    before, after = json.dumps(event).split('"ts": 0')
    for folder, count in zip(folders, counts, strict=True):
        with open(folder / "t.json", "w") as file:
            file.write(json.dumps(header(BASE))[:-1])
            file.writelines(f',{before}"ts": {10 * n}{after}' for n in range(count))
            file.write("]")
    assert (folders[1] / "t.json").stat().st_size > 10**9
    assert_flat(folders, counts, 'sum(1 for _ in read_events("t.json"))')
    assert_flat(folders, counts, 'merge_traces("t.json", "merged.json")')
    assert_flat(folders, counts, 'follow_trace("t.json", RotatingTimelineHandler("parts"), once=True)')
    parts = list(folders[1].glob("parts/framework/pevents/*/*"))
    assert max(part.stat().st_size for part in parts) <= 10 << 20
    assert sum(len(trace_events(part)) for part in parts) == counts[1]
