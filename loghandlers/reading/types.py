"""Apply the `types` of `read_rows`."""

import math
import numbers
from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal
from enum import Enum
from typing import Any

from loghandlers.errors import LogFileError
from loghandlers.formats.csv import Rows
from loghandlers.formats.numbers import MISSING_WORDS, expect_number, expected_form
from loghandlers.reading.pages import Page, Row

Converter = Callable[[Any], Any]

_BOOLS = {"true": True, "1": True, "false": False, "0": False}


def typed_rows(page: Page, types: Mapping[str, Converter]) -> Iterator[Row]:
    decimal, missing = page.decimal, page.missing
    if isinstance(page.records, Rows):
        _refuse_near_misses(page, page.records.names, types)
    for index, row in page.dicts():
        for name, converter in types.items():
            if name in row:
                try:
                    row[name] = _convert(row[name], converter, missing, decimal)
                except (ValueError, TypeError, ArithmeticError) as error:
                    raise page.error(_refusal(name, row[name], error), index) from error
        yield row


def typed_columns(
    page: Page, columns: Mapping[str, list[Any]], types: Mapping[str, Converter]
) -> dict[str, list[Any]]:
    """Convert those of a page's columns that `types` names. A missing cell is "", and becomes None."""
    decimal = page.decimal
    if isinstance(page.records, Rows):
        _refuse_near_misses(page, list(columns), types)
    typed: dict[str, list[Any]] = {name: [] for name in types if name in columns}
    for name, values in typed.items():
        for cell in columns[name]:
            try:
                values.append(_convert(cell, types[name], "", decimal))
            except (ValueError, TypeError, ArithmeticError) as error:
                index, _ = list(page.dicts())[len(values)]
                raise page.error(_refusal(name, cell, error), index) from error
    return typed


def check_types(types: Mapping[str, Converter] | None) -> None:
    for column, converter in (types or {}).items():
        if not callable(converter):
            raise TypeError(f"types[{column!r}] must be a converter, such as float, not {converter!r}")


def _refusal(name: str, cell: Any, error: Exception) -> str:
    return f"column {name!r} holds {cell!r:.60}, which its type refuses: {error!s:.200}"


def _convert(cell: Any, converter: Converter, missing: str, decimal: str) -> Any:
    """Convert CSV text or a JSON value. A type such as `float` gets its number in Python's spelling."""
    if cell is None or cell in ("", missing):
        return None
    if type(cell) is converter:
        return cell
    if decimal == "." and type(cell) is str and converter in (int, float):  # the usual case, and much faster
        try:
            if abs(value := converter(cell)) < math.inf:
                return value
        except ValueError:
            pass
    return (
        _to_number(str(cell).strip(), converter, decimal) if _is_number_type(converter) else converter(cell)
    )


def _to_number(text: str, converter: Converter, decimal: str) -> Any:
    if text.lower() in MISSING_WORDS:
        return None
    if converter is bool:  # bool("False") is True
        if text.lower() not in _BOOLS:
            raise ValueError("it is neither true nor false")
        return _BOOLS[text.lower()]
    if (number := expected_form(text, decimal)) is None or expect_number(number) is None:
        raise ValueError("it is not a number")
    if _is_number_type(converter, numbers.Integral):
        exact = Decimal(number)  # pandas saves 7 as 7.0 in a column with gaps
        if not exact.is_finite() or exact != int(exact):
            raise ValueError("it is not a whole number")
        return converter(int(exact))
    return converter(number)


def _is_number_type(converter: Converter, kind: type = numbers.Number) -> bool:
    return isinstance(converter, type) and issubclass(converter, kind) and not issubclass(converter, Enum)


def _refuse_near_misses(page: Page, names: list[str], types: Mapping[str, Converter]) -> None:
    untyped = {name.casefold(): name for name in names if name not in types}
    for wanted in types.keys() - names:
        if twin := untyped.get(wanted.casefold()):
            cause = f"`types` has {wanted!r}, but the column is {twin!r}; use the same letter case"
            raise LogFileError(cause, page.path)
