"""Apply the options `exclude` and `redact`.

A handler applies them twice. Before its formatter runs, `in_record` gives it a copy of the record without the
secrets. Afterwards `plain_row` or `in_output` cleans the result, since a formatter may add fields and text.
All three leave the walk through a value to `values.Converter`.
"""

import fnmatch
import json
import logging
import re
from collections.abc import Iterable, Mapping
from typing import Any

from loghandlers.errors import RecordRefused
from loghandlers.formats.jsontext import dumps
from loghandlers.records.arrays import may_hold_structures
from loghandlers.records.rows import STANDARD, TRACE_EVENT, is_field, message_of, shallow_copy
from loghandlers.records.values import SCALARS, Converter, Refusal, Row, plain_row
from loghandlers.report import Reporter

MASK = "***"

_MOST_CACHED_NAMES = 4096


class Secrets:
    """The keys to leave out, and the patterns to mask in text.

    A key's name is its path, such as `hub.token`. It is excluded if it ends in one of the given names, in any
    case. `*` stands for any text.
    """

    def __init__(self, exclude: Iterable[str] = (), redact: Iterable[re.Pattern[str]] = ()) -> None:
        names = list(exclude)
        self._paths = _compile([*names, *(f"*.{name}" for name in names)])
        self._last_keys = _compile([name.removesuffix(".*").rpartition(".")[2] for name in names])
        self._patterns = tuple(redact)
        self._verdicts: dict[str, bool] = {}
        self.excludes_keys = bool(names)
        self.is_empty = not (names or self._patterns)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_verdicts": {}}

    def excludes(self, name: str) -> bool:
        verdict = self._verdicts.get(name)
        if verdict is None:
            if len(self._verdicts) >= _MOST_CACHED_NAMES:
                self._verdicts.clear()
            verdict = self._verdicts[name] = bool(self._paths and self._paths.match(name))
        return verdict

    def may_exclude(self, key: str) -> bool:
        """Tell whether a key is excluded under some path."""
        return bool(self._last_keys and self._last_keys.match(key.rpartition(".")[2]))

    def mask(self, text: str) -> str:
        for pattern in self._patterns:
            text = pattern.sub(MASK, text)
        return text

    def plain_row(self, row: Row, reporter: Reporter) -> Row:
        """Return the row as plain data without secrets. May raise RecordRefused."""
        if self.is_empty or self._is_plainly_safe(row):
            return plain_row(row, reporter)
        return Converter(reporter, self).row(row)

    def in_objects(self, value: Any, reporter: Reporter) -> Any:
        """Return the value without secrets. Parts that hold none stay the objects that they are."""
        return value if self.is_empty else _Pruner(reporter, self).value("", value)

    def in_record(self, record: logging.LogRecord, reporter: Reporter) -> logging.LogRecord:
        """Return a copy of the record without secrets in its message, arguments and fields."""
        clone: logging.LogRecord = shallow_copy(record)
        attributes = clone.__dict__
        fields = {key: attributes[key] for key in attributes.keys() - STANDARD if is_field(key)}
        if not self._is_plainly_safe(fields):
            for key, value in fields.items():
                attributes[key] = kept = self._in_field(str(key), value, reporter)
                if type(kept) is dict and not kept and value:  # all its keys are excluded
                    del attributes[key]
        if isinstance(record.msg, Mapping):
            clone.msg = self.in_objects(record.msg, reporter)
        elif not isinstance(record.msg, str):
            pruned = _MessagePruner(reporter, self).value("", record.msg)
            clone.msg = pruned if pruned is record.msg else str(pruned)
        if record.args and (args := _MessagePruner(reporter, self).value("", record.args)) is not record.args:
            clone.args = _Arguments(args, record.args, self) if isinstance(args, dict) else tuple(args)
        message = message_of(clone)
        if (masked := _Pruner(reporter, self).value("", message)) is not message:
            clone.msg, clone.args = masked, ()
        if "message" in attributes:  # another handler's formatter has left it
            clone.message = masked
        return clone

    def in_output(self, text: str, reporter: Reporter) -> str:
        """Return a formatter's text without secrets. If it ends in a JSON object, that stays valid JSON."""
        prefix, brace, rest = text.partition("{")
        try:
            fields = json.loads(brace + rest)
        except (ValueError, RecursionError):
            return self.mask(text)
        pruned = self.in_objects(fields, reporter)
        return self.mask(prefix) + (brace + rest if pruned is fields else dumps(pruned))

    def _in_field(self, key: str, value: object, reporter: Reporter) -> Any:
        if key == TRACE_EVENT and isinstance(value, Mapping):  # `exclude=["ts"]` must not move an event
            return {part: self.in_objects(item, reporter) for part, item in value.items()}
        if self.excludes(key):
            return MASK  # the attribute stays, since a format string may name it
        try:
            return _Pruner(reporter, self).value(key, value)
        except RecordRefused as reason:
            return Refusal(str(reason))  # which drops the record only if the field is to be written

    def _is_plainly_safe(self, row: Row) -> bool:
        """Tell at little cost that a row holds only scalars, and none that is to be dropped or searched."""
        if self._patterns:
            return False
        for key, value in row.items():
            kind = type(value)
            if self._verdicts.get(key) is not False or kind not in SCALARS:
                return False
            if kind is str and value.startswith("{"):
                return False
        return True


class _Pruner(Converter):
    """Converts only the structures that hold a secret, so that a formatter gets the others as logged."""

    def value(self, name: str, value: object, depth: int = 0) -> Any:
        changes = self._changes
        converted = super().value(name, value, depth)
        return value if self._changes == changes else converted

    def _array(self, name: str, array: Any, depth: int) -> Any:
        return super()._array(name, array, depth) if may_hold_structures(array) else array

    def _object(self, name: str, value: Any, depth: int) -> Any:
        return value if type(value) is range else super()._object(name, value, depth)

    def _leaf(self, name: str, value: Any, depth: int) -> Any:
        return value


class _MessagePruner(_Pruner):
    """Prunes what becomes text. An object's own `repr` may hide more values, and those stay hidden."""

    def value(self, name: str, value: object, depth: int = 0) -> Any:
        pruned = super().value(name, value, depth)
        if pruned is value or type(value) in (dict, list, tuple, str):
            return pruned
        return _as_shown(pruned, (str(value), repr(value)))


class _Arguments(dict[str, Any]):
    """A log call's mapping argument, from which keys were removed that the message may name."""

    def __init__(self, kept: Row, original: Any, secrets: Secrets) -> None:
        super().__init__(kept)
        self._original, self._secrets = original, secrets

    def __missing__(self, key: str) -> Any:
        was_removed = key in self._original or self._secrets.excludes(key)
        return MASK if was_removed else self._original[key]  # gunicorn's has a value for every key

    def __bool__(self) -> bool:
        return True  # or `getMessage` would leave the message unformatted


def _as_shown(value: Any, texts: tuple[str, str]) -> Any:
    """Mask each part of a pruned object that one of the original's texts does not show."""
    if type(value) is dict:
        return {key: _as_shown(item, texts) for key, item in value.items()}
    if type(value) is list:
        return [_as_shown(item, texts) for item in value]
    shown = repr(value).strip("'")
    return value if MASK in shown or all(shown in text for text in texts) else MASK


def _compile(names: list[str]) -> re.Pattern[str] | None:
    """Compile names into one pattern. Only `*` is a wildcard, since keys such as `acc[0]` are common."""
    choices = [fnmatch.translate(re.sub(r"[\[?]", r"[\g<0>]", name)) for name in names]
    return re.compile("|".join(choices), re.IGNORECASE) if choices else None
