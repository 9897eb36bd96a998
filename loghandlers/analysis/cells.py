"""Give cells their types, a chunk of a column at a time, with Arrow's compute functions."""

from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from loghandlers.analysis.table import Column
from loghandlers.formats.numbers import MISSING_WORDS, NEEDS_PARSE_NUMBER, parse_number

_NON_FINITE = frozenset({"NaN", "Infinity", "-Infinity"})
_BOOLEANS = {"true": True, "false": False}


def typed_text(name: str, text: Any, decimal: str) -> Any:
    """Type some CSV cells of a column. Both arrays have a null for each missing cell."""
    first = next((cell.as_py() for cell in text.drop_null()), None)
    if first is None:
        return pa.nulls(len(text))
    values = _cast_numbers(text, first, decimal)
    if values is None and name.lower() == "time":
        values = _cast_times(text)
    if values is None and _parse(first, decimal) is not first:
        values = _parse_each(text, decimal)
    return text if values is None else values


def typed_json(name: str, cells: list[Any]) -> Any:
    """Type JSON values, of which "" is missing. A string stays text, unless it is non-finite or a `time`."""
    values = None
    if str not in set(map(type, cells)):
        values = _array(cells)
    elif all(cell == "" or cell in _NON_FINITE for cell in cells if type(cell) is str):
        values = _array([(float(cell) if cell else None) if type(cell) is str else cell for cell in cells])
    elif name.lower() == "time":
        values = _cast_times(as_text(cells))
    return as_text(cells) if values is None else values


def as_text(cells: list[Any]) -> Any:
    return pa.array([None if cell == "" else _storable(cell) for cell in cells], pa.string())


def common_type(types: set[Any]) -> Any:
    """Return the type that holds values of all these types, or None if only the cells' text can."""
    known = types - {pa.null()}
    if known <= {pa.int64(), pa.float64()} and len(known) != 1:
        return pa.float64()
    return known.pop() if len(known) == 1 else None


def column_of(chunks: list[tuple[int, Any]]) -> Column:
    """Join chunks that have a common type. Each is the number of its first row, and its cells."""
    common = common_type({cells.type for _, cells in chunks})
    present = [cells.drop_null().cast(common, safe=False) for _, cells in chunks]
    column = pa.chunked_array(present, common).to_pandas()
    if sum(map(bool, map(len, present))) < 2 and common != pa.string():
        column = column.copy()  # it would be a read-only view
    if chunks and chunks[-1][0] + len(chunks[-1][1]) > len(column):
        rows = [
            start + pc.indices_nonzero(cells.is_valid()).to_numpy().astype(np.int64)
            for start, cells in chunks
        ]
        column = column.set_axis(np.concatenate(rows))
    return column


def _cast_numbers(text: Any, first: str, decimal: str) -> Any:
    """Parse a chunk in one call, or return None where Arrow might read a cell unlike `parse_number`."""
    number = parse_number(first, decimal)
    if number is None or (decimal == "," and pc.any(pc.match_substring(text, ".")).as_py()):
        return None
    if decimal == ",":
        text = pc.replace_substring(text, ",", ".")
    values = _cast(text, pa.int64()) if isinstance(number, int) else None
    is_whole = values is not None
    if not is_whole:
        if isinstance(number, int) and pc.all(pc.ascii_is_decimal(pc.ascii_ltrim(text, "+-"))).as_py():
            return None  # such as ids past 64 bits, which a float would round
        if (values := _cast(text, pa.float64())) is None:
            return None
    # Only whole numbers can be ids, and a regular expression is slow, so few cells get to it.
    may_be_padded = pc.less(text, "1") if is_whole else pc.equal(pc.trunc(values), values)
    suspects = text.filter(may_be_padded).unique()
    return None if pc.any(pc.match_substring_regex(suspects, NEEDS_PARSE_NUMBER)).as_py() else values


def _cast_times(text: Any) -> Any:
    zoned = _cast(text, pa.timestamp("us", "UTC"))
    return _cast(text, pa.timestamp("us")) if zoned is None else zoned


def _cast(text: Any, type: Any) -> Any:
    try:
        text[:100].cast(type)  # a cast is slow for each cell that it refuses
        return text.cast(type)
    except pa.ArrowInvalid:
        return None


def _parse_each(text: Any, decimal: str) -> Any:
    encoded = text.dictionary_encode()
    values = _array([_parse(cell, decimal) for cell in encoded.dictionary.to_pylist()])
    return None if values is None else values.take(encoded.indices)


def _parse(cell: str, decimal: str) -> Any:
    word = cell.strip().lower()
    if word in MISSING_WORDS:
        return None
    number = parse_number(cell, decimal)
    return _BOOLEANS.get(word, cell) if number is None else number


def _array(values: list[Any]) -> Any:
    """Make an array of booleans or of numbers. Return None for anything else, or integers past 64 bits."""
    kinds = set(map(type, values)) - {type(None)}
    with suppress(OverflowError):
        if kinds == {int, float}:
            return pa.array([value if value is None else float(value) for value in values])
        if kinds in (set(), {bool}, {int}, {float}):
            return pa.array(values)
    return None


def _storable(cell: Any) -> str:
    text = str(cell)
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()
