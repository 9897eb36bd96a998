"""Decode a file so that every byte can be put back. Nothing is guessed: see `codec_of`."""

import codecs
import re
from collections.abc import Iterable
from typing import IO

from loghandlers.errors import LogFileError

UNDECODED = re.compile("[\ud800-\udfff]")  # what a Decoder makes of bytes that are not text
_REMEDY = 'save it as UTF-8, or give its encoding, such as --encoding {0} or encoding="{0}"'
REMEDY, WIDE_REMEDY = _REMEDY.format("cp1252"), _REMEDY.format("utf-16-le")

_MARKED = {"utf-8-sig": "utf-8", "utf-16": "utf-16-le", "utf-32": "utf-32-le"}
_WIDE = ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")  # UTF-32's mark begins with UTF-16's
_BOMS = {"\ufeff".encode(codec): codec for codec in (*_WIDE, "utf-8")}


def codec_and_bom(encoding: str) -> tuple[str, bytes]:
    """Split an encoding into a codec that adds no byte-order mark, and the mark that a new file gets."""
    name = codecs.lookup(encoding).name
    return (_MARKED[name], "\ufeff".encode(_MARKED[name])) if name in _MARKED else (name, b"")


def bom_of(start: bytes) -> bytes:
    return next(filter(start.startswith, _BOMS), b"")


def codec_of(start: bytes, encoding: str) -> str:
    """Return the codec of a file that begins with `start`: its byte-order mark's, or else `encoding`."""
    if bom := bom_of(start):
        return _BOMS[bom]
    codec = codec_and_bom(encoding)[0]
    # Every line end of UTF-16 has a NUL byte. Appending UTF-16 to a file with none would ruin it.
    return "utf-8" if codec in _WIDE and b"\n" in start and b"\0" not in start else codec


def units_at(stream: IO[bytes], start: int, stop: int, codec: str) -> tuple[int, str, str]:
    """Read from about `start`, in mid-file, so that ASCII can be searched for.

    Returns where the text starts, the text, and the codec that `to_bytes` needs for it.
    """
    start, codec = (start + -start % 4, codec) if codec in _WIDE else (start, "iso8859-1")
    stream.seek(start)
    return start, Decoder(codec).decode(stream.read(max(stop - start, 0))), codec


def to_bytes(text: str, codec: str) -> bytes:
    """Return the bytes that a Decoder made `text` from."""
    return text.encode(*_lossless(codec))


def storable(text: str, codec: str) -> str:
    """Replace each character that `codec` lacks by a backslash escape."""
    return text.encode(codec, "backslashreplace").decode(codec)


def refuse_undecoded(text: str, codec: str, first_line: int | None) -> None:
    """Raise if `text`, which is from a Decoder, had bytes that are not text."""
    if not text.isascii() and (bad := UNDECODED.search(text)):
        line = first_line and first_line + text.count("\n", 0, bad.start())
        raise LogFileError(f"this is not {codec} text; {REMEDY}", line=line)


def require_text(chunks: Iterable[bytes], codec: str) -> None:
    """Raise unless a file is text. Its last character may be cut off."""
    decoder, line = Decoder(codec), 1
    for chunk in chunks:
        text = decoder.decode(chunk)
        refuse_undecoded(text, codec, line)
        line += text.count("\n")


class Decoder:
    """Decodes a file piece by piece. Bytes that are not text become surrogates, as torn tails have some."""

    def __init__(self, codec: str) -> None:
        self.codec = codec
        superset, errors = _lossless(codec)
        self._decoder = codecs.getincrementaldecoder(superset)(errors)

    @property
    def dangling(self) -> bytes:
        """The start of a character whose end has not come."""
        return self._decoder.getstate()[0]

    def decode(self, data: bytes) -> str:
        try:
            return self._decoder.decode(data)
        except UnicodeError as error:  # UTF-32 can hold numbers that are no character at all
            raise LogFileError(f"this is not {self.codec} text; {REMEDY}") from error


def _lossless(codec: str) -> tuple[str, str]:
    """Return the codec and the error handler for reading. Others may add UTF-8 to one writer's ASCII."""
    return "utf-8" if codec == "ascii" else codec, "surrogatepass" if codec in _WIDE else "surrogateescape"
