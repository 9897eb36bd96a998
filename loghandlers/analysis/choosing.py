"""Choose among runs, join them over seeds, and rank them. `compare`, `plot` and `watch` share this."""

import math
import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, NamedTuple, TypeGuard

import numpy as np

from loghandlers.analysis.choice import Choice
from loghandlers.analysis.curves import LoggedRun, Run
from loghandlers.analysis.labels import is_own_name, labels_by_settings, pairs_text, value_text
from loghandlers.analysis.metrics import by_importance, direction
from loghandlers.operations.conditions import Condition

__all__ = ["Best", "Choice", "Ranking", "choose", "labels", "last_value", "match_metrics"]


class Best(NamedTuple):
    value: float
    x: Any  # None for a mean of runs, and for a result that has no step


@dataclass
class Ranking:
    runs: list[Run]  # best first, or as they were found if `highest` is None
    metric: str | None
    highest: bool | None

    def best(self, run: Run) -> Best | None:
        """Return a run's best finite value, among the steps that all its writers have logged.

        For a mean of runs, it is the mean of their best values.
        """
        if self.metric is None or self.highest is None:
            return None
        if run.members:
            bests = self.best_values(run)
            return Best(statistics.fmean(bests), None) if bests else None
        curve = run.curve(self.metric)
        if curve.empty:
            value = run.settings.get(self.metric)
            return Best(value, None) if _is_number(value) and math.isfinite(value) else None
        values, complete = curve["mean"].to_numpy(), curve["complete"].to_numpy()
        # Writers that take turns complete no step.
        places = np.flatnonzero(np.isfinite(values) & (complete | ~complete.any()))
        if not len(places):
            return None
        place = places[(np.argmax if self.highest else np.argmin)(values[places])]
        return Best(values[place].item(), curve.index[place : place + 1].tolist()[0])

    def best_values(self, run: Run) -> list[float]:
        """Return the best value of each member of a mean that has one."""
        return [best.value for best in map(self.best, run.members) if best]


def choose(runs: Sequence[Run], choice: Choice) -> Ranking:
    """Keep the runs for which the conditions hold, join them, rank them, and keep the top ones."""
    ranking = Ranking(list(runs), *_goal(runs, choice))
    for condition in map(Condition, choice.where):
        cells = {run: _cell(ranking, run, condition.column) for run in runs}
        if all(cell is None for cell in cells.values()):
            names = ", ".join(dict.fromkeys(["run", *(name for run in runs for name in run.settings)]))
            raise ValueError(
                f"--where {condition.text!r}: no run has the setting {condition.column!r}; "
                f"there are: {names}, and for a metric best_NAME or last_NAME"
            )
        ranking.runs = [run for run in ranking.runs if condition.holds_for(cells[run])]
    if choice.mean_over:
        ranking.runs = _means(ranking.runs, choice.mean_over)

    def standing(run: Run) -> tuple[bool, bool, float]:
        best = ranking.best(run)
        if not best:
            return True, False, 0
        return False, run.is_diverged, -best.value if ranking.highest else best.value

    if ranking.highest is not None:
        ranking.runs.sort(key=standing)
    elif choice.top is not None and any(run.metrics for run in runs):
        raise ValueError("--top needs a ranking, and no metric's name says what is best; add --min or --max")
    ranking.runs = ranking.runs[: choice.top]
    return ranking


def match_metrics(runs: Sequence[Run], patterns: Sequence[str]) -> list[str]:
    """List the metrics that match names or patterns such as `val/*`. With none, list them all."""
    metrics = list({name.lower(): name for run in reversed(runs) for name in reversed(run.metrics)}.values())
    order = {name: place for place, name in enumerate(dict.fromkeys(n for run in runs for n in run.metrics))}
    metrics.sort(key=order.__getitem__)
    chosen: list[str] = []
    for pattern in patterns:
        is_column = pattern in metrics or any(len(run.curve(pattern)) for run in runs)
        found = (
            [pattern]
            if is_column
            else [name for name in metrics if fnmatchcase(name.lower(), pattern.lower())]
        )
        if not found:
            raise ValueError(f"no column {pattern!r} holds numbers; these do: {', '.join(metrics) or 'none'}")
        chosen += found
    return list(dict.fromkeys(chosen)) if patterns else metrics


def labels(runs: Sequence[Run]) -> list[str]:
    """Name runs for a legend: by the few settings that tell them apart, or else by their own names."""
    given = [pairs_text(run.labels) for run in runs]
    for texts in given, labels_by_settings([run.settings for run in runs]):
        if len(set(texts)) == len(runs) and all(texts):
            return texts
    return [run.name for run in runs]


def last_value(run: Run, metric: str) -> Any:
    """Return the last value of a metric, or None. For a mean of runs, it is the mean of theirs."""
    if run.members:
        lasts = [value for member in run.members if (value := last_value(member, metric)) is not None]
        return sum(lasts) / len(lasts) if lasts else None
    values = run.curve(metric)["mean"].to_numpy()
    return values[-1].item() if len(values) else None


def _goal(runs: Sequence[Run], choice: Choice) -> tuple[str | None, bool | None]:
    """Return the metric to rank by, and whether its highest value is best."""
    if (wanted := choice.max if choice.min is None else choice.min) is None:
        metric = next(iter(by_importance(match_metrics(runs, ()))), None)
        return metric, None if metric is None else direction(metric)
    is_stated = any(_is_number(run.settings.get(wanted)) for run in runs)
    is_awaited = any(
        isinstance(run, LoggedRun) and wanted in run.sheet.columns and run.sheet.column(wanted).empty
        for run in runs
    )
    if not (is_stated or is_awaited) and any(run.metrics for run in runs):
        wanted, *others = match_metrics(runs, [wanted])
        if others:
            raise ValueError(f"runs are ranked by one metric; choose among {', '.join([wanted, *others])}")
    return wanted, choice.min is None


def _cell(ranking: Ranking, run: Run, column: str) -> Any:
    """Return what a condition on a column sees of a run."""
    if column in run.settings:
        return run.settings[column]
    if column == f"best_{ranking.metric}":
        return (ranking.best(run) or [None])[0]
    if column.startswith("last_"):
        return last_value(run, column.removeprefix("last_"))
    return run.name if column == "run" else None


def _means(runs: list[Run], over: Sequence[str]) -> list[Run]:
    """Join the runs that differ only in some settings, and in what they are called."""
    names = list(dict.fromkeys(name for run in runs for name in run.settings))
    for name in over:
        if runs and name not in names:
            raise ValueError(
                f"--mean-over: no run has the setting {name!r}; there are: {', '.join(names) or 'none'}"
            )
    shared = [name for name in names if name not in over and not _goes_with(name, over, runs)]
    groups = defaultdict(list)
    for run in runs:
        alone = None if any(name in run.settings for name in over) else run.name
        groups[alone, run.x, *(value_text(run.settings.get(name)) for name in shared)].append(run)

    means = []
    for members in groups.values():
        seen: dict[str, Run] = {}
        for run in members:
            values = pairs_text({name: run.settings.get(name) for name in over})
            if (twin := seen.setdefault(values, run)) is not run:
                raise ValueError(
                    f"--mean-over: {twin.name} and {run.name} both have {values}, and no setting tells them "
                    "apart; log the one that does, or leave one out with --where 'run!=NAME'"
                )
        first = members[0]
        settings = {name: first.settings[name] for name in shared if name in first.settings}
        logs, metrics = [log for run in members for log in run.logs], match_metrics(members, ())
        own = {name: value for name, value in first.labels.items() if name not in over}
        means.append(Run(first.name, first.path, logs, first.x, settings, metrics, own, members))
    for mean, label in zip(means, labels_by_settings([mean.settings for mean in means]), strict=True):
        mean.name = label or ("mean" if len(mean.members) > 1 else mean.name)
    return means


def _goes_with(name: str, over: Sequence[str], runs: list[Run]) -> bool:
    """Whether a setting differs with those in `over` and changes nothing else, as an output folder does."""
    pairs = [
        (run.settings[name], [run.settings.get(other) for other in over])
        for run in runs
        if name in run.settings
    ]
    if direction(name) is not None and all(isinstance(value, float) for value, _ in pairs):
        return True  # a result, which a row with no step holds
    if any(other in name for other in over) and all(value in seeds for value, seeds in pairs):
        return True
    is_unique = len({value_text(value) for value, _ in pairs}) == len(pairs) > 1
    mentions = all(
        isinstance(value, str) and any(value_text(seed) in value for seed in seeds) for value, seeds in pairs
    )
    return is_unique and (is_own_name(name) or mentions)


def _is_number(value: Any) -> TypeGuard[float]:
    return isinstance(value, int | float) and not isinstance(value, bool)
