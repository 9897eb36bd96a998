"""Against JADE's own ResultsAggregator, in another interpreter."""

import os
from subprocess import PIPE

import pytest

from loghandlers import merge_rows, read_rows, remove_rows
from tests.outside import shared_data
from tests.row_logs import start_python, while_running

TYPES = {"return_code": int, "exec_time_s": float, "completion_time": float}
JOBS = 150
EVERY_JOB = sorted(f"{node}-{n}" for node in range(3) for n in range(JOBS))

IN_JADE = """
import os, sys, time
from pathlib import Path
from jade.jobs.results_aggregator import ResultsAggregator
from jade.result import Result
out = Path(sys.argv[1])
"""
JADE_WRITES = f"""
for n in range({JOBS}):
    result = Result(f"{{sys.argv[2]}}-{{n}}", n % 2, "finished", 1.5, hpc_job_id=None)
    ResultsAggregator.append(out, result, batch_id=sys.argv[2])
    time.sleep(0.003)
"""
JADE_COLLECTS = f"""
aggregator, count = ResultsAggregator.create(out), 0
print("ready", flush=True)
while not (out / "stop").exists():
    count += len(aggregator.process_results())
    time.sleep(0.01)
assert count + len(aggregator.process_results()) == {len(EVERY_JOB)}
"""
WE_WRITE = f"""
import sys, time
from tests.row_logs import row_writer
with row_writer(sys.argv[1], lock="soft", missing="None") as log:
    for n in range({JOBS}):
        log(name=f"{{sys.argv[2]}}-{{n}}", return_code=n % 2, status="finished", exec_time_s=1.5,
            completion_time=time.time(), hpc_job_id=None)
        time.sleep(0.003)
"""


@pytest.fixture
def jade(tmp_path):
    python = os.environ.get("LOGHANDLERS_JADE_PYTHON")
    if not python:
        pytest.skip("set LOGHANDLERS_JADE_PYTHON to a Python that has nrel-jade")
    (tmp_path / "results").mkdir()
    return lambda code, *args, **options: start_python(
        IN_JADE + code, tmp_path, *args, python=python, **options
    )


def test_jade_collects_our_live_shards(tmp_path, jade):
    with jade(JADE_COLLECTS, stdout=PIPE) as collector:
        collector.stdout.readline()
        shards = [tmp_path / "results" / f"results_batch_{node % 2}.csv" for node in range(3)]
        writers = [start_python(WE_WRITE, shard, node) for node, shard in enumerate(shards)]
        statuses = [writer.wait() for writer in writers]
        (tmp_path / "stop").touch()
    assert [*statuses, collector.returncode] == [0] * 4
    assert sorted(row["name"] for row in read_rows(tmp_path / "processed_results.csv")) == EVERY_JOB


def test_we_collect_live_shards_of_jade_and_it_reads_the_result(tmp_path, jade):
    processed, seen = tmp_path / "processed_results.csv", []
    for _ in while_running([jade(JADE_WRITES, node) for node in range(3)]):
        merge_rows(tmp_path / "results" / "results_batch_*.csv", processed, move=True, on_row=seen.append)
    assert sorted(row["name"] for row in seen) == EVERY_JOB
    assert list(read_rows(processed)) == seen
    assert os.listdir(tmp_path / "results") == []

    assert remove_rows(processed, lambda row: row["return_code"] != "0") == len(EVERY_JOB) // 2
    listing = jade("print(*(result.name for result in ResultsAggregator.list_results(out)))", stdout=PIPE)
    kept = [row["name"] for row in seen if row["return_code"] == "0"]
    assert listing.communicate()[0].decode().split() == kept


def test_files_that_jade_wrote():
    folder = shared_data("jade")
    rows = read_rows([folder / "processed_results.csv", folder / "results"], types=TYPES)
    found = [(row["name"], row["return_code"], round(row["exec_time_s"]), row["hpc_job_id"]) for row in rows]
    assert found == [("australia", 1, 3, "None"), ("brazil", 0, 3, "None"), ("united_states", 0, 3, "None")]
