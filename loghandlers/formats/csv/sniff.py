"""Detect a table's delimiter, header and decimal mark from its first records."""

import re
from collections.abc import Sequence
from itertools import chain, islice, pairwise, takewhile
from typing import NamedTuple

from loghandlers.errors import LogFileError
from loghandlers.formats.csv.blocks import Block, is_blank, mask, split
from loghandlers.formats.csv.dialect import SEP_LINE, USUAL_DELIMITERS, looks_like_data
from loghandlers.formats.numbers import MISSING_WORDS, has_two_readings, looks_like_number, mark_shown_by

_MAX_RECORDS = 40
_MAX_TITLES = 20
_MAX_NUMBERS = 100


class Record(NamedTuple):
    start: int  # in characters
    block: Block
    end: str  # empty if the text stops first
    cells: list[str]  # with a `"` in place of each quoted cell

    @property
    def stop(self) -> int:
        return self.start + len(self.block.text) + len(self.end)

    @property
    def span(self) -> int:
        """How many cells it has, less the empty ones at its end."""
        return next((n for n in range(len(self.cells), 0, -1) if self.cells[n - 1].strip()), 0)


class Table(NamedTuple):
    """The start of a file, as it reads with one delimiter."""

    delimiter: str
    records: list[Record]  # without blank ones
    titles: int  # how many of them are above the header
    comments: int = 0  # how many of those are the `#` lines at the top

    @property
    def header(self) -> Record:
        return self.records[self.titles]

    @property
    def rows(self) -> list[Record]:
        return [record for record in self.records[self.titles + 1 :] if record.end]

    @property
    def width(self) -> int:
        return len(self.header.cells)

    @property
    def fitting_rows(self) -> int:
        return sum(len(row.cells) == self.width for row in self.rows)


def read_table(text: str, delimiter: str) -> Table | None:
    whole, rest = split(text, delimiter)
    last = (mask(rest.text[:-1], delimiter), "\r") if rest.bare.endswith("\r") else (rest, "")
    records: list[Record] = []
    start = marked = 0  # `marked` counts the `#` lines at the top, of which there may be many
    for block, end in chain(whole.records(), [last]):
        stop = start + len(block.text) + len(end)
        if not is_blank(block.bare, delimiter):
            marked += marked == len(records) and block.bare.startswith("#")
            # CR CR LF is CRLF that went through Windows' text mode.
            end = "\r\r\n" if end == "\r" and text.startswith("\r\n", stop) else end
            records.append(Record(start, block, end, block.bare.split(delimiter)))
        if len(records) - marked == _MAX_RECORDS:
            break
        start = stop
    if not records:
        return None
    comments = _count_comments(records, min(marked, len(records) - 1))
    below = records[comments:]
    return Table(delimiter, records, comments + (_count_titles(below) or _is_set_apart(below)), comments)


def find_table(text: str, hint: str) -> Table | None:
    """Return the most likely reading of `text`; None if it is blank."""
    tables = []
    for delimiter in dict.fromkeys(hint + USUAL_DELIMITERS):
        table = read_table(text, delimiter)
        if table is None or _is_clean(table):
            return table
        tables.append(table)
    likely = sorted(filter(_is_likely, tables), key=_score, reverse=True)
    if len(likely) > 1 and _score(likely[0]) == _score(likely[1]):
        first, second = (table.delimiter for table in likely[:2])
        raise LogFileError(
            f"the delimiter could be {first!r} or {second!r}; "
            f"quote the column names, or add a first line such as sep={first}"
        )
    return likely[0] if likely else _single_column(tables)


def is_table(text: str) -> bool:
    """Whether a file that begins with `text` is a table, and no log of JSON or of plain text."""
    if text.lstrip().startswith(("{", "[")):
        return False
    if SEP_LINE.match(text):
        return True
    try:
        table = find_table(text, ",")
    except LogFileError:  # two delimiters fit
        return True
    if table is None or doubtful_names(table) or 2 * table.fitting_rows < len(table.rows):
        return False
    if any(_is_header_of(table.header, row) for row in table.rows):
        return True
    # With no number below them, only names without spaces tell a header from a line of prose.
    return table.width > 1 and all(re.fullmatch(r'"|[\w./@%-]*', cell) for cell in table.header.cells)


def find_columns(text: str, delimiters: str, columns: Sequence[str]) -> tuple[Table | None, bool]:
    """Read `text` as a table of these columns. Also return whether `header` is one, or a row."""
    tables = [table for delimiter in dict.fromkeys(delimiters) if (table := read_table(text, delimiter))]
    wanted = set(columns)
    for table in tables:
        for index, record in enumerate(table.records[: table.comments + _MAX_TITLES + 1]):
            names = {cell.strip().strip('"') for cell in record.block.cells(table.delimiter)}
            # One file of a log may have more or fewer columns than another.
            if names >= wanted or (index == table.titles and names <= wanted):
                return table._replace(titles=index, comments=min(table.comments, index)), True
    if not tables:
        return None, True

    def fit(table: Table) -> tuple[int, int, bool]:
        """Score a reading. On a tie another delimiter beats the comma, which is then a decimal mark."""
        widths = [len(record.cells) for record in table.records]
        return (
            widths.count(len(columns)),
            len(widths) - widths.count(1),
            table.delimiter != "," and max(widths) > 1,
        )

    table = max(tables, key=fit)
    above = takewhile(lambda record: _is_comment(record, len(columns)), table.records[:-1])
    comments = sum(1 for _ in above)
    return table._replace(titles=comments, comments=comments), False


def doubtful_names(table: Table) -> frozenset[str]:
    """Return the cells of the header that suggest that it is a row, or a line of plain text."""
    names = [cell.strip() for cell in table.header.cells]
    doubtful = frozenset(name for name in names if looks_like_data(name, table.width))
    if (
        table.width == 1
        and not looks_like_number(names[0])
        and all(map(_numbers, table.records[table.titles + 1 :]))
    ):
        return frozenset()
    is_years = len(doubtful) < len(names) and all(re.fullmatch(r"(19|20)\d\d", name) for name in doubtful)
    has_index = not names[0] and any(row.cells[0].strip() for row in table.rows)  # as pandas writes it
    has_names = any(name not in doubtful for name in names) and any(
        _names_a_number(name, cell)
        for row in table.rows[:1]
        for name, cell in zip(names, row.cells, strict=False)
    )
    return frozenset() if is_years or has_index or has_names else doubtful


def decimal_mark(table: Table, text: str) -> str | None:
    """Return the decimal mark of the rows in `text`, the start of the file; None if they leave it open."""
    if table.delimiter == ",":
        return "."
    body = split(text[table.header.start + len(table.header.block.text) :], table.delimiter)[0]
    # We quote text such as "0,1", so quoted cells count only where everything is quoted.
    quotes_all = table.header.cells[0] == '"' and re.fullmatch(r'"\w+"', table.header.block.quoted[0])
    cells = body.text.replace('"', "") if quotes_all and table.delimiter in ";\t" else body.bare
    return decimal_mark_in(cells, table.delimiter)


def decimal_mark_in(rows: str, delimiter: str) -> str | None:
    """Return the decimal mark that most of the first numbers in `rows` prove; None if none proves one."""
    inside = f"[^{re.escape(delimiter)}\r\n]"
    pattern = rf"(?<!{inside})[ +\-\u2212]*+\d[\d'\u2019\xa0\u202f]*+[.,]\d{inside}*+"
    cells = [match[0] for match in islice(re.finditer(pattern, rows), _MAX_NUMBERS)]
    if marks := list(filter(None, map(mark_shown_by, cells))):
        return max(".,", key=marks.count)
    # Spreadsheets save semicolons where the comma is the decimal mark.
    return "," if delimiter == ";" and any("," in cell and has_two_readings(cell) for cell in cells) else None


def _is_clean(table: Table) -> bool:
    """Whether no other delimiter need be tried. CellEncoder makes this true of every file it writes."""
    looked_at = table.records[:1] if table.width > 1 else table.records
    others = USUAL_DELIMITERS.replace(table.delimiter, "")
    return (
        table.titles == 0
        and table.fitting_rows == len(table.rows)
        and not any(other in record.block.bare for record in looked_at for other in others)
    )


def _is_likely(table: Table) -> bool:
    return table.width > 1 and (table.titles == table.comments or 2 * table.fitting_rows >= len(table.rows))


def _score(table: Table) -> tuple[int, int]:
    return table.fitting_rows, table.width


def _single_column(tables: list[Table]) -> Table:
    """Choose a reading for a header of one name. If a delimiter splits most rows, the reader must say so."""
    tables = [t._replace(titles=t.comments + _is_set_apart(t.records[t.comments :])) for t in tables]
    by_delimiter = {table.delimiter: table for table in tables}
    with_commas = [row.block.bare for row in by_delimiter[","].rows if len(row.cells) > 1]
    if with_commas and all(map(looks_like_number, with_commas)):  # they are decimal commas
        return by_delimiter[";"]
    return next((table for table in tables if 2 * table.fitting_rows < len(table.rows)), tables[0])


def _is_comment(record: Record, width: int) -> bool:
    """Whether a record above rows of `width` cells is surely a comment."""
    text = record.block.text
    return text.startswith(("#{", "# ")) or (text.startswith("#") and len(record.cells) != width)


def _count_comments(records: list[Record], marked: int) -> int:
    """Count the comments among the first `marked` records, which begin with `#`. NumPy's header does too."""
    if not marked:
        return 0
    last, first, *rows = records[marked - 1 :]
    width = len(last.cells)
    if last.block.text.startswith("#{"):
        return marked
    if width != len(first.cells):
        is_comment = bool(first.end) and (width == 1 or all(len(row.cells) != width for row in rows))
    else:
        is_comment = _is_comment(last, width) and (
            width == 1 or any(_is_header_of(first, row) for row in rows[:1])
        )
    return marked if is_comment and not _numbers(first) else marked - 1


def _count_titles(records: list[Record]) -> int:
    """Count the records above the widest one, if that one looks like a header."""
    if records[0].span >= max(len(record.cells) for record in records):
        return 0
    spans = [record.span for record in records]
    index = spans.index(max(spans))
    if not 0 < index <= _MAX_TITLES:
        return 0
    header, numbers = records[index], _numbers(records[index])
    if max(spans[:index]) == 1:  # a lone cell is hardly the header, so names such as 2024 may pass
        passes = header.cells[0] not in numbers and all(map(str.isdigit, numbers))
    else:
        passes = (
            not numbers and any(map(_numbers, records[index + 1 :])) and not _has_one_long_row(records, index)
        )
    return index if passes else 0


def _is_set_apart(records: list[Record]) -> bool:
    """Whether the first record is a title, however wide: a blank line follows, then names above numbers."""
    if len(records) < 3:
        return False
    title, header, row = records[:3]
    return title.stop < header.start and header.stop == row.start and _is_header_of(header, row)


def _has_one_long_row(records: list[Record], index: int) -> bool:
    """Whether the records above `index` are a header and rows, and that one has too many cells."""
    above, width = records[: index + 1], len(records[0].cells)
    is_unbroken = all(upper.stop == lower.start for upper, lower in pairwise(above))
    return (
        is_unbroken and 1 < width < len(above[-1].cells) and any(len(r.cells) == width for r in records[1:])
    )


def _is_header_of(header: Record, row: Record) -> bool:
    return (
        len(header.cells) == len(row.cells)
        and not _numbers(header)
        and any(map(_names_a_number, header.cells, row.cells))
    )


def _names_a_number(name: str, cell: str) -> bool:
    is_name = name.strip().lower() not in MISSING_WORDS and not looks_like_number(name)
    return is_name and looks_like_number(cell)


def _numbers(record: Record) -> list[str]:
    return [cell for cell in record.cells if looks_like_number(cell)]
