"""Decide which metrics get a panel when the user names none, and in what order."""

import re
from collections.abc import Sequence
from enum import IntEnum

from loghandlers.analysis.curves import Run
from loghandlers.analysis.metrics import direction

_MOST_PANELS = 12
_MOST_WITH_MINOR = 6  # runtimes and single dots only fill a figure up to so many panels
_SCHEDULE = re.compile(r"(?<![a-z])(lr|learning_rate|momentum)(?![a-z])")
_COST = re.compile(
    r"(?<![a-z])((run)?time|duration|elapsed|sec(ond)?s?|throughput|flop?s|tokens_seen)(?![a-z])"
)


class _Kind(IntEnum):
    """The kinds of metric, the most telling first."""

    LOSS_OR_SCORE = 0
    OTHER = 1
    SCHEDULE = 2
    FINAL_SCORE = 3  # a loss or score with one value for each run
    COST = 4
    SINGLE_VALUE = 5


def main_metrics(runs: Sequence[Run], metrics: Sequence[str], goal: str | None) -> list[str]:
    """Choose the metrics that tell the most. `goal`, by which the runs are ranked, leads its kind."""
    kinds = {metric: _kind_of(runs, metric, goal) for metric in metrics}
    ordered = sorted(metrics, key=lambda metric: (kinds[metric], metric != goal))
    major = sum(kind <= _Kind.FINAL_SCORE for kind in kinds.values())
    return ordered[: min(max(major, _MOST_WITH_MINOR), _MOST_PANELS) if major else _MOST_PANELS]


def is_schedule(metric: str) -> bool:
    """Whether the program sets the metric, as it does a learning rate, and does not measure it."""
    return bool(_SCHEDULE.search(metric.lower()))


def _kind_of(runs: Sequence[Run], metric: str, goal: str | None) -> _Kind:
    has_curve = any(len(run.curve(metric)) > 1 for run in runs)
    if metric != goal and _COST.search(metric.lower()):
        return _Kind.COST if has_curve else _Kind.SINGLE_VALUE
    if metric == goal or direction(metric) is not None:
        return _Kind.LOSS_OR_SCORE if has_curve else _Kind.FINAL_SCORE
    if not has_curve:
        return _Kind.SINGLE_VALUE
    return _Kind.SCHEDULE if is_schedule(metric) else _Kind.OTHER
