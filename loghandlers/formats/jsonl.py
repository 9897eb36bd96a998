"""Write JSON lines. An entry is the text of one record, without its line end."""

import json
import re
from collections.abc import Sequence

from loghandlers.errors import MAX_RECORD_BYTES, LogFileError, RecordRefused
from loghandlers.formats.base import Entry, Format, Inspection, KnownTail, Layout, Rewrite, lines_backwards
from loghandlers.formats.csv.sniff import is_table
from loghandlers.formats.encoding import codec_and_bom, codec_of, require_text
from loghandlers.formats.foreign import is_binary, is_json_document, kind_by_signature
from loghandlers.formats.jsontext import ends_lines_in_cr, is_cut_object, is_json_object
from loghandlers.fs.streams import Content
from loghandlers.report import Reporter

_NOT_ASCII = re.compile(r"[^\0-\x7f]")
_SAMPLE_BYTES = 1 << 15
_NOT_JSON_LINES = "this is {}, not JSON lines; move it away, or log to another file"


class JSONLinesLayout(Layout):
    def __init__(
        self, reporter: Reporter, encoding: str, errors: str | None, terminator: str, newline: str | None
    ) -> None:
        self._reporter = reporter
        self.encoding = encoding
        self._errors = errors
        self._terminator = terminator
        self._newline = None if newline in ("", "\n") else newline
        self._byte_order_mark = "".encode(encoding)
        self.header_size = len(self._byte_order_mark)

    def encode(self, entry: str) -> bytes:
        text = entry + self._terminator
        if self._newline:
            text = text.replace("\n", self._newline)
        try:
            data = text.encode(self.encoding)
        except UnicodeEncodeError:
            data = self._encode_with_escapes(text)
        if len(data) > MAX_RECORD_BYTES:
            raise RecordRefused("it is larger than 16 MiB")
        return data[self.header_size :] if self.header_size else data

    def rewrite(self, entries: Sequence[Entry], content: Content) -> Rewrite | None:
        return None if content.size else Rewrite(self, [self._byte_order_mark])

    def to_bytes(self, text: str) -> bytes:
        return text.encode(self.encoding)[self.header_size :]

    def decode(self, data: bytes) -> str:
        return data.decode(self.encoding, "replace")

    def _encode_with_escapes(self, text: str) -> bytes:
        if self._errors in (None, "strict"):  # JSON's own escapes lose nothing
            return _NOT_ASCII.sub(self._escape_if_lacking, text).encode(self.encoding)
        self._reporter.warn_once(
            f"characters that {self.encoding} lacks are treated as the option {self._errors!r} says"
        )
        return text.encode(self.encoding, self._errors or "strict")

    def _escape_if_lacking(self, match: re.Match[str]) -> str:
        is_lacking = match[0].encode(self.encoding, "ignore") == self._byte_order_mark
        return json.dumps(match[0])[1:-1] if is_lacking else match[0]


class JSONLinesFormat(Format):
    name = "jsonl"
    extension = ".jsonl"

    def __init__(
        self,
        reporter: Reporter,
        *,
        encoding: str = "utf-8",
        errors: str | None = None,
        terminator: str = "\n",
        newline: str | None = None,
    ) -> None:
        super().__init__(reporter, encoding=encoding, errors=errors, terminator=terminator, newline=newline)
        self._layout = JSONLinesLayout(reporter, encoding, errors, terminator, newline)
        self.has_header = self._layout.header_size > 0

    @staticmethod
    def is_entry(value: object) -> bool:
        return type(value) is str

    def blank(self) -> Layout:
        return self._layout

    def inspect(self, content: Content, known: KnownTail, coming: Sequence[Entry] = ()) -> Inspection:
        layout = self._layout_of(content)
        if known.memo:  # only CSV has one
            raise LogFileError(_NOT_JSON_LINES.format("a CSV table"))
        if not (known.boundary or known.cut):
            self._refuse_other_files(content, layout, coming)
        if self.settings["errors"] != "surrogateescape":  # which writes bytes that are not text
            # The start of a known file shows whether its earlier writers had another encoding.
            stop = min(known.boundary, _SAMPLE_BYTES) if known.boundary or known.cut else content.size
            require_text(content.chunks(0, stop), codec_and_bom(layout.encoding)[0])
        line_end = layout.encode("")
        newline = line_end[-len(layout.to_bytes("\n")) :]
        if content.size <= max(known.boundary, layout.header_size):
            return Inspection(layout, content.size if content.size >= layout.header_size else 0)
        if not known.cut and content.read(len(newline), max(content.size - len(newline), 0)) == newline:
            return Inspection(layout, content.size)
        floor = max(known.boundary, layout.header_size)
        lines = lines_backwards(content, floor, newline)
        start, last = next(lines, (-1, b""))
        if start < 0:
            raise LogFileError("it ends in a line of over 16 MiB, with no line end")
        if not known.cut:
            # Another program's lines may end otherwise than ours, and only the last of them can be torn.
            starts = [last.rfind(end) + len(end) for end in map(layout.to_bytes, "\r\n") if end in last]
            at = max(starts, default=0)
            text = layout.decode(last[at:]).lstrip("\ufeff")
            is_torn = "\0" in text or is_cut_object(text)
            return Inspection(layout, start + at) if is_torn else Inspection(layout, content.size, line_end)
        if content.read(len(newline), floor) != layout.to_bytes("{"):  # a formatter's free text
            return Inspection(layout, start)
        # An indented record has many lines, so a line end does not show that one is whole.
        ends = (at + len(line) + len(newline) for at, line in lines if _is_record(layout.decode(line)))
        return Inspection(layout, next(ends, floor))

    def _refuse_other_files(self, content: Content, layout: JSONLinesLayout, coming: Sequence[Entry]) -> None:
        """Raise unless the file holds lines of text, or records like those of this handler's formatter."""
        sample = content.read(min(_SAMPLE_BYTES, content.size), 0)
        text = layout.decode(sample).lstrip("\ufeff").replace(self.settings["terminator"], "\n")
        kind = kind_by_signature(sample)
        if not kind and not text.startswith('{"') and is_binary(text):
            kind = "binary data, or text in another `encoding`"
        if is_json_document(text, len(sample) == content.size) and not any(
            is_json_document(entry, True) for entry in coming[:1]
        ):
            kind = "one JSON document"
        elif not kind and all(entry.startswith("{") for entry in coming[:1]) and is_table(text):
            kind = "a CSV table"
        if kind:
            raise LogFileError(_NOT_JSON_LINES.format(kind))

    def _layout_of(self, content: Content) -> JSONLinesLayout:
        """Return a layout with the file's own encoding and line end, as an editor may have changed them."""
        sample, settings = content.read(min(_SAMPLE_BYTES, content.size), 0), dict(self.settings)
        wanted = codec_and_bom(settings["encoding"])[0]
        if (found := codec_of(sample, wanted)) != wanted:
            settings["encoding"] = found
        text = sample.decode(settings["encoding"], "replace").lstrip("\ufeff")
        if settings["terminator"] == "\n" and not settings["newline"]:
            if text.partition("\n")[0].endswith("}\r") and "\n" in text:
                settings["terminator"] = "\r\n"
            elif ends_lines_in_cr(text) and "}\r{" in text:
                settings["terminator"] = "\r"
        return self._layout if settings == self.settings else JSONLinesLayout(self.reporter, **settings)


def _is_record(line: str) -> bool:
    return line.startswith("{") and is_json_object(line)
