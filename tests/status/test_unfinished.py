"""A span that was entered is in the trace exactly once, whoever is killed, and whenever."""

import itertools
import os
import signal
import time
from collections import Counter

import pytest

import loghandlers
from loghandlers.status import tracker
from tests import audit
from tests.children import Child, before_next_call, stop_self
from tests.outside import perfetto
from tests.status.jobs import close, die, finished, killed, logger_in, stopped


def unfinished(events):
    return sorted(event["name"] for event in events if event["args"].get("unfinished"))


def stored(kind, folder):
    return [event for file in audit.data_files(kind, folder) for event in audit.trace_events(file)]


def spans_in(kind, folder, names, then=int, **options):
    log = loghandlers.RowLogger(audit.logger_for(audit.make_handler(kind, folder, **options)), {})

    def enter(name, *inner):
        with log.span(name):
            enter(*inner) if inner else then()

    enter(*names)
    close(log)


def repair(kind, folder):
    loghandlers.check(audit.path_of(kind, folder), repair=True)


def write(kind, folder):
    spans_in(kind, folder, ["next"])


@pytest.mark.parametrize("settle", [write, repair])
@pytest.mark.parametrize("kind", ["trace", "timeline"])
def test_readers_show_them_at_once_and_the_file_later(tmp_path, kind, settle):
    path = audit.path_of(kind, tmp_path)
    Child(spans_in, kind, tmp_path, ["step", "data"], die).wait()
    for _ in range(2):
        assert unfinished(loghandlers.read_events(path)) == ["data", "step"]
        settle(kind, tmp_path)
        assert unfinished(stored(kind, tmp_path)) == ["data", "step"]
    assert loghandlers.check(path) == []


def test_the_spans_of_a_live_process_are_left_alone(tmp_path):
    child = stopped(tmp_path, 0, "step")
    finished(tmp_path, 1)
    loghandlers.check(tmp_path, repair=True)
    assert unfinished(loghandlers.read_events(tmp_path)) == []
    child.resume().result()
    assert unfinished(audit.trace_events(tmp_path / "trace.json")) == []


def test_a_handler_that_is_closed_within_a_span(tmp_path):
    def close_and_stop():
        with (log := logger_in(tmp_path)).span("main"):
            close(log)
            stop_self()

    child = Child(close_and_stop).wait_until_stopped()
    assert unfinished(loghandlers.read_events(tmp_path)) == []
    child.kill()
    assert unfinished(loghandlers.read_events(tmp_path)) == ["main"]


def test_a_running_writer_copies_them_too(tmp_path, monkeypatch):
    monkeypatch.setattr(tracker, "_PROGRESS_SECONDS", 0)
    monkeypatch.setattr(tracker, "_TIDY_SECONDS", 0)
    monkeypatch.setattr(tracker, "_TIDY_SHARE", float("inf"))
    log = logger_in(tmp_path)
    log.info("before")
    killed(tmp_path, 1, "step")
    log.info("after")
    assert unfinished(audit.trace_events(tmp_path / "trace.json")) == ["step"]
    close(log)


def test_they_have_their_args_and_the_context_of_their_process(tmp_path):
    killed(tmp_path, 2, "step", context=["rank"], static_fields={"model": "a"})
    *_, event = loghandlers.read_events(tmp_path)
    assert event["args"] == {"rank": 2, "model": "a", "step": 3, "unfinished": True}


def test_a_merge_has_them(tmp_path):
    killed(tmp_path / "run", 0, "step", "data")
    loghandlers.merge_traces([tmp_path / "run/trace.json"], tmp_path / "all.json")
    assert unfinished(loghandlers.read_events(tmp_path / "all.json")) == ["data", "step"]


@pytest.mark.slow
def test_perfetto_draws_them_around_the_spans_that_ended(tmp_path):
    def work():
        with (log := logger_in(tmp_path)).span("step"):
            with log.span("data"):
                pass
            with log.span("forward"):
                with log.span("layer"):
                    time.sleep(0.001)
                die()

    Child(work).wait()
    loghandlers.check(tmp_path, repair=True)
    with perfetto(tmp_path / "trace.json") as trace:
        assert trace.problems() == {}
        slices = trace.query("select name, depth from slice order by ts")
    assert list(map(tuple, slices)) == [("step", 0), ("data", 1), ("forward", 1), ("layer", 2)]


def die_at_change(number):
    """In a child: die just before the `number`th call that changes a file, a status file too."""
    calls = itertools.count(1)

    def counted(original):
        return lambda *args: die() if next(calls) == number else original(*args)

    for name in "pwrite", "write", "rename", "replace", "unlink":
        setattr(os, name, counted(getattr(os, name)))


@pytest.mark.parametrize("options", [{}, {"flush_interval": 30}, {"maxBytes": 500}], ids=str)
def test_a_kill_at_each_step_of_leaving_spans(tmp_path, options):
    for number in itertools.count(1):
        folder = tmp_path / str(number)
        child = Child(spans_in, "trace", folder, "abc", lambda n=number: die_at_change(n), **options)
        was_killed = child.wait() == -signal.SIGKILL
        read = [event["name"] for event in loghandlers.read_events(folder / "log.json")]
        write("trace", folder)
        assert sorted(read) == ["a", "b", "c"], number
        assert sorted(event["name"] for event in stored("trace", folder)) == ["a", "b", "c", "next"], number
        if not was_killed:
            break
    assert number > 9


@pytest.mark.parametrize("options", [{}, {"maxBytes": 500}], ids=str)
def test_a_kill_at_each_step_of_copying_them(tmp_path, options):
    def resume(folder, number):
        die_at_change(number)
        spans_in("trace", folder, ["killed"], **options)

    for number in itertools.count(1):
        folder = tmp_path / str(number)
        Child(spans_in, "trace", folder, "abc", die, **options).wait()
        was_killed = Child(resume, folder, number).wait() == -signal.SIGKILL
        read = Counter(event["name"] for event in loghandlers.read_events(folder / "log.json"))
        write("trace", folder)
        assert [read[name] for name in "abc"] == [1, 1, 1] and read["killed"] <= 1, number
        assert Counter(event["name"] for event in stored("trace", folder)) == read + Counter(["next"]), number
        if not was_killed:
            break
    assert number > 9


def test_another_ranks_span_of_the_same_microsecond_is_not_taken_for_it(tmp_path, monkeypatch):
    def die_while_leaving():
        before_next_call(loghandlers.TraceEventHandler, "_write", die)

    monkeypatch.setattr("time.time_ns", lambda: 1_800_000_000 * 10**9)
    write("trace", tmp_path)
    Child(spans_in, "trace", tmp_path, ["next"], die_while_leaving).wait()
    assert unfinished(loghandlers.read_events(tmp_path / "log.json")) == ["next"]


@pytest.mark.parametrize("while_leaving", [False, True])
def test_spans_that_began_in_one_tick_of_a_coarse_clock_are_all_kept(tmp_path, monkeypatch, while_leaving):
    def die_after_the_next_event():
        write = loghandlers.TraceEventHandler._write
        loghandlers.TraceEventHandler._write = lambda *args: (write(*args), die())

    monkeypatch.setattr("time.time_ns", lambda: 1_800_000_000 * 10**9)
    Child(spans_in, "trace", tmp_path, "abc", die_after_the_next_event if while_leaving else die).wait()
    repair("trace", tmp_path)
    events = stored("trace", tmp_path)
    assert sorted(event["name"] for event in events) == ["a", "b", "c"]
    assert unfinished(events) == (["a", "b"] if while_leaving else ["a", "b", "c"])


def test_a_finished_span_does_not_hide_an_open_one_of_the_same_tick(tmp_path, monkeypatch):
    def work():
        log = logger_in(tmp_path)
        with log.span("first"):
            pass
        with log.span("second"):
            before_next_call(loghandlers.TraceEventHandler, "_write", die)

    monkeypatch.setattr("time.time_ns", lambda: 1_800_000_000 * 10**9)
    Child(work).wait()
    loghandlers.check(tmp_path, repair=True)
    events = audit.trace_events(tmp_path / "trace.json")
    assert [event["name"] for event in events] == ["first", "second"]
    assert unfinished(events) == ["second"]


def test_a_kill_after_a_flood_of_brief_spans_doubles_none(tmp_path):
    def work():
        log = logger_in(tmp_path)
        for _ in range(300):
            with log.span("brief"):
                pass
        die()

    Child(work).wait()
    assert len(list(loghandlers.read_events(tmp_path))) == 300
    assert loghandlers.check(tmp_path) == []
    (tmp_path / "trace.json").unlink()  # as pruning or a shipper would
    Child(finished, tmp_path, 0).result()
    assert unfinished(audit.trace_events(tmp_path / "trace.json")) == []


def test_many_writers_that_start_at_once_copy_them_once(tmp_path):
    ranks = [stopped(tmp_path, rank, "step", steps=0) for rank in range(4)]
    for child in ranks:
        child.kill()
    for child in [Child(finished, tmp_path, rank) for rank in range(4)]:
        child.result()
    assert unfinished(audit.trace_events(tmp_path / "trace.json")) == ["step"] * 4
