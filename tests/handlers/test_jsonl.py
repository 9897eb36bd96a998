import datetime as dt
import json
import logging

import pytest
from pythonjsonlogger.json import JsonFormatter
from pythonjsonlogger.orjson import OrjsonFormatter

from loghandlers import CSVRowHandler, JSONLinesHandler, read_rows
from tests.audit import json_rows, logger_for


@pytest.fixture
def path(tmp_path):
    return tmp_path / "app.log"


def test_default_fields(path, log_to):
    log = log_to(JSONLinesHandler(path, context=["rank"], exclude=["logger"]))
    before = dt.datetime.now(dt.UTC)
    try:
        raise KeyError("k")
    except KeyError:
        log.exception("step %d", 7, extra={"loss": float("nan"), "big": 2**70, "odd": "\ud800"})
    [row] = json_rows(path)
    assert list(row) == ["time", "level", "message", "rank", "loss", "big", "odd", "exc_info"]
    assert abs(dt.datetime.fromisoformat(row.pop("time")) - before) < dt.timedelta(minutes=5)
    assert row.pop("exc_info").endswith("KeyError: 'k'")
    assert list(row.values()) == ["ERROR", "step 7", 0, "NaN", 2**70, "\\ud800"]


@pytest.mark.parametrize("kind", [JsonFormatter, OrjsonFormatter])
def test_values_are_converted_after_a_json_formatter(kind, path, log_to):
    np = pytest.importorskip("numpy")
    handler = JSONLinesHandler(path)
    handler.setFormatter(kind("%(levelname)s %(message)s", rename_fields={"levelname": "severity"}))
    log_to(handler).logger.info("hi", extra={"loss": np.float32(0.5), "bad": float("-inf")})
    assert json_rows(path) == [{"severity": "INFO", "message": "hi", "loss": 0.5, "bad": "-Infinity"}]


@pytest.mark.parametrize(
    "formatter",
    [
        logging.Formatter("%(levelname)s é %(message)s"),
        JsonFormatter("%(name)s %(message)s", prefix="app: ", timestamp=True),
        JsonFormatter(json_default=lambda value: f"<{value}>", json_indent=2),
    ],
)
def test_the_text_is_the_formatters_own(formatter, path):
    handler = JSONLinesHandler(path)
    handler.setFormatter(formatter)
    record = logging.makeLogRecord({"msg": "hé %s", "args": (1,), "day": dt.date(2026, 1, 2), "n": [1, None]})
    handler.handle(record)
    assert path.read_text(encoding="utf-8") == formatter.format(record) + "\n"


def test_a_broken_formatter_or_message_does_not_cost_the_record(path, capsys):
    handler = JSONLinesHandler(path)
    handler.setFormatter(logging.Formatter("%(missing)s"))
    logger_for(handler).info("%d", "text", extra={"step": 1})
    assert json_rows(path)[0]["step"] == 1
    assert "formatter raised" in capsys.readouterr().err


@pytest.mark.parametrize("encoding", ["ascii", "latin-1", "utf-16", "utf-8-sig"])
def test_no_encoding_loses_a_character(encoding, path):
    for _ in range(2):
        logger_for(JSONLinesHandler(path, encoding=encoding, newline="\r\n")).info("é☃😀")
    lines = path.read_bytes().decode(encoding).split("\r\n")
    assert [json.loads(line)["message"] for line in lines[:-1]] == ["é☃😀"] * 2


def test_it_takes_the_file_options_of_both_concurrent_handlers(path):
    options = {"mode": "a", "maxBytes": 100, "backupCount": 2, "encoding": None, "use_gzip": False}
    options |= {"owner": None, "chmod": 0o640, "umask": None, "newline": None, "terminator": "\n"}
    options |= {"when": "h", "interval": 1, "utc": False, "atTime": None, "errors": None}
    options |= {"lock_file_directory": path.parent / "locks"}
    logger_for(JSONLinesHandler(path, **options)).info("hi")
    assert json_rows(path)[0]["message"] == "hi"
    assert (path.parent / "locks" / ".__app.lock").read_bytes() == b""


@pytest.mark.parametrize("formatter", [None, JsonFormatter()])
def test_no_line_has_more_keys_than_a_reader_takes(formatter, path):
    handler = JSONLinesHandler(path)
    handler.setFormatter(formatter)
    for count in 16_384, 16_380:
        logger_for(handler).info("", extra={f"key{n}": n for n in range(count)})
    assert (handler.stats.dropped, len(list(read_rows(path)))) == (1, 1)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_lines_are_appended_as_the_file_was_saved(encoding, line_end, path):
    path.write_bytes(f'{{"text": "é"}}{line_end}'.encode(encoding))
    logger_for(JSONLinesHandler(path)).info("", extra={"text": "ü→"})
    *lines, last = path.read_bytes().decode(encoding).split(line_end)
    assert ([json.loads(line)["text"] for line in lines], last) == (["é", "ü→"], "")
    assert [row["text"] for row in read_rows(path)] == ["é", "ü→"]


def test_another_kind_of_handlers_file_is_refused(path):
    logger_for(CSVRowHandler(path)).info("", extra={"a": 1})
    with pytest.raises(ValueError, match="filename: a csv handler writes"):
        JSONLinesHandler(path)
    path.unlink()
    logger_for(JSONLinesHandler(path)).info("", extra={"a": 1})
    assert json_rows(path)[0]["a"] == 1


def test_a_rows_own_level_and_time_do_not_cost_the_records(path, log_to):
    log = log_to(JSONLinesHandler(path, context=["level"]))
    log.error("hi", extra={"level": 3, "time": 0.5, "message": "own", "record_level": "taken"})
    log.error("hi", extra={"step": 1})
    clashing, plain = json_rows(path)
    assert dt.datetime.fromisoformat(clashing.pop("record_time")) <= dt.datetime.fromisoformat(plain["time"])
    assert clashing == {
        "time": 0.5,
        "level": 3,
        "logger": log.name,
        "message": "own",
        "record_level": "taken",
        "record_record_level": "ERROR",
        "record_message": "hi",
    }
    assert list(plain) == ["time", "level", "logger", "message", "step"]
