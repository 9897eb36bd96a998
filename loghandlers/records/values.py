"""Convert any value to plain data: numbers, text, bools, None, and lists and dicts of them."""

import datetime as dt
import enum
import json
import math
import numbers
import os
import sys
from collections.abc import Mapping, Sequence, Set
from contextlib import suppress
from typing import Any, NamedTuple, Protocol

from pythonjsonlogger import defaults

from loghandlers.errors import MAX_ARRAY_ELEMENTS, MAX_COLUMNS, MAX_DEPTH, MAX_RECORD_BYTES, RecordRefused
from loghandlers.formats.jsontext import dumps, name_of_non_finite
from loghandlers.records import arrays
from loghandlers.records.models import fields_of
from loghandlers.report import Reporter

SCALARS = frozenset({int, float, str, bool, type(None)})
_SMALL = SCALARS - {str}
_TEXT = frozenset({str})

# orjson reserves 256 bytes for each item of a list, and crashes the program if it cannot get them.
_MOST_VALUES = 2_000_000

TOO_LARGE = "it is larger than 16 MiB"

Row = dict[str, Any]


class Refusal(NamedTuple):
    """Replaces a row that is past a limit. The log call must not raise, so a handler drops and counts it."""

    reason: str


class FailedValue(NamedTuple):
    """Replaces a value that its mapping failed to compute, such as OmegaConf's `???`."""

    error: Exception


class Rules(Protocol):
    """What a converter needs of `secrets.Secrets`."""

    excludes_keys: bool

    def excludes(self, name: str) -> bool: ...
    def mask(self, text: str) -> str: ...


def are_scalars(row: Row) -> bool:
    for value in row.values():  # noqa: SIM110 (each log call comes here, and `all` is slow)
        if type(value) not in SCALARS:
            return False
    return True


def plain_row(row: Row, reporter: Reporter, converter: "type[Converter] | None" = None) -> Row:
    """Return the row as plain data: the very same dict if it holds only scalars. May raise RecordRefused."""
    size = 0
    for value in row.values():
        if type(value) not in _SMALL:
            if type(value) is not str:
                return _row_with_objects(row, reporter, converter or Converter)
            size += len(value)
    if size > MAX_RECORD_BYTES or len(row) > MAX_COLUMNS:  # before encoding: orjson crashes without memory
        refuse_too_many_keys(row)
        raise RecordRefused(TOO_LARGE)
    return row


def _row_with_objects(row: Row, reporter: Reporter, converter: "type[Converter]") -> Row:
    """Convert a row. Most hold no objects but NumPy scalars and tensors of one element, which is faster."""
    plain, size = row.copy(), 0
    for key, value in row.items():
        kind: type = type(value)
        if kind is str:
            size += len(value)
        elif kind not in _SMALL:
            read = arrays.number_reader(kind)
            plain[key] = number = read(value) if read else None
            if number is None:
                return converter(reporter).row(row)
    return plain if size <= MAX_RECORD_BYTES and len(row) <= MAX_COLUMNS else plain_row(plain, reporter)


def refuse_too_many_keys(row: Row) -> None:
    if len(row) > MAX_COLUMNS:
        raise RecordRefused(f"it has more than {MAX_COLUMNS:,} keys")


def refuse_long_keys(row: Row) -> Row:
    if sum(map(len, row)) > MAX_RECORD_BYTES:
        raise RecordRefused(TOO_LARGE)
    return row


def text_keys(mapping: Mapping[Any, Any]) -> Row:
    """Copy a mapping into a dict whose keys are text."""
    if type(mapping) is dict and _TEXT.issuperset(map(type, mapping)):
        return mapping.copy()
    try:
        return {key if type(key) is str else _key(key): value for key, value in mapping.items()}
    except Exception:
        return {_key(key): _value_in(mapping, key) for key in mapping}


def _value_in(mapping: Mapping[Any, Any], key: object) -> Any:
    try:
        return mapping[key]
    except Exception as error:
        return FailedValue(error)


def _key(key: object) -> str:
    key = key.value if isinstance(key, enum.Enum) else key
    try:
        return str.__str__(key if isinstance(key, str) else str(key))
    except Exception:
        return f"<{type(key).__name__}>"


class Converter:
    """Converts one row, drops its excluded keys and masks its text. It refuses a row that is past a limit.

    This is the only code that walks through logged objects. Its methods take the `name` of the value at hand,
    which is its path if there are rules, and else the row's key that it is under.
    """

    _unchanged = _SMALL

    def __init__(self, reporter: Reporter, rules: Rules | None = None) -> None:
        self._reporter = reporter
        self._rules = rules
        self._size = 0  # a lower bound on the record's bytes
        self._values = 0  # the keys and items of all containers
        self._changes = 0  # the keys that were dropped, texts that were masked, and values that failed
        self._open: set[int] = set()  # ids of the containers being converted
        # For each container that is done: itself, its result, and what it added to the three counts.
        self._converted: dict[tuple[int, str, int], tuple[object, Any, int, int, int]] = {}

    def row(self, row: Row) -> Row:
        plain = self._mapping("", row, 1)
        refuse_too_many_keys(plain)
        return plain

    def value(self, name: str, value: object, depth: int = 0) -> Any:
        """Convert one value. If that fails, warn and return None."""
        try:
            return self._convert(name, value, depth)
        except RecordRefused:
            raise
        except Exception as error:
            self._changes += 1
            is_explained = isinstance(error, arrays.NotConverted)
            why = error if is_explained else f"that raised {type(error).__name__}; log a plain value"
            self._reporter.warn_once(
                f"a {type(value).__name__} under {name!r} could not be converted, and is written as missing: "
                f"{why}",
                cause=("conversion", name),
            )
            return None

    def _convert(self, name: str, value: Any, depth: int) -> Any:
        kind = type(value)
        if kind is str:
            self._grow(len(value))
            return self._text(name, value, depth, self._rules) if self._rules else value
        if kind in SCALARS:
            return self._scalar(value)
        if kind is dict or kind is list:
            return self._container(name, value, value, depth)
        if isinstance(value, Refusal):
            raise RecordRefused(value.reason)
        if isinstance(value, FailedValue):
            raise value.error
        if arrays.is_array(value) and not isinstance(value, type | Mapping):
            return self._array(name, value, depth)
        return self._object(name, value, depth)

    def _scalar(self, value: Any) -> Any:
        return value

    def _text(self, name: str, text: str, depth: int, rules: Rules) -> str:
        """Mask text. If it is a JSON object, as the adapters' hyperparameters are, also drop its keys."""
        if rules.excludes_keys and text.startswith('{"'):
            with suppress(ValueError, RecursionError):
                changes, fields = self._changes, self._convert(name, json.loads(text), depth)
                text = text if self._changes == changes else dumps(fields)
        return self._masked(text, rules)

    def _masked(self, text: str, rules: Rules) -> str:
        masked = rules.mask(text)
        self._changes += masked != text
        return masked

    def _object(self, name: str, value: Any, depth: int) -> Any:
        if isinstance(value, enum.Enum):
            return self._convert(name, value.value, depth)
        if isinstance(value, str | bytes | bytearray):
            if len(value) > MAX_RECORD_BYTES:  # before it is copied
                raise RecordRefused(TOO_LARGE)
            if self._rules and not isinstance(value, str):  # no pattern would match its Base64
                text = self._masked(value.decode(errors="surrogateescape"), self._rules)
                value = text.encode(errors="surrogateescape")
            return self._leaf(name, value, depth)
        if isinstance(value, Mapping):
            return self._container(name, value, value, depth)
        if isinstance(fields := fields_of(value), dict):
            return self._container(name, value, fields, depth)
        if fields is not None:
            return self._convert(name, fields, depth)
        if isinstance(value, Sequence | Set):
            return self._container(name, value, value, depth)
        return self._leaf(name, value, depth)

    def _leaf(self, name: str, value: Any, depth: int) -> Any:
        """Convert an object that has no parts."""
        if hasattr(type(value), "compute") and hasattr(type(value), "update"):  # which may be a collective
            raise arrays.NotConverted("it is a metric; log the result of its `compute()`")
        return self._convert(name, _as_scalar(value), depth)

    def _container(self, name: str, original: object, items: Any, depth: int) -> Any:
        if id(original) in self._open:
            raise RecursionError("it contains itself")
        if depth >= MAX_DEPTH + 1:
            raise RecordRefused(f"it is nested more than {MAX_DEPTH} levels deep")
        if done := self._converted.get((id(original), name, depth)):  # repeats would take exponential time
            self._grow(done[2], done[3])
            self._changes += done[4]
            return done[1]
        size, values, changes = self._size, self._values, self._changes
        is_mapping = isinstance(items, Mapping)
        self._grow(2 * len(items) + 1, len(items) * (2 if is_mapping else 1))
        self._open.add(id(original))
        result: Row | list[Any]
        try:
            if is_mapping:
                result = self._mapping(name, text_keys(items), depth + 1)
            else:
                result = self._sequence(name, items, depth + 1)
        finally:
            self._open.discard(id(original))
        added = self._size - size, self._values - values, self._changes - changes
        self._converted[id(original), name, depth] = original, result, *added
        return result

    def _mapping(self, name: str, items: Row, depth: int) -> Row:
        self._grow(sum(map(len, items)))
        same, convert, rules = self._unchanged, self.value, self._rules
        if rules is None:
            return {
                key: item if type(item) in same else convert(name or key, item, depth)
                for key, item in items.items()
            }
        kept = {}
        for key, item in items.items():
            path, changes = f"{name}.{key}" if name else key, self._changes
            if rules.excludes(path):
                self._changes += 1
                continue
            if type(item) not in same:
                item = convert(path, item, depth)
            is_emptied = self._changes > changes and type(item) is dict and not item
            if not is_emptied:
                kept[self._masked(key, rules)] = item
        return kept

    def _sequence(self, name: str, items: Any, depth: int) -> list[Any]:
        same, convert = self._unchanged, self.value
        values = [item if type(item) in same else convert(name, item, depth) for item in items]
        if isinstance(items, Set):  # the same order in every process
            values.sort(key=lambda value: (0, value) if isinstance(value, int | float) else (1, repr(value)))
        return values

    def _array(self, name: str, array: Any, depth: int) -> Any:
        kind: type = type(array)
        if (read := arrays.number_reader(kind)) and (number := read(array)) is not None:
            return self._scalar(number)
        if (summary := arrays.summary_if_large(array)) is None:
            return self._convert(name, arrays.elements_of(array), depth)
        self._reporter.warn_once(
            f"the array under {name!r} has over {MAX_ARRAY_ELEMENTS:,} elements, so only its shape and "
            "type are written; log a summary of it",
            cause="large array",
        )
        return summary

    def _grow(self, size: int, values: int = 0) -> None:
        self._size += size
        self._values += values
        if self._size > MAX_RECORD_BYTES:
            raise RecordRefused(TOO_LARGE)
        if self._values > _MOST_VALUES:
            raise RecordRefused(
                f"it has over {_MOST_VALUES:,} values, the most that a record of 16 MiB may hold"
            )


class EarlyConverter(Converter):
    """Converts within a log call, so that a queue can carry the row. Bytes wait for a handler's `redact`."""

    def _leaf(self, name: str, value: Any, depth: int) -> Any:
        return bytes(value) if isinstance(value, bytes | bytearray) else super()._leaf(name, value, depth)


class JSONConverter(Converter):
    """Converts for a formatter's serializer. `keep_objects` leaves all but numbers and arrays to it."""

    _unchanged = _SMALL - {float}

    def __init__(self, reporter: Reporter, *, keep_objects: bool) -> None:
        super().__init__(reporter)
        self._keep_objects = keep_objects

    def _scalar(self, value: Any) -> Any:
        return name_of_non_finite(value) if type(value) is float and not math.isfinite(value) else value

    def _object(self, name: str, value: Any, depth: int) -> Any:
        if self._keep_objects and not isinstance(value, dict | list | tuple):
            return value
        return super()._object(name, value, depth)


def _as_scalar(value: object) -> int | float | str | None:
    if type(value).__name__ in ("NAType", "NaTType"):  # pandas' missing values
        return None
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, getattr(sys.modules.get("decimal"), "Decimal", ())):  # imported by whoever has one
        return _decimal(value)
    if isinstance(value, numbers.Real):
        return int(value) if isinstance(value, numbers.Integral) else float(value)
    if isinstance(value, dt.date | dt.time):
        return str.__str__(value.isoformat())
    if isinstance(value, dt.timedelta):
        return value.total_seconds()
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, bytes | bytearray):
        return defaults.bytes_default(value)
    if isinstance(value, BaseException):
        return defaults.exception_default(value)
    return str.__str__(str(value))


def _decimal(value: Any) -> float | str:
    """Return a decimal as a float, or as text if a float would lose digits."""
    number = float(value)
    return number if not value.is_finite() or type(value)(repr(number)) == value else str(value)
