import socket
import sys

import pytest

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
