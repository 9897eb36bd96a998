"""The time range that `start` and `end` ask for."""

import datetime as dt
import math
from contextlib import suppress
from typing import NamedTuple

from loghandlers.formats.dates import parse_date
from loghandlers.formats.numbers import expect_number
from loghandlers.formats.trace.events import EARLIEST_EPOCH_US

When = dt.datetime | float | str | None

_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)


class Moment(NamedTuple):
    ns: int
    relative: bool  # to the first event; else to the epoch


class Window(NamedTuple):
    start_ns: float
    end_ns: float

    def touches(self, start_ns: int, end_ns: int) -> bool:
        """The window includes its start and not its end, so consecutive ones share no instant event."""
        return start_ns < self.end_ns and (end_ns > self.start_ns or start_ns >= self.start_ns)


def parse_moment(name: str, value: When) -> Moment | None:
    if value is None:
        return None
    with suppress(ValueError, OverflowError):
        if (seconds := expect_number(str(value))) is not None:
            ns = round(seconds * 1e9)
            return Moment(ns, relative=ns < EARLIEST_EPOCH_US * 1000)
        moment = value if isinstance(value, dt.datetime) else parse_date(str(value))
        if moment is not None:
            return Moment(
                (moment.astimezone() - _EPOCH) // dt.timedelta(microseconds=1) * 1000, relative=False
            )
    raise ValueError(
        f"{name}={value!r} is not a time; give seconds from the beginning, or 2026-03-01T14:30:00Z"
    )


def window_between(start: Moment | None, end: Moment | None, beginning_ns: int) -> Window:
    def resolve(moment: Moment | None, default: float) -> float:
        return moment.ns + (beginning_ns if moment.relative else 0) if moment else default

    window = Window(resolve(start, -math.inf), resolve(end, math.inf))
    if window.end_ns <= window.start_ns:
        raise ValueError("end must come after start")
    return window
