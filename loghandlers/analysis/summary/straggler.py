"""Find the rank that cost the others the most time.

In most spans the slow rank has the longest time. In a collective, which all ranks leave together, it arrives
last and so has the shortest.
"""

import math
import re
from bisect import bisect
from collections import defaultdict
from typing import NamedTuple

from loghandlers.analysis.summary.delays import FEWEST_SPANS, Delay, has_collective_name
from loghandlers.analysis.summary.spans import Group, Spans

_STEP = re.compile(r"(train(ing)?[ _-]?)?step|ProfilerStep#\d+", re.IGNORECASE)
_LEAST_SHARE = 0.05  # of the job's time, below which a steady delay is not worth a verdict
_LEAST_SHARE_OF_STALLS = 0.02
_LEAST_STALL = 0.25  # of a step


class Straggler(NamedTuple):
    groups: list[Group]  # the costliest first
    ns: float  # that the first of them cost in all
    slow_steps: int
    steps: int
    arrival: Delay | None  # in a collective
    cause: Delay | None  # in another span


def find_straggler(spans: Spans, delays: dict[str, list[Delay]]) -> Straggler | None:
    """Return the ranks that hold the others up, if the delays of the spans show any."""
    usual = [
        (d.usual_ns * d.spans, d.usual_ns)
        for some in delays.values()
        for d in some[:1]
        if d.spans >= FEWEST_SPANS
    ]
    job_ns, step_ns = max(usual, default=(0, 0))

    def matters(delay: Delay) -> bool:
        if delay.is_steady:
            return delay.total > _LEAST_SHARE * job_ns
        return delay.total > _LEAST_SHARE_OF_STALLS * job_ns and delay.ns > _LEAST_STALL * step_ns

    found = [d for some in delays.values() for d in some if d.total and d.group.is_worker and matters(d)]
    arrivals = [delay for delay in found if delay.is_collective]
    if not found or not (arrivals or _holds_others_up(found, delays)):
        return None
    worst = _innermost(arrivals or found)
    groups = [d.group for d in found if d.span == worst.span and 2 * d.total > worst.total]
    causes = [delay for delay in found if delay.group == worst.group and not delay.is_collective]
    cause = _innermost(causes, share=0.5) if causes else None
    starts = _step_starts(spans, worst.group)
    steps = len(starts) or worst.spans
    slow = len({bisect(starts, end - 1) for end in worst.stalls}) if starts else len(worst.stalls)
    return Straggler(groups, worst.total, slow or steps, steps, worst if arrivals else None, cause)


def _innermost(delays: list[Delay], share: float = 0.8) -> Delay:
    """Return the greatest delay. A span is slow if one inside it is, so a shorter one comes first."""
    greatest = max(delays, key=lambda delay: delay.total)
    alike = (d for d in delays if d.group == greatest.group and d.total >= share * greatest.total)
    return min(alike, key=lambda delay: delay.usual_ns)


def _holds_others_up(found: list[Delay], delays: dict[str, list[Delay]]) -> bool:
    """Whether the greatest of these delays slows the job, though no collective shows a late rank."""
    worst = max(found, key=lambda delay: delay.total)
    for rival in found:
        if rival.span != worst.span and rival.group != worst.group and rival.total > 0.8 * worst.total:
            return False  # one of the two may be waiting for the other
    waits = (d for name, some in delays.items() if has_collective_name(name) for d in some)
    lateness = [d.net for d in waits if d.group == worst.group and 2 * d.spans >= worst.spans]
    return 3 * max(lateness, default=math.inf) >= worst.total  # else it still arrives in time


def _step_starts(spans: Spans, group: Group) -> list[int]:
    """Return when each of a rank's steps began. PyTorch's profiler gives each a name of its own."""
    starts: dict[str, list[int]] = defaultdict(list)
    for name in filter(_STEP.fullmatch, spans):
        if group in spans[name]:
            starts[name.partition("#")[0]] += spans[name][group].starts
    commonest: list[int] = max(starts.values(), key=len, default=[])
    return sorted(commonest)
