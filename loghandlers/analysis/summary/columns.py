"""Summarize a table's columns with the standard library. Memory does not grow with the number of rows."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import orjson

from loghandlers.analysis.summary.histogram import Histogram
from loghandlers.formats.dates import looks_like_date, parse_dates
from loghandlers.formats.numbers import (
    MISSING_WORDS,
    NEEDS_PARSE_NUMBER,
    TEXT_COLUMNS,
    parse_number,
    parse_quantity,
)
from loghandlers.formats.options import ReadOptions
from loghandlers.reading.columns import read_cells
from loghandlers.reading.tables import table_snapshots
from loghandlers.report import Reporter

_MOST_UNITS = 16  # in one column; hexadecimal ids would make many
_MOST_GROUPS = 1000
_TEXT_KINDS = {str, bool}
_OTHER_JSON = 'rl"[{'  # every JSON value but a number has one of these
_DATE = re.compile(r"\d{4}-")
_MAY_BE_NUMBER = re.compile(r"\s*+(?:[-+.,\d].*|\S{0,8}\s*)")  # or a word such as `nan` or `N/A`


@dataclass
class Range:
    """The numbers of one unit in a column. `low` and `high` are pairs of a size and how to show it."""

    count: int = 0
    nans: int = 0
    low: tuple[float, Any] | None = None
    high: tuple[float, Any] | None = None

    def include(self, size: float, shown: Any) -> None:
        if self.low is None or size < self.low[0]:
            self.low = size, shown
        if self.high is None or size > self.high[0]:
            self.high = size, shown


@dataclass
class ColumnSummary:
    with_median: bool = False
    is_text: bool = False  # as the ids of jobs are, whatever they look like
    count: int = 0  # of the cells that are not empty
    last: Any = None
    _dates: list[str] = field(default_factory=list)  # the earliest and the latest, by either reading
    _blanks: int = 0  # cells such as `N/A`
    _text: list[str] = field(default_factory=list)  # the first and last in alphabetical order
    _ranges: dict[str, Range] = field(default_factory=lambda: {"": Range()})  # by unit
    _histograms: dict[str, Histogram] = field(default_factory=lambda: defaultdict(Histogram))

    def add(self, cells: list[Any], decimal: str) -> None:
        """Add CSV text or JSON values, with "" for a missing one."""
        if not (cells := cells if all(cells) else [cell for cell in cells if cell != ""]):
            return
        self.count += len(cells)
        if self.is_text:
            texts = [*map(str, cells), *self._text]
            self.last, self._text = str(cells[-1]), [min(texts), max(texts)]
            return
        number = parse_number(cells[-1], decimal) if type(cells[-1]) is str else None
        self.last = cells[-1] if number is None else number
        try:
            numbers = _plain_numbers(cells, decimal)
        except TypeError:  # JSON has values other than text
            self._add_numbers([cell for cell in cells if type(cell) not in _TEXT_KINDS])
            numbers, cells = None, [str(cell) for cell in cells if type(cell) in _TEXT_KINDS]
        if numbers is not None:
            self._add_numbers(numbers)
        elif cells:
            self._add_text(cells, decimal)

    @property
    def unit(self) -> str:
        """The unit in which the column is ordered. One other than "" needs half of the cells."""
        unit = max(self._ranges, key=lambda unit: self._ranges[unit].count)
        return unit if 2 * self._ranges[unit].count >= self.count - self._blanks else ""

    @property
    def numbers(self) -> Range:
        return self._ranges[self.unit]

    def extremes(self) -> list[Any]:
        """Return the least and the greatest number or, if there is none, text."""
        numbers = self.numbers
        if self._dates:
            try:
                dates = parse_dates(self._dates)
            except ValueError as reason:
                Reporter().warn_once(f"dates are not ordered: {reason}")
                return [None, None]
            return [
                extreme(dates, key=lambda cell: dates[cell].replace(tzinfo=None)) for extreme in (min, max)
            ]
        return [numbers.low[1], numbers.high[1]] if numbers.low and numbers.high else self._text or [None] * 2

    def median(self) -> float | None:
        histogram = self._histograms.get(self.unit)
        return histogram.percentile(50) if histogram else None

    def _add_numbers(self, numbers: list[Any]) -> None:
        plain = self._ranges[""]
        plain.count += len(numbers)
        try:
            may_have_nans = math.isnan(sum(numbers))
        except OverflowError:  # an integer of hundreds of digits
            may_have_nans = True
        if may_have_nans:
            plain.nans += len(numbers) - len(numbers := [number for number in numbers if number == number])
        for number in (min(numbers), max(numbers)) if numbers else ():
            plain.include(number, number)
        for number in numbers if self.with_median else ():
            if abs(number) < 1e308:
                self._histograms[""].add(number)

    def _add_text(self, cells: list[str], decimal: str) -> None:
        low, high = min(cells), max(cells)
        self._text = [min([low, *self._text]), max([high, *self._text])]
        if _DATE.match(low) and high.startswith(low[:5]):  # then all cells between these are dates too
            return
        if looks_like_date(low) and looks_like_date(high):
            self._add_dates(cells)
            return
        numbers = []
        for cell, count in Counter(filter(_MAY_BE_NUMBER.fullmatch, cells)).items():
            if (number := parse_number(cell, decimal)) is not None:
                numbers += [number] * count
            elif quantity := parse_quantity(cell, decimal):
                self._add_quantity(cell.strip(), *quantity, count)
            elif cell.strip().lower() in MISSING_WORDS:
                self._blanks += count
        self._add_numbers(numbers)

    def _add_dates(self, cells: list[str]) -> None:
        """Keep the extremes of both readings, and a cell that settles which is right once one has come."""
        distinct, kept = {*cells, *self._dates}, []
        for example in "13/01/2026", "01/13/2026":
            with suppress(ValueError):
                dates = parse_dates([example, *distinct])
                ordered = sorted(distinct & dates.keys(), key=lambda cell: dates[cell].replace(tzinfo=None))
                kept += [*ordered[:1], *ordered[-1:], *sorted(ordered, key=lambda cell: dates[cell].day)[-1:]]
        self._dates = kept or list(distinct)[:2]

    def _add_quantity(self, cell: str, size: float, unit: str, count: int) -> None:
        if unit in self._ranges or len(self._ranges) < _MOST_UNITS:
            numbers = self._ranges.setdefault(unit, Range())
            numbers.count += count
            numbers.include(size, cell)
            if self.with_median and math.isfinite(size):
                self._histograms[unit].add(size, count)


def _plain_numbers(cells: list[str], decimal: str) -> list[Any] | None:
    """Parse cells in bulk, or return None unless they are all numbers as JSON writes them."""
    text = ",".join(cells)
    if any(sign in text for sign in _OTHER_JSON) or (decimal == "," and "." in text):
        return None
    if ("e" in text or "E" in text) and re.search(NEEDS_PARSE_NUMBER, text):
        return None
    if decimal == ",":
        text = "\n".join(cells).replace(",", ".").replace("\n", ",")
    try:
        numbers: list[Any] = orjson.loads(f"[{text}]")  # several times faster than `float`
    except orjson.JSONDecodeError:
        return None
    return numbers if len(numbers) == len(cells) else None


def summarize_columns(
    logs: Sequence[str], by: str | None, options: ReadOptions, advance: Callable[[int], object]
) -> dict[str, dict[str, ColumnSummary]]:
    """Return the summaries by column, and then by the value of `by`, which is "" where there is none."""
    summaries: dict[str, dict[str, ColumnSummary]] = defaultdict(dict)
    for cells in read_cells(table_snapshots(logs), options, {}):
        count, columns = cells.columns()
        for value, some in [("", columns)] if by is None else _grouped(columns, by, count):
            for name, column in some.items():
                if value not in summaries[name]:
                    summaries[name][value] = ColumnSummary(by is not None, name in TEXT_COLUMNS)
                summaries[name][value].add(column, cells.page.decimal)
        if by in summaries and len(summaries[by]) > _MOST_GROUPS:
            raise ValueError(f"{by!r} has over {_MOST_GROUPS:,} values; group by a column such as rank")
        advance(count)
    return dict(summaries)


def _grouped(
    columns: dict[str, list[Any]], by: str, count: int
) -> Iterator[tuple[str, dict[str, list[Any]]]]:
    places = defaultdict(list)
    for place, value in enumerate(columns.get(by, [""] * count)):
        places[str(value)].append(place)
    for value, some in places.items():
        yield value, {name: [column[place] for place in some] for name, column in columns.items()}
