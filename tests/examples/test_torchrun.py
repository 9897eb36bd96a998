import re
import signal
from collections import defaultdict

import pytest

from tests.audit import csv_rows, trace_events
from tests.examples.running import EXAMPLES, needs, run, started

pytestmark = [pytest.mark.slow, needs("torch")]

LAUNCH = ("sh", EXAMPLES / "torchrun.sh", "--steps")


def train_until_sigterm(folder):
    """Return the number of steps that each rank is known to have logged."""
    with started(folder, *LAUNCH, "1000000") as torchrun:
        lines = []
        for line in torchrun.stdout:
            lines.append(line)
            if line == "rank 0 finished step 25\n":
                torchrun.send_signal(signal.SIGTERM)
    assert "rank 0 finished step 25\n" in lines, (folder / "stderr").read_text()
    return [sum(line.startswith(f"rank {rank} finished") for line in lines) for rank in (0, 1)]


def test_sigterm_and_a_resume_lose_nothing(tmp_path):
    logged = train_until_sigterm(tmp_path)
    end = max(logged) + 20
    run(tmp_path, *LAUNCH, str(end), may_complain=True)  # of a write that the signal cut short

    rows, steps = csv_rows(tmp_path / "run/metrics.csv"), defaultdict(list)
    for row in rows:
        steps[row["job"], int(row["rank"])].append(int(row["step"]))
    stopped, resumed = dict.fromkeys(row["job"] for row in rows)
    checkpoint = steps[resumed, 0][0]
    for rank in 0, 1:
        assert steps[stopped, rank] in (list(range(logged[rank])), list(range(logged[rank] + 1)))
        assert 20 <= checkpoint <= logged[rank]
        assert steps[resumed, rank] == list(range(checkpoint, end))
    assert float(rows[-1]["loss"]) < float(rows[0]["loss"]) / 10

    timeline = tmp_path / "run/timeline/framework"
    assert not list(timeline.glob("*.tmp")), "a part was left unpublished"
    spans = defaultdict(list)
    for event in (event for part in timeline.glob("pevents/*/*") for event in trace_events(part)):
        if event["ph"] == "X":
            rank, worker = re.match(r"rank (\d) (\S*Process\S* )?\(", event["group"]).groups()
            assert bool(worker) == (event["name"] == "load")
            spans[event["args"]["job"], int(rank), event["name"]].append(event["args"]["step"])
    for rank in 0, 1:
        for name in "load", "forward", "backward":
            before = sorted(spans[stopped, rank, name])
            assert before == list(range(max(len(before), logged[rank])))
            assert sorted(spans[resumed, rank, name]) == list(range(checkpoint, end))
