"""Whose batch a writer takes, and when. Other machines are processes with another boot id."""

import itertools
import os
import time
from contextlib import nullcontext, suppress
from functools import partial

import pytest

from loghandlers.following.rows import RowFollower
from loghandlers.fs import processes
from loghandlers.fs.permissions import Permissions
from loghandlers.store import writer as writer_module
from loghandlers.store.backlog import own, replay
from loghandlers.store.locking.soft import SoftLock
from tests import audit
from tests.children import Child, in_child, stop_self, wait_until
from tests.contention import log
from tests.faults.inject import SHORT_KILL, sweep
from tests.faults.logs import Writer, held, ids, ids_of, litter, paths_of, shown, stored
from tests.faults.test_signals import interrupted

NEVER = {"flush_interval": 3600}


def become_a_clone():
    """Keep the host name, but take another boot id, and see none of the first machine's processes."""
    processes._boot_id = lambda: f"clone {os.getpid()}"
    processes.is_dead = lambda pid: pid != os.getpid()


def on_a_clone(work):
    return Child(lambda: (become_a_clone(), work())[1])


def age(folder, pattern, seconds=400):
    for path in folder.glob(pattern):
        os.utime(path, (path.stat().st_mtime - seconds,) * 2)


def test_machines_with_one_host_name_leave_each_other_their_batches(tmp_path):
    def work(name):
        writer = Writer("csv", tmp_path, name, flush_interval=0.002)
        for _ in range(30):
            writer.log(10)
            time.sleep(0.001)
        writer.close()

    for machine in [on_a_clone(partial(work, name)) for name in "abc"]:
        machine.result()
    audit.assert_exactly_once(audit.all_rows("csv", tmp_path), dict.fromkeys("abc", 300))


def soft_lock(folder):
    paths = paths_of("csv", folder)
    return SoftLock(paths, paths.folder, Permissions())


def test_a_machine_with_our_host_name_does_not_take_our_soft_lock(tmp_path):
    lock = soft_lock(tmp_path)
    assert lock.try_acquire()
    assert not on_a_clone(lambda: soft_lock(tmp_path).try_acquire()).result()


def test_a_soft_lock_is_never_taken_from_a_suspended_process_on_this_machine(tmp_path, monkeypatch):
    holder = Child(lambda: (soft_lock(tmp_path).try_acquire(), stop_self())).wait_until_stopped()
    monkeypatch.setattr(processes, "STALE_SECONDS", 0.0)
    time.sleep(0.02)
    assert not soft_lock(tmp_path).try_acquire()
    holder.kill()
    assert soft_lock(tmp_path).try_acquire()


def test_a_soft_lock_is_taken_from_a_process_that_only_has_its_holders_number(tmp_path):
    if processes.age_of(os.getpid()) > 3000:
        pytest.skip("this system does not say how old a process is")
    (tmp_path / "log.csv.lock").write_text(f"{os.getpid()}\n{processes.host()}\n")
    age(tmp_path, "log.csv.lock", 4000)
    assert soft_lock(tmp_path).try_acquire()


@pytest.mark.parametrize("skew", ["the host's clock", "the file's time"])
def test_a_clock_that_is_ahead_deletes_no_live_batch(skew, tmp_path):
    def work():
        writer = Writer("csv", tmp_path, "a", **NEVER).log(2)
        stop_self()
        writer.log(2)
        stop_self()

    def write_from_the_future():
        now = time.time
        time.time = lambda: now() + 400
        Writer("csv", tmp_path, "b").log(2).close()

    job = Child(work).wait_until_stopped()
    if skew == "the file's time":  # as on GlusterFS, where each client stamps its own writes
        age(tmp_path, "*.batches/*.batch")
    on_a_clone(write_from_the_future).result()
    assert len(list(tmp_path.glob("*.batches/*.batch"))) == 1
    job.resume().wait_until_stopped().kill()
    assert sorted(shown("csv", tmp_path)) == ids("a", 4) + ids("b", 2)


def test_the_rows_of_an_attempt_that_died_elsewhere_come_first_and_its_batch_goes_in_time(tmp_path):
    on_a_clone(lambda: Writer("csv", tmp_path, "dead", **NEVER).log(2).count).result()
    Writer("csv", tmp_path, "resumed", **NEVER).log().close()
    assert stored("csv", tmp_path) == ["dead0", "dead1", "resumed0"]
    age(tmp_path, "*.batches/*.batch")
    Writer("csv", tmp_path, "later").log().close()
    assert (len(stored("csv", tmp_path)), litter("csv", tmp_path)) == (4, [])


def test_a_running_writer_takes_in_an_overdue_batch(tmp_path, monkeypatch):
    monkeypatch.setattr(replay, "_LOOK_SECONDS", 0.0)
    monkeypatch.setattr(replay, "_LATE_SECONDS", -59.9)
    writer = Writer("csv", tmp_path, "a").log()
    Writer("csv", tmp_path, "b", **NEVER).log().close()
    writer.log()
    on_a_clone(lambda: Writer("csv", tmp_path, "dead", **NEVER).log().count).result()
    writer.log()
    assert "dead0" not in stored("csv", tmp_path)
    time.sleep(0.11)
    writer.log()
    assert "dead0" in stored("csv", tmp_path)


@pytest.mark.parametrize("intervals", [(30, 30), (30, 0)])
def test_two_handlers_of_one_thread_keep_its_order(intervals, tmp_path):
    handlers = [audit.make_handler("csv", tmp_path, flush_interval=interval) for interval in intervals]
    for n in range(6):
        log(handlers[n % 2], "main", [n])
    for handler in reversed(handlers):
        handler.close()
    audit.assert_exactly_once(audit.all_rows("csv", tmp_path), {"main": 6})


@pytest.mark.parametrize("is_held", [False, True])
@pytest.mark.parametrize(
    "other", [{"new_columns": "ignore", "columns": ["n"]}, {"spill_directory": "spills"}]
)
def test_two_handlers_with_other_settings_keep_the_order_and_their_own_rules(
    other, is_held, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    handlers = [
        audit.make_handler("csv", tmp_path, lock_timeout=0, **NEVER, **options) for options in ({}, other)
    ]
    files_before = len(os.listdir("/dev/fd"))
    with held("csv", tmp_path) if is_held else nullcontext():
        for n in range(60):
            audit.logger_for(handlers[n % 2]).info("", extra={"n": n, ("first", "second")[n % 2]: 1})
        assert len(os.listdir("/dev/fd")) < files_before + 20
    for handler in handlers:
        handler.close()
    rows = audit.all_rows("csv", tmp_path)
    assert [int(row["n"]) for row in rows] == list(range(60))
    assert list(rows[0]) == ["n", "first"] + ["second"] * ("columns" not in other)


def test_another_handler_replays_keys_that_differ_only_in_case(tmp_path):
    adding = audit.make_handler("csv", tmp_path, **NEVER)
    audit.logger_for(adding).error("", extra={"loss": 1})
    audit.logger_for(adding).info("", extra={"Loss": 2})
    audit.logger_for(audit.make_handler("csv", tmp_path, new_columns="ignore")).info("", extra={"Loss": 3})
    assert audit.path_of("csv", tmp_path).read_text() == "loss,Loss\n1,\n,2\n,3\n"


def test_the_call_that_fills_a_batch_does_not_wait_for_the_lock(tmp_path, monkeypatch):
    monkeypatch.setattr(own, "_DUE_RECORDS", 5)
    writer = Writer("csv", tmp_path, "a", **NEVER).log(5)
    assert stored("csv", tmp_path) == ids("a", 5)
    with held("csv", tmp_path), monkeypatch.context() as patch:
        patch.setattr(time, "sleep", lambda seconds: pytest.fail("the call has waited"))
        writer.log(12)
    assert (writer.stats.pending, writer.stats.spilled) == (12, 0)
    writer.close()
    assert stored("csv", tmp_path) == ids("a", 17)


def test_a_writer_keeps_one_batch_until_that_is_large(tmp_path, monkeypatch):
    monkeypatch.setattr(replay, "MOST_BYTES", 2000)
    writer, names = Writer("csv", tmp_path, "a", **NEVER), []
    for _ in range(60):
        writer.log()
        names += [path.name for path in tmp_path.glob("*.batches/*.batch")]
        writer.handler.flush()
    assert len(names) == 60
    assert len(set(names)) in (2, 3)  # A record's size depends on the digits of the process id.
    assert stored("csv", tmp_path) == ids("a", 60)


def test_a_follower_shows_each_row_once_after_a_kill_in_the_middle_of_a_batch(tmp_path):
    def poll():
        return ids_of([row for page in follower.poll() for _, row in page.dicts()])

    for step in sweep(SHORT_KILL):
        folder = tmp_path / str(step.number)
        Writer("csv", folder, "old").log().close()
        follower = RowFollower(str(folder / "log.csv"))
        step.run(lambda w: w.handler.flush(), setup=lambda f=folder: Writer("csv", f, "a", **NEVER).log(6))
        seen = poll()
        Writer("csv", folder, "next").log().close()
        assert seen + poll() == stored("csv", folder) == ["old0", *ids("a", 6), "next0"]


@pytest.mark.slow
@pytest.mark.parametrize("is_locked_out", [False, True])
def test_a_timeout_from_a_signal_handler_at_any_point_of_a_flush_doubles_nothing(is_locked_out, tmp_path):
    def throw():
        raise TimeoutError

    def flush(writer):
        with suppress(TimeoutError):
            writer.handler.flush()

    def run():
        writer = Writer("csv", tmp_path, "a", lock_timeout=0, **NEVER)
        for point in itertools.count():
            writer.log(2)
            with held("csv", tmp_path) if is_locked_out else nullcontext():
                was_reached = interrupted(partial(flush, writer), point, throw)
            writer.handler.flush()
            if not was_reached:
                break
        return point, writer.close().count

    points, count = in_child(run)
    assert points > 30
    assert stored("csv", tmp_path) == ids("a", count)


@pytest.mark.parametrize("options", [{}, {"flush_interval": 0.01}])
def test_a_spill_arrives_with_no_further_record(options, tmp_path, monkeypatch):
    monkeypatch.setattr(writer_module, "_RETRY_SECONDS", 0.01)
    with held("jsonl", tmp_path):
        writer = Writer("jsonl", tmp_path, "a", lock_timeout=0, **options).log(2)
        wait_until(lambda: writer.stats.spilled == 2)
        time.sleep(0.05)
    wait_until(lambda: writer.stats.written == 2)
    assert stored("jsonl", tmp_path) == ids("a", 2)
    writer.close()
