"""The one definition of a date in a cell, for every reader and command.

A date is ISO 8601, or as a spreadsheet saves it: `13/03/2026 14:30`, `3/13/26 2:30 PM`, `13.03.2026`,
`13-Mar-26` or `2026/03/13`. It has a time zone only if its cell states one.
"""

import datetime as dt
import re
from collections.abc import Iterable
from contextlib import suppress

_CLOCK = (
    r"(?:,?\s++(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d{1,9})?))?\s*+(?P<half>[AP]M)?)?"
)
_YEAR_FIRST = re.compile(rf"(?P<year>\d{{4}})(?P<mark>[-/.])(?P<a>\d\d?)(?P=mark)(?P<b>\d\d?){_CLOCK}", re.I)
_YEAR_LAST = re.compile(
    rf"(?P<a>\d\d?)(?P<mark>[-/.])(?P<b>\d\d?)(?P=mark)(?P<year>\d{{4}}|\d\d){_CLOCK}", re.I
)
_MONTHS = "jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"
_MONTH = rf"(?P<b>{'|'.join(_MONTHS)})[a-z]{{0,6}}\.?"
_NAMED_MONTH = [
    re.compile(rf"{start},?[- ](?P<year>\d{{4}}|\d\d){_CLOCK}", re.I | re.A)
    for start in (rf"(?P<a>\d\d?)[- ]{_MONTH}", rf"{_MONTH} (?P<a>\d\d?)")
]
_ISO_START = re.compile(r"\d{4}-|\d{8}T")  # `fromisoformat` would also take the number 20260313


def parse_date(cell: str) -> dt.datetime | None:
    """Return the date in a cell, or None. Raises ValueError for `01/02/2026`, which has two readings."""
    return parse_dates([cell]).get(cell)


def parse_dates(cells: Iterable[str]) -> dict[str, dt.datetime]:
    """Return the date of each cell that holds one. Pass a whole column, since one cell may settle the rest.

    Raises ValueError if the cells leave it open whether the day or the month comes first.
    """
    readings = {cell: pair for cell in cells if any(pair := _readings(cell.strip()))}
    # A cell with only one reading, such as 13/03/2026, shows the order of its column.
    orders = {"day" if pair[0] else "month" for pair in readings.values() if not all(pair)}
    dates = {}
    for cell, (day_first, month_first) in readings.items():
        if day_first and month_first and day_first != month_first and len(orders) != 1:
            raise ValueError(
                f"in {cell!r} the day or the month may come first; save the dates as 2026-03-13 14:30"
            )
        if date := (day_first or month_first) if "day" in orders else (month_first or day_first):
            dates[cell] = date
    return dates


def looks_like_date(cell: str) -> bool:
    return any(_readings(cell.strip()))


def _readings(text: str) -> tuple[dt.datetime | None, dt.datetime | None]:
    """Read a date with the day first, and with the month first. For most forms the two agree."""
    if _ISO_START.match(text):
        with suppress(ValueError):
            return (date := dt.datetime.fromisoformat(text)), date
    if match := _YEAR_FIRST.fullmatch(text):
        return (found := _date(match, day="b", month="a")), found
    for pattern in _NAMED_MONTH:
        if match := pattern.fullmatch(text):
            return (found := _date(match, day="a", month="b")), found
    if not (match := _YEAR_LAST.fullmatch(text)):
        return None, None
    day_first = _date(match, day="a", month="b")
    if match["mark"] != ".":
        return day_first, _date(match, day="b", month="a")
    is_version = len(match["year"]) == 2 and not match["hour"]  # such as 3.11.12
    return (None, None) if is_version else (day_first, day_first)


def _date(match: re.Match[str], day: str, month: str) -> dt.datetime | None:
    year, hour = int(match["year"]), int(match["hour"] or 0)
    if len(match["year"]) == 2:
        year += 2000 if year < 69 else 1900
    if match["half"]:
        hour = hour % 12 + (12 if match["half"].upper() == "PM" else 0)
    number = int(match[month]) if match[month].isdigit() else _MONTHS.index(match[month].lower()) + 1
    try:
        minute = dt.datetime(year, number, int(match[day]), hour, int(match["minute"] or 0))
        return minute + dt.timedelta(seconds=float((match["second"] or "0").replace(",", ".")))
    except (ValueError, OverflowError):
        return None
