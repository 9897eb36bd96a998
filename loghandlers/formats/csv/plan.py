"""Spell many rows of one shape: the same keys, in the same order, with values of the same types."""

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

from loghandlers.formats.csv.cells import Speller

Plan = Callable[[list[Any]], str]  # from a row's values, which it may overwrite, to its line


def general_plan(speller: Speller, places: Sequence[int | None]) -> Plan:
    return lambda values: speller.line(places, map(speller.cell, values))


def fast_plan(speller: Speller, places: Sequence[int | None], types: Sequence[type]) -> Plan:
    """Fills in one template, and looks only at the values that `%s` might spell wrongly."""
    delimiter, decimal = speller.dialect.delimiter, speller.dialect.decimal
    plain_types = (int, bool, float) if decimal == "." else (int, bool)
    by_place = {place: index for index, place in enumerate(places) if place is not None}
    order = [by_place[place] for place in sorted(by_place)]
    may_be_blank = not any(types[index] in (int, bool, float) for index in order)
    if may_be_blank or delimiter.isalnum() or delimiter in "+-.%":
        return general_plan(speller, places)

    slots = [speller.missing.replace("%", "%%")] * speller.width
    for place in by_place:
        slots[place] = "%s"
    template = delimiter.join(slots) + speller.dialect.terminator
    arrange: Callable[[list[Any]], tuple[Any, ...]] = itemgetter(*order)
    texts = [index for index in order if types[index] is str]
    others = [index for index in order if types[index] not in (str, *plain_types)]
    is_plain, spell = speller.is_plain, speller.cell

    def plan(values: list[Any]) -> str:
        for index in texts:
            text = values[index]
            if not (text.isalnum() or is_plain(text)):
                values[index] = spell(text)
        for index in others:
            values[index] = spell(values[index])
        return template % arrange(values)

    return plan
