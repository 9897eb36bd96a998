import socket
import sys

import pytest

from tests.audit import csv_rows
from tests.examples.running import EXAMPLES, audit_trial_spans, audit_trials, needs, run

pytestmark = [pytest.mark.slow, needs("distributed")]


def test_shards_are_merged(tmp_path):
    output = run(tmp_path, sys.executable, EXAMPLES / "dask_shards.py", TMPDIR=str(tmp_path))
    assert output.startswith("40 rows")
    assert {row["host"] for row in audit_trials(tmp_path / "run/trials.csv")} == {socket.gethostname()}
    assert not list(tmp_path.glob("run/shards/*.csv"))


def test_forwarded_records_are_written_once_by_the_client(tmp_path):
    run(tmp_path, sys.executable, EXAMPLES / "dask_forwarding.py", TMPDIR=str(tmp_path))
    rows = audit_trials(tmp_path / "run/trials.csv")
    assert all(row["worker"].startswith("tcp://127.0.0.1:") for row in rows)  # the scheduler adds this key
    assert len({(row["worker"], row["pid"]) for row in rows}) == len({row["pid"] for row in rows})
    audit_trial_spans(tmp_path / "run/trace.json", rows)


INHERITING = """
import logging, loghandlers
from distributed import Client, LocalCluster

def work(n):
    logging.getLogger("trial").info("done", extra={"n": n})

if __name__ == "__main__":
    logging.getLogger("trial").setLevel(logging.INFO)
    logging.getLogger("trial").addHandler(loghandlers.CSVRowHandler("trials.csv"))
    with LocalCluster(n_workers=2, host="127.0.0.1", dashboard_address=None) as cluster:
        with Client(cluster) as client:
            client.gather(client.map(work, range(20)))
"""


def test_local_workers_inherit_the_handlers(tmp_path):
    (tmp_path / "program.py").write_text(INHERITING)
    run(tmp_path, sys.executable, "program.py", TMPDIR=str(tmp_path))
    assert sorted(int(row["n"]) for row in csv_rows(tmp_path / "trials.csv")) == list(range(20))
