"""Measure how far each rank is behind the others in one span, each time that they all run it."""

import math
import re
from array import array
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from statistics import fmean, median
from typing import NamedTuple

from loghandlers.analysis.summary.spans import Group, Times

FEWEST_SPANS = 3
_COLLECTIVE = re.compile(r"all[ _-]?(reduce|gather|to[ _-]?all)|reduce[ _-]?scatter|barrier", re.IGNORECASE)
_CLEARLY = 3  # how many times one gap must exceed another
_STALL = 5  # standard deviations of the usual lag, beyond which a lag is a stall
_SAMPLE = 1000


class Delay(NamedTuple):
    """How far one rank is behind the median of the others, in one span."""

    span: str
    group: Group
    is_collective: bool
    spans: int
    usual_ns: float  # the others' median duration
    ns: float  # its usual lag or, if it is slow only at times, its mean lag at those
    total: float  # the time that it cost; 0 if its lags are noise
    net: float  # the sum of all its lags, noise included
    stalls: Sequence[int]  # the end of each span in which it was slow, unless it was so in all

    @property
    def is_steady(self) -> bool:
        return not self.stalls


def has_collective_name(span: str) -> bool:
    return bool(_COLLECTIVE.search(span))


def delays_in(span: str, groups: dict[Group, Times]) -> list[Delay]:
    """Compare each rank with the others. The one that cost most, or else is furthest behind, comes first."""
    if len(groups) < 2:
        return []
    reference = max(groups.values(), key=lambda times: times.count)
    rounds = {group: _rounds(times, reference) for group, times in groups.items()}
    is_collective = all(group.is_worker for group in groups) and (
        has_collective_name(span) or _end_together(groups, rounds)
    )
    lags = _lags(groups, rounds, -1 if is_collective else 1)
    noise, at_once = _Noise(groups, lags), _run_at_once(groups)
    medians = sorted(times.durations.percentile(50) for times in groups.values())
    delays = []
    for group, times in groups.items():
        own = lags[group]
        places = noise.slow_places(own, times) if at_once else []
        is_steady = not places or len(places) >= 0.9 * (len(own) - 1)
        ns = median(own) if is_steady else fmean(own[place] for place in places)
        total = sum(own[place] for place in places) + ns * (len(own) - len(places)) * (
            is_steady and bool(places)
        )
        stalls = [] if is_steady else [times.starts[place] + times.lengths[place] for place in places]
        others = _median_without(medians, times.durations.percentile(50))
        delays.append(Delay(span, group, is_collective, len(own), others, ns, total, sum(own[1:]), stalls))
    return sorted(delays, key=lambda delay: (-delay.total, -delay.ns))


class _Noise:
    """How much the ranks' lags vary by chance. A rank's first span is left out, as a warm-up."""

    def __init__(self, groups: dict[Group, Times], lags: dict[Group, Sequence[float]]) -> None:
        sizes = sorted(abs(lag) for own in lags.values() for lag in own[:: len(own) // _SAMPLE + 1])
        # The lower quartile gives the standard deviation even if most spans stall.
        self._least_stall = _STALL * sizes[len(sizes) // 4] / 0.32
        self._peaks = sorted(max(own[1:], default=0) for own in lags.values())
        self._stalls = sum(lag > self._least_stall for own in lags.values() for lag in own[1:])
        self._spans = sum(map(len, lags.values()))
        self._spread = median(map(_spread, groups.values()))

    def slow_places(self, lags: Sequence[float], times: Times) -> list[int]:
        """List the spans in which a rank was slow, or none if its lags may be chance."""
        if len(lags) < FEWEST_SPANS:
            return []
        usual, count = median(lags), len(lags)
        # Four standard errors of a difference of medians, and more where few spans make the spread unsure.
        if usual <= 4 * 1.3 * max(_spread(times), self._spread) / math.sqrt(count) * (1 + 8 / count):
            stalls = [place for place in range(1, count) if lags[place] > self._least_stall]
            if not stalls or not self._stand_out(stalls, lags):
                return []
            # The stalls that hold most of the time set the scale, and not the many that may be noise.
            sizes = [lags[place] for place in stalls]
            least = min(fmean(sizes, weights=sizes), sorted(sizes)[-2:][0]) / 3
        else:
            least = usual / 2 if usual > self._least_stall else -math.inf
        is_warm_up = abs(lags[0]) > 2 * max(lags[1:])
        return [place for place in range(is_warm_up, count) if lags[place] > least]

    def _stand_out(self, stalls: list[int], lags: Sequence[float]) -> bool:
        """Whether a rank's stalls are far longer than the others', far more, or too many in a row."""
        peak = _median_without(self._peaks, max(lags[1:]))
        is_longer = sum(lags[place] > _CLEARLY * peak for place in stalls) > 1 or max(lags[1:]) > 10 * peak
        of_others = (self._stalls - len(stalls)) / (len(self._peaks) - 1)
        is_more = len(stalls) >= of_others + 5 * math.sqrt(of_others + 1)
        in_a_row = max(Counter(place - number for number, place in enumerate(stalls)).values())
        chance = max(len(stalls), of_others) / len(lags)
        return is_longer or is_more or (in_a_row > 3 and self._spans * chance**in_a_row < 0.01)


def _rounds(times: Times, reference: Times) -> Sequence[int]:
    """For each of a rank's spans, return the index of the one that another rank ran with it."""
    if times.count == reference.count:
        return range(times.count)

    def nearest(start: int) -> int:
        after = bisect_left(reference.starts, start, hi=reference.count - 1)
        return min(after, max(after - 1, 0), key=lambda place: abs(reference.starts[place] - start))

    def misfit(offset: int) -> int:
        starts = times.starts[:: times.count // _SAMPLE + 1]
        return sum(abs(reference.starts[nearest(start - offset)] - start + offset) for start in starts)

    # Either the clocks agree, and one rank has fewer early spans, or both began together.
    offset = min(0, times.starts[0] - reference.starts[0], key=misfit)
    return array("q", (nearest(start - offset) for start in times.starts))


def _lags(
    groups: dict[Group, Times], rounds: dict[Group, Sequence[int]], sign: int
) -> dict[Group, Sequence[float]]:
    """Return by how much each span exceeds the median of the other ranks' in its round, times `sign`."""
    lags = {group: array("d", bytes(8 * times.count)) for group, times in groups.items()}
    places = dict.fromkeys(groups, 0)
    for number in range(max(times.count for times in groups.values())):
        present = []
        for group, place in places.items():
            while place < len(rounds[group]) and rounds[group][place] == number:
                present.append((group, place, groups[group].lengths[place]))
                places[group] = place = place + 1
        ordered = sorted(length for _, _, length in present)
        for group, place, length in present if len(present) > 1 else ():
            lags[group][place] = sign * (length - _median_without(ordered, length))
    return dict(lags)


def _end_together(groups: dict[Group, Times], rounds: dict[Group, Sequence[int]]) -> bool:
    """Whether ranks leave a span much closer together than they enter it, as in a DDP `backward`."""
    one, *_, other = sorted(groups, key=lambda g: fmean(groups[g].lengths[1:] or [0]))
    ours, theirs = groups[one], groups[other]
    places = {number: place for place, number in enumerate(rounds[other])}
    pairs = [(place, places[number]) for place, number in enumerate(rounds[one]) if number in places][1:]
    if len(pairs) < FEWEST_SPANS - 1:
        return False
    starts = [ours.starts[a] - theirs.starts[b] for a, b in pairs]
    ends = [gap + ours.lengths[a] - theirs.lengths[b] for gap, (a, b) in zip(starts, pairs, strict=True)]
    start_gap, end_gap = fmean(map(abs, starts)), fmean(map(abs, ends))
    if max(start_gap, end_gap) > _CLEARLY**2 * min(start_gap, end_gap):  # no clock is off by just that much
        return end_gap < start_gap
    # Clocks that differ shift both gaps, so how much each varies is the better evidence.
    of_starts, of_ends = _deviation(starts), _deviation(ends)
    if len(ends) >= 9 and max(of_starts, of_ends) > _CLEARLY * min(of_starts, of_ends):
        return of_ends < of_starts
    return _CLEARLY * end_gap < start_gap


def _run_at_once(groups: dict[Group, Times]) -> bool:
    """False for such as the processes of two attempts. Ranks count as one job, whatever their clocks say."""
    if all(group.name.startswith("rank ") for group in groups):
        return True
    return max(t.starts[0] for t in groups.values()) < min(
        t.starts[-1] + t.lengths[-1] for t in groups.values()
    )


def _median_without(ordered: Sequence[float], value: float) -> float:
    """Return the median of sorted values, but for one of them."""
    gap, count = bisect_left(ordered, value), len(ordered) - 1
    low, high = (count - 1) // 2, count // 2
    return (ordered[low + (low >= gap)] + ordered[high + (high >= gap)]) / 2


def _spread(times: Times) -> float:
    """The interquartile range."""
    return times.durations.percentile(75) - times.durations.percentile(25)


def _deviation(values: list[int]) -> float:
    middle = median(values)
    return fmean(abs(value - middle) for value in values)
