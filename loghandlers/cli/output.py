"""Print rows on standard output."""

import sys
from collections.abc import Iterable

from loghandlers.analysis.folders import run_column
from loghandlers.cli.terminal import printable
from loghandlers.errors import LogFileError, RecordRefused
from loghandlers.formats.base import Entry
from loghandlers.formats.csv import CSVFormat
from loghandlers.formats.jsonl import JSONLinesFormat
from loghandlers.fs.streams import NO_CONTENT
from loghandlers.operations.targets import entries_for, entries_from_dicts
from loghandlers.reading.formats import format_of
from loghandlers.reading.pages import Page, Row
from loghandlers.report import Reporter


class RowOutput:
    """Standard output, in UTF-8. A header cannot be widened there, so a wider one follows it."""

    def __init__(self, logs: list[str], name: str | None) -> None:
        is_csv = name == "csv" if name else all(isinstance(format_of(log), CSVFormat) for log in logs)
        self.format = (CSVFormat if is_csv else JSONLinesFormat)(Reporter())
        self._layout = self.format.blank()
        self._is_terminal = sys.stdout.isatty()

    def start(self, headers: Iterable[list[str]]) -> None:
        """Print a header with the columns of all these."""
        distinct = {tuple(names): None for names in headers if names}
        self._start([dict.fromkeys(names) for names in distinct])

    def _start(self, entries: list[Entry]) -> None:
        try:
            started = self._layout.successor().rewrite(entries, NO_CONTENT)
        except RecordRefused as reason:
            raise LogFileError(str(reason)) from None
        if started:
            self._layout = started.layout
            self._print(b"".join(started.chunks))

    def write(self, entry: Entry) -> None:
        try:
            if (data := self._layout.encode(entry)) is None:
                if self._layout.header_size:
                    self.format.reporter.warn_once("the columns have changed, so another header follows")
                self._start([entry])
                data = self._layout.encode(entry)
        except RecordRefused as reason:
            raise LogFileError(str(reason)) from None
        self._print(data or b"")

    def write_rows(self, pages: Iterable[Page], run: str | None = None) -> None:
        for page in pages:
            for entry, _ in self.entries_of(page, run):
                self.write(entry)

    def entries_of(self, page: Page, run: str | None) -> Iterable[tuple[Entry, int]]:
        """Convert a page to entries, each with its row count. With `run`, each row begins with that."""
        if run is None:
            return entries_for(self.format, page)
        return self.entries_of_rows(page.standard_rows(), page.path, run)

    def entries_of_rows(self, rows: list[Row], path: str, run: str | None) -> Iterable[tuple[Entry, int]]:
        if run is not None:
            rows = [{run_column(row): run} | row for row in rows]
        return entries_from_dicts(self.format, rows, path) if rows else ()

    def _print(self, data: bytes) -> None:
        sys.stdout.buffer.write(printable(data.decode()).encode() if self._is_terminal else data)
