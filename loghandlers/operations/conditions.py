"""The conditions of `--where`, such as `rc!=0` or `step>1000`."""

import operator
import re
from collections.abc import Mapping

from loghandlers.formats.jsontext import dumps
from loghandlers.formats.numbers import MISSING_WORDS, TEXT_COLUMNS, expect_number, parse_number

_OPERATORS = {
    "!=": operator.ne,
    "==": operator.eq,
    "<=": operator.le,
    ">=": operator.ge,
    "=": operator.eq,
    "<": operator.lt,
    ">": operator.gt,
}
_CONDITION = re.compile(rf"(.+?)({'|'.join(_OPERATORS)})(.*)", re.DOTALL)
_QUOTED = re.compile(r"(['\"])(.*)\1", re.DOTALL)
_SECOND_COMPARISON = re.compile(r"^[=<>!]|(\s(and|or)\s|&|\|).*[=<>]", re.I)
_IN_ANY_CASE = ("true", "false", "nan")  # Python, JSON and spreadsheets each have their own


class Condition:
    """Compares one column with one value. The constructor raises ValueError for anything else.

    Two numbers are compared as numbers, so that 0 equals 0.0. A quoted value is text, as is a zero-padded
    one. A missing cell is neither different from a value, nor less, nor greater: it only equals `''`.
    """

    def __init__(self, text: str) -> None:
        match = _CONDITION.fullmatch(text)
        if not match:
            raise ValueError(f"--where {text!r} is not a condition; write it as 'COLUMN!=VALUE'")
        self.text = text
        self.column, self.operator, self.value = match[1].strip(), match[2], match[3].strip()
        if quoted := _QUOTED.fullmatch(self.value):
            self.value = quoted[2]
        elif _SECOND_COMPARISON.search(self.value):  # with != it would match every row
            raise ValueError(
                f"--where {text!r} is not one comparison; repeat --where for each, or put the value in quotes"
            )
        elif not self.value:  # a shell variable may be unset
            raise ValueError(f"--where {text!r} has no value; for empty cells, write \"{text}''\"")
        self._compare = _OPERATORS[self.operator]
        self._orders = self._compare not in (operator.eq, operator.ne)
        if self._orders and expect_number(self.value) is None:
            raise ValueError(f"--where {text!r} needs a number after {self.operator}")
        is_text = not self._orders and (bool(quoted) or self.column in TEXT_COLUMNS)
        self.number = None if is_text else (expect_number if self._orders else parse_number)(self.value)
        self._number_among_commas = self.number
        if self.number is None and not is_text:
            self._number_among_commas = parse_number(self.value, ",")

    def holds(self, row: Mapping[str, object], decimal: str = ".", missing: str = "") -> bool:
        """Test a row. One that lacks the column never matches."""
        return self.column in row and self.holds_for(row[self.column], decimal, missing)

    def holds_for(self, cell: object, decimal: str = ".", missing: str = "") -> bool:
        """Test CSV text or a JSON value. `decimal` and `missing` are how its file writes those.

        Raises ValueError if the answer depends on whether a comma marks thousands or decimals.
        """
        text, wanted = text_of(cell), self.number if decimal == "." else self._number_among_commas
        if cell is None or text in ("", missing) or (wanted is not None and text.lower() in MISSING_WORDS):
            return self._compare is operator.eq and self.value in ("", text)
        if wanted is not None and wanted == wanted:  # NaN equals no number, so it is compared as text
            parse = expect_number if self._orders or "," in text else parse_number
            if (number := parse(text, decimal)) is not None:
                return bool(self._compare(number, wanted))
        if text.lower() in _IN_ANY_CASE:
            return not self._orders and bool(self._compare(text.lower(), self.value.lower()))
        return not self._orders and bool(self._compare(text, self.value))


def text_of(cell: object) -> str:
    """Return a cell as a condition sees it."""
    return cell.strip() if isinstance(cell, str) else dumps(cell).strip('"')
