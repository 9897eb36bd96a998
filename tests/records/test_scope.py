"""The values of `contextualize` and of a record factory."""

import asyncio
import contextvars
import io
import logging
import logging.handlers
import pickle
import queue
from concurrent.futures import ThreadPoolExecutor

import pytest
from pythonjsonlogger.json import JsonFormatter

import loghandlers
from loghandlers import contextualize
from tests import audit


@pytest.fixture(autouse=True)
def usual_factory():
    usual = logging.getLogRecordFactory()
    yield
    logging.setLogRecordFactory(usual)


@pytest.mark.parametrize("kind", ["jsonl", "trace", "timeline"])
@pytest.mark.parametrize("formatter", [None, JsonFormatter()])
def test_records_and_spans_get_the_values_and_their_own_win(kind, formatter, tmp_path, log_to):
    handler = audit.make_handler(kind, tmp_path)
    handler.setFormatter(formatter)
    log = log_to(handler)
    with contextualize(a=1, name="outer"):
        log.logger.info("a library")
        with contextualize(a=2), log.span("work"):
            log.logger.info("own", extra={"a": 3})
            log.logger.info({"name": "own"})
        log.info(name="own")
    log.info("outside")
    expected = [(1, "outer"), (3, "outer"), (2, "own"), (2, "outer"), (1, "own"), (None, None)]
    assert [(row.get("a"), row.get("name")) for row in audit.all_rows(kind, tmp_path)] == expected


def test_a_record_without_a_row_gets_none(tmp_path, log_to):
    log = log_to(audit.make_handler("csv", tmp_path))
    with contextualize(request=1):
        log.info("no row")
        log.info(step=2)
    assert audit.path_of("csv", tmp_path).read_text() == "request,step\n1,2\n"


def test_each_thread_and_task_has_its_own_values(tmp_path, log_to):
    log = log_to(audit.make_handler("jsonl", tmp_path))

    async def serve(request):
        with contextualize(request=request):
            await asyncio.sleep(0)
            await asyncio.to_thread(log.logger.info, request)

    async def main(thread):
        await asyncio.gather(*(serve(f"{thread}-{task}") for task in range(10)))

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda thread: asyncio.run(main(thread)), range(3)))
    assert [row["request"] == row["message"] for row in audit.all_rows("jsonl", tmp_path)] == [True] * 30


def test_behind_a_queue_the_values_are_the_senders(tmp_path, log_to):
    waiting, handler = queue.Queue(), audit.make_handler("jsonl", tmp_path)
    log, values = log_to(logging.handlers.QueueHandler(waiting)).logger, [1]
    with contextualize(request=values, unpicklable=(n for n in values)):
        log.info("inside")
    log.info("outside")
    values.append(2)
    with contextualize(request="the listener's"):
        for record in waiting.queue:
            handler.handle(logging.makeLogRecord(pickle.loads(pickle.dumps(vars(record)))))
    assert [row.get("request") for row in audit.all_rows("jsonl", tmp_path)] == [[1], None]


def test_a_drop_ins_format_may_name_a_value_and_other_handlers_see_none(tmp_path, log_to):
    ours, theirs = (
        loghandlers.ConcurrentRotatingFileHandler(tmp_path / "a"),
        logging.StreamHandler(io.StringIO()),
    )
    ours.setFormatter(logging.Formatter("%(request)s %(message)s"))
    theirs.setFormatter(JsonFormatter())
    with contextualize(request=7):
        log_to(ours, theirs).logger.info("hi")
    assert ((tmp_path / "a").read_text(), theirs.stream.getvalue()) == ("7 hi\n", '{"message": "hi"}\n')


def test_a_formatter_still_skips_its_reserved_attributes(tmp_path, log_to):
    handler = audit.make_handler("jsonl", tmp_path)
    handler.setFormatter(JsonFormatter(reserved_attrs=[*JsonFormatter().reserved_attrs, "card"]))
    with contextualize(request=7):
        log_to(handler).logger.info("hi", extra={"card": 4111})
    assert audit.all_rows("jsonl", tmp_path) == [{"message": "hi", "request": 7}]


def test_a_block_may_end_in_another_context(tmp_path, log_to):
    """FastAPI runs the two halves of a dependency that yields in two copies of the context."""
    block = contextualize(request=1)
    contextvars.copy_context().run(block.__enter__)
    contextvars.copy_context().run(block.__exit__, None, None, None)
    log_to(audit.make_handler("jsonl", tmp_path)).info("after")
    assert "request" not in audit.all_rows("jsonl", tmp_path)[0]


def test_values_past_a_limit_cost_no_record(tmp_path, log_to, capsys):
    with contextualize(body="x" * (17 << 20)):
        log_to(audit.make_handler("jsonl", tmp_path)).info("kept")
    assert [row["message"] for row in audit.all_rows("jsonl", tmp_path)] == ["kept"]
    assert "16 MiB" in capsys.readouterr().err


def test_a_factorys_fields_are_in_a_json_line_and_make_no_row(tmp_path, log_to):
    def factory(*args, **kwargs):
        record = logging.LogRecord(*args, **kwargs)
        record.tenant, record.token = "a", "secret"
        return record

    log = log_to(*(audit.make_handler(kind, tmp_path, exclude=["token"]) for kind in ("jsonl", "csv")))
    with contextualize(n=0):
        pass
    logging.setLogRecordFactory(factory)
    log.logger.info("hi")
    with contextualize(n=1):
        log.logger.info("hi")
    rows = [list(row.items())[4:] for row in audit.all_rows("jsonl", tmp_path)]
    assert rows == [[("tenant", "a")], [("n", 1), ("tenant", "a")]]
    assert audit.all_rows("csv", tmp_path) == []


def test_opentelemetrys_trace_ids_are_in_a_json_line(tmp_path, log_to):
    instrumentation = pytest.importorskip("opentelemetry.instrumentation.logging")
    provider = pytest.importorskip("opentelemetry.sdk.trace").TracerProvider()
    log, instrumentor = log_to(audit.make_handler("jsonl", tmp_path)), instrumentation.LoggingInstrumentor()
    instrumentor.instrument(tracer_provider=provider, inject_trace_context=True)
    try:
        with provider.get_tracer("shop").start_as_current_span("pay") as span:
            log.logger.info("paid")
    finally:
        instrumentor.uninstrument()
    assert audit.all_rows("jsonl", tmp_path)[0]["otelTraceID"] == f"{span.get_span_context().trace_id:032x}"
