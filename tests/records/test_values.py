import dataclasses
import datetime as dt
import enum
import pickle
import uuid
from argparse import Namespace
from collections import deque, namedtuple
from decimal import Decimal
from fractions import Fraction
from pathlib import PurePosixPath

import numpy as np
import pytest

from loghandlers import as_extra
from loghandlers.records.cells import human
from loghandlers.records.values import plain_row
from loghandlers.report import Reporter
from tests import audit


class Colour(enum.Enum):
    RED = "red"


@dataclasses.dataclass
class Point:
    x: object


class Unprintable:
    def __str__(self):
        raise RuntimeError("no")


def convert(value):
    return plain_row({"key": value}, Reporter())["key"]


def nested(depth):
    return [nested(depth - 1)] if depth else 0


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (np.float32(0.5), 0.5),
        (np.float64(0.1), 0.1),
        (np.longdouble(2), 2.0),
        (np.uint64(2**63), 2**63),
        (np.bool_(False), False),
        (np.str_("a"), "a"),
        (np.array([[3]]), 3),
        (np.array([[1, 2]]), [[1, 2]]),
        (np.array([]), []),
        (np.datetime64("2026-01-02T03:04:05", "ns"), "2026-01-02T03:04:05.000000000"),
        (np.zeros((101, 100), "int8"), "ndarray(shape=(101, 100), dtype=int8)"),
        (dt.datetime(2026, 1, 2, 3, tzinfo=dt.UTC), "2026-01-02T03:00:00+00:00"),
        (dt.date(2026, 1, 2), "2026-01-02"),
        (dt.timedelta(minutes=1), 60.0),
        (PurePosixPath("/a/b"), "/a/b"),
        (Colour.RED, "red"),
        (enum.IntEnum("Level", "LOW").LOW, 1),
        (Decimal("0.10"), 0.1),
        (Decimal("0.12345678901234567890123"), "0.12345678901234567890123"),
        (Fraction(1, 4), 0.25),
        (uuid.UUID(int=1), "00000000-0000-0000-0000-000000000001"),
        (Point(Point(np.int8(1))), {"x": {"x": 1}}),
        ({1: (2, deque([3])), Colour.RED: {3, 1, 2}}, {"1": [2, [3]], "red": [1, 2, 3]}),
        (namedtuple("Pair", "a b")(1, (2,)), {"a": 1, "b": [2]}),
        ({"a": 1}.items(), {"a": 1}),
        (ValueError("bad"), "ValueError: bad"),
        (b"abc", "YWJj"),
        (nested(63), nested(63)),
    ],
)
def test_a_value_becomes_what_one_expects(value, expected):
    assert repr(convert(value)) == repr(expected)


@pytest.mark.slow
def test_tensors():
    torch = pytest.importorskip("torch")
    with_grad = torch.ones(1, requires_grad=True) * 2
    extra = as_extra(
        a=with_grad, b=torch.tensor(0.5, dtype=torch.bfloat16), c=torch.arange(2), d=torch.zeros(10_001)
    )
    row = {key: value for key, value in pickle.loads(pickle.dumps(extra)).items() if key in "abcd"}
    assert repr(row) == repr(
        {"a": 2.0, "b": 0.5, "c": [0, 1], "d": "Tensor(shape=(10001,), dtype=torch.float32)"}
    )


@pytest.mark.parametrize("kind", ["jsonl", "trace"])
def test_a_value_that_cannot_be_converted_costs_only_itself(kind, tmp_path, capsys):
    loop = [1]
    loop.append(loop)
    log = audit.logger_for(audit.make_handler(kind, tmp_path))
    for _ in range(2):
        log.info("", extra={"bad": [Unprintable(), 1], "loop": loop, "good": 2})
    row = audit.all_rows(kind, tmp_path)[0]
    assert (row["bad"], row["loop"], row["good"]) == ([None, 1], [1, None], 2)
    assert capsys.readouterr().err.count("under 'bad' could not be converted") == 1


def doubling(times):
    value = [0]
    for _ in range(times):
        value = [value, value]
    return value


@pytest.mark.parametrize("kind", audit.KINDS)
@pytest.mark.parametrize("wrap", [dict, as_extra])
@pytest.mark.parametrize(
    ("make_row", "reason"),
    [
        (lambda: {"a": "x" * (17 << 20)}, "16 MiB"),
        (lambda: {"a": doubling(60)}, "16 MiB"),
        (lambda: {"a": range(10**12)}, "16 MiB"),
        (lambda: {"a": [0.1] * 4_000_000}, "2,000,000 values"),
        (lambda: {"a": nested(65)}, "64 levels"),
        (lambda: {f"k{n}": n for n in range(16_385)}, "16,384"),
    ],
)
def test_a_record_past_a_limit_is_refused_said_and_counted(kind, wrap, make_row, reason, tmp_path, capsys):
    handler = audit.make_handler(kind, tmp_path)
    log = audit.logger_for(handler)
    log.info("", extra=wrap(make_row()))
    log.info("", extra={"writer": 0, "n": 0})
    audit.assert_exactly_once(audit.all_rows(kind, tmp_path), {0: 1})
    assert (handler.stats.dropped, handler.stats.written) == (1, 1)
    assert reason in capsys.readouterr().err


@pytest.mark.parametrize(
    ("number", "text"),
    [
        (0, "0"),
        (0.012345, "0.0123"),
        (999, "999"),
        (999.5, "1K"),
        (1234567, "1.23M"),
        (8030261248, "8.03B"),
        (-2500, "-2.5K"),
        (10**21, "1000E"),
        (float("nan"), "nan"),
    ],
)
def test_human_numbers(number, text):
    assert human(number) == text


@pytest.mark.parametrize(
    ("value", "plain"),
    [
        (np.timedelta64(5 * 10**9, "ns"), 5.0),
        (np.array([1, 2], "timedelta64[ms]"), [0.001, 0.002]),
        (np.ma.masked, None),
        (np.ma.array([3]), 3),
        (np.ma.array([1, 2], mask=[0, 1]), [1, None]),
        (Namespace(lr=0.1), {"lr": 0.1}),
    ],
    ids=repr,
)
def test_durations_masks_and_parsed_arguments(value, plain):
    assert convert(value) == plain


def test_the_missing_values_of_pandas():
    pandas = pytest.importorskip("pandas")
    assert convert([pandas.NA, pandas.NaT]) == [None, None]


def test_a_key_that_cannot_be_printed_raises_nothing():
    assert as_extra({Unprintable(): 1})["<Unprintable>"] == 1
