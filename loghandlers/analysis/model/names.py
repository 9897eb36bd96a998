"""Tell from their names which files belong together, as a.train.csv and a.val.csv do."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable

_TOKEN = re.compile(r"\d+|[^\W\d_]+")


def tokens_of(name: str) -> tuple[str, ...]:
    """Split a file's name into its words and numbers, without the extension."""
    return tuple(_TOKEN.findall(os.path.splitext(name.removesuffix(".gz"))[0]))


class NameIndex:
    """Finds the groups whose files are named most like a given one."""

    def __init__(self, files: Iterable[tuple[int, str]] = ()) -> None:
        self._starts: dict[tuple[str, ...], set[int]] = defaultdict(set)
        self._ends: dict[tuple[str, ...], set[int]] = defaultdict(set)
        for group, name in files:
            self.add(group, name)

    def add(self, group: int, name: str) -> None:
        tokens = tokens_of(name)
        for count in range(len(tokens) + 1):
            self._starts[tokens[:count]].add(group)
            self._ends[tokens[::-1][:count]].add(group)

    def closest(self, name: str, among: set[int] | None = None) -> set[int]:
        """Return the groups whose names share the longest start with `name`, and of those the longest end."""
        found = self._starts[()] if among is None else among
        for index, tokens in (self._starts, tokens_of(name)), (self._ends, tokens_of(name)[::-1]):
            matches = (found & index.get(tokens[:count], set()) for count in range(len(tokens), 0, -1))
            found = next(filter(None, matches), found)
        return found
