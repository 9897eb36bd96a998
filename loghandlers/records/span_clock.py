"""The clock of spans. It never gives the same time twice, so a start identifies a span of a process."""

import time

_LONGEST_TICK = 20_000  # microseconds; before Python 3.13, the clock on Windows stands still for 15,625
_last = 0


def distinct_time() -> int:
    """Return the microseconds since 1970, or the next unused value if the clock has not moved on."""
    global _last
    now = time.time_ns() // 1000
    if now <= _last < now + _LONGEST_TICK:
        now = _last + 1
    _last = now
    return now
