"""Put runs side by side: their settings, best value and last values."""

import statistics
from collections.abc import Sequence
from typing import Any

from loghandlers.analysis.choosing import Ranking, last_value, match_metrics
from loghandlers.analysis.curves import Run
from loghandlers.analysis.labels import differing
from loghandlers.analysis.metrics import by_importance
from loghandlers.status.runs import RunStatus, run_status

NOT_RANKED = "the runs are not ranked, since no metric's name says what is best; name one with --min or --max"

Columns = dict[str, list[Any]]  # each has a value for each run, or None


def comparison(ranking: Ranking, patterns: Sequence[str], among: Sequence[Run]) -> tuple[Columns, int]:
    """Return the columns of the table, and how many at its end hold last values.

    `among` has the runs that were chosen from. A setting that differs among them gets a column.
    """
    runs, metric = ranking.runs, ranking.metric
    metrics = match_metrics(among, patterns)
    columns: list[tuple[str, list[Any]]] = [("run", [run.name for run in runs])]
    if any(states := [state_of(run) for run in runs]):
        columns.append(("state", states))
    for name in dict.fromkeys(
        [*(runs[0].labels if runs else ()), *differing([run.settings for run in among])]
    ):
        values = [run.settings.get(name) for run in runs]
        is_new = name != metric and (name, values) != columns[0]
        if is_new and any(value is not None for value in values) and not _is_metric(name, among):
            columns.append((name, values))

    xs = list({run.x.lower(): run.x for run in reversed(runs) if run.metrics}.values())[::-1] or ["step"]
    if ranking.highest is not None:
        bests = [ranking.best(run) for run in runs]
        columns.append((f"best_{metric}", [best and best.value for best in bests]))
        if any(run.members for run in runs):
            counted = [ranking.best_values(run) for run in runs]
            columns.append((f"std_{metric}", [statistics.stdev(own) if own[1:] else None for own in counted]))
            columns.append(("runs", list(map(len, counted))))
        else:
            columns += _by_x("best", xs, runs, [best and best.x for best in bests])
    elif any(run.members for run in runs):
        columns.append(("runs", [len(run.members) for run in runs]))
    columns += _by_x("last", xs, runs, [_last_x(run) for run in runs])
    known = set(by_importance(metrics))
    shown = metrics if patterns else sorted(metrics, key=lambda name: name not in known)
    columns += [(f"last_{name}", [last_value(run, name) for run in runs]) for name in shown]

    named: Columns = {}
    for name, values in columns:
        while name in named:
            name += "_"
        named[name] = values
    return named, len(shown)


def is_unranked(ranking: Ranking) -> bool:
    return ranking.highest is None and any(run.metrics for run in ranking.runs)


def status_of(run: Run) -> RunStatus:
    """Return the stored status of a run's processes. It has none if a later run has written to its logs."""
    return run_status(path for one in run.members or [run] for path in one.status_paths)


def state_of(run: Run) -> str | None:
    """Return `diverged`, or else the state of a run's processes. A mean has its least finished run's."""
    if run.is_diverged:
        return "diverged"
    states = [state for one in run.members or [run] if (state := status_of(one).state)]
    return min(states, key=lambda state: (state != "running", state == "finished"), default=None)


def _is_metric(name: str, runs: Sequence[Run]) -> bool:
    """Whether a column that is constant in some runs varies in others, and none states it."""
    return any(name in run.metrics and name not in run.settings for run in runs) and not any(
        name in run.settings and run.curve(name).empty for run in runs
    )


def _by_x(prefix: str, xs: list[str], runs: Sequence[Run], values: list[Any]) -> list[tuple[str, list[Any]]]:
    """Make a column for each name of the step, since some runs may count epochs."""
    pairs = list(zip(runs, values, strict=True))
    return [
        (f"{prefix}_{x}", [value if run.x.lower() == x.lower() else None for run, value in pairs]) for x in xs
    ]


def _last_x(run: Run) -> Any:
    return max((x for name in run.metrics for x in run.curve(name).index[-1:].tolist()), default=None)
