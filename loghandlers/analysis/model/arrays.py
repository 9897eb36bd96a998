"""Operations on rows in groups. They use NumPy, since pandas takes a millisecond a call on a small run."""

import numpy as np
import pandas as pd

from loghandlers.analysis.model.sheet import Array


def by_group(groups: Array) -> Array:
    """Return the order that puts each group's items together, and keeps them in sequence."""
    is_small = not len(groups) or (groups.min() >= -1 and groups.max() < 2**15)
    return np.argsort(groups.astype(np.int16) if is_small else groups, kind="stable")  # a radix sort


def members(groups: Array) -> list[Array]:
    """Return the places of each group's items, in the order of the groups' numbers."""
    order = by_group(groups)
    return np.split(order, np.flatnonzero(changes(groups[order]))[1:]) if len(order) else []


def changes(*arrays: Array) -> Array:
    """Mark the first item, and each that differs from the one before it in some array."""
    marks = np.zeros(len(arrays[0]), bool)
    marks[:1] = True
    for array in arrays:
        marks[1:] |= array[1:] != array[:-1]
    return marks


def combined(*arrays: Array) -> Array:
    """Number the distinct combinations of values, in the order in which they first appear."""
    codes = np.zeros(len(arrays[0]), np.int64)
    for array in arrays:
        own, values = pd.factorize(array, use_na_sentinel=False)
        codes = pd.factorize(codes * len(values) + own)[0]
    return codes


def latest(marked: Array, groups: Array) -> Array:
    """For each item, return the place of the last marked one of its group up to itself, or -1."""
    order = by_group(groups)
    found = np.maximum.accumulate(np.where(marked[order], np.arange(len(order)), -1))
    places = np.empty(len(order), np.int64)
    places[order] = np.where((found >= 0) & (groups[order][found] == groups[order]), order[found], -1)
    return places


def following(marked: Array, groups: Array) -> Array:
    """For each item, return the place of the first marked one of its group from itself on, or -1."""
    places = latest(marked[::-1], groups[::-1])[::-1]
    return np.where(places < 0, -1, len(places) - 1 - places)


def moves(values: Array, groups: Array) -> Array:
    """Subtract from each value the one before it in its group. A group's first gives NaN."""
    order = by_group(groups)
    differences = np.empty(len(order))
    differences[order] = np.where(changes(groups[order]), np.nan, np.diff(values[order], prepend=np.nan))
    return differences


def stride(steps: Array) -> float:
    """Return the usual distance between steps, or 0 if they never advance."""
    forward = np.diff(steps[:1000])
    forward = np.sort(forward[forward > 0])
    return float(forward[(len(forward) - 1) // 2]) if len(forward) else 0.0
