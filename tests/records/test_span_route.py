"""A span that skips its log record gives the same events, and skips it only where nothing would see it."""

import asyncio
import enum
import json
import logging
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import loghandlers
from loghandlers import CSVRowHandler, TraceEventHandler, spans
from tests import audit
from tests.children import in_child


class Key(enum.StrEnum):
    STEP = "step"


@pytest.fixture(autouse=True)
def stock_factory(monkeypatch):
    monkeypatch.setattr(logging, "_logRecordFactory", logging.LogRecord)  # `contextualize` leaves its own


def job(log):
    def span(name="step", /, **args):
        with log.span(name, **args):
            log.info("within")

    async def in_task():
        span(step=2)

    def renamed():
        span()
        threading.current_thread().name = "loader"
        span()

    span(step=1, loss=0.5, split="é\udc80", done=True, note=None, large=2**70, bad=float("nan"))
    span(name="reserved", msg="100%", _private=1, args=2)
    span("", track=7)
    span("50%s", track="gpu", level=logging.ERROR)
    span("below the handler's level", level=logging.DEBUG)
    span(Key.STEP, **{Key.STEP: 3})
    span(trace_event=1, sizes=[1, 2])
    span(trace_event=1)
    span(**loghandlers.as_extra(step=4))
    asyncio.run(in_task())
    with ThreadPoolExecutor(1, "pool") as pool:
        pool.submit(renamed).result()


def without_times(path):
    events = json.loads(path.read_text(encoding="utf-8"))
    for event in events:
        event.update(ts=0, dur=0)
        event["args"].pop("writer", None)
    return events


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"context": ["rank", "host", "job", "attempt"], "static_fields": {"step": 0, "sizes": (1, 2)}},
        {"context": ["rank", "thread"]},
        {"exclude": ["loss"], "redact": ["gpu"]},
    ],
    ids=str,
)
def test_both_routes_write_the_same_trace(log_to, tmp_path, monkeypatch, options):
    monkeypatch.setenv("RANK", "3")
    log = log_to()
    for route in "direct", "record":
        trace = TraceEventHandler(tmp_path / f"{route}.json", counters=["loss"], **options)
        trace.setLevel(logging.INFO)
        log_to(trace)
        if route == "record":
            log.logger.addFilter(lambda record: True)
        job(log)
        log.logger.removeHandler(trace)
        trace.close()
    direct = without_times(tmp_path / "direct.json")
    assert direct == without_times(tmp_path / "record.json")
    assert [event["ph"] for event in direct].count("X") == 11


def test_a_table_and_a_trace_need_no_record(log_to, tmp_path, monkeypatch):
    log = log_to(
        CSVRowHandler(tmp_path / "log.csv", context=["rank"]), TraceEventHandler(tmp_path / "t.json")
    )
    monkeypatch.setattr(spans, "new_record", lambda *args: pytest.fail("a record was made"))
    with log.span("step", step=1):
        pass
    assert [event["args"] for event in audit.trace_events(tmp_path / "t.json")] == [{"step": 1}]
    assert not (tmp_path / "log.csv").exists()


def test_a_forked_child_has_a_lane_of_its_own(log_to, tmp_path):
    log = log_to(TraceEventHandler(tmp_path / "t.json"))
    work = log.span("step")(lambda: None)
    work()
    in_child(work)
    assert len({event["pid"] for event in audit.trace_events(tmp_path / "t.json")}) == 2


def test_a_logger_that_is_disabled_within_a_span_writes_nothing(log_to, tmp_path, monkeypatch):
    log = log_to(TraceEventHandler(tmp_path / "t.json"))
    with log.span("step"):
        monkeypatch.setattr(log.logger, "disabled", True)
    assert audit.trace_events(tmp_path / "t.json") == []


class Watcher:
    """Wraps functions, and keeps the message of each record that they take or return."""

    def __init__(self):
        self.seen = []

    def around(self, function):
        def watch(*args, **keywords):
            result = function(*args, **keywords)
            self.seen += [each.msg for each in (*args, result) if isinstance(each, logging.LogRecord)]
            return result

        return watch

    def subclass(self, base, method):
        return type("Watching", (base,), {method: self.around(getattr(base, method))})


@pytest.fixture
def watcher():
    return Watcher()


@pytest.fixture
def logger(tmp_path):
    logger = logging.Logger("job")
    logger.addHandler(TraceEventHandler(tmp_path / "t.json"))
    yield logger
    for handler in logger.handlers:
        handler.close()


@pytest.fixture
def is_seen(watcher, logger, tmp_path):
    """Enter a span. The result leaves it, and tells whether the watcher has seen its record."""
    span = spans.Span(logger, "step", None, logging.INFO, {"step": 1}).__enter__()

    def leave():
        span.__exit__(None, None, None)
        assert [event["name"] for event in audit.trace_events(tmp_path / "t.json")] == ["step"]
        return "step" in watcher.seen

    return leave


@pytest.mark.parametrize("method", ["makeRecord", "handle", "filter", "callHandlers"])
@pytest.mark.parametrize("owner", ["class", "subclass", "instance"])
def test_a_replaced_method_of_the_logger_sees_it(owner, method, watcher, logger, is_seen, monkeypatch):
    if owner == "subclass":
        logger.__class__ = watcher.subclass(logging.Logger, method)
    else:
        owner = logging.Logger if owner == "class" else logger
        monkeypatch.setattr(owner, method, watcher.around(getattr(owner, method)))
    assert is_seen()


@pytest.mark.parametrize(("owner", "name"), [(logging, "_logRecordFactory"), (logging.LogRecord, "__init__")])
def test_a_programs_own_way_to_make_records_sees_it(owner, name, watcher, is_seen, monkeypatch):
    monkeypatch.setattr(owner, name, watcher.around(getattr(owner, name)))
    assert is_seen()


@pytest.mark.parametrize("on_handler", [False, True])
def test_a_filter_sees_it(on_handler, watcher, logger, is_seen):
    (logger.handlers[0] if on_handler else logger).addFilter(watcher.around(bool))
    assert is_seen()


def test_a_formatter_sees_it(watcher, logger, is_seen):
    logger.handlers[0].setFormatter(watcher.subclass(logging.Formatter, "format")())
    assert is_seen()


@pytest.mark.parametrize("base", [logging.FileHandler, CSVRowHandler, TraceEventHandler])
def test_a_programs_own_handler_sees_it(base, watcher, logger, is_seen, tmp_path):
    logger.addHandler(watcher.subclass(base, "emit")(tmp_path / "other"))
    assert is_seen()
