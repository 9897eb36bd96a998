"""The policy that decides when a file is rotated."""

import datetime as dt
import math
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

HOUR_MICROS = 3_600_000_000
_SECONDS = {"S": 1, "M": 60, "H": 3600, "D": 86_400}
WHENS = (*_SECONDS, "MIDNIGHT", *(f"W{day}" for day in range(7)))


class Calendar(NamedTuple):
    """A time of day, on every `interval`th day or `weekday` (0 is Monday)."""

    weekday: int | None
    interval: int
    utc: bool
    at: dt.time


@dataclass(frozen=True, slots=True)
class Policy:
    """Decides when to rotate, from facts that all of a file's writers share."""

    max_bytes: int = 1 << 62
    max_age: float = math.inf
    calendar: Calendar | None = None

    def is_due(self, size: int, opened: float, now: float, latest: int, coming: int) -> bool:
        """Whether to rotate before the next record, with which the file would have `size` bytes.

        Its first record was written at `opened`. In a timeline, whose files keep to one hour, the events
        end by `latest` and the next one at `coming`, both in microseconds. In other logs both are 0.
        """
        return (
            size > self.max_bytes
            or now - opened >= self.max_age
            or coming // HOUR_MICROS > latest // HOUR_MICROS
            or (self.calendar is not None and now >= _next_boundary(opened, *self.calendar))
        )


@lru_cache(maxsize=64)
def _next_boundary(opened: float, weekday: int | None, interval: int, utc: bool, at: dt.time) -> float:
    zone = dt.UTC if utc else None
    day = dt.datetime.fromtimestamp(opened, zone).date()
    while weekday not in (None, day.weekday()) or dt.datetime.combine(day, at, zone).timestamp() <= opened:
        day += dt.timedelta(days=1)
    day += dt.timedelta(days=(interval - 1) * (1 if weekday is None else 7))
    return dt.datetime.combine(day, at, zone).timestamp()


def by_time(when: str, interval: float, utc: bool, at: dt.time | None) -> Policy:
    """The policy for the options of TimedRotatingFileHandler."""
    if when in _SECONDS:
        return Policy(max_age=_SECONDS[when] * interval)
    # With no `atTime`, a weekly rotation comes at the midnight that ends its day.
    weekday = None if when == "MIDNIGHT" else (int(when[1]) + (at is None)) % 7
    return Policy(calendar=Calendar(weekday, int(interval), utc, at or dt.time()))
