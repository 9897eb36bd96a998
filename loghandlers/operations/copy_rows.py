"""Merge into a new file, which appears whole or not at all."""

import os
from collections.abc import Iterable

from loghandlers.errors import LogFileError, RecordRefused, errors_in
from loghandlers.formats.base import Entry, Format
from loghandlers.formats.csv import CSVFormat
from loghandlers.formats.options import ReadOptions
from loghandlers.fs import files
from loghandlers.fs.files import Descriptor
from loghandlers.fs.permissions import Permissions
from loghandlers.fs.streams import Content, gzipped
from loghandlers.operations.merge_target import MergeTarget
from loghandlers.operations.targets import entries_for
from loghandlers.reading.columns import columns_of
from loghandlers.reading.formats import format_of
from loghandlers.reading.pages import Watcher
from loghandlers.reading.snapshots import first_looks
from loghandlers.reading.tables import pages_of, table_snapshots
from loghandlers.store.paths import LogPaths, temporary_path


def copy_rows(
    sources: list[str],
    logs: list[str],
    target: MergeTarget,
    format: Format,
    options: ReadOptions,
    watch: Watcher,
) -> int:
    draft, count = _Draft(target.paths, target.permissions, format), 0
    try:
        if isinstance(format, CSVFormat):  # headers first: widening costs little while there are no rows
            _add_columns(draft, logs, options)
        for snapshot in table_snapshots(sources, exclude=target.paths.data):
            with snapshot, errors_in(snapshot.paths.data):
                for page in pages_of(snapshot, format_of(snapshot.paths.data, options)):
                    watch(page)
                    for entry, rows in entries_for(format, page):
                        draft.add(entry)
                        count += rows
        draft.finish()
        target.publish(draft.path)
    finally:
        draft.discard()
    return count


def _add_columns(draft: "_Draft", logs: list[str], options: ReadOptions) -> None:
    for snapshot in first_looks(logs):
        with snapshot, errors_in(snapshot.paths.data):
            if names := columns_of(snapshot, format_of(snapshot.paths.data, options)):
                draft.widen(dict.fromkeys(names))


class _Draft:
    """The target while it is written, under a temporary name."""

    def __init__(self, paths: LogPaths, permissions: Permissions, format: Format) -> None:
        self._permissions = permissions
        self._paths = paths
        self._layout = format.blank()
        self.path = ""
        self._rewrite([])

    def widen(self, entry: Entry) -> None:
        try:
            rewrite = self._layout.rewrite([entry], Content(self._size, self._file.read))
        except RecordRefused as reason:
            raise LogFileError(str(reason)) from None
        if rewrite:
            self._rewrite(rewrite.chunks)
            self._layout = rewrite.layout

    def add(self, entry: Entry) -> None:
        try:
            data = self._layout.encode(entry) if self._size else None
            if data is None:
                self.widen(entry)
                data = self._layout.encode(entry) or b""
        except RecordRefused as reason:
            raise LogFileError(str(reason)) from None
        self._file.write(data, self._size)
        self._size += len(data)

    def finish(self) -> None:
        if self._paths.data.endswith(".gz"):
            self._rewrite(gzipped(Content(self._size, self._file.read).chunks()))
        self._file.sync()
        self._file.close()

    def discard(self) -> None:
        if self.path:
            self._file.close()
            files.discard(self.path)

    def _rewrite(self, chunks: Iterable[bytes]) -> None:
        path = temporary_path(self._paths)
        self._size: int = self._paths.folder.write_new(path, chunks, self._permissions)
        self.discard()
        self.path = path
        self._file: Descriptor = self._paths.folder.open(path, os.O_RDWR)
