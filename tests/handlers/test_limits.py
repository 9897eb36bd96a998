"""Handlers under caps on memory and descriptors."""

import logging
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from loghandlers import CSVRowHandler, RotatingTimelineHandler, read_rows
from loghandlers.cli.main import main
from loghandlers.store.writer import Writer
from tests import audit
from tests.children import before_next_call, in_child, run_program
from tests.contention import assert_rows, write
from tests.faults.logs import held

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it needs RLIMIT_AS and /proc")

HUGE_TEXT = """
import gc, logging, resource, sys
from pythonjsonlogger.json import JsonFormatter
import loghandlers
from tests import audit

resource.setrlimit(resource.RLIMIT_DATA, (480 << 20, 480 << 20))
gc.disable()  # A refused record must go at once, and not wait in a cycle.
text = "x" * 200_000_000
for kind in audit.KINDS:
    for formatter in None, JsonFormatter():
        handler = audit.make_handler(kind, sys.argv[1], context=["message"])
        handler.setFormatter(formatter)
        logger = audit.logger_for(handler)
        logger.info(text)
        logger.info("%s", text)
        for row in {"a": text}, {text: 1}, {"a": [text]}, {"a": {text: 1}}, {"a": bytes(100_000_000)}:
            logger.info("", extra=row)
        logger.info("", extra=loghandlers.as_extra(a=text))
        logger.info("", extra={"writer": bool(formatter), "n": 0})
        assert (handler.stats.dropped, handler.stats.written) == (8, 1), (kind, formatter, handler.stats)
        handler.close()
"""


@pytest.mark.slow
def test_a_huge_text_is_refused_before_it_is_encoded(tmp_path):
    warnings = run_program(tmp_path, HUGE_TEXT, tmp_path).stderr.splitlines()
    assert {line.rpartition(": ")[2] for line in warnings} == {"it is larger than 16 MiB"}
    for kind in audit.KINDS:
        audit.assert_exactly_once(audit.all_rows(kind, tmp_path), {False: 1, True: 1})


LONG_LIST = """
import resource, sys
from pythonjsonlogger.orjson import OrjsonFormatter
from tests import audit

resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
floats = [0.123456789] * 4_000_000
for kind in audit.KINDS:
    for formatter in None, OrjsonFormatter():
        handler = audit.make_handler(kind, sys.argv[1])
        handler.setFormatter(formatter)
        audit.logger_for(handler).info("", extra={"a": floats})
        assert handler.stats.dropped == 1
audit.logger_for(handler := audit.make_handler("jsonl", sys.argv[1])).info("", extra={"a": [0] * 1_999_000})
assert handler.stats.written == 1
"""


def test_a_long_list_is_refused_before_it_is_encoded(tmp_path):
    assert "over 2,000,000 values" in run_program(tmp_path, LONG_LIST, tmp_path).stderr


def open_descriptors():
    return len(os.listdir("/proc/self/fd"))


def in_short_threads(count, function):
    for number in range(count):
        thread = threading.Thread(target=function, args=(number,), name=f"short-{number}")
        thread.start()
        thread.join()


@pytest.mark.slow
@pytest.mark.parametrize(("threads", "flush_interval"), [(1000, 0), (100, 60)])
def test_the_shards_of_ended_threads_are_closed(threads, flush_interval, tmp_path, log_to):
    handler = CSVRowHandler(tmp_path / "{thread}.csv", flush_interval=flush_interval)
    log, before = log_to(handler), open_descriptors()
    in_short_threads(threads, lambda number: log.info(extra={"n": number}))
    assert open_descriptors() - before <= 8
    handler.close()
    assert sorted(int(row["n"]) for file in tmp_path.glob("*.csv") for row in audit.csv_rows(file)) == [
        *range(threads)
    ]


def test_a_shard_that_is_closed_as_its_thread_writes_keeps_its_order(tmp_path, monkeypatch):
    handler = CSVRowHandler(tmp_path / "{thread}.csv", flush_interval=30)
    log, done = audit.logger_for(handler), threading.Event()
    has_logged = threading.Semaphore(0)

    def log_and_stay():
        log.info("", extra={"n": 0})
        has_logged.release()
        done.wait()

    def crowd_out():
        for _ in range(70):
            threading.Thread(target=log_and_stay, daemon=True).start()
            has_logged.acquire()

    log.info("", extra={"n": 0})
    monkeypatch.setattr(Writer, "write", Writer.write)
    before_next_call(Writer, "write", crowd_out)
    log.info("", extra={"n": 1})
    log.info("", extra={"n": 2})
    done.set()
    handler.close()
    assert [row["n"] for row in audit.csv_rows(tmp_path / "MainThread.csv")] == ["0", "1", "2"]


@pytest.mark.slow
def test_many_live_threads_keep_the_order_of_their_shards(tmp_path):
    handler = CSVRowHandler(tmp_path / "{thread}.csv", flush_interval=30)
    log, together = audit.logger_for(handler), threading.Barrier(80)

    def work(writer):
        for n in range(20):
            log.info("", extra={"writer": writer, "n": n})
            if n % 4 == 0:
                together.wait()

    with ThreadPoolExecutor(80) as pool:
        list(pool.map(work, range(80)))
    handler.close()
    rows = [row for file in tmp_path.glob("*.csv") for row in audit.csv_rows(file)]
    audit.assert_exactly_once(rows, dict.fromkeys(range(80), 20))


def test_few_shards_of_another_processs_threads_stay_open(tmp_path):
    handler, before = CSVRowHandler(tmp_path / "{thread}.csv"), open_descriptors()
    for n in range(100):
        handler.handle(logging.makeLogRecord({"threadName": f"far-{n % 50}", "n": n}))
    assert open_descriptors() - before <= 16 * 5
    handler.close()
    assert sorted(int(row["n"]) for row in read_rows(tmp_path)) == [*range(100)]


def test_the_timeline_of_an_ended_thread_is_published(tmp_path, log_to):
    handler = RotatingTimelineHandler(tmp_path, node="{thread}")
    log = log_to(handler)
    in_short_threads(3, lambda number: log.info("hi"))
    handler.close()
    assert len(list(tmp_path.glob("framework/pevents/*/*"))) == 3


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["csv", "trace"])
def test_commands_work_with_more_spills_than_descriptors(tmp_path, kind, capfd):
    def run_with_few_descriptors(*arguments):
        import resource

        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
        status = main([*arguments, str(audit.path_of(kind, tmp_path))])
        sys.stdout.flush()
        return status

    with held(kind, tmp_path):
        for writer in range(150):
            write(tmp_path, kind, writer, [0], lock_timeout=0)
    assert len(list(tmp_path.glob(".*.batches/*.batch"))) == 150
    capfd.readouterr()
    assert in_child(run_with_few_descriptors, "cat", "--format=jsonl") == 0
    assert len(capfd.readouterr().out.splitlines()) == 150
    assert in_child(run_with_few_descriptors, "check") == 1
    assert in_child(run_with_few_descriptors, "check", "--repair") == 0
    assert_rows(kind, tmp_path, **dict.fromkeys(map(str, range(150)), 1))
