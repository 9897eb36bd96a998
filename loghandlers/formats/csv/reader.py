"""Read a CSV stream, a block at a time."""

from collections.abc import Iterable, Iterator
from typing import IO, Any

from loghandlers.errors import LogFileError
from loghandlers.formats.csv.blocks import (
    BLOCK_BYTES,
    Block,
    Splitter,
    count_lines,
    first_record_in,
    is_blank,
    mask,
)
from loghandlers.formats.csv.dialect import Options
from loghandlers.formats.csv.header import Detected, Header, read_header
from loghandlers.formats.csv.rows import Rows
from loghandlers.formats.csv.sniff import decimal_mark_in
from loghandlers.formats.encoding import Decoder, refuse_undecoded, to_bytes, units_at
from loghandlers.formats.options import ReadOptions


class Body:
    """Splits the bytes below a header into records. `chunks` must start where a record does."""

    def __init__(self, chunks: Iterable[bytes], header: Header) -> None:
        self._chunks = chunks
        self._dialect = header.dialect
        self._width = len(header.columns)
        self._splitter = Splitter(header.dialect.delimiter, header.dialect.terminator)
        self._decoder = Decoder(header.dialect.encoding)
        self.decimal = header.detected.decimal  # None until some number has shown it

    def blocks(self) -> Iterator[Block]:
        """Yield the records that have their line end."""
        pieces = (
            self._decoder.decode(chunk[start : start + BLOCK_BYTES])
            for chunk in self._chunks
            for start in range(0, len(chunk), BLOCK_BYTES)
        )
        for block in self._splitter.blocks(pieces):
            if self.decimal is None and "," in block.bare:
                self.decimal = decimal_mark_in(block.bare, self._dialect.delimiter)
            yield block

    @property
    def tail(self) -> str:
        """The text that comes after the blocks."""
        return self._splitter.rest.text

    @property
    def tail_size(self) -> int:
        """How many bytes come after the blocks."""
        return len(to_bytes(self.tail, self._decoder.codec)) + len(self._decoder.dangling)

    def last_row(self, cut: bool) -> tuple[Block, str] | None:
        """Return the row after the last line end, and the line end that it lacks. None if it is torn."""
        if cut:
            return None
        delimiter = self._dialect.delimiter
        tail = self._splitter.rest
        if tail.ends_in_open_quote(delimiter):
            self._refuse_stray_quote(tail.quoted[-1])
            return None
        if tail.bare.count(delimiter) < self._width - 1 and not is_blank(tail.bare, delimiter):
            return None
        text, dangling = tail.text, self._decoder.dangling
        if self._decoder.codec == "utf-8" and len(dangling) == 1 and dangling >= b"\xe0":
            text += dangling.decode(errors="surrogateescape")  # it may be a code page's `é`, so do not cut it
        elif not text or dangling or text.endswith("\0"):  # a power cut can leave NUL bytes
            return None
        patch = "\n" if text.endswith("\r") else self._dialect.terminator
        return mask(text + patch, delimiter), patch

    def _refuse_stray_quote(self, cell: str) -> None:
        """Raise if an unclosed quoted cell holds what looks like rows, since it is then no torn tail."""
        lines = [line for line in cell.splitlines()[1:] if line]
        rows = sum(line.count(self._dialect.delimiter) >= self._width - 1 for line in lines)
        if rows and 2 * rows >= len(lines):
            raise LogFileError(
                f"the quote in {cell.splitlines()[0][:30]!r} is never closed, and rows follow it; "
                "close it or remove it"
            )


class CSVReader:
    """Reads the header of a seekable stream at once, and its rows on demand. A torn tail is skipped.

    `cut` says that a write stopped short, so that a last row with no line end is torn however whole
    it looks. `settings` are those of the file's writer, if they are known.
    """

    def __init__(
        self,
        stream: IO[bytes],
        *,
        cut: bool = False,
        read_options: ReadOptions | None = None,
        **settings: Any,
    ) -> None:
        self._read_options = read_options or ReadOptions()
        self._stream = stream
        self._cut = cut
        self._options = Options(**settings)
        stated = Detected(self._read_options.encoding_of(stream, self._options.encoding))
        self._header = header = read_header(self._first, self._options, self._read_options, stated)
        self._line = header.lines + 1
        self.names = [
            name for name in header.columns if name is not None and (header.is_terminated or not cut)
        ]
        self.missing = self._options.missing
        self.preamble = self._first(header.size)
        self.offset = header.size  # where the rows that were read to the end stop
        self.is_torn = False  # whether a tail after them was skipped

    def __iter__(self) -> Iterator[dict[str, str]]:
        for rows in self.blocks():
            for _, row in rows.dicts():
                yield row

    def blocks(self, grown: IO[bytes] | None = None) -> Iterator[Rows]:
        """Yield the rows from `offset` on. `grown` is the same file, with more at its end."""
        if self.names:
            self._report_guesses()
        if not self._header.columns or not self._header.is_terminated:
            return
        stream = grown or self._stream
        stream.seek(self.offset)
        body = Body(iter(lambda: stream.read(BLOCK_BYTES), b""), self._header)
        try:
            for block in body.blocks():
                self._header = self._header.with_decimal(body.decimal)
                yield self._rows(block)
                self._line += count_lines(block.text)
            self.offset = stream.tell() - body.tail_size
            if last := body.last_row(self._cut):
                yield self._rows(last[0])
            self.is_torn = not last and body.tail_size > 0
            if self.is_torn and not self._cut:
                self._read_options.report(
                    "tail", f"its last row is unfinished, and is skipped: {body.tail[:60]!r}"
                )
        except LogFileError as error:
            error.line = error.line or self._line
            raise

    def skip_to(self, start: int, boundary: int) -> bool:
        """Go on from a record that begins between `start` and `boundary`, where a record ends.

        Line numbers are wrong after that. Returns False, and stays, if no record is sure to begin there.
        """
        dialect = self._header.dialect
        if start < self.offset or not dialect.delimiter.isascii():
            return False
        start, text, codec = units_at(self._stream, start, boundary, dialect.encoding)
        if (index := first_record_in(text, dialect.delimiter)) is not None:
            self.offset = start + len(to_bytes(text[:index], codec))
        return index is not None

    def _first(self, length: int) -> bytes:
        self._stream.seek(0)
        return self._stream.read(length)

    def _report_guesses(self) -> None:
        header, options = self._header, self._read_options
        if header.has_comments:
            options.guesses.add("comment")
        if header.title:
            options.report(
                "title",
                f"line {header.lines} is taken for the header, and {header.title[:60]!r} "
                "and any lines above it are skipped as a title"
                + ("" if options.columns else "; if that is wrong, give `columns`"),
            )
        if header.doubtful and header.doubtful.isdisjoint(self._options.columns):
            options.report(
                "header", f"the header {header.text[:60]!r} looks like data; if it is a row, give `columns`"
            )

    def _rows(self, block: Block) -> Rows:
        header, is_escaped = self._header, self._options.escape_formulas
        refuse_undecoded(block.text, header.dialect.encoding, self._line)
        rows = Rows(header.columns, header.dialect, block, self._line, is_escaped, header.repeated)
        if rows.repeats:
            self._read_options.report("repeat", "lines that repeat the header are skipped")
        return rows
