"""Find out a file's encoding, and decode it so that every byte can be put back."""

import codecs
import re

from loghandlers.errors import LogFileError

_BOMS = {  # UTF-32 comes first, because its mark begins with UTF-16's
    "utf-32-le": codecs.BOM_UTF32_LE,
    "utf-32-be": codecs.BOM_UTF32_BE,
    "utf-16-le": codecs.BOM_UTF16_LE,
    "utf-16-be": codecs.BOM_UTF16_BE,
    "utf-8": codecs.BOM_UTF8,
}
_MARKED = {"utf-8-sig": "utf-8", "utf-16": "utf-16-le", "utf-32": "utf-32-le"}
_WESTERN = ("cp1252", "iso8859-1", "iso8859-15")

UNDECODED = re.compile("[\ud800-\udfff]")
_DECODED = re.compile("[^\0-\x7f\ud800-\udfff]")


def codec_and_bom(encoding: str) -> tuple[str, bytes]:
    name = codecs.lookup(encoding).name
    return (_MARKED[name], _BOMS[_MARKED[name]]) if name in _MARKED else (name, b"")


def starts_with_bom(data: bytes) -> bool:
    return data.startswith(tuple(_BOMS.values()))


def detect(start: bytes, wanted: str) -> tuple[str | None, bytes]:
    """The codec and byte-order mark of a file that starts so. None: UTF-8 or Windows-1252, see Decoder."""
    for codec, bom in _BOMS.items():
        if start.startswith(bom):
            return codec, bom
    wanted = codec_and_bom(wanted)[0]
    if _is_wide(wanted) and b"\0" in start:
        return wanted, b""
    if re.match(rb"(?:[^\0]\0){4}", start):
        return "utf-16-le", b""
    if re.match(rb"(?:\0[^\0]){4}", start):
        return "utf-16-be", b""
    if wanted in ("utf-8", "ascii", *_WESTERN) or _is_wide(wanted):
        return None, b""
    misfit = UNDECODED.search(_decoder(wanted).decode(start))
    return (None if misfit else wanted), b""


def to_bytes(text: str, codec: str) -> bytes:
    """The bytes that a Decoder made `text` from."""
    return text.encode(codec, _lossless(codec))


def storable(text: str, codec: str) -> str:
    """`text`, with a backslash escape for each character that `codec` lacks."""
    return text.encode(codec, "backslashreplace").decode(codec)


def refuse_undecoded(text: str, codec: str, first_line: int) -> None:
    if not text.isascii() and (bad := UNDECODED.search(text)):
        raise LogFileError(
            f"this line is not {codec} text, though the rest is; save the file as UTF-8",
            line=first_line + text.count("\n", 0, bad.start()),
        )


class Decoder:
    """Decodes a file piece by piece. If `found` is None, the first bytes beyond ASCII decide it."""

    def __init__(self, found: str | None, wanted: str = "utf-8") -> None:
        wanted = codec_and_bom(wanted)[0]
        self.found = found
        self._if_ascii = "utf-8" if _is_wide(wanted) else wanted
        self._if_not_utf8 = wanted if wanted in _WESTERN else "cp1252"
        self._decoder = _decoder(found or "utf-8")

    @property
    def codec(self) -> str:
        return self.found or self._if_ascii

    @property
    def dangling(self) -> bytes:
        """The start of a character whose end has not come."""
        return self._decoder.getstate()[0]

    def decode(self, data: bytes) -> str:
        try:
            text = self._decoder.decode(data)
        except UnicodeDecodeError as error:  # UTF-32 can hold numbers that are no character at all
            raise LogFileError(f"this is not {self.codec} text; save the file as UTF-8") from error
        if self.found or text.isascii():
            return text
        bad, good = len(UNDECODED.findall(text)), len(_DECODED.findall(text))
        # Windows-1252 passes for UTF-8 now and then, as in „Gruß“. More often than that is a mixed file.
        if bad > 3 * good or (bad and self._if_ascii in _WESTERN):
            return self._leave_utf8(text)
        self.found = "utf-8"
        return text

    def finish(self) -> str:
        """At the end of a file that was not cut, a last `é` of Windows-1252 only looks like half of UTF-8."""
        if not self.found and len(self.dangling) == 1 and self.dangling not in "ÂÃ".encode("cp1252"):
            return self._leave_utf8("")
        return ""

    def _leave_utf8(self, text: str) -> str:
        data = to_bytes(text, "utf-8") + self.dangling
        self.found = self._if_not_utf8
        self._decoder = _decoder(self.found)
        return self._decoder.decode(data)


def _decoder(codec: str) -> codecs.IncrementalDecoder:
    return codecs.getincrementaldecoder(codec)(_lossless(codec))


def _lossless(codec: str) -> str:
    return "surrogatepass" if _is_wide(codec) else "surrogateescape"


def _is_wide(codec: str) -> bool:
    return codec.startswith(("utf-16", "utf-32"))


for _codec in (*_BOMS, *_WESTERN):  # a codec is imported on first use, which must not be during a write
    codecs.lookup(_codec)
