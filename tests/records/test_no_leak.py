"""A planted secret is in no byte of any file, for every container, way to log, formatter and handler."""

import dataclasses
import io
import json
import logging
import logging.handlers
import pickle
import queue
from argparse import Namespace
from collections import OrderedDict, UserDict, deque, namedtuple
from contextlib import suppress
from types import MappingProxyType, SimpleNamespace

import numpy as np
import pytest
from pythonjsonlogger.json import JsonFormatter

import loghandlers
from loghandlers import as_extra, contextualize
from loghandlers.records.params import safe_params
from loghandlers.report import Reporter
from tests import audit
from tests.records.test_secrets import SECRET, Hub, stored

KEPT = "llama"  # is logged beside the secret, and must arrive
Pair = namedtuple("Pair", "token repo")
PLAIN = {"token": SECRET, "repo": KEPT}

CONTAINERS = {
    "dict": PLAIN,
    "other case": {"Token": SECRET, "repo": KEPT},
    "dotted key": {"config.token": SECRET, "repo": KEPT},
    "nested": {"a": [({"b": deque([PLAIN])},)]},
    "repeated": [PLAIN, PLAIN, [PLAIN]],
    "secret container": {"token": {"a": [SECRET, "), ", SECRET]}, "repo": KEPT},
    "ordered": OrderedDict(PLAIN),
    "user dict": UserDict(PLAIN),
    "proxy": [MappingProxyType(PLAIN)],
    "items": PLAIN.items(),
    "named tuple": Pair(SECRET, KEPT),
    "set of named tuples": {Pair(SECRET, KEPT)},
    "dataclass": Hub(SECRET, KEPT),
    "namespace": Namespace(**PLAIN),
    "simple namespace": SimpleNamespace(inner=Pair(SECRET, KEPT)),
    "object array": np.array([PLAIN, None]),
}
with suppress(ImportError):
    import attrs

    CONTAINERS["attrs"] = attrs.make_class("Attrs", ["token", "repo"], slots=True)(SECRET, KEPT)
with suppress(ImportError):
    import pydantic

    CONTAINERS["pydantic"] = pydantic.create_model("Model", hub=(Pair, ...))(hub=Pair(SECRET, KEPT))
    CONTAINERS["flat pydantic"] = pydantic.create_model("Model", token=(str, ...), repo=(str, ...))(**PLAIN)


def in_span(log, value):
    with log.span("work", hub=value):
        pass


def in_scope(log, value):
    with contextualize(hub=value):
        log.logger.info("hi")


WAYS = {
    "extra": lambda log, value: log.logger.info("hi", extra={"hub": value}),
    "as_extra": lambda log, value: log.logger.info("hi", extra=as_extra(hub=value)),
    "reserved key": lambda log, value: log.info("hi", name=value),
    "keyword": lambda log, value: log.info("hi", hub=value),
    "bound": lambda log, value: log.bind(hub=value).info("hi"),
    "mapping": lambda log, value: log.logger.info({"hub": value}),
    "our mapping": lambda log, value: log.info({"hub": value}),
    "message": lambda log, value: log.logger.info(value),
    "argument": lambda log, value: log.logger.info("%s", value),
    "arguments": lambda log, value: log.info("%d %r", 1, value),
    "named argument": lambda log, value: log.logger.info("%(hub)s", {"hub": value, **PLAIN}),
    "span": in_span,
    "event": lambda log, value: log.logger.info("hi", extra={"trace_event": {"args": {"hub": value}}}),
    "scope": in_scope,
}


class EverythingAsJSON(logging.Formatter):
    def format(self, record):
        return json.dumps({**vars(record), "message": record.getMessage()}, default=repr)


def structlog_formatter(renderer):
    structlog = pytest.importorskip("structlog")
    last = structlog.processors.JSONRenderer() if renderer == "json" else structlog.dev.ConsoleRenderer()
    formatter = structlog.stdlib.ProcessorFormatter
    steps = [structlog.stdlib.ExtraAdder(), formatter.remove_processors_meta, last]
    return formatter(processors=steps)


FORMATTERS = {
    "none": lambda: None,
    "text": lambda: logging.Formatter("%(message)s %(hub)s", defaults={"hub": ""}),
    "own": EverythingAsJSON,
    "json": JsonFormatter,
    "json with a default": lambda: JsonFormatter(json_default=repr),
    "structlog": lambda: structlog_formatter("json"),
    "structlog console": lambda: structlog_formatter("console"),
}
DROP_INS = {
    "by size": loghandlers.ConcurrentRotatingFileHandler,
    "by time": loghandlers.ConcurrentTimedRotatingFileHandler,
}
every_handler = pytest.mark.parametrize("kind", [*audit.KINDS, *DROP_INS])


def make_handler(kind, folder, formatter=None, **options):
    if kind in DROP_INS:
        handler = DROP_INS[kind](folder / "app.log", **options)
    else:
        handler = audit.make_handler(kind, folder, context=["message"] * (kind == "csv"), **options)
    handler.setFormatter(formatter)
    return handler


class Pickling(logging.handlers.QueueHandler):
    """Hands each record to a handler, as a queue between processes and its listener would."""

    def enqueue(self, record):
        sent = {key: value for key, value in vars(record).items() if key != "hub" and key != "trace_event"}
        vars(record).update(pickle.loads(pickle.dumps(sent)))  # some of the containers cannot be pickled
        self.queue.handle(record)


def logger_to(handler):
    return loghandlers.RowLogger(audit.logger_for(handler), {})


@pytest.mark.parametrize("kind", ["csv", "jsonl", "trace", "by size"])
@pytest.mark.parametrize("formatter", FORMATTERS)
@pytest.mark.parametrize("option", [{"exclude": ["token"]}, {"redact": ["hunter[0-9]"]}], ids="".join)
def test_the_secret_is_in_no_file(kind, formatter, option, tmp_path):
    """The same calls without the option show what must arrive."""
    counts = []
    containers = (
        CONTAINERS.values() if "exclude" in option else [CONTAINERS["nested"], CONTAINERS["dataclass"]]
    )
    for folder, options in (tmp_path / "open", {}), (tmp_path / "safe", option):
        handler = make_handler(kind, folder, FORMATTERS[formatter](), flush_interval=600, **options)
        for log in logger_to(handler), logger_to(Pickling(handler)):
            for way in WAYS.values():
                for value in containers:
                    way(log, value)
        in_batches = stored(folder)
        handler.close()
        assert (handler.stats.dropped, handler.stats.formatter_errors) == (0, 0)
        [log_file] = folder.glob("[!.]*")
        counts.append(
            (handler.stats.written, sum(KEPT in line for line in log_file.read_text().splitlines()))
        )
        leaks = [line for line in (in_batches + stored(folder)).splitlines() if SECRET in line]
        assert bool(leaks) != bool(options), leaks[:5]
    assert counts[1] == counts[0]


@every_handler
@pytest.mark.parametrize("formatter", FORMATTERS)
def test_redact_masks_all_text(kind, formatter, tmp_path):
    handler = make_handler(kind, tmp_path, FORMATTERS[formatter](), redact=r"(?<=key=)\S{1,99}")
    log = logger_to(handler)
    try:
        raise ValueError(f"key={SECRET}")
    except ValueError as error:
        log.logger.exception("GET /?%s=%s", "key", SECRET, extra={"hub": error})
    log.info("", hub={f"key={SECRET}": [f'key=é"{SECRET}', f"key={SECRET}".encode()]}, repo=KEPT)
    with log.span(f"key={SECRET}", track=f"key={SECRET}"):
        pass
    handler.close()
    assert "GET /?key=***" in stored(tmp_path)
    assert SECRET not in stored(tmp_path)
    if kind == "jsonl" and formatter in ("none", "own", "json", "structlog"):
        assert audit.all_rows(kind, tmp_path)[1]["repo"] == KEPT


@pytest.mark.parametrize("kind", audit.KINDS)
def test_redact_masks_bytes_and_leaves_our_time_alone(kind, tmp_path):
    handler = audit.make_handler(kind, tmp_path, context=["time"], redact=[r"\d{4}"])
    logger_to(handler).info(pin="1234", raw=b"1234", n=1234)
    [row] = audit.all_rows(kind, tmp_path)
    assert (row["pin"], row["raw"], int(row["n"]), "*" in row["time"]) == ("***", "Kioq", 1234, False)


@every_handler
def test_a_key_that_a_formatter_renames_or_adds_is_left_out(kind, tmp_path):
    renames = {"token": "t", "api_token": "a"}
    formatter = JsonFormatter(rename_fields=renames, static_fields={"api_token": SECRET, "hub": PLAIN})
    log = logger_to(make_handler(kind, tmp_path, formatter, exclude=["*token"]))
    log.logger.info("", extra=PLAIN)
    log.logger.info(PLAIN)
    assert stored(tmp_path).count(KEPT) >= 4
    assert (SECRET in stored(tmp_path), "***" in stored(tmp_path)) == (False, False)


def test_a_message_keeps_its_text_but_for_the_secret(tmp_path):
    formatter = logging.Formatter("%(message)s|%(token)s", defaults={"token": ""})
    log = logger_to(make_handler("by size", tmp_path, formatter, exclude=["token"])).logger
    log.info("%s %r", dataclasses.make_dataclass("Point", ["x"])(np.float32(1)), (1, 2), extra=PLAIN)
    log.info("%s", {"token": SECRET})
    log.info("%(token)s %(n).1f", {"token": SECRET, "n": np.float32(1)})
    lines = ["Point(x=np.float32(1.0)) (1, 2)|***", "{}|", "*** 1.0|"]
    assert (tmp_path / "app.log").read_text().splitlines() == lines


@dataclasses.dataclass
class Discreet:
    token: str
    password: str
    user: str

    def __str__(self):
        return f"{self.user} with the token {self.token}"


def test_an_argument_shows_no_more_than_its_own_text_would(tmp_path):
    log = logger_to(make_handler("jsonl", tmp_path, exclude=["token"]))
    log.info("%s of %s", [Discreet(SECRET, "swordfish", "ada")], range(10**9))
    [row] = audit.all_rows("jsonl", tmp_path)
    assert row["message"] == "[{'password': '***', 'user': 'ada'}] of range(0, 1000000000)"


def test_an_excluded_name_does_not_change_an_events_shape(tmp_path):
    log = logger_to(make_handler("trace", tmp_path, exclude=["ts", "dur", "args", "trace_event"]))
    log.info("work", trace_event={"ts": 5, "dur": 7, "args": {"n": 1}}, ts=3)
    [event] = audit.trace_events(audit.path_of("trace", tmp_path))
    assert (event["ts"], event["dur"], event["args"]) == (5, 7, {"n": 1})


def test_a_cycle_does_not_lead_back_to_the_secret(tmp_path):
    loop = dict(PLAIN)
    loop["children"] = [loop]
    logger_to(make_handler("jsonl", tmp_path, exclude=["token"])).logger.info("%s", loop)
    assert (KEPT in stored(tmp_path), SECRET in stored(tmp_path)) == (True, False)


@pytest.mark.parametrize("container", ["dict", "named tuple", "dataclass", "namespace"])
def test_hyperparameters_lose_the_usual_secrets_and_each_handlers(container, tmp_path):
    assert safe_params(CONTAINERS[container], [], Reporter()) == {"repo": KEPT}
    handler = make_handler("csv", tmp_path, exclude=["pin"])
    params = {"pin": SECRET, "url": f"https://me:{SECRET}@hub/a"}
    assert safe_params(params, [handler.secrets], Reporter()) == {"url": "https://***@hub/a"}


def mask_fields(record):
    record.card = "****"
    if isinstance(record.msg, dict):
        record.msg = {**record.msg, "card": "****"}
    return True


@every_handler
@pytest.mark.parametrize("is_queued", [False, True])
def test_what_a_filter_masks_is_masked_for_every_handler(kind, is_queued, tmp_path):
    ours, theirs = make_handler(kind, tmp_path, JsonFormatter()), logging.StreamHandler(io.StringIO())
    theirs.setFormatter(JsonFormatter())
    waiting = queue.Queue()
    log = logger_to(Pickling(ours) if is_queued else ours)
    log.logger.addHandler(theirs)
    log.logger.addHandler(logging.handlers.QueueHandler(waiting))
    log.logger.addFilter(mask_fields)
    log.info("paid", card=SECRET)
    log.bind(card=SECRET).info("paid", name="a")
    log.logger.info("paid", extra=as_extra(card=SECRET, name="a"))
    log.info({"card": SECRET})
    log.bind(n=1).info({"card": SECRET})
    lines = [json.loads(line) for line in theirs.stream.getvalue().splitlines()]
    paid, mapping = {"message": "paid", "card": "****"}, {"message": "", "card": "****"}
    assert lines == [paid, paid, paid, mapping, {**mapping, "n": 1}]
    assert SECRET.encode() not in pickle.dumps(list(waiting.queue))
    assert (ours.stats.written, SECRET in stored(tmp_path)) == (5, False)
