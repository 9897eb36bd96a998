"""Add columns to a file, leaving every byte that it has as it is, and find those that it does not use."""

from collections.abc import Iterator

from loghandlers.errors import LogFileError
from loghandlers.formats.csv.blocks import Block, is_blank
from loghandlers.formats.csv.header import Header
from loghandlers.formats.csv.reader import Body
from loghandlers.formats.csv.rows import Rows
from loghandlers.formats.encoding import to_bytes
from loghandlers.fs.streams import Content


def widen(content: Content, header: Header, names: str, missing: str, added: int) -> Iterator[bytes]:
    """Yield the file with `names` at the end of each header, and `added` cells at the end of each row."""
    yield from content.chunks(0, header.names_end)
    yield names.encode(header.dialect.encoding)
    yield from content.chunks(header.names_end, header.size)
    body = Body(content.chunks(header.size), header)
    for block in body.blocks():
        shape = header.dialect.delimiter, len(header.columns), missing, added
        repeats = block.has_record(header.repeated)
        padded = pad_each(block, *shape, header.repeated, names) if repeats else pad(block, *shape)
        yield to_bytes(padded, header.dialect.encoding)
    if body.tail_size:
        raise LogFileError("a quote is never closed, so no column can be added; close it or remove it")


def unused_columns(content: Content, header: Header, missing: str) -> set[str]:
    """Return the columns in which no row has a value. A file that cannot be read has none."""
    names = [name for name in header.columns if name is not None]
    unused = dict(enumerate(names))
    try:
        for block in Body(content.chunks(header.size), header).blocks():
            for _, cells in Rows(header.columns, header.dialect, block, 0, False, header.repeated).cells():
                unused = {place: name for place, name in unused.items() if cells[place] in ("", missing)}
                if not unused:
                    return set()
    except LogFileError:
        return set()
    return set(unused.values())


def pad(block: Block, delimiter: str, width: int, missing: str, added: int) -> str:
    """Add `added` cells to each row of `block`, which has `width` columns."""
    if (
        '"' not in missing
        and block.is_regular(delimiter, width)
        and not ((missing or width == 1) and block.has_blank_row(delimiter))
    ):
        end = block.line_end[0]
        return block.replace(end, (delimiter + missing) * added + end)
    return pad_each(block, delimiter, width, missing, added)


def pad_each(
    block: Block, delimiter: str, width: int, missing: str, added: int, header: str = "", names: str = ""
) -> str:
    """Like `pad`, for any mix of line ends, blank lines and short rows. A repeated `header` gets `names`."""
    parts: list[str] = []
    for record, end in block.records():
        lacking = width - 1 - record.bare.count(delimiter)
        if record.is_record(header):
            padding = names
        elif is_blank(record.bare, delimiter):
            padding = delimiter * (lacking + added) if delimiter in record.bare else ""
        elif lacking >= 0 or (record.bare.endswith(delimiter * -lacking) and lacking + added >= 0):
            padding = (delimiter + missing) * (lacking + added)
        else:
            raise LogFileError(
                f"the row {record.text[:40]!r} has more cells than the header, "
                "so a new column would claim one; name its columns, or remove the row"
            )
        parts += record.text, padding, end
    return "".join(parts)
