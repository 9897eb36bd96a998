"""Write rows to one CSV file, and decide which columns it gains."""

from collections.abc import Container, Iterable, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

from loghandlers.errors import MAX_COLUMNS, MAX_RECORD_BYTES, LogFileError, RecordRefused
from loghandlers.formats.base import Entry, Layout, Rewrite
from loghandlers.formats.csv.blocks import mask
from loghandlers.formats.csv.dialect import USUAL_DELIMITERS, Columns, Options
from loghandlers.formats.csv.encode import CellEncoder, RowEncoder, fast_row_encoder
from loghandlers.formats.csv.header import Header
from loghandlers.formats.csv.rows import Rows
from loghandlers.formats.csv.widen import pad, unused_columns, widen
from loghandlers.formats.encoding import storable
from loghandlers.fs.streams import NO_CONTENT, Content
from loghandlers.report import Reporter

_MAX_CACHED_CELLS = 1 << 16
_QUICK_TO_SEARCH = 1 << 20  # bytes
_FEW_COLUMNS = 100
NO_HEADER = "its first line looks like data or plain text; add a header, or use another file"
_TOO_LONG = "a row is longer than 16 MiB"
_TOO_WIDE = f"a file cannot have more than {MAX_COLUMNS:,} columns"


class ColumnChooser:
    """Starts from a file's columns and collects, in `added`, those that some rows need.

    `logged` has the keys that programs are known to log. A column of such a name is not a typo.
    """

    def __init__(self, columns: Columns, options: Options, codec: str, logged: Container[str]) -> None:
        self._logged = logged
        self._codec = codec
        self._width = len(columns)
        self._names = {name for name in columns if name is not None}
        self._by_case = {name.casefold(): name for name in self._names}
        self._header_size = sum(map(len, self._names))
        self._listed = [storable(name, codec) for name in options.columns]
        self._ignores = options.new_columns == "ignore"
        self.added: list[str] = []
        self.twins: list[str] = []  # a warning for each new key that differs from a column only in case

    def add_listed(self) -> None:
        self._add(self._listed)

    def add_keys(self, keys: Iterable[str]) -> None:
        """Add the columns that one row needs. If that raises, nothing has changed."""
        keys = list(keys)
        if self._names.issuperset(keys):
            return
        if len(keys) > MAX_COLUMNS and not self._ignores:
            raise RecordRefused(_TOO_WIDE)
        names = [storable(key, self._codec) for key in keys]
        if not self._ignores or not (self._names or self._listed):
            self._add(names)
        elif not self._listed:
            self._refuse_twins(names)  # rather than leave out what was surely meant for that column
        elif not self._names.issuperset(set(names).intersection(self._listed)):
            self.add_listed()

    def _add(self, names: Sequence[str]) -> None:
        new = [name for name in dict.fromkeys(names) if name not in self._names]
        size = self._header_size + sum(len(name.encode()) + 1 for name in new)
        if self._width + len(self.added) + len(new) > MAX_COLUMNS:
            raise RecordRefused(_TOO_WIDE)
        if size > MAX_RECORD_BYTES:
            raise RecordRefused("a header cannot be longer than 16 MiB")
        self._refuse_twins(names)
        self._header_size = size
        self._names.update(new)
        self._by_case.update((name.casefold(), name) for name in new)
        self.added += new

    def _refuse_twins(self, names: Sequence[str]) -> None:
        """Raise for `Loss` in a file that has `loss`, unless a row has both, or both are logged."""
        for name in names:
            twin = None if name in self._names else self._by_case.get(name.casefold())
            if twin is None or twin in names or {name, twin}.issubset(self._listed):
                continue
            remark = f"{name!r} differs from the column {twin!r} only in letter case"
            if twin not in self._logged:
                raise LogFileError(f"{remark}; rename the column, or list both in the handler's `columns`")
            self.twins.append(remark)


class CSVLayout(Layout):
    """A file's columns and dialect. Until the header is written, `header.size` is 0."""

    def __init__(self, header: Header, options: Options, reporter: Reporter, logged: set[str]) -> None:
        self.header = header
        self.header_size = header.size
        self.memo = header.detected.to_memo()
        self._options = options
        self._reporter = reporter
        self._logged = logged
        self._codec = header.dialect.encoding
        self._places = {name: place for place, name in enumerate(header.columns) if name is not None}
        self._cells = CellEncoder(header.dialect, options, len(header.columns), header.text)
        self._encoders: dict[tuple[object, ...], RowEncoder] = {}
        self._latest: tuple[list[object] | None, RowEncoder | None] = None, None

    def encode(self, entry: Entry) -> bytes | None:
        if not isinstance(entry, dict):
            return self._encode_rows(entry)
        values = [*entry.values()]
        shape = [*entry, *map(type, values)]
        latest_shape, encoder = self._latest
        if shape != latest_shape:  # comparing costs less than hashing
            encoder = self._encoders.get(tuple(shape)) or self._encoder_for(tuple(shape), entry)
            self._latest = shape, encoder
        if encoder is None:
            return None
        try:
            data = encoder(values)
        except UnicodeEncodeError:
            data = encoder([self._storable(value) for value in values])
        except ValueError:
            raise RecordRefused("an integer has more digits than Python will write") from None
        if len(data) > MAX_RECORD_BYTES:
            raise RecordRefused(_TOO_LONG)
        return data

    def rewrite(self, entries: Sequence[Entry], content: Content) -> Rewrite | None:
        if self.doubts_header(entries):
            if entries:
                raise LogFileError(NO_HEADER)
            return None
        if self.header.size:
            added = self._choose(self.header.columns, entries)
            return self._widen_file(added, content) if added else None
        try:
            names = [*self._places, *self._choose(self.header.columns, entries)]
        except (RecordRefused, LogFileError):  # the columns of the file before must not block a new one
            names = self._choose((), entries)
        if entries and not names:
            raise RecordRefused("a row has no columns")
        return self._start_file(names) if names else Rewrite(self, [])

    def narrow(self, entry: Entry) -> Entry | None:
        return {key: cell for key, cell in entry.items() if key in self._places} or None

    def successor(self, content: Content = NO_CONTENT) -> "CSVLayout":
        """The next file inherits the columns in use. Else a stream of new keys would fill it with names."""
        columns = () if self.doubts_header(()) else tuple(self._places)
        if content.size > _QUICK_TO_SEARCH and len(columns) < _FEW_COLUMNS:
            content = NO_CONTENT  # a few empty cells cost less than a long search under the lock
        # With new_columns="ignore", a column that is left out would never come back.
        if content.size > self.header.size and self._options.new_columns == "add":
            unused = unused_columns(content, self.header, self._options.missing)
            columns = tuple(name for name in columns if name not in unused or name in self._options.columns)
        return self._with(Header(self.header.dialect, self.header.detected, columns))

    def doubts_header(self, entries: Sequence[Entry]) -> bool:
        """Whether the first line may be no header. It is one if a doubtful name is logged or listed."""
        if self.header.is_missing or not self.header.doubtful:
            return self.header.is_missing
        keys = (entry if isinstance(entry, dict) else () for entry in entries)
        return all(map(self.header.doubtful.isdisjoint, [self._logged, self._options.columns, *keys]))

    def _with(self, header: Header) -> "CSVLayout":
        return CSVLayout(header, self._options, self._reporter, self._logged)

    def _choose(self, columns: Columns, entries: Sequence[Entry]) -> list[str]:
        """Return the names to add to `columns`."""
        chooser = ColumnChooser(columns, self._options, self._codec, self._logged)
        if not self.header.size:
            chooser.add_listed()
        for entry in entries[:1]:
            chooser.add_keys(_keys(entry))
        if self.header.size and not chooser.added:
            return []
        for entry in entries[1:]:
            with suppress(RecordRefused, LogFileError):  # it is raised again when that entry's turn comes
                chooser.add_keys(_keys(entry))
        for remark in chooser.twins:
            self._reporter.warn_once(f"{remark}; both are logged, so they are two columns")
        return chooser.added

    def _start_file(self, names: list[str]) -> Rewrite:
        dialect = self.header.dialect
        line = text = CellEncoder(dialect, self._options, len(names)).names(names)
        if dialect.delimiter not in USUAL_DELIMITERS + self._options.delimiter:  # no reader would detect it
            line = f"sep={dialect.delimiter}{dialect.terminator}{line}"
        start = dialect.bom + line.encode(self._codec)
        data = start + dialect.terminator.encode(self._codec)
        header = self.header._replace(columns=tuple(names), names_end=len(start), size=len(data), text=text)
        return Rewrite(self._with(header), [data])

    def _widen_file(self, added: list[str], content: Content) -> Rewrite:
        old = self.header
        width = len(old.columns) + len(added)
        names = old.dialect.delimiter + CellEncoder(old.dialect, self._options, width).names(added)
        size = len(names.encode(self._codec))
        header = old._replace(
            columns=(*old.columns, *added),
            names_end=old.names_end + size,
            size=old.size + size,
            text=old.text + names,
            repeated=old.repeated and old.text + names,
            doubtful=frozenset(),
        )
        layout = self._with(header)
        missing = layout._cells.missing
        return Rewrite(layout, widen(content, old, names, missing, len(added)))

    def _place(self, keys: Iterable[str]) -> list[int | None] | None:
        """Return each key's column, or None to leave the key out. None if the header must change first."""
        if not self.header.size or self.doubts_header(()):
            return None
        names = [key if key in self._places else self._storable(key) for key in keys]
        unknown = [name for name in names if name not in self._places]
        if unknown and (self._options.new_columns == "add" or self._needs_rewrite(names)):
            return None
        for name in unknown:
            self._reporter.warn_once(
                f"the key {name!r} has no column and is left out; list it in `columns`, "
                'or set new_columns="add"'
            )
        return [self._places.get(name) for name in names]

    def _needs_rewrite(self, names: list[str]) -> bool:
        chooser = ColumnChooser(self.header.columns, self._options, self._codec, self._logged)
        try:
            chooser.add_keys(names)
        except LogFileError:  # for `rewrite` to raise
            return True
        return bool(chooser.added)

    def _encoder_for(self, shape: tuple[object, ...], row: dict[str, Any]) -> RowEncoder | None:
        if len(self._logged) < MAX_COLUMNS:
            self._logged.update(islice(row, MAX_COLUMNS))
        places = self._place(row)
        if places is None:
            return None
        if len(self._encoders) * (len(self.header.columns) + len(row) + 64) > _MAX_CACHED_CELLS:
            self._encoders.clear()
        encoder = self._encoders[shape] = fast_row_encoder(
            self._cells, places, [type(value) for value in row.values()]
        )
        return encoder

    def _encode_rows(self, rows: Rows) -> bytes | None:
        places = self._place(rows.names)
        if places is None:
            return None
        width, ours, theirs = len(rows.columns), self.header.dialect, rows.dialect
        same_start = rows.columns == self.header.columns[:width] and ours.delimiter == theirs.delimiter
        if same_start and ours.decimal == theirs.decimal and rows.is_tidy:
            with suppress(UnicodeEncodeError):
                return self._pass_through(rows).encode(self._codec)
        lines = []
        for texts in rows.cells_for(ours):
            cells = [self._cells.verbatim(self._storable(text)) for text in texts]
            lines.append(self._cells.line(places, cells))
        return "".join(lines).encode(self._codec)

    def _pass_through(self, rows: Rows) -> str:
        block, dialect = rows.block, self.header.dialect
        if block.line_end != dialect.terminator:
            block = mask(block.replace(block.line_end, dialect.terminator), dialect.delimiter)
        width = len(rows.columns)
        added = len(self.header.columns) - width
        return pad(block, dialect.delimiter, width, self._cells.missing, added) if added else block.text

    def _storable(self, value: Any) -> Any:
        if isinstance(value, (tuple, list)):
            return (self._storable(value[0]),)
        if not isinstance(value, str) or (text := storable(value, self._codec)) == value:
            return value
        self._reporter.warn_once(
            f"some characters do not exist in {self._codec}, and are written as backslash escapes"
            + ("" if self._codec.startswith("utf") else "; use UTF-8, or give the file's own `encoding`")
        )
        return text


def _keys(entry: dict[str, Any] | Rows) -> Iterable[str]:
    return entry if isinstance(entry, dict) else entry.names
