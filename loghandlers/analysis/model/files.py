"""Decide which of a folder's files are one run: the shards of its ranks, and the files of its resumes."""

import numpy as np

from loghandlers.analysis.model.arrays import members
from loghandlers.analysis.model.logs import is_timed, name_of
from loghandlers.analysis.model.names import NameIndex, tokens_of
from loghandlers.analysis.model.series import Series, chains, series_of
from loghandlers.analysis.model.sheet import Array, Sheet
from loghandlers.analysis.model.steps import Steps


def in_order_of_steps(sheet: Sheet, steps: Steps) -> Array:
    """Return the rows. If the first file begins in mid-run, order the files by their first steps."""
    log = steps.log[steps.is_progress]
    if not steps.counts or not len(log) or not np.ptp(log) or is_timed(sheet, steps.rows):
        return steps.rows
    series = series_of(log, steps.step[steps.is_progress])
    if series[0].is_from_scratch:
        return steps.rows
    first = np.full(len(sheet.table.logs), np.inf)
    first[[one.code for one in series]] = [one.start.step for one in series]
    return steps.rows[np.argsort(first[steps.log], kind="stable")]


def file_groups(sheet: Sheet, steps: Steps) -> Array | None:
    """Return the run of each row that has the lead, or None if the files are all one run."""
    marked = np.flatnonzero(steps.has_lead & ~np.isnan(steps.step))
    if not len(marked) or not np.ptp(steps.log[marked]):
        return None
    files = sorted((marked[places] for places in members(steps.log[marked])), key=lambda places: places[0])
    firsts = steps.rows[[places[0] for places in files]]
    names = [name_of(sheet, row) for row in firsts]
    if _is_in_names(sheet, "attempt", firsts, names) or (
        steps.rank.max() < 0 and is_timed(sheet, firsts) and _is_in_names(sheet, "pid", firsts, names)
    ):
        return None
    group = np.zeros(len(sheet.table.logs), np.int64)
    group[[steps.log[places[0]] for places in files]] = _shards(steps, files, names)
    if steps.counts:
        series = series_of(group[steps.log[marked]], steps.step[marked])
        index = NameIndex((one.code, names[one.code]) for one in series)

        def named_alike(one: Series, ended: set[int]) -> set[int]:
            return index.closest(names[one.code], ended)

        head = np.arange(len(files))
        head[[one.code for one in series]] = chains(series, named_alike)
        group = head[group]
    return group[steps.log] if np.ptp(group[steps.log[marked]]) else None


def _shards(steps: Steps, files: list[Array], names: list[str]) -> list[int]:
    """For each file, return the file of rank 0 that it is a shard of, or else itself."""
    ranks = [set(np.unique(steps.rank[places]).tolist()) for places in files]
    heads = list(range(len(files)))
    index = NameIndex((file, names[file]) for file in heads if 0 in ranks[file])
    for file, own in enumerate(ranks):
        if min(own) > 0 and (
            free := [head for head in index.closest(names[file]) if own.isdisjoint(ranks[head])]
        ):
            heads[file] = head = min(free, key=lambda head: (abs(head - file), head))
            ranks[head] |= own
    return heads


def _is_in_names(sheet: Sheet, column: str, firsts: Array, names: list[str]) -> bool:
    """Whether the files' names differ only in the value of a column, as those of m.{pid}.csv do."""
    codes, values = sheet.codes(column, firsts)
    if codes.min() < 0 or len(values) < 2:
        return False
    cells = [str(values[code]) for code in codes]
    rest = {tuple(token for token in tokens_of(name) if not token.isdecimal()) for name in names}
    return len(rest) == 1 and all(cell in tokens_of(name) for cell, name in zip(cells, names, strict=True))
