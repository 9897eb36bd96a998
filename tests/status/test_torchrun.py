"""Real faults under the real torchrun."""

import re
import signal
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

import loghandlers
from tests.audit import trace_events
from tests.children import wait_until
from tests.examples.running import needs, started
from tests.status.jobs import look_later, shown, verdict

pytestmark = [pytest.mark.slow, needs("torch")]


@contextmanager
def torchrun(folder, fault):
    """The ranks meet through files, since torch's TCP store listens on every interface."""
    launcher = sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"
    meeting = "--rdzv-backend=c10d", "--rdzv-conf=store_type=file", f"--rdzv-endpoint={folder}/agents"
    job = Path(__file__).with_name("torch_job.py"), fault, folder / "ranks"
    variables = {
        "GLOO_SOCKET_IFNAME": "lo",
        "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1",
        "OMP_NUM_THREADS": "1",
    }
    with started(folder, *launcher, *meeting, *job, **variables) as process:
        yield process


def wait_for_ranks_in(folder, *names):
    def places():
        return [
            (step, spans) for worker, step, spans in shown(folder, "worker", "step", "spans") if not worker
        ]

    wait_until(lambda: places() == [(5, ["step", name]) for name in names])


def test_a_stuck_worker_and_then_sigterm(tmp_path, monkeypatch):
    run = tmp_path / "run"
    with torchrun(tmp_path, "worker") as launcher:
        wait_for_ranks_in(tmp_path, "all_reduce", "data")
        wait_until(lambda: (1, ["read"]) in shown(run, "rank", "spans"))
        look_later(monkeypatch, 600)
        assert re.fullmatch(
            r"Stuck: rank 1, in data at step 5, for 10 min\. Its worker \d+ is in read\. "
            r"Rank 0 waits in all_reduce\.",
            verdict(run),
        )
        launcher.send_signal(signal.SIGTERM)
        launcher.wait()
    wait_until(lambda: "running" not in [state for (state,) in shown(run, "state")])
    assert re.match(r"(Stopped|Died) first: rank 1, (killed|failed) in data at step 5", verdict(run))
    loghandlers.check(run, repair=True)
    spans = [event for event in trace_events(run / "trace.json") if event["ph"] == "X"]
    assert [span["name"] for span in spans].count("step") == 2 * 6
    assert "read" in [span["name"] for span in spans if span["args"].get("unfinished")]


def test_an_unmatched_all_reduce(tmp_path, monkeypatch):
    with torchrun(tmp_path, "unmatched"):
        wait_for_ranks_in(tmp_path, "all_reduce", "recv")
        look_later(monkeypatch, 600)
        assert verdict(tmp_path / "run") == (
            "Stuck: rank 1, in recv at step 5, for 10 min. Rank 0 waits in all_reduce."
        )


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ("segfault", "killed in forward at step 5."),
        ("exception", "failed in forward at step 5: ValueError: a bad"),
    ],
)
def test_the_rank_that_died_first(tmp_path, fault, expected):
    with torchrun(tmp_path, fault) as launcher:
        assert launcher.wait() == 1
    assert f" first: rank 1, {expected}" in verdict(tmp_path / "run")
    assert verdict(tmp_path / "run").endswith("Rank 0 waited in all_reduce.")


def test_a_healthy_job(tmp_path):
    with torchrun(tmp_path, "none") as launcher:
        assert launcher.wait() == 0
    assert shown(tmp_path, "rank", "state", "step", "spans") == [
        (0, "finished", 7, []),
        (1, "finished", 7, []),
    ]
    assert verdict(tmp_path / "run") is None
