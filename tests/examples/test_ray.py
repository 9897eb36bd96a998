import socket

import pytest

from tests.examples.running import EXAMPLES, audit_trials, needs, run

pytestmark = [pytest.mark.slow, needs("ray")]


def test_shards_are_merged(tmp_path):
    assert "40 rows" in run(tmp_path, "sh", EXAMPLES / "ray.sh")
    assert {row["host"] for row in audit_trials(tmp_path / "run/trials.csv")} == {socket.gethostname()}
    assert not list(tmp_path.glob("run/shards/*.csv"))
