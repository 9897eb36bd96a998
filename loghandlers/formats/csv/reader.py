"""Read a CSV stream, a block at a time."""

from collections.abc import Iterator
from itertools import chain
from typing import IO, Any

from loghandlers.errors import LogFileError
from loghandlers.formats.csv.blocks import BLOCK_BYTES, Block, count_lines
from loghandlers.formats.csv.body import Body
from loghandlers.formats.csv.dialect import Options
from loghandlers.formats.csv.encoding import UNDECODED, Decoder
from loghandlers.formats.csv.head import Facts, read_head
from loghandlers.formats.csv.rows import Rows


class CSVReader:
    """Reads the header at once. A torn tail is skipped.

    `cut` says that a write stopped short, so that a last row with no line end is torn however whole
    it looks. `settings` are those of the file's writer, if they are known.
    """

    def __init__(self, stream: IO[bytes], *, cut: bool = False, **settings: Any) -> None:
        self._stream = stream
        self._cut = cut
        self._start = b""
        self.options = Options(**settings)
        self.head = read_head(self._first, self.options, Facts())
        if cut and not self.head.is_terminated:
            self.head = self.head._replace(columns=())

    def __iter__(self) -> Iterator[dict[str, str]]:
        for rows in self.blocks():
            for _, row in rows.dicts(self.options.escape_formulas):
                yield row

    def blocks(self) -> Iterator[Rows]:
        if not self.head.columns or not self.head.is_terminated:
            return
        chunks = chain([self._start[self.head.size :]], iter(lambda: self._stream.read(BLOCK_BYTES), b""))
        decoder = Decoder(self.head.facts.encoding, self.options.encoding)
        body = Body(chunks, self.head, decoder)
        line = self.head.lines + 1
        try:
            for block in body.blocks():
                yield self._rows(block, decoder.codec, line)
                line += count_lines(block.text)
            if last := body.last_row(self._cut):
                yield self._rows(last[0], decoder.codec, line)
        except LogFileError as error:
            error.line = error.line or line
            raise

    def _first(self, length: int) -> bytes:
        while len(self._start) < length and (more := self._stream.read(length - len(self._start))):
            self._start += more
        return self._start

    def _rows(self, block: Block, codec: str, line: int) -> Rows:
        if not block.text.isascii() and (bad := UNDECODED.search(block.text)):
            raise LogFileError(
                f"this line is not {codec} text, though the rest is; save the file as UTF-8",
                line=line + count_lines(block.text[: bad.start()]),
            )
        return Rows(self.head.columns, self.head.dialect._replace(encoding=codec), block, line)
