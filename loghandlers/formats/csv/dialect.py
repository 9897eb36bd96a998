"""A handler's options, a file's dialect, and the rules for quotes."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from loghandlers.formats.dates import looks_like_date
from loghandlers.formats.numbers import looks_like_number

USUAL_DELIMITERS = ",;\t|"
SEP_LINE = re.compile(r"sep=([^\r\n\"])[,;\t]*(?:\r\n|\n|\r|\Z)", re.I)
_TIMESTAMP = re.compile(r"\[?\d{4}-\d\d-\d\d[T ]\d\d:\d\d")


class Options(NamedTuple):
    """A handler's settings. They shape a new file, and are only hints about an existing one."""

    columns: Sequence[str] = ()
    new_columns: str = "add"
    delimiter: str = ","
    missing: str = ""
    encoding: str = "utf-8"
    terminator: str = "\n"
    escape_formulas: bool = True


class Dialect(NamedTuple):
    delimiter: str
    terminator: str
    encoding: str  # a codec that adds no byte-order mark of its own
    bom: bytes = b""
    decimal: str = "."
    spaced: bool = False  # a space after a delimiter is not part of the cell


# None stands for a column with no name, such as spreadsheets leave to the right of a table.
Columns = tuple[str | None, ...]


def looks_like_data(name: str, width: int) -> bool:
    """Whether an unquoted first line of `width` cells may be no header, because `name` is one of them."""
    is_number = looks_like_number(name) and not name.isalpha()  # `inf` and `nan` may be names
    is_log_line = _TIMESTAMP.match(name) or (width == 1 and re.search(r"[\s:<]|\w=", name))
    return is_number or looks_like_date(name) or bool(is_log_line)


def quote(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def unquote(cell: str) -> str:
    return cell[1:-1].replace('""', '"')
