"""Decide which series of steps begin a run, and which continue another."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from loghandlers.analysis.model.arrays import combined, members, moves
from loghandlers.analysis.model.sheet import Array
from loghandlers.analysis.model.steps import Start


class Series(NamedTuple):
    """The rows that share a value of some column, or a file."""

    code: int
    first_row: int  # places among the rows
    last_row: int
    start: Start
    last_step: float
    is_from_scratch: bool


def series_of(codes: Array, step: Array) -> list[Series]:
    """Describe the rows of each code, in the order in which they begin."""
    groups = sorted(members(codes), key=lambda places: places[0])
    starts = [Start.of(np.sort(step[places])) for places in groups]
    origin = min(starts, key=lambda start: (start.step, not start.gap))
    firsts = {start.step for start in starts if start.is_from_scratch(origin)}
    is_table_of_results = not any(start.gap for start in starts)
    return [
        Series(
            codes[places[0]],
            places[0],
            places[-1],
            start,
            step[places].max(),
            start.is_from_scratch(origin) if start.gap else start.step in firsts or is_table_of_results,
        )
        for places, start in zip(groups, starts, strict=True)
    ]


def chains(series: list[Series], narrow: Callable[[Series, set[int]], set[int]] | None = None) -> list[int]:
    """Return the code of each series' run. One that begins in mid-run continues a run that has ended.

    Of several, that is the last to end among those that came near its first step. `narrow` may choose first.
    """
    heads, tails = [], dict[int, Series]()
    for one in series:
        head = one.code
        if not one.is_from_scratch:
            ended = {code for code, tail in tails.items() if tail.last_row < one.first_row}
            near = one.start.step - max(one.start.gap, 1)
            merits = [
                (tails[code].last_step >= near, tails[code].last_row, code)
                for code in (narrow(one, ended) if narrow else ended)
            ]
            head = max(merits)[-1] if merits else head
        heads.append(head)
        tails[head] = one
    return heads


def clashes(step: Array, writer: Array) -> int:
    """Count the rows whose writer has logged their step before, or has just logged a later one."""
    repeats = len(step) - int(combined(writer, step).max(initial=-1)) - 1
    return repeats + int((moves(step, writer) < 0).sum())


def even_moves(step: Array, writer: Array) -> int:
    """Count the times that a writer's step advances by as much as it did the time before."""
    move = moves(step, writer)
    advances = (move != 0) & ~np.isnan(move)
    return int(((moves(move[advances], writer[advances]) == 0) & (move[advances] > 0)).sum())
