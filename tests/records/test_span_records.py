"""A repeated span's record is the one that `logging` itself would make."""

import asyncio
import logging
import multiprocessing
import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from loghandlers.records import span_records
from loghandlers.records.span_records import span_record
from tests.children import in_child

TIMES = "created", "msecs", "relativeCreated"


def both_records(logger=None, level=logging.INFO, name="step"):
    """Return our record of a span, and that of `logging` from the same line."""
    logger, records = logger or logging.Logger("job"), []
    logger.handle = records.append
    records.append(span_record(sys._getframe(), logger, level, name)), logger.log(level, name)
    return records


def assert_alike(**arguments):
    for _ in range(2):  # a first record, and a copy
        ours, theirs = both_records(**arguments)
        assert type(ours) is type(theirs)
        assert vars(ours) | dict.fromkeys(TIMES) == vars(theirs) | dict.fromkeys(TIMES)


@pytest.fixture(autouse=True)
def after_a_first_record(monkeypatch):
    monkeypatch.setattr(logging, "_logRecordFactory", logging.LogRecord)  # `contextualize` leaves its own
    span_records._first_records.clear()
    both_records()


def test_a_copy_has_its_own_time():
    time.sleep(0.02)
    before = time.time()
    ours, theirs = both_records()
    assert before <= ours.created <= theirs.created + 1e-6
    assert ours.msecs == int(ours.created % 1 * 1000)
    started = [record.created - record.relativeCreated / 1000 for record in (ours, theirs)]
    assert started[0] == pytest.approx(started[1], abs=1e-4)


def test_a_copy_spares_the_constructor(monkeypatch):
    monkeypatch.setattr(logging.LogRecord, "__init__", lambda *args: pytest.fail("it was called"))
    monkeypatch.setattr(logging.Logger, "log", lambda *args: None)
    assert both_records()[0].getMessage() == "step"


def test_a_change_to_one_record_reaches_no_other():
    span_records._first_records.clear()
    for _ in range(2):
        ours, _ = both_records()
        ours.msg, ours.added = "masked", 1
    assert_alike()


@pytest.mark.parametrize(
    "arguments",
    [{"name": "data"}, {"name": {"a": 1}}, {"level": logging.DEBUG}, {"logger": logging.Logger("other")}],
    ids=str,
)
def test_another_span(arguments):
    assert_alike(**arguments)


def test_another_line():
    first = span_record(sys._getframe(), logging.root, logging.INFO, "step")
    second = span_record(sys._getframe(), logging.root, logging.INFO, "step")
    assert second.lineno == first.lineno + 1


def test_another_thread_of_the_same_name():
    def work():
        threading.current_thread().name = "MainThread"
        assert_alike()

    with ThreadPoolExecutor(1) as pool:
        pool.submit(work).result()


def test_a_forked_child():
    def work():
        assert_alike()
        return both_records()[0].process

    assert in_child(work) != os.getpid()


def test_tasks():
    async def work():
        assert_alike()

    asyncio.run(work())
    asyncio.run(work())
    assert_alike()


def test_new_names(monkeypatch):
    for owner in threading.current_thread(), multiprocessing.current_process():
        monkeypatch.setattr(owner, "name", "renamed")
        assert_alike()
    monkeypatch.setitem(logging._levelToName, logging.INFO, "note")
    assert_alike()


@pytest.mark.parametrize("way", ["factory", "subclass", "class", "instance", "constructor"])
def test_a_programs_own_way_to_make_records_makes_each(way, monkeypatch):
    requests = iter("abcd")
    attribute = "request" if way == "constructor" else "threadName"

    def marking(make):
        def make_and_mark(*args, **keywords):
            record = make(*args, **keywords)
            setattr(record or args[0], attribute, next(requests))
            return record

        return make_and_mark

    logger = logging.Logger("job")
    if way == "factory":
        monkeypatch.setattr(logging, "_logRecordFactory", marking(logging.LogRecord))
    elif way == "subclass":
        logger = type("Marking", (logging.Logger,), {"makeRecord": marking(logging.Logger.makeRecord)})("job")
    elif way == "constructor":
        monkeypatch.setattr(logging.LogRecord, "__init__", marking(logging.LogRecord.__init__))
        span_records._first_records.clear()
    else:
        owner = logging.Logger if way == "class" else logger
        monkeypatch.setattr(owner, "makeRecord", marking(owner.makeRecord))
    records = both_records(logger) + both_records(logger)
    assert [getattr(record, attribute) for record in records] == ["a", "b", "c", "d"]


def test_endless_names_take_bounded_memory():
    for number in range(3000):
        both_records(name=f"file {number}")
    assert len(span_records._first_records) <= 1024
