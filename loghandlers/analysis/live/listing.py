"""The table of `watch`, with a line for each run."""

from collections.abc import Sequence
from typing import NamedTuple

from rich.table import Table
from rich.text import Text

from loghandlers.analysis.live.speed import Pace
from loghandlers.report import visible

_STYLES = {"diverged": "red", "failed": "red", "killed": "red", "running": "green", "unknown": "yellow"}
_LEAST_WIDTHS = {"settings": 0, "run": 8}  # of the columns that give way in a narrow window, in that order


class RunLine(NamedTuple):
    name: str
    color: str | None  # of its curves
    state: str
    pace: Pace
    best: float | None
    settings: str


def draw_listing(lines: Sequence[RunLine], goal: str | None, width: int) -> Table:
    """Lay out the lines. `goal` is the metric of their best values."""
    columns = {
        "run": [
            Text.assemble(("● ", line.color) if line.color else "  ", visible(line.name)) for line in lines
        ],
        "state": [Text(line.state, _style_of(line.state)) for line in lines],
        "step": [_number(line.pace.step, ",.12g") for line in lines],
        "steps/s": [
            _number(speed := line.pace.per_second, ",.0f" if (speed or 0) >= 100 else ".3g") for line in lines
        ],
    }
    if goal:
        columns[f"best {visible(goal)}"] = [_number(line.best, ".6g") for line in lines]
    if any(line.settings for line in lines):
        columns["settings"] = [Text(visible(line.settings), "dim") for line in lines]

    widths = _widths(columns, width)
    table = Table(box=None, pad_edge=False, header_style="dim")
    for name, own in widths.items():
        is_text = name in ("run", "state", "settings")
        table.add_column(Text(name), width=own, no_wrap=True, justify="left" if is_text else "right")
    columns["run"] = [_without_middle(cell, widths["run"]) for cell in columns["run"]]
    for row in zip(*(columns[name] for name in widths), strict=True):
        table.add_row(*row)
    return table


def _number(value: float | None, spec: str) -> Text:
    return Text("" if value is None else format(value, spec))


def _style_of(state: str) -> str:
    return next((style for word, style in _STYLES.items() if word in state), "")


def _widths(columns: dict[str, list[Text]], width: int) -> dict[str, int]:
    """Return the width of each column that is shown."""
    widths = {name: max([len(name), *(cell.cell_len for cell in cells)]) for name, cells in columns.items()}
    for name, least in _LEAST_WIDTHS.items():
        excess = sum(widths.values()) + 2 * (len(widths) - 1) - width
        if name in widths and excess > 0:
            widths[name] = max(widths[name] - excess, least)
            if widths[name] < len(name):
                del widths[name]
    return widths


def _without_middle(cell: Text, width: int) -> Text:
    """Shorten a cell in the middle, since names often differ only at their end."""
    return cell if len(cell) <= width else cell[: width // 2] + "…" + cell[len(cell) - (width - 1) // 2 :]
