"""A warm writer: one that has seen its folder unchanged for a moment, and so does not reopen its files.

test_sweeps.py kills it, and makes its calls fail.
"""

import itertools
import os
import re
import time
from functools import partial
from pathlib import Path

import pytest

from loghandlers.store import state
from loghandlers.store.watch import FolderWatch, NameWatch
from tests import audit
from tests.audit import KINDS
from tests.children import in_child
from tests.faults.logs import LOCKS, Writer, held, ids, litter, paths_of, stored
from tests.faults.test_outside import KEEP_THE_RECORDS, TAKE_THE_RECORDS
from tests.faults.test_signals import interrupted

every_kind = pytest.mark.parametrize("kind", KINDS)
pytestmark = pytest.mark.parametrize("lock", LOCKS)


@every_kind
def test_it_leaves_the_same_bytes_as_a_writer_that_checks_everything(kind, lock, tmp_path, monkeypatch):
    def outcome(folder):
        paths = paths_of(kind, folder)
        saved = state.unpack(Path(paths.state).read_bytes(), paths.state)
        saved.token = saved.opened = 0
        return re.sub(rb'"writer":"[0-9a-f]{8}"', b"", Path(paths.data).read_bytes()), saved  # a random id

    monkeypatch.setattr(time, "time", lambda: 1_800_000_000.0)
    options = {"lock": lock, "exclude": ["time"]}
    more = {"trace_event": {"ph": "X", "ts": 1_800_000_000_000_000, "dur": 1}} if kind == "trace" else {}
    fast = Writer(kind, tmp_path / "fast", "a", **options).warm_up(**more).log(200, **more)
    assert fast.is_warm

    for watch in (FolderWatch, NameWatch):
        monkeypatch.setattr(watch, "unchanged", lambda self, now: False)
    Writer(kind, tmp_path / "general", "a", **options).log(fast.count, **more)
    assert outcome(tmp_path / "fast") == outcome(tmp_path / "general")


@every_kind
def test_writers_in_turn_both_stay_warm(kind, lock, tmp_path):
    first = Writer(kind, tmp_path, "a", lock=lock).log()
    second = Writer(kind, tmp_path, "b", lock=lock).warm_up()
    first.warm_up()
    before = stored(kind, tmp_path)
    logged = []
    for writer in [first, second, second, first, first, second] * 20:
        logged.append(f"{writer.name}{writer.count}")
        writer.log()
    assert first.is_warm and second.is_warm
    assert stored(kind, tmp_path) == before + logged


@every_kind
def test_it_notices_a_rotation_by_anyone(kind, lock, tmp_path):
    writers = [Writer(kind, tmp_path, name, lock=lock, maxBytes=4000).warm_up() for name in "ab"]
    for writer in writers * 100:
        writer.log()
    audit.assert_exactly_once(audit.all_rows(kind, tmp_path), {w.name: w.count for w in writers})
    sizes = [file.stat().st_size for file in audit.data_files(kind, tmp_path)]
    assert len(sizes) > 1 and max(sizes) <= 4000


def test_it_notices_a_new_column_from_anyone(lock, tmp_path):
    log = Writer("csv", tmp_path, "a", lock=lock).warm_up()
    Writer("csv", tmp_path, "b", lock=lock).log(theirs=1)
    log.warm_up().log(ours=2)
    rows = audit.all_rows("csv", tmp_path)
    audit.assert_exactly_once(rows, {"a": log.count, "b": 1})
    assert (rows[-1]["theirs"], rows[-1]["ours"]) == ("", "2")


@every_kind
def test_it_replays_a_spill_that_another_has_left(kind, lock, tmp_path):
    log = Writer(kind, tmp_path, "a", lock=lock).warm_up()
    with held(kind, tmp_path, lock):
        assert Writer(kind, tmp_path, "b", lock=lock, lock_timeout=0).log().close().stats.spilled == 1
    log.log()
    assert stored(kind, tmp_path)[-2:] == ["b0", f"a{log.count - 1}"]
    log.close()
    assert litter(kind, tmp_path) == []


def test_a_call_sleeps_for_one_timeout_in_all(lock, tmp_path, monkeypatch):
    log = Writer("csv", tmp_path, "a", lock=lock, lock_timeout=0.05).warm_up()
    monkeypatch.setattr("loghandlers.store.locking.waits._YIELDS", 0)  # on a busy host they use up the wait
    sleeps, sleep = [], time.sleep
    monkeypatch.setattr(time, "sleep", lambda seconds: (sleeps.append(seconds), sleep(seconds)))
    with held("csv", tmp_path, lock):
        log.log(3)
    assert 0 < sum(sleeps) <= 0.05 + 1e-6
    assert log.stats.spilled == 3
    log.log()
    assert stored("csv", tmp_path) == ids("a", log.count)


@pytest.mark.parametrize("kind", ["csv", "trace"])
@pytest.mark.parametrize("act", [*KEEP_THE_RECORDS, *TAKE_THE_RECORDS])
def test_it_notices_what_is_done_from_outside(kind, lock, act, tmp_path):
    log = Writer(kind, tmp_path / "run", "a", lock=lock).warm_up()
    first = log.count if act in TAKE_THE_RECORDS else 0
    {**KEEP_THE_RECORDS, **TAKE_THE_RECORDS}[act](paths_of(kind, tmp_path / "run"))
    log.log(3)
    assert stored(kind, tmp_path / "run") == ids("a", log.count, first)


def test_no_record_is_lost_when_a_folder_further_up_is_renamed(lock, tmp_path):
    log = Writer("csv", tmp_path / "old" / "run", "a", lock=lock).warm_up().log()
    os.rename(tmp_path / "old", tmp_path / "moved")
    log.log()
    time.sleep(0.002)
    log.log()
    at_the_path = stored("csv", tmp_path / "old" / "run")
    assert at_the_path[-1] == f"a{log.count - 1}"
    assert stored("csv", tmp_path / "moved" / "run") + at_the_path == ids("a", log.count)


def throw(kind):
    raise kind


@pytest.mark.parametrize("kind", ["csv", pytest.param("trace", marks=pytest.mark.slow)])
@pytest.mark.parametrize("event", ["a record", KeyboardInterrupt, RuntimeError, TimeoutError])
def test_a_signal_handler_may_log_or_raise_at_any_point(kind, lock, event, tmp_path, monkeypatch):
    monkeypatch.setattr("loghandlers.store.writer._REENTRANT_SECONDS", 3600)  # a timer would take the lock

    def sweep():
        log, other = (Writer(kind, tmp_path, name, lock=lock, lock_timeout=0) for name in "ab")
        logger = audit.logger_for(log.handler)

        def write(writer, n):
            logger.info("row", extra={"writer": writer, "n": n, "text": ""})

        for point in itertools.count():
            log.warm_up()
            action = partial(write, "signal", point) if event == "a record" else partial(throw, event)
            if not interrupted(partial(write, "interrupted", point), point, action):
                break
            assert not other.log().stats.spilled, f"the lock is kept after point {point}"
        return point, log.close().count

    points, count = in_child(sweep)
    numbers = audit.numbers_by_writer(audit.all_rows(kind, tmp_path))
    assert points > 30
    assert (numbers["a"], numbers["b"]) == (list(range(count)), list(range(points)))
    if event == "a record":
        assert (numbers["signal"], numbers["interrupted"]) == (list(range(points)), list(range(points + 1)))
    else:
        assert numbers["interrupted"] == sorted(set(numbers["interrupted"]))
