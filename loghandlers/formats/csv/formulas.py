"""Guard text that a spreadsheet would run as a formula, with a `'` that our readers take out again.

A spreadsheet splits a line at its own locale's delimiter, which may not be the file's. It then ignores our
quotes. So a formula can begin at the start of a cell, or after another delimiter or a line end inside it.
There the guard is "'`", since a bare `'` is common in text that has no guards, such as `['a','-b']`.
"""

import re
from functools import cache

from loghandlers.formats.numbers import looks_like_number

MAY_BE_GUARDED = re.compile(r"""'`?"*+[=+\-@\t\r]""")

_FORMULA = re.compile(r"'*+[=+\-@\t\r]")
_INNER_GUARD = "'`"
_INNER_FORMULA = rf"""(?:{_INNER_GUARD})*+"*+[=+\-@]"""
_INNER_NUMBER = r"[+-][\d.]++(?:[eE][+-]?\d++)?[\])}]*+(?:[,;\t\r\n]|\Z)"  # as in the list [1,-2]


def escape(text: str, delimiter: str = ",") -> str:
    """Guard each formula in a cell of a file with this delimiter."""
    if text[:1] in "+-" and looks_like_number(text):
        return text
    text = _guard_inside(text, delimiter)
    return "'" + text if _FORMULA.match(text) else text


def unescape(text: str, delimiter: str) -> str:
    if "'" not in text:
        return text
    text = text[1:] if text.startswith("'") and _FORMULA.match(text) else text
    return _unguard_inside(text, delimiter)


def reescape(text: str, old_delimiter: str, new_delimiter: str) -> str:
    """Change a cell's inner guards for a file with another delimiter."""
    return _guard_inside(_unguard_inside(text, old_delimiter), new_delimiter)


def _guard_inside(text: str, delimiter: str) -> str:
    # With a template such as r"\1'", `re` would import a module, which a write must not do.
    return _inner_formulas(delimiter).sub(lambda match: match[1] + _INNER_GUARD, text)


def _unguard_inside(text: str, delimiter: str) -> str:
    return _inner_guards(delimiter).sub(lambda match: match[1], text)


@cache
def _inner_formulas(delimiter: str) -> re.Pattern[str]:
    return re.compile(f"({_other_separator(delimiter)})(?!{_INNER_NUMBER})(?={_INNER_FORMULA})")


@cache
def _inner_guards(delimiter: str) -> re.Pattern[str]:
    return re.compile(f"({_other_separator(delimiter)}){_INNER_GUARD}(?={_INNER_FORMULA})")


def _other_separator(delimiter: str) -> str:
    return "[" + ",;\t\r\n".replace(delimiter, "") + "]"
