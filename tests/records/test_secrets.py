"""No way of hiding a value lets it through, on any handler."""

import dataclasses
import logging
import logging.handlers
import queue
from argparse import Namespace

import pytest
from pythonjsonlogger.json import JsonFormatter

from loghandlers import as_extra
from loghandlers.records.secrets import Secrets
from loghandlers.report import Reporter
from tests import audit

SECRET = "hunter2"

every_kind = pytest.mark.parametrize("kind", audit.KINDS)


def stored(folder):
    return "".join(file.read_text(errors="replace") for file in folder.rglob("*") if file.is_file())


def handler_with(formatter, kind, folder, **options):
    handler = audit.make_handler(kind, folder, **options)
    handler.setFormatter(formatter)
    return handler


def log_an_exception(logger, **extra):
    try:
        raise ValueError(SECRET)
    except ValueError:
        logger.exception("login with %s", SECRET, extra=extra)


@dataclasses.dataclass
class Login:
    user: str
    password: str = dataclasses.field(default=SECRET, repr=False)


@dataclasses.dataclass
class Hub:
    token: object
    repo: str = "shown"


@every_kind
@pytest.mark.parametrize("formatter", [None, JsonFormatter()])
def test_a_field_that_repr_hides_is_left_out(kind, formatter, tmp_path, log_to):
    log_to(handler_with(formatter, kind, tmp_path)).logger.info(
        "", extra={"a": Login("ada"), "b": [Login("bob")]}
    )
    assert ("ada" in stored(tmp_path), "bob" in stored(tmp_path), SECRET in stored(tmp_path)) == (
        True,
        True,
        False,
    )


@pytest.mark.parametrize(
    ("names", "row", "kept"),
    [
        (["*token"], {"token": 1, "HF_TOKEN": 1, "tokens": 2}, {"tokens": 2}),
        (["*token"], {"a": [{"b": ({"hub_token": 1, "n": 2},)}, 3]}, {"a": [{"b": [{"n": 2}]}, 3]}),
        (["*token"], {"a": Namespace(hub=Hub(1))}, {"a": {"hub": {"repo": "shown"}}}),
        (["secret*"], {"a": {"secret_key": 1, "no_secret": 2}}, {"a": {"no_secret": 2}}),
        (["env.*"], {"env": {"A": 1}, "environment": 2}, {"environment": 2}),
        (["users.token"], {"users": [{"token": 1, "n": 2}], "token": 3}, {"users": [{"n": 2}], "token": 3}),
        (["name"], {"name": 1, "Name": 2, "a": {"name": 3, "names": 4}, "b.name": 5}, {"a": {"names": 4}}),
        (["hub.token"], {"a": {"Hub": {"token": 1, "n": 2}}}, {"a": {"Hub": {"n": 2}}}),
        (
            ["token"],
            {"params": '{"token": 1, "n": 2}', "a": '{"n":  2}'},
            {"params": '{"n":2}', "a": '{"n":  2}'},
        ),
        (["acc[0]", "ok?*"], {"acc[0]": 1, "acc0": 2, "ok?": 3, "oks": 4}, {"acc0": 2, "oks": 4}),
        (["a.blob"], {"a": {"blob": range(10**12), "n": 1}}, {"a": {"n": 1}}),
    ],
)
def test_what_exclude_names(names, row, kept):
    assert Secrets(names).plain_row(row, Reporter()) == kept


def test_a_pattern_ends_its_search_at_a_cycle():
    loop = {"token": 1, "n": 2}
    loop["self"] = loop
    assert Secrets(["*token"]).plain_row({"a": loop}, Reporter()) == {"a": {"n": 2, "self": None}}


@every_kind
@pytest.mark.parametrize("name", ["*token", "hubs.token"])
@pytest.mark.parametrize("formatter", [None, JsonFormatter()])
@pytest.mark.parametrize(
    "hubs", [Hub({"value": SECRET}), [Hub(SECRET)], [{"token": SECRET, "repo": "shown"}]]
)
def test_an_excluded_key_is_in_no_file(kind, name, formatter, hubs, tmp_path, log_to):
    log = log_to(handler_with(formatter, kind, tmp_path, exclude=[name]))
    log.info(extra={"hubs": hubs})
    log.logger.info({"hubs": hubs})
    assert [str(row).count("shown") for row in audit.all_rows(kind, tmp_path)] == [1, 1]
    assert SECRET not in stored(tmp_path)


@every_kind
def test_an_excluded_key_is_not_in_the_text_of_a_mapping(kind, tmp_path, log_to):
    handler = handler_with(logging.Formatter(), kind, tmp_path, exclude=["token"], context=["message"])
    log_to(handler).logger.info({"token": SECRET, "repo": "shown"})
    assert "{'repo': 'shown'}" in stored(tmp_path)
    assert SECRET not in stored(tmp_path)


@every_kind
def test_an_excluded_key_is_not_in_the_text_that_a_queue_makes(kind, tmp_path, log_to):
    waiting, handler = (
        queue.Queue(),
        audit.make_handler(kind, tmp_path, exclude=["hub.token"], context=["message"]),
    )
    log = log_to(logging.handlers.QueueHandler(waiting))
    for logger in log, log.logger:
        logger.info({"hub": {"token": SECRET}, "n": 1})
        handler.handle(waiting.get())
    handler.close()
    assert int(audit.all_rows(kind, tmp_path)[0]["n"]) == 1
    assert SECRET not in stored(tmp_path)


@pytest.mark.parametrize("kind", ["jsonl", "trace"])
def test_an_excluded_key_is_not_in_an_events_own_args(kind, tmp_path, log_to):
    log = log_to(audit.make_handler(kind, tmp_path, exclude=["*token"]))
    log.info("", extra={"trace_event": {"args": {"token": SECRET, "repo": "shown"}}})
    assert ("shown" in stored(tmp_path), SECRET in stored(tmp_path)) == (True, False)


class FailingText(logging.Formatter):
    def format(self, record):
        raise LookupError(f"cannot mask {SECRET}")


class FailingFields(JsonFormatter):
    def process_log_record(self, fields):
        raise LookupError(f"cannot mask {SECRET}")


@every_kind
@pytest.mark.parametrize("formatter", [FailingText(), FailingFields()])
def test_a_note_replaces_what_a_failed_formatter_would_have_shaped(kind, formatter, tmp_path, log_to, capsys):
    shapes_the_row = kind == "jsonl" or isinstance(formatter, JsonFormatter)
    handler = handler_with(formatter, kind, tmp_path, context=["level", "message", "token"])
    for _ in range(2):
        log_an_exception(log_to(handler).logger, token=SECRET if shapes_the_row else "shown")
    expected = {"level": "ERROR", "message": "<the formatter raised LookupError>"}
    expected |= {} if shapes_the_row else {"token": "shown"}
    rows = audit.all_rows(kind, tmp_path)
    assert [{key: row[key] for key in row.keys() - {"time", "logger"}} for row in rows] == [expected] * 2
    assert (handler.stats.formatter_errors, handler.stats.written, handler.stats.dropped) == (2, 2, 0)
    warnings = capsys.readouterr().err
    assert warnings.count(f"formatter raised LookupError at {__file__}:") == 1
    assert SECRET not in stored(tmp_path) + warnings


def test_a_failed_format_reveals_no_text_that_it_leaves_out(tmp_path, log_to, capsys):
    handler = handler_with(logging.Formatter("%(user)s %(message)s"), "jsonl", tmp_path)
    log_to(handler).info("hi", extra={"password": SECRET, "step": 1})
    [row] = audit.all_rows("jsonl", tmp_path)
    assert (row["message"], row["step"], "password" in row, handler.stats.formatter_errors) == (
        "hi",
        1,
        False,
        1,
    )
    assert "'user'" in capsys.readouterr().err


class MasksText(logging.Formatter):
    def format(self, record):
        return super().format(record).replace(SECRET, "***")


class MasksJSONText(MasksText, JsonFormatter):
    pass


class MasksInSerializer(JsonFormatter):
    def jsonify_log_record(self, fields):
        return super().jsonify_log_record(fields).replace(SECRET, "***")


class MasksFields(JsonFormatter):
    def process_log_record(self, fields):
        return {key: str(value).replace(SECRET, "***") for key, value in fields.items()}


@every_kind
@pytest.mark.parametrize(
    "formatter",
    [
        MasksText(),
        MasksJSONText(),
        MasksInSerializer(prefix="app: "),
        MasksFields(rename_fields={"message": "m"}),
    ],
)
def test_a_formatters_mask_covers_the_message_and_the_traceback(kind, formatter, tmp_path, log_to):
    context = [] if isinstance(formatter, JsonFormatter) else ["message"]
    log_an_exception(log_to(handler_with(formatter, kind, tmp_path, context=context)), **as_extra(name="a"))
    assert "login with ***" in stored(tmp_path)
    assert "ValueError: ***" in stored(tmp_path)
    assert SECRET not in stored(tmp_path)
