"""The one definition of a number in a cell, for every reader, writer and command.

`decimal` is the decimal mark of the cell's file: ".", ",", or BOTH_MARKS.

| Cell                       | Among decimal points | Among decimal commas |
|----------------------------|----------------------|----------------------|
| `7`, `0.5`, `1e-3`, `nan`  | a number             | a number             |
| `1,234.5`, `1.234,5`       | 1234.5               | 1234.5               |
| `1.200`                    | 1.2                  | 1200                 |
| `0,5`, `1,200`             | text                 | 0.5, 1.2             |
| `007`, `12e4567`           | text                 | text                 |

Among decimal points, `0,1` and `256,128` are often lists, of devices or of layer sizes. So only
`expect_number`, whose caller knows that the column holds numbers, reads or refuses such a cell.
"""

import math
import re

# How other tools write a missing value. These count as one only among numbers, booleans or times.
MISSING_WORDS = frozenset({"", "-", "na", "n/a", "#n/a", "[n/a]", "<na>", "none", "null"})

BOTH_MARKS = ".,"  # for rows that two programs wrote: `1.200` and `1,200` are then both 1.2

# These columns hold ids, whatever their cells look like: Slurm's steps 4711.1 and 4711.10 are two jobs.
TEXT_COLUMNS = frozenset({"job"})

# Arrow and orjson parse whole columns faster than `parse_number`. They agree with it on every cell that
# they accept, unless this pattern finds something in the cell. It is valid in Python and in RE2.
NEEDS_PARSE_NUMBER = r"^[+-]?0[0-9xX]|[eE][0-9]|[eE]\+[0-9]{3}"

_USUAL = re.compile(r"-?(?:0|[1-9]\d{0,99}+)(?:\.\d++)?", re.ASCII)  # most cells, which take a short cut
_POINT_NUMBER = re.compile(
    r"[+-]?(?:(?:\d++\.?\d*+|\.\d++)(?:e[+-]?\d++)?|inf(?:inity)?|nan)", re.ASCII | re.IGNORECASE
)
_COMMA_NUMBER = re.compile(r"[+-]?\d++,\d++(?:[eE][+-]?\d++)?", re.ASCII)
_GROUPED = re.compile(
    r"(?!(?:[12]\d\d\.|\d\d?\.)(?:[12]\d\d\.){2}[12]\d\d$)"  # an IP address
    r"(?P<whole>[+-]?[1-9]\d{0,2}(?P<separator>[.,'\u2019\xa0\u202f])\d{3}(?:(?P=separator)\d{3})*+)"
    r"(?:(?!(?P=separator))(?P<mark>[.,])(?P<fraction>\d++))?",
    re.ASCII,
)
_TWO_READINGS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}", re.ASCII)
_INTEGER = re.compile(r"[+-]?\d++", re.ASCII)
_ID = re.compile(r"[+-]?0\d++|(?=.{7})\d++[eE]\d++", re.ASCII)  # zero-padded, or a commit's hash
_MOST_DIGITS = 400
_QUANTITY = re.compile(r"\s*+([-+.,\d]++(?:[eE][+-]?\d++)?+)(\s?+)([A-Za-z%°µ][A-Za-z/]{0,9}+|)\s*+")

_HUMAN = {suffix: 1000**power for power, suffix in enumerate("KMBTPE", 1)} | {"k": 1000, "G": 10**9}
_UNITS: dict[str, tuple[str, float]] = {  # each unit's base unit, and its size in that
    **{f"{prefix}iB": ("B", 1024**power) for power, prefix in enumerate("KMGTP", 1)},
    **{
        prefix + base: (base, size)
        for prefix, size in {"m": 1e-3, "k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9, "T": 1e12}.items()
        for base in ("B", "B/s", "Hz", "W")
    },
    **{
        unit: ("s", size)
        for unit, size in {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "min": 60, "h": 3600}.items()
    },
}


def parse_number(cell: str, decimal: str = ".") -> int | float | None:
    """Return the number in a cell, or None if the cell is text."""
    if decimal == "." and _USUAL.fullmatch(cell):
        return float(cell) if "." in cell else int(cell)
    text = standard_form(cell, decimal)
    return None if text is None or _ID.fullmatch(text) else _value(text)


def expect_number(cell: str, decimal: str = ".") -> int | float | None:
    """Parse a cell of a column that is known to hold numbers, so that `007` is 7 and `0,5` is 0.5.

    Returns None for text. Raises ValueError for `1,000` among decimal points, which has two readings.
    """
    if (number := parse_number(cell, decimal)) is not None:
        return number
    text = expected_form(cell, decimal)
    return None if text is None else _value(text)


def parse_quantity(cell: str, decimal: str = ".") -> tuple[float, str] | None:
    """Parse a number that may have a unit, such as `9 %`, `2 GiB` or `8.03B`, into its size and base unit."""
    if (number := parse_number(cell, decimal)) is not None:
        return number, ""
    if not (match := _QUANTITY.fullmatch(cell)) or len(match[1]) > 100:
        return None
    text, space, unit = match.groups()
    if (number := int(text) if _INTEGER.fullmatch(text) else parse_number(text, decimal)) is None:
        return None
    base, size = ("", _HUMAN[unit]) if unit in _HUMAN and not space else _UNITS.get(unit, (unit, 1))
    return number * size, base


def standard_form(cell: str, decimal: str) -> str | None:
    """Spell a cell's number as Python does, with the same digits. Return None if it has no number's form."""
    text = cell.strip().replace("\N{MINUS SIGN}", "-")
    if decimal == "," and has_two_readings(text):
        return text.replace(".", "").replace(",", ".")
    if _POINT_NUMBER.fullmatch(text):
        return text
    if "," in decimal and _COMMA_NUMBER.fullmatch(text):
        return text.replace(",", ".")
    grouped = _GROUPED.fullmatch(text)
    if grouped and (grouped["mark"] or grouped["separator"] not in (",", decimal)):
        whole = grouped["whole"].replace(grouped["separator"], "")
        return f"{whole}.{grouped['fraction']}" if grouped["mark"] else whole
    return None


def expected_form(cell: str, decimal: str) -> str | None:
    """Like `standard_form`, for a column that is known to hold numbers. See `expect_number`."""
    if (text := standard_form(cell, decimal)) is not None:
        return text
    if has_two_readings(cell):
        raise ValueError(
            f"the comma in {cell.strip()!r} may mark thousands or decimals; save numbers without it"
        )
    return standard_form(cell, ",") or standard_form(cell.replace(",", "'"), ".")


def with_mark(cell: str, decimal: str, wanted: str) -> str:
    """Respell a number for a file whose decimal mark is `wanted`. Text stays as it is."""
    text = standard_form(cell, decimal) if "." in cell or "," in cell else None
    return cell if text is None else text.replace(".", wanted)


def looks_like_number(cell: str) -> bool:
    """Whether a cell has the form of a number with either decimal mark."""
    return standard_form(cell, ",") is not None


def mark_shown_by(cell: str) -> str | None:
    """Return the decimal mark that a cell proves. `0,9` and `1.200,5` prove a comma, and `1.200` nothing."""
    has_fraction = re.search(r"\d\.\d", standard_form(cell, ",") or "")
    return max(".,", key=cell.rfind) if has_fraction and not has_two_readings(cell) else None


def has_two_readings(cell: str) -> bool:
    """Whether only the file's decimal mark can tell what a cell such as `1,200` or `1.200` means."""
    return bool(_TWO_READINGS.fullmatch(cell.strip()))


def _value(text: str) -> int | float | None:
    """Convert a number in standard form. Return None if it is too large, as `12e4567` is."""
    if _INTEGER.fullmatch(text):
        return int(text) if len(text) <= _MOST_DIGITS else None
    number = float(text)
    return None if math.isinf(number) and text[-1].isdigit() else number
