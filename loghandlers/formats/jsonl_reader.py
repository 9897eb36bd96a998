"""Read JSON lines, a block at a time."""

import json
import re
from collections.abc import Container, Iterator
from itertools import chain
from typing import IO, Any, NamedTuple

import orjson

from loghandlers.errors import MAX_COLUMNS, MAX_DEPTH, MAX_RECORD_BYTES, LogFileError
from loghandlers.formats.encoding import (
    WIDE_REMEDY,
    Decoder,
    bom_of,
    codec_of,
    refuse_undecoded,
    to_bytes,
    units_at,
)
from loghandlers.formats.jsontext import ends_lines_in_cr, is_cut_object
from loghandlers.formats.options import ReadOptions

_BLOCK_BYTES = 1 << 17
_LONG_INTEGER = re.compile(r"[:,\[ ]-?\d{19}")  # orjson would round it
_BARE_CR = "some of its lines end in a bare CR; save it with LF or CRLF"


class Lines(NamedTuple):
    """A block of whole lines of one file."""

    text: str  # its lines end in LF or CRLF
    line: int  # the number of the first
    encoding: str
    line_end: str = "\n"  # what each LF in `text` is in the file

    def row_count(self) -> int:
        return sum(1 for _ in self.dicts())

    def dicts(self) -> Iterator[tuple[int, dict[str, Any]]]:
        """Yield the index and the object of each line that is not blank."""
        exact = bool(_LONG_INTEGER.search(self.text))
        for index, line in enumerate(self.text.split("\n")):
            if line.strip():
                try:
                    row = _parse(line, exact)
                except ValueError as error:
                    raise self.error(str(error), index) from None
                yield index, row

    def without(self, indices: Container[int]) -> "Lines":
        lines = enumerate(self.text.split("\n")[:-1])
        return self._replace(text="".join(f"{line}\n" for index, line in lines if index not in indices))

    def halves(self) -> tuple["Lines", "Lines"]:
        count = self.text.count("\n") // 2
        rest = self.text.split("\n", count)[-1]
        first = self._replace(text=self.text.removesuffix(rest))
        return first, self._replace(text=rest, line=self.line + count)

    def to_bytes(self) -> bytes:
        return to_bytes(self.text.replace("\n", self.line_end), self.encoding)

    def error(self, cause: str, index: int) -> LogFileError:
        return LogFileError(cause, line=self.line + index)


class JSONLinesReader:
    """Reads the objects of a seekable stream.

    A last line with no line end is skipped as torn if `cut` is set, or if it is not a whole object.
    """

    missing = ""  # JSON has null, and needs no text for that

    def __init__(
        self,
        stream: IO[bytes],
        *,
        cut: bool = False,
        encoding: str = "utf-8",
        read_options: ReadOptions | None = None,
    ) -> None:
        self._stream = stream
        self._cut = cut
        self._read_options = read_options or ReadOptions()
        start = stream.read(_BLOCK_BYTES)
        self._codec = codec_of(start, self._read_options.encoding_of(stream, encoding))
        self.preamble = bom_of(start)
        text = start[len(self.preamble) :].decode(self._codec, "replace")
        if text.startswith(("{\0", "\0{\0")):
            raise LogFileError(f"it has NUL bytes, as in UTF-16; {WIDE_REMEDY}", line=1)
        if len(start) == _BLOCK_BYTES:
            text = text.rstrip("\r")  # perhaps half of CRLF
        self._line_end = (
            "\r" if ends_lines_in_cr(text) and (not cut or text[-1] != "\r" or "\r{" in text) else "\n"
        )
        self._line = 1
        self.offset = len(self.preamble)  # where the lines that were read to the end stop
        self.is_torn = False  # whether a tail after them was skipped

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for lines in self.blocks():
            for _, row in lines.dicts():
                yield row

    def blocks(self, grown: IO[bytes] | None = None) -> Iterator[Lines]:
        """Yield the lines from `offset` on. `grown` is the same file, with more at its end."""
        stream = grown or self._stream
        stream.seek(self.offset)
        decoder = Decoder(self._codec)
        waiting: list[str] = []
        while chunk := stream.read(_BLOCK_BYTES):
            whole, end, rest = decoder.decode(chunk).replace(self._line_end, "\n").rpartition("\n")
            if end:
                yield self._lines("".join([*waiting, whole, end]))
                waiting = []
                self._line += whole.count("\n") + 1
            waiting.append(rest)
            if sum(map(len, waiting)) > MAX_RECORD_BYTES:
                raise LogFileError("a line is longer than 16 MiB", line=self._line)
        tail = "".join(waiting)
        if "}\r{" in tail:
            raise LogFileError(_BARE_CR, line=self._line)
        self.offset = stream.tell() - len(to_bytes(tail, self._codec)) - len(decoder.dangling)
        last = tail.strip("\0 \t\r")
        self.is_torn = bool(tail.strip()) and (
            self._cut or not last or is_cut_object(last) or tail[-1] == "\0"
        )
        if self.is_torn and not self._cut:
            self._read_options.report("tail", f"its last line is unfinished, and is skipped: {tail[:60]!r}")
        elif last and not self.is_torn:
            yield self._lines(tail + "\n")

    def skip_to(self, start: int, boundary: int) -> bool:
        """Go on from a line that begins between these offsets, if one does. Line numbers are then wrong."""
        start, text, codec = units_at(self._stream, start, boundary, self._codec)
        skipped, end, _ = text.partition(self._line_end)
        if end:
            self.offset = start + len(to_bytes(skipped + end, codec))
        return bool(end)

    def _lines(self, text: str) -> Lines:
        refuse_undecoded(text, self._codec, self._line)
        return Lines(text, self._line, self._codec, self._line_end)


def _parse(line: str, exact: bool) -> dict[str, Any]:
    try:
        row = _loads(line, exact)
    except json.JSONDecodeError as error:
        if "}\r{" in line:
            raise ValueError(_BARE_CR) from None
        if line.strip() == "[":
            raise ValueError("this begins a JSON array; each line must hold one object") from None
        raise ValueError(f"this is not one JSON object ({error.msg}, at column {error.colno})") from None
    except RecursionError:
        raise ValueError(f"it is nested deeper than {MAX_DEPTH} levels") from None
    if not isinstance(row, dict):
        raise ValueError("this is JSON, but not an object; each line must hold one")
    if len(row) > MAX_COLUMNS:
        raise ValueError(f"it has over {MAX_COLUMNS:,} keys")
    if len(line) > 2 * MAX_DEPTH and line.count("{") + line.count("[") > MAX_DEPTH and _is_too_deep(row):
        raise ValueError(f"it is nested deeper than {MAX_DEPTH} levels")
    return row


def _loads(line: str, exact: bool) -> Any:
    try:
        return json.loads(line) if exact else orjson.loads(line)
    except orjson.JSONDecodeError:  # other writers leave bare NaN and lone surrogates
        return json.loads(line)


def _is_too_deep(row: dict[str, Any]) -> bool:
    level: list[Any] = [row]
    for _ in range(MAX_DEPTH + 1):
        inside = chain.from_iterable(item.values() if isinstance(item, dict) else item for item in level)
        level = [item for item in inside if isinstance(item, (dict, list))]
    return bool(level)
