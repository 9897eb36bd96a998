import asyncio
import inspect
import logging
import logging.handlers
import queue

import pytest
from pythonjsonlogger.json import JsonFormatter

import loghandlers
from loghandlers.records.rows import row_of
from tests.audit import csv_rows, json_rows


@pytest.fixture
def keeper():
    return logging.handlers.BufferingHandler(1000)


def test_it_adapts_the_ordinary_logger():
    log = loghandlers.getLogger("some.name")
    assert isinstance(log, logging.LoggerAdapter)
    assert log.logger is logging.getLogger("some.name")
    assert loghandlers.getLogger().logger is logging.root


@pytest.mark.parametrize("method", ["debug", "info", "warning", "error", "exception", "critical"])
def test_others_see_ordinary_keys_and_the_true_caller(method, log_to, keeper):
    getattr(log_to(keeper).bind(run=1), method)(extra={"step": 2, "name": "model"})
    [record] = keeper.buffer
    assert (record.run, record.step, record.getMessage()) == (1, 2, "")
    assert row_of(record) == {"run": 1, "step": 2, "name": "model"}
    assert record.funcName == "test_others_see_ordinary_keys_and_the_true_caller"


def test_binding_leaves_the_first_adapter_as_it_was(log_to, keeper):
    log = log_to(keeper).bind(a=1)
    log.bind(b=2)
    log.log(logging.INFO, extra=loghandlers.as_extra(name=3))
    assert row_of(keeper.buffer[0]) == {"a": 1, "name": 3}


def test_a_filter_can_change_a_value(log_to, tmp_path):
    log = log_to(loghandlers.CSVRowHandler(tmp_path / "m.csv"))
    log.logger.addFilter(lambda record: setattr(record, "token", "***") or True)
    log.info(extra={"name": "a", "token": "secret"})
    assert csv_rows(tmp_path / "m.csv") == [{"name": "a", "token": "***"}]


def test_a_queued_row_is_as_it_was_when_logged(log_to, tmp_path):
    waiting, values = queue.Queue(), [1]
    log_to(logging.handlers.QueueHandler(waiting)).info({"name": "a"}, extra={"values": values})
    values.append(2)
    loghandlers.CSVRowHandler(tmp_path / "m.csv").handle(waiting.get())
    assert csv_rows(tmp_path / "m.csv") == [{"name": "a", "values": "[1]"}]


def test_an_exception_is_noted_in_the_span_and_propagates(log_to, keeper):
    with (
        pytest.raises(ValueError, match="bad"),
        log_to(keeper).bind(run=1).span("100%", name="x", track="gpu"),
    ):
        raise ValueError("bad")
    [record] = keeper.buffer
    assert row_of(record) == {"run": 1, "name": "x", "error": "ValueError: bad"}
    assert (record.getMessage(), record.trace_event["track"]) == ("100%", "gpu")


def test_a_span_decorates_every_kind_of_function(log_to, keeper):
    log = log_to(keeper)

    @log.span("function")
    def factorial(n):
        return n * factorial(n - 1) if n else 1

    @log.span("coroutine")
    async def wait():
        log.info("awaited")
        return [item async for item in stream()]

    @log.span("async generator")
    async def stream():
        for item in count():
            yield item

    @log.span("generator")
    def count():
        yield 1
        log.info("resumed")

    assert (factorial(2), factorial.__name__) == (2, "factorial")
    assert inspect.iscoroutinefunction(wait)
    assert asyncio.run(wait()) == [1]
    expected = ["function"] * 3 + ["awaited", "resumed", "generator", "async generator", "coroutine"]
    assert [record.msg for record in keeper.buffer] == expected


def test_a_span_asks_for_its_level_at_each_use(log_to, keeper):
    log = log_to(keeper)
    log.setLevel(logging.INFO)
    work = log.span("work", level=logging.DEBUG)(lambda: None)
    work()
    log.setLevel(logging.DEBUG)
    work()
    assert [record.levelno for record in keeper.buffer] == [logging.DEBUG]


@pytest.mark.parametrize("formatter", [None, JsonFormatter()])
def test_a_filter_can_delete_a_value(formatter, log_to, tmp_path):
    handler = loghandlers.CSVRowHandler(tmp_path / "m.csv", exclude=["message"])
    handler.setFormatter(formatter)
    log = log_to(handler)
    log.logger.addFilter(lambda record: not delattr(record, "secret"))
    log.info(extra={"name": "a", "secret": 1, "n": 2})
    assert csv_rows(tmp_path / "m.csv") == [{"name": "a", "n": "2"}]


def test_tasks_may_share_a_span_object(log_to, keeper):
    span = log_to(keeper).span("shared")

    async def work(turns):
        async with span:
            for _ in range(turns):
                await asyncio.sleep(0.001)

    async def main():
        first = asyncio.create_task(work(2))
        await asyncio.sleep(0.001)
        await asyncio.gather(first, work(4))

    asyncio.run(main())
    first, second = (record.trace_event for record in keeper.buffer)
    assert first["ts"] < second["ts"]


def test_a_decorator_without_its_name_is_refused(log_to):
    with pytest.raises(TypeError, match=r'write @log.span\("sorted"\)'):
        log_to().span(sorted)


def test_keywords_are_fields(log_to, tmp_path):
    log = log_to(loghandlers.JSONLinesHandler(tmp_path / "a.log", exclude=["time", "logger"])).bind(user=0)
    assert isinstance(log, loghandlers.RowLogger)
    log.info("paid %d", 3, user=7, name="a", self=1, extra={"shop": 2}, stacklevel=1)
    log.log(logging.ERROR, _step=1, exc_info=KeyError("k"))
    logging.LoggerAdapter(log).warning("wrapped", n=1)
    assert [list(row.items())[1:] for row in json_rows(tmp_path / "a.log")] == [
        [("message", "paid 3"), ("user", 7), ("shop", 2), ("name", "a"), ("self", 1)],
        [("message", ""), ("user", 0), ("_step", 1), ("exc_info", "KeyError: 'k'")],
        [("message", "wrapped"), ("user", 0), ("n", 1)],
    ]


def test_bound_values_come_first_and_lose_to_the_message_and_to_extra(log_to, keeper):
    log_to(keeper).bind(name=0, a=0, b=0).info({"c": 1, "name": 1, "a": 1, "args": 1}, a=2, args=2)
    assert list(row_of(keeper.buffer[0]).items()) == [("name", 1), ("a", 2), ("b", 0), ("c", 1), ("args", 2)]


def test_a_record_is_the_one_that_logging_would_make(log_to, keeper):
    log = log_to(keeper)
    for logger in log.logger, log, logging.LoggerAdapter(log):
        logger.warning("%(a)s", {"a": 1})
    times = {"created", "msecs", "relativeCreated"}
    plain, *ours = (
        {key: vars(record)[key] for key in vars(record).keys() - times} for record in keeper.buffer
    )
    assert ours == [plain, plain]
