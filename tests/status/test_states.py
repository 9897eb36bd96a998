"""The state, step and spans of real processes, which end in every way."""

import asyncio
import multiprocessing
import os
import re
import shutil
import socket
import stat
import subprocess
import sys
import threading
import time

import pytest

import loghandlers
from loghandlers.cli.main import main
from loghandlers.status.runs import run_status
from tests.audit import csv_rows, logger_for, trace_events
from tests.children import ROOT, Child, in_child, stop_self
from tests.status.jobs import (
    close,
    die,
    finished,
    killed,
    logger_in,
    look_later,
    shown,
    status_files,
    stopped,
    train,
    verdict,
)

PROGRAM = """
import ctypes, logging, sys
import loghandlers
logging.basicConfig(level="INFO", handlers=[loghandlers.TraceEventHandler("trace.json")])
log = loghandlers.getLogger()
def work(action):
    with log.span("step", step=7), log.span("forward"):
        action()
"""
ZERO = "ZeroDivisionError: division by zero"
INSIDE = ["step", "forward"]


def test_a_live_process_and_then_a_killed_one(tmp_path):
    child = stopped(tmp_path, 2, "step", "data")
    fields = "run", "rank", "host", "pid", "state", "step", "spans"
    expected = [tmp_path.name, 2, socket.gethostname(), child.pid, "running", 3, ["step", "data"]]
    assert shown(tmp_path, *fields) == [tuple(expected)]
    child.kill()
    expected[4] = "killed"
    assert shown(tmp_path, *fields) == [tuple(expected)]


@pytest.mark.parametrize(
    ("ending", "state", "spans", "error"),
    [
        ("work(int)", "finished", [], None),
        ("work(sys.exit)", "finished", [], None),
        ("work(lambda: 1 / 0)", "failed", INSIDE, ZERO),
        ("work(lambda: ctypes.string_at(0))", "killed", INSIDE, None),
        ("try: work(lambda: 1 / 0)\nfinally: logging.shutdown()", "failed", INSIDE, ZERO),
        ("try: work(lambda: 1 / 0)\nexcept Exception: logging.shutdown()", "finished", [], None),
        ("try: work(lambda: 1 / 0)\nexcept Exception: pass\n{}[1]", "failed", [], "KeyError: 1"),
        ("work(int); logging.shutdown(); work(lambda: ctypes.string_at(0))", "killed", INSIDE, None),
    ],
)
def test_how_a_program_ends(tmp_path, ending, state, spans, error):
    environment = {**os.environ, "PYTHONPATH": str(ROOT)}
    subprocess.run(
        [sys.executable, "-c", PROGRAM + ending], cwd=tmp_path, env=environment, capture_output=True
    )
    assert shown(tmp_path, "state", "step", "spans", "error") == [(state, 7, spans, error)]


def test_a_rank_that_multiprocessing_started_fails_with_its_exception(tmp_path):
    child = multiprocessing.get_context("fork").Process(
        target=train, args=(tmp_path, 1, ["step"]), kwargs={"then": lambda: 1 / 0}
    )
    child.start()
    child.join()
    assert shown(tmp_path, "rank", "state", "spans") == [(1, "failed", ["step"])]
    assert shown(tmp_path, "error")[0][0].endswith(ZERO)


def test_a_child_does_not_fail_with_an_exception_that_its_parent_handles(tmp_path):
    child = multiprocessing.get_context("fork").Process(target=lambda: logger_in(tmp_path).info(step=1))
    try:
        raise ValueError
    except ValueError:
        child.start()
    child.join()
    assert shown(tmp_path, "state") == [("finished",)]


def test_a_job_with_only_a_table(tmp_path):
    killed(tmp_path / "a", None, steps=500, parts=(), trace=False)
    killed(tmp_path / "b", None, "save", trace=False)
    finished(tmp_path / "c", None, trace=False)
    assert shown(tmp_path, "run", "rank", "state", "step", "spans") == [
        ("a", 0, "killed", 499, []),
        ("b", 0, "killed", 3, ["save"]),
        ("c", 0, "finished", 2, []),
    ]
    assert run_status([tmp_path / "c/metrics.csv"]).state == "finished"


def test_a_flood_of_records_ends_with_its_last_step(tmp_path):
    log = logger_in(tmp_path, trace=False)
    for step in range(3000):
        log.info({"step": step})
    close(log)
    assert shown(tmp_path, "state", "step") == [("finished", 2999)]


def test_each_rank_has_its_own_last_step(tmp_path):
    def work(rank):
        os.environ["RANK"] = str(rank)
        log = logger_in(tmp_path, trace=False, context=["rank"])
        stop_self()
        for step in range(10 + rank):
            log.info(step=step)
        die()

    for child in [Child(work, rank).wait_until_stopped() for rank in (2, 0, 1)]:
        child.resume().wait()
    assert shown(tmp_path, "rank", "step") == [(0, 9), (1, 10), (2, 11)]


@pytest.mark.parametrize("no_step", [{}, {"step": None}, {"step": "final"}, {"step": float("nan")}], ids=str)
def test_the_last_spans_step_outlives_it(tmp_path, log_to, no_step):
    log = log_to(loghandlers.TraceEventHandler(tmp_path / "trace.json"))
    for step in range(300):
        with log.span("step", step=step):
            pass
    with log.span("save", **no_step):
        assert shown(tmp_path, "step", "spans") == [(299, ["save"])]
    assert shown(tmp_path, "step", "spans") == [(299, [])]


@pytest.mark.parametrize("last_closed", ["metrics.csv", "trace.json"])
def test_closing_does_not_make_the_last_record_newer(tmp_path, log_to, last_closed):
    table = loghandlers.CSVRowHandler(tmp_path / "metrics.csv")
    trace = loghandlers.TraceEventHandler(tmp_path / "trace.json")
    log = log_to(table, trace)
    log.info(step=3)
    log.info(step=4)
    with log.span("step", step=5):
        pass
    before_closing = time.time_ns() // 1000
    for handler in (trace, table) if last_closed == "metrics.csv" else (table, trace):
        handler.close()
    (process,) = run_status([tmp_path]).processes
    assert process.step == 5
    assert process.last_record <= before_closing


def test_threads_and_tasks(tmp_path):
    log, entered, done = logger_in(tmp_path), threading.Event(), threading.Event()

    def upload():
        with log.span("upload"):
            entered.set()
            done.wait()

    async def request():
        async with log.span("request"), log.span("query"):
            return shown(tmp_path, "spans", "threads")

    thread = threading.Thread(target=upload, name="uploader", daemon=True)
    thread.start()
    entered.wait()
    with log.span("serve"):
        ((spans, threads),) = asyncio.run(request())
    done.set()
    thread.join()
    assert spans == ["serve"]
    assert sorted(threads.values()) == [["request", "query"], ["serve"], ["upload"]]
    assert shown(tmp_path, "spans", "threads") == [([], {})]
    close(log)


def test_no_thread_is_started(tmp_path):
    def count_threads():
        with logger_in(tmp_path).span("step"):
            return len(os.listdir("/proc/self/task"))

    assert in_child(count_threads) == 1


@pytest.mark.parametrize(
    "make",
    [
        lambda folder: loghandlers.ConcurrentRotatingFileHandler(folder / "app.log"),
        lambda folder: loghandlers.TraceEventHandler(folder / "trace.json", ranks=[1]),
    ],
)
def test_drop_ins_and_other_ranks_store_nothing(tmp_path, log_to, make):
    log = log_to(make(tmp_path))
    with log.span("step"):
        log.info(extra={"step": 1})
    assert not (tmp_path / ".status").exists()
    assert loghandlers.read_status(tmp_path) == []


def test_secrets_stay_out_of_the_file(tmp_path):
    def mask(record):
        record.card = "****"
        return True

    def work():
        log = logger_in(tmp_path / "a", exclude=["token"], redact=[r"hunter\d"], chmod=0o600)
        filtered = logger_in(tmp_path / "b")
        filtered.logger.handlers[1].addFilter(mask)
        with (
            log.span("get hunter2", token="hunter-token", url="?hunter2", user=7, config={"token": "hunter"}),
            filtered.span("pay", card="hunter-card", step=4),
        ):
            die()

    Child(work).wait()
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and b"hunter" in path.read_bytes()]
    assert {stat.S_IMODE(path.stat().st_mode) for path in status_files(tmp_path / "a")} == {0o600}
    events = [event for run in "ab" for event in loghandlers.read_events(tmp_path / run)]
    assert [(event["name"], event["args"]) for event in events] == [
        ("get ***", {"url": "?***", "user": 7, "unfinished": True}),
        ("pay", {"step": 4, "unfinished": True}),
    ]


def test_long_names_and_values_fit(tmp_path, log_to):
    log = log_to(loghandlers.TraceEventHandler(tmp_path / "trace.json"))
    with log.span("a", text="x" * 5000), log.span("\x01é" * 900, track="\x02" * 600, step=5), log.span("c"):
        ((spans, step),) = shown(tmp_path, "spans", "step")
    assert (spans[0], spans[1][:2], spans[2], step) == ("a", "\x01é", "c", 5)


def test_a_resume_on_fewer_ranks_shows_only_its_own(tmp_path):
    for _ in range(4):
        ranks = [stopped(tmp_path, rank, "step") for rank in range(3)]
        for child in ranks:
            child.kill()
    assert len(status_files(tmp_path)) <= 2 * 3 * 2  # two attempts, with two handlers for each rank
    pids = [finished(tmp_path, rank).pid for rank in range(2)]
    assert shown(tmp_path, "pid", "state") == [(pid, "finished") for pid in pids]
    assert verdict(tmp_path) is None


def test_trials_in_other_files_do_not_replace_each_other(tmp_path):
    def trial(name, end):
        logger_for(handler := loghandlers.CSVRowHandler(tmp_path / name)).info({"step": 1})
        end(handler)

    Child(trial, "a.csv", lambda handler: die()).wait()
    in_child(trial, "b.csv", lambda handler: handler.close())
    assert [run_status([tmp_path / name]).state for name in ("a.csv", "b.csv")] == ["killed", "finished"]


def test_workers_are_listed_only_in_a_span_and_leave_no_files(tmp_path):
    log = logger_in(tmp_path)

    def load(then):
        with log.span("load"):
            pass
        then()

    def hang():
        with log.span("load"):
            stop_self()

    for then in [die, lambda: close(log)] * 15:
        Child(load, then).wait()
    assert shown(tmp_path, "pid") == [(os.getpid(),)]
    worker = Child(load, hang).wait_until_stopped()
    assert shown(tmp_path, "pid", "worker", "spans") == [
        (os.getpid(), False, []),
        (worker.pid, True, ["load"]),
    ]
    assert len(status_files(tmp_path)) == 3
    worker.kill()
    assert verdict(tmp_path) == f"Died first: worker {worker.pid} of rank 0, killed in load."
    close(log)
    assert (run_status([tmp_path]).state, verdict(tmp_path)) == ("finished", None)


def test_a_process_that_opens_many_handlers_leaves_few_files(tmp_path):
    for step in range(20):
        log = logger_in(tmp_path)
        log.info(extra={"step": step})
        close(log)
    assert len(status_files(tmp_path)) == 2
    assert shown(tmp_path, "state", "step") == [("finished", 19)]


def test_folders_of_ranks_and_timelines_are_one_run(tmp_path, log_to):
    log = log_to(
        loghandlers.CSVRowHandler(tmp_path / "a/rank{rank}/metrics.csv"),
        loghandlers.RotatingTimelineHandler(tmp_path / "a/timeline"),
    )
    log.info(extra={"step": 1})
    with log.span("save"):
        assert shown(tmp_path, "run", "step", "spans") == [("a", 1, ["save"])]


def stopped_on_another_host(folder):
    def work():
        socket.gethostname = lambda: "elsewhere"
        train(folder, 0, ["step"])

    return Child(work).wait_until_stopped()


def test_the_lock_shows_whether_another_hosts_process_lives(tmp_path):
    child = stopped_on_another_host(tmp_path)
    assert shown(tmp_path, "host", "state") == [("elsewhere", "running")]
    child.kill()
    assert shown(tmp_path, "state") == [("killed",)]


def test_a_copy_of_another_hosts_run_is_unknown(tmp_path, monkeypatch, capsys):
    stopped_on_another_host(tmp_path / "run")
    copy = shutil.copytree(tmp_path / "run", tmp_path / "copy")
    look_later(monkeypatch, 600)
    assert (shown(copy, "state", "spans"), verdict(copy)) == ([("unknown", ["step"])], None)
    assert not [event for event in loghandlers.read_events(copy) if "unfinished" in event["args"]]
    assert main(["status", str(copy)]) == 0
    assert "step, last seen 10 min ago" in capsys.readouterr().out


def test_a_later_process_with_the_same_pid_is_not_taken_for_it(tmp_path):
    stopped(tmp_path, 0, trace=False)
    (path,) = status_files(tmp_path)
    with path.open("r+b") as file:
        file.write(re.sub(rb'"born": "\d', b'"born": "0', path.read_bytes()))
    assert shown(tmp_path, "state") == [("killed",)]


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:50], lambda data: b"\xff" * 9000, lambda data: b"[" * 5000],
)
def test_a_damaged_file_is_said_and_harms_no_record(tmp_path, capfd, damage):
    live = stopped(tmp_path, 0, "step")
    killed(tmp_path, 1, "step")
    for path in status_files(tmp_path):
        path.write_bytes(damage(path.read_bytes()))
    finished(tmp_path, 2)
    assert shown(tmp_path, "rank") == [(2,)]
    assert capfd.readouterr().err.count("this hidden file is damaged") == 4
    live.resume().result()
    assert len(csv_rows(tmp_path / "metrics.csv")) == 9
    assert len(trace_events(tmp_path / "trace.json")) == len(list(loghandlers.read_events(tmp_path))) == 46


def test_a_damaged_span_hides_no_other(tmp_path, capfd):
    killed(tmp_path, 0, "step", "data")
    for path in status_files(tmp_path):
        path.write_bytes(path.read_bytes().replace(b'["data"', b'["data '))
    assert shown(tmp_path, "state", "spans") == [("killed", ["step"])]
    assert "damaged" in capfd.readouterr().err


def test_a_program_that_closes_its_descriptors_keeps_its_own_files(tmp_path):
    def work():
        log = logger_in(tmp_path)
        with log.span("before"):
            os.closerange(3, 1024)
            for number in range(20):
                os.open(tmp_path / f"own{number}", os.O_WRONLY | os.O_CREAT)
        with log.span("after"):
            die()

    Child(work).wait()
    assert {path.stat().st_size for path in tmp_path.glob("own*")} == {0}
    assert shown(tmp_path, "state", "spans") == [("killed", ["after"])]


def test_a_deleted_file_comes_back(tmp_path, monkeypatch):
    monkeypatch.setattr("loghandlers.status.tracker._PROGRESS_SECONDS", 0)
    log = logger_in(tmp_path)
    log.info(step=1)
    shutil.rmtree(tmp_path / ".status")
    log.info(step=2)
    assert shown(tmp_path, "state", "step") == [("running", 2)]
    close(log)


def test_a_file_in_the_folders_place_costs_no_record(tmp_path, capfd):
    (tmp_path / ".status").write_text("mine")
    finished(tmp_path, 0)
    assert len(csv_rows(tmp_path / "metrics.csv")) == 3
    assert "its status cannot be stored" in capfd.readouterr().err
    assert (tmp_path / ".status").read_text() == "mine"
