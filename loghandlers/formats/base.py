"""The interface between the store and a file format.

A handler turns a record into an *entry*: plain data that fits any file of its format. The store
keeps entries until it knows which file they go to, and that file's *layout* turns them into bytes.
A file is a header, then records, then a trailer that each write overwrites and puts back.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any, ClassVar, NamedTuple

from loghandlers.errors import MAX_RECORD_BYTES
from loghandlers.formats.options import ReadOptions
from loghandlers.fs.streams import NO_CONTENT, Content
from loghandlers.report import Reporter

# Entries wait in spills as JSON, so a tuple may come back as a list. Their shapes are a stored format.
Entry = Any


class Layout(ABC):
    """Encodes entries for one file, given its columns and dialect, or its ids."""

    header_size = 0  # a file that holds no more than this and the trailer is empty
    trailer = b""
    memo = ""  # up to 24 ASCII characters of what was costly to detect, cached in the state file

    @abstractmethod
    def encode(self, entry: Entry) -> bytes | None:
        """Return the entry's bytes, or None if the file needs `introduce` or `rewrite` first.

        May run without the lock, and more than once for an entry. The bytes are valid for as long as the
        file keeps this layout. Raises RecordRefused for an entry past a limit.
        """

    def rewrite(self, entries: Sequence[Entry], content: Content) -> "Rewrite | None":
        """Rewrite the file to fit the first entry, and as many others as it can. None if it already fits.

        A blank layout returns the header, even for no entries. RecordRefused and LogFileError
        are raised for the first entry only.
        """
        return None

    def introduce(self, entry: Entry, content: Content) -> bytes | None:
        """Encode the entry after the metadata that it needs. None if the file needs a `rewrite` instead.

        The layout assumes that the result gets written. If that fails, the store discards the layout.
        """
        return None

    def narrow(self, entry: Entry) -> Entry | None:
        """Return the part of the entry that needs no `rewrite`, or None if there is no such part."""
        return None

    def successor(self, content: Content = NO_CONTENT) -> "Layout":
        """Return a blank layout for the next file after a rotation. `content` is that of the closed one."""
        return self


class Rewrite(NamedTuple):
    layout: Layout
    chunks: Iterable[bytes]  # the whole new file, but for its trailer


class KnownTail(NamedTuple):
    """What the state file knows about the end of a data file. The defaults mean that nothing is known."""

    boundary: int = 0  # a record ends here, and all before it is intact
    cut: bool = False  # a write began at `boundary` and stopped short, so an unterminated tail is torn
    memo: str = ""  # Layout.memo, from the last inspection of the bytes before `boundary`


class Inspection(NamedTuple):
    """How to repair a file: keep its first `keep` bytes, then add `patch` and the layout's trailer."""

    layout: Layout  # blank if `keep` is 0
    keep: int
    patch: bytes = b""  # the line end that a whole last record lacks


class Format(ABC):
    """A kind of file, and the settings for new ones. `type(self)(reporter, **self.settings)` is a copy."""

    name: ClassVar[str]
    extension: ClassVar[str]
    has_header = True  # a file must not begin with a record
    is_timed: ClassVar[bool] = False  # whether `time_of` and `latest_time` are implemented
    by_name: ClassVar[dict[str, type["Format"]]] = {}

    def __init_subclass__(cls) -> None:
        Format.by_name.setdefault(cls.name, cls)

    def __init__(self, reporter: Reporter, **settings: Any) -> None:
        self.reporter = reporter
        self.settings = settings  # JSON values, saved in the log's note, for `check` and other operations
        self.read_options = ReadOptions()  # of the call that reads the file; never saved

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(type(self), **self.settings), (self.reporter,)

    @staticmethod
    @abstractmethod
    def is_entry(value: Any) -> bool:
        """Whether a JSON value from a spill has the shape of this format's entries."""

    @abstractmethod
    def blank(self) -> Layout:
        """Return the layout of an empty file."""

    @abstractmethod
    def inspect(self, content: Content, known: KnownTail, coming: Sequence[Entry] = ()) -> Inspection:
        """Detect a file's layout and its torn tail. Raises LogFileError if appending could damage the file.

        The cost must not grow with the bytes before `known.boundary`. `coming` is what waits to be written.
        """

    def for_records_of(self, settings: dict[str, Any]) -> "Format":
        """Return this format, or a copy that keeps the same keys as a writer with these settings does."""
        return self

    def time_of(self, entry: Entry) -> int:
        """Return the entry's end time in microseconds since the epoch; 0 unless `is_timed`."""
        return 0

    def latest_time(self, content: Content) -> int:
        """Return the greatest `time_of` among the records of an intact file."""
        return 0


def lines_backwards(content: Content, floor: int, newline: bytes = b"\n") -> Iterator[tuple[int, bytes]]:
    """Yield the offset and bytes of each line after `floor`, last first and without its newline.

    The first is what follows the last newline, so it may be empty. A line past the limit ends the search.
    """
    start, window, step = content.size, b"", 4096
    end = 0  # of the next line, in `window`
    while end <= MAX_RECORD_BYTES + len(newline) + step:
        at = window.rfind(newline, 0, end)
        if at >= 0:
            yield start + at + len(newline), window[at + len(newline) : end]
            end = at
        elif start <= floor:
            yield start, window[:end]
            return
        else:
            more = min(step, start - floor)
            start, step = start - more, min(step * 4, 1 << 22)
            window = content.read(more, start) + window[:end]
            end = len(window)
