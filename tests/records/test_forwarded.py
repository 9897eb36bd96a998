"""A mapping message gives its row behind a queue too, although the queue turns it into text."""

import logging
import logging.handlers
import queue
from collections import OrderedDict, defaultdict

import numpy as np
import pytest

from loghandlers import RowLogger
from tests import audit


@pytest.fixture
def forward(tmp_path):
    """`forward(kind, call)` gives the rows that a call on our logger leaves behind a QueueListener."""

    def run(kind, call, format=None):
        sender = logging.handlers.QueueHandler(queue.Queue())
        sender.setFormatter(logging.Formatter(format))
        listener = logging.handlers.QueueListener(sender.queue, audit.make_handler(kind, tmp_path))
        listener.start()
        call(RowLogger(audit.logger_for(sender), {}))
        listener.stop()
        return audit.all_rows(kind, tmp_path)

    return run


@pytest.mark.parametrize("format", [None, logging.BASIC_FORMAT])
@pytest.mark.parametrize("make", [dict, OrderedDict, lambda row: defaultdict(list, row)])
def test_a_plain_loggers_mapping_gives_its_row(format, make, forward, capsys):
    row = {"step": 1, "loss": float("nan"), "low": -float("inf"), "lr": np.float32(0.1), "a": {"b": "}'\n"}}
    expected = {"step": "1", "loss": "nan", "low": "-inf", "lr": "0.1", "a.b": "}'\n"}
    assert forward("csv", lambda log: log.logger.info(make(row)), format) == [expected]
    assert capsys.readouterr().err == ""


def test_our_loggers_mapping_gives_its_row_in_any_format(forward):
    def call(log):
        log.bind(run=1).info({"name": range(2), "array": np.eye(2, dtype=int)})

    expected = {"run": "1", "name": "[0,1]", "array": "[[1,0],[0,1]]"}
    assert forward("csv", call, "{%(levelname)s} %(message)s (%(name)s)") == [expected]


def test_a_traceback_stays_with_the_row(forward):
    [line] = forward("jsonl", lambda log: log.logger.error({"step": 1}, exc_info=KeyError({"a": 1})))
    assert (line["step"], line["exc_info"]) == (1, "KeyError: {'a': 1}")


class Call:
    def __repr__(self):
        return "print('run')"


@pytest.mark.parametrize("kind", audit.KINDS)
@pytest.mark.parametrize(
    "value", [object(), np.eye(2), Call(), "x" * (1 << 20)], ids=lambda v: type(v).__name__
)
def test_text_that_cannot_be_read_back_is_written(kind, value, forward, capsys):
    [row] = forward(kind, lambda log: log.logger.info({"step": 1, "value": value}))
    assert row["message"] == str({"step": 1, "value": value})
    out, err = capsys.readouterr()
    assert (out, "as_extra" in err) == ("", True)


@pytest.mark.parametrize("text", ["{'a': 1} is wrong", "got {'a': 1}", '{"a": 1}'])
def test_other_text_stays_a_message(text, forward):
    [line] = forward("jsonl", lambda log: log.logger.info(text))
    assert (line["message"], "a" in line) == (text, False)
