"""The page of `watch`: a line for each run, the stuck ranks, and the main curves."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from rich.console import Group, RenderableType
from rich.text import Text

from loghandlers.analysis.choosing import Choice, Ranking, choose, labels
from loghandlers.analysis.compare import status_of
from loghandlers.analysis.curves import Run
from loghandlers.analysis.figures.chart import COLORS
from loghandlers.analysis.figures.compose import View, chart_of, named_lines
from loghandlers.analysis.figures.terminal import PANEL_HEIGHT, draw_legend, draw_panels, most_across
from loghandlers.analysis.live.listing import RunLine, draw_listing
from loghandlers.analysis.live.speed import Pace, Speedometer
from loghandlers.analysis.live.sweep import LiveSweep
from loghandlers.report import visible
from loghandlers.status.runs import RunStatus

_MOST_ALERTS = 3
_CURVES_HEIGHT = 16  # the most that the curves take from a table that needs more lines
_FEWEST_LINES = 4  # of the table, which the curves never take

Statuses = dict[Run, RunStatus]


@dataclass
class Dashboard:
    sweep: LiveSweep
    choice: Choice
    view: View
    _speedometer: Speedometer = field(default_factory=Speedometer, init=False)

    def draw(self, width: int, height: int | None) -> RenderableType:
        """Refresh the runs, and lay them out. With no `height`, every run gets its line."""
        found = self.sweep.refresh()
        ranking = choose(found, self.choice)
        statuses = {run: status_of(run) for run in _members(ranking.runs)}
        alerts = _alerts(statuses, self.sweep.problems, is_brief=height is not None)

        if height is None:
            count, curves_height = len(ranking.runs), _CURVES_HEIGHT
        else:  # the title and the table's header take two lines
            count, curves_height = _shared(height - 2 - len(alerts), len(ranking.runs))
        listed, others = ranking.runs[:count], ranking.runs[count:]
        curves, colors = self._curves(listed, ranking, len(found) > 1, width, curves_height)

        lines = [
            RunLine(
                run.name,
                colors.get(run),
                _state(run, statuses),
                self._pace(run, statuses),
                best.value if (best := ranking.best(run)) else None,
                "" if label == run.name else label,
            )
            for run, label in zip(listed, labels(ranking.runs), strict=False)
        ]
        return Group(
            _line(f"{time.strftime('%H:%M:%S')}  {_summary(ranking.runs, statuses)}", "bold"),
            draw_listing(lines, ranking.metric if ranking.highest is not None else None, width),
            *([_line(f"  and {_summary(others, statuses)}", "dim")] if others else []),
            *alerts,
            *curves,
        )

    def _pace(self, run: Run, statuses: Statuses) -> Pace:
        """A job that hangs makes no steps, however quick its last ones were."""
        pace = self._speedometer.pace(run)
        hangs = not run.members and statuses[run].state == "running" and statuses[run].verdict
        return pace._replace(per_second=0) if hangs else pace

    def _curves(
        self, listed: list[Run], ranking: Ranking, is_sweep: bool, width: int, height: int
    ) -> tuple[list[RenderableType], dict[Run, str]]:
        """Draw as many of the best runs as there are colors, in as many panels as fit."""
        runs = [run for run in listed if run.metrics][: len(COLORS)]
        if not runs or not height:
            return [], {}
        named = named_lines(runs, is_sweep=is_sweep)
        across, down = most_across(width), max(height // (PANEL_HEIGHT + 3), 1)
        metrics = self.view.metrics(ranking.runs, ranking.metric)[: across * down]
        drawn = [(name, run) for name, run in named if any(len(run.curve(metric)) for metric in metrics)]
        if not drawn:
            return [], {}
        chart = chart_of(drawn, metrics, self.view, bins=2 * width // min(len(metrics), across))
        if drawn[0][1] in runs:
            colors = {run: chart.color(key) for key, (_, run) in enumerate(drawn)}
            return [Text(), draw_panels(chart, width, height - 1)], colors
        # The lines are ranks, which the table does not name.
        legend = draw_legend(chart, width)
        return [draw_panels(chart, width, height - len(legend)), *legend], {}


def _shared(height: int, runs: int) -> tuple[int, int]:
    """Share a height between the table and the curves. Return the runs to list, and the curves' height."""
    least = max(PANEL_HEIGHT + 1, min(height // 2, _CURVES_HEIGHT))
    has_curves = height - least >= min(runs, _FEWEST_LINES)
    lines = min(runs, height - least if has_curves else height)
    count = runs if lines == runs else max(lines - 1, 1)  # one line counts the others
    return count, height - lines if has_curves else 0


def _alerts(statuses: Statuses, problems: list[str], *, is_brief: bool) -> list[Text]:
    """List the verdicts, those of running jobs first, and why some folders could not be read."""
    ordered = sorted(statuses.items(), key=lambda pair: pair[1].state != "running")
    texts = [f"{run.name}: {verdict}" for run, status in ordered if (verdict := status.verdict)] + problems
    if not is_brief:
        return [Text(visible(text), "bold red") for text in texts]
    if len(texts) > _MOST_ALERTS:
        texts[_MOST_ALERTS - 1 :] = [f"and {len(texts) - _MOST_ALERTS + 1} more, which --once prints"]
    return [_line(text, "bold red") for text in texts]


def _state(run: Run, statuses: Statuses) -> str:
    state = _counted_states(run.members, statuses) if run.members else statuses[run].state
    return ", ".join(filter(None, [state, "diverged" * run.is_diverged]))


def _summary(runs: Sequence[Run], statuses: Statuses) -> str:
    """Describe runs as in `12 runs: 8 running, 4 finished`."""
    members = _members(runs)
    count = "1 run" if len(members) == 1 else f"{len(members)} runs"
    return ": ".join(filter(None, [count, _counted_states(members, statuses)]))


def _counted_states(runs: Sequence[Run], statuses: Statuses) -> str:
    states = Counter(filter(None, (statuses[run].state for run in runs)))
    return ", ".join(f"{count} {state}" for state, count in states.most_common())


def _members(runs: Sequence[Run]) -> list[Run]:
    return [member for run in runs for member in run.members or [run]]


def _line(text: str, style: str) -> Text:
    return Text(visible(text), style, no_wrap=True, overflow="ellipsis")
