"""What a handler asks for, and what one file turns out to use."""

from collections.abc import Sequence
from typing import NamedTuple

USUAL_DELIMITERS = ",;\t|"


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
