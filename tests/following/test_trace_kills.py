"""The follower is killed, or let down, at each of its file-system calls, and another takes over."""

import json
from collections import Counter

import pytest

from loghandlers import RotatingTimelineHandler, follow_trace, read_events
from loghandlers.following import trace
from tests.faults.inject import EIO, FULL, KILL, SHORT_KILL, sweep
from tests.horovod import BASE, expected_slices, timeline, workload
from tests.traces import parts_of, slices

pytestmark = pytest.mark.slow

FIRST_RUN = list(workload(2))[:-1]  # its last pair stays open
LATER = BASE + 10**9


def follow(folder, max_bytes=1500):
    handler = RotatingTimelineHandler(folder / "timeline", maxBytes=max_bytes)
    follow_trace(folder / "horovod.json", handler, once=True)
    handler.close()


def write(folder, *arguments, **options):
    folder.mkdir(exist_ok=True)
    (folder / "horovod.json").write_bytes(timeline(*arguments, **options))


def found(folder):
    """The slices, from parts that are all strict JSON."""
    assert all(json.loads(part.read_text()) for part in parts_of(folder / "timeline"))
    return slices(folder / "timeline")


@pytest.mark.parametrize("fault", [KILL, SHORT_KILL, EIO, FULL])
def test_each_event_arrives_once_though_the_source_grows_and_the_size_limit_changes(tmp_path, fault):
    for step in sweep(fault, changes_only=fault == EIO, is_long=fault in (KILL, EIO)):
        folder = tmp_path / str(step.number)
        write(folder, FIRST_RUN)
        step.run(follow, folder, may_raise=True)
        write(folder, workload(3))
        follow(folder, max_bytes=5000)
        assert found(folder) == expected_slices(3)
        assert sum(event["ph"] == "i" for event in read_events(folder / "timeline")) == 3


def test_a_kill_while_a_restart_is_taken_in(tmp_path):
    open_pairs = [{"ph": "B", "name": "open", "ts": 1400, "pid": pid} for pid in range(3, 7)]
    cut_short = [(f"pid {pid}", "open", BASE + 1400, 0) for pid in range(3, 7)]
    for step in sweep(KILL, changes_only=True):
        folder = tmp_path / str(step.number)
        write(folder, [*FIRST_RUN, *open_pairs])
        follow(folder, max_bytes=0)
        write(folder, workload(1), base=LATER)
        step.run(follow, folder)
        follow(folder)
        assert found(folder) == sorted(expected_slices(2) + cut_short + expected_slices(1, base=LATER))


def test_a_source_that_restarts_after_the_kill_doubles_nothing_and_loses_nothing_new(tmp_path):
    for step in sweep(KILL, changes_only=True):
        folder = tmp_path / str(step.number)
        write(folder, FIRST_RUN)
        step.run(follow, folder)
        write(folder, workload(2), base=LATER)
        follow(folder)
        new = Counter(expected_slices(2, base=LATER))
        assert new <= Counter(found(folder)) <= new + Counter(expected_slices(2))


def test_a_follower_that_is_killed_again_and_again_gets_there(tmp_path, monkeypatch):
    monkeypatch.setattr(trace, "STEP_BYTES", 1)
    monkeypatch.setattr("loghandlers.formats.trace.scanner.CHUNK_BYTES", 1000)
    write(tmp_path, workload(20), "relative")
    for step in sweep(KILL, changes_only=True):
        step.run(follow, tmp_path)
    copied = found(tmp_path)
    assert copied == expected_slices(20, base=copied[0][2] - 111)
