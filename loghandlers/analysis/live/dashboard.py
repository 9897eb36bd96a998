"""The page of `watch`: a line for each run, the stuck ranks, and the main curves."""

import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from statistics import median

import numpy as np
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from loghandlers.analysis.choosing import Choice, Ranking, choose, labels
from loghandlers.analysis.curves import LoggedRun, Run
from loghandlers.analysis.figures.chart import COLORS, visible
from loghandlers.analysis.figures.compose import View, chart_of, named_lines
from loghandlers.analysis.figures.terminal import PANEL_HEIGHT, draw_legend, draw_panels, most_across
from loghandlers.analysis.live.sweep import LiveSweep

Status = tuple[str | None, str | None]  # a run's state, and the verdict on its stuck rank

_STYLES = {"running": "green", "failed": "red", "killed": "red", "unknown": "yellow"}
_MOST_ALERTS = 3
_TALLEST_PANEL = 16
_RECENT_STEPS = 200  # that give the speed


@dataclass
class Dashboard:
    sweep: LiveSweep
    choice: Choice
    view: View
    status_of: Callable[[Run], Status]
    _seen: dict[str, deque[tuple[float, float]]] = field(default_factory=dict, init=False)  # times and steps

    def draw(self, width: int, height: int | None) -> RenderableType:
        """Refresh the runs, and lay them out. With no `height`, every run gets its line."""
        found = self.sweep.refresh()
        ranking = choose(found, self.choice)
        runs = ranking.runs
        statuses = {run: self.status_of(run) for mean in runs for run in mean.members or [mean]}
        alerts = self._alerts(statuses, height)
        room = (height or 10**9) - 2 - len(alerts)  # without the title and the table's header
        has_curves = any(run.metrics for run in runs) and room >= PANEL_HEIGHT + min(len(runs), 4) + 1
        most_lines = room - 1 - max(PANEL_HEIGHT, min(room // 2, _TALLEST_PANEL)) if has_curves else room
        listed = runs if len(runs) <= most_lines else runs[: max(most_lines - 1, 1)]
        more = [_line(f"and {_count(runs[len(listed) :], statuses)}", "dim")] if listed != runs else []

        curves: list[RenderableType] = []
        colors: dict[Run, str] = {}
        if has_curves:
            room = room - 1 - len(listed) - len(more) if height else _TALLEST_PANEL
            curves, colors = self._curves(replace(ranking, runs=listed), found, width, room)
        title = Text.assemble((visible(" ".join(self.sweep.paths)), "bold"), "  ", _count(runs, statuses))
        title.append(time.strftime("  %H:%M:%S"), "dim").truncate(width, overflow="ellipsis")
        table = self._table(ranking, listed, statuses, colors, width)
        return Group(title, table, *more, *alerts, *curves)

    def _alerts(self, statuses: dict[Run, Status], height: int | None) -> list[Text]:
        """List the verdicts, those of running jobs first, and the folders that could not be read."""
        ordered = sorted(statuses, key=lambda run: statuses[run][0] != "running")
        texts = [
            f"{run.name}: {statuses[run][1]}" for run in ordered if statuses[run][1]
        ] + self.sweep.problems
        if height is None:
            return [Text(visible(text), "bold red") for text in texts]
        if len(texts) > _MOST_ALERTS:
            texts[_MOST_ALERTS - 1 :] = [f"and {len(texts) - _MOST_ALERTS + 1} more, which --once prints"]
        return [_line(text, "bold red") for text in texts]

    def _curves(
        self, ranking: Ranking, found: list[Run], width: int, height: int
    ) -> tuple[list[RenderableType], dict[Run, str]]:
        """Draw as many of the best runs as there are colors, in as many panels as fit."""
        runs = ranking.runs[: len(COLORS)]
        if not any(run.metrics for run in runs):
            return [], {}
        named = named_lines(runs, is_sweep=len(found) > 1)
        has_legend = named[0][1] not in runs  # the lines are ranks, which the table does not list
        height -= has_legend * (len(named) * 13 // width + 1)
        down = max(height // (PANEL_HEIGHT + 2), 1)
        metrics = self.view.metrics(runs, ranking.metric)[: down * most_across(width)]
        chart = chart_of(named, metrics, self.view, bins=width // min(len(metrics), most_across(width)))
        down = chart.grid(most_across(width))[0]
        panels = draw_panels(chart, width, min(height, down * 2 * _TALLEST_PANEL))
        drawn = [run for _, run in named if any(len(run.curve(metric)) for metric in metrics)]
        colors = {run: chart.color(key) for key, run in enumerate(drawn)}
        return [Text(), panels, *[draw_legend(chart)] * has_legend], colors

    def _table(
        self,
        ranking: Ranking,
        runs: list[Run],
        statuses: dict[Run, Status],
        colors: dict[Run, str],
        width: int,
    ) -> Table:
        goal = f"best {visible(ranking.metric or '')}" if ranking.highest is not None else ""
        columns: dict[str, list[Text]] = {
            name: [] for name in ("run", "state", "step", "steps/s", goal, "settings")
        }
        for run, label in zip(runs, labels(ranking.runs), strict=False):
            step, speed = self._progress(run)
            best = ranking.best(run)
            state = _state(run, statuses)
            cells = (
                Text.assemble(("● ", colors[run]) if run in colors else "  ", visible(run.name)),
                Text(state, "red" if run.is_diverged else _STYLES.get(state, "")),
                Text("" if step is None else f"{step:,.10g}"),
                Text("" if speed is None else f"{speed:,.0f}" if speed >= 100 else f"{speed:.3g}"),
                Text(f"{best.value:.6g}" if best else ""),
                Text("" if label == run.name else visible(label), "dim"),
            )
            for column, cell in zip(columns.values(), cells, strict=True):
                column.append(cell)
        return _fitted(columns, width)

    def _progress(self, run: Run) -> tuple[float | None, float | None]:
        """Return a run's last step and its steps a second. A mean has those of its slowest member."""
        if run.members:
            return min(map(self._progress, run.members), key=lambda progress: progress[0] or 0)
        if not isinstance(run, LoggedRun) or run.sheet.column(run.step).dtype.kind == "M":
            return None, None
        placed = run.placed
        last = len(placed.step) - int(np.argmin(placed.is_replaced[::-1]))
        recent = placed.where(
            np.arange(max(last - _RECENT_STEPS * (placed.writer[last - 1].item() + 2), 0), last)
        )
        recent = recent.where(~recent.is_replaced)
        seconds = run.sheet.floats(run.sheet.clock, recent.rows) / 1e6
        points = [pair for pair in zip(seconds.tolist(), recent.step.tolist(), strict=True) if pair[0] > 0]
        step = float(recent.step[-1])
        if not points:  # the rows have no times, so go by when they were seen
            seen = self._seen.setdefault(f"{run.path} {run.name}", deque(maxlen=20))
            if not seen or seen[-1][1] != step:
                seen.append((time.monotonic(), step))
            points = list(seen)[1:]  # the first may have been logged long before
        return step, _speed(points)


def _speed(points: Sequence[tuple[float, float]]) -> float | None:
    """Return the median speed of five stretches of times and steps, so that a pause does not count."""
    marks = points[:: -(len(points) // 6 + 1)]
    speeds = [
        (step - before) / (now - then)
        for (now, step), (then, before) in pairwise(marks)
        if now > then and step > before
    ]
    return median(speeds) if speeds else None


def _state(run: Run, statuses: dict[Run, Status]) -> str:
    states = Counter(statuses[member][0] for member in run.members or [run])
    words = [f"{count} {state}" if run.members else state for state, count in states.items() if state]
    return ", ".join(words + ["diverged"] * run.is_diverged)


def _count(runs: Sequence[Run], statuses: dict[Run, Status]) -> str:
    """Describe runs as in `12 runs: 8 running, 4 finished`."""
    members = [member for run in runs for member in run.members or [run]]
    states = Counter(state for run in members if (state := statuses[run][0]))
    parts = ", ".join(f"{count} {state}" for state, count in states.most_common())
    return f"{len(members)} run{'s' * (len(members) != 1)}{': ' * bool(parts)}{parts}"


def _fitted(columns: dict[str, list[Text]], width: int) -> Table:
    """Make a table of the columns that have a name. If it is too wide, settings and then names are cut."""
    shown = {name: cells for name, cells in columns.items() if name and (name != "settings" or any(cells))}
    widths = {name: max([len(name), *(cell.cell_len for cell in cells)]) for name, cells in shown.items()}
    for name, least in ("settings", 0), ("run", 8):
        if name in widths and (excess := sum(widths.values()) + 2 * (len(widths) - 1) - width) > 0:
            widths[name] = max(widths[name] - excess, least)
            if widths[name] < len(name):
                del widths[name]
    table = Table(box=None, pad_edge=False, header_style="dim")
    for name, own in widths.items():
        is_text = name in ("run", "state", "settings")
        table.add_column(Text(name), width=own, no_wrap=True, justify="left" if is_text else "right")
    for row in zip(*(shown[name] for name in widths), strict=True):
        table.add_row(*(_without_middle(cell, own) for cell, own in zip(row, widths.values(), strict=True)))
    return table


def _without_middle(cell: Text, width: int) -> Text:
    """Shorten a cell in the middle, since names often differ only at their end."""
    return cell if len(cell) <= width else cell[: width // 2] + "…" + cell[len(cell) - (width - 1) // 2 :]


def _line(text: str, style: str) -> Text:
    return Text(visible(text), style, no_wrap=True, overflow="ellipsis")
