"""Drop rows from live logs."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from loghandlers.formats.options import ReadOptions
from loghandlers.fs.files import Descriptor
from loghandlers.fs.streams import Content, gzipped, is_gzip, unpacked
from loghandlers.operations.move_rows import finish_move
from loghandlers.reading.discover import Sources
from loghandlers.reading.formats import format_of
from loghandlers.reading.late_cells import refuse_late_cells
from loghandlers.reading.pages import Page, Row, open_reader, pages_from
from loghandlers.reading.tables import find_tables, pages_of
from loghandlers.store import move
from loghandlers.store.exclusive import LockedLog, exclusive, recover_all
from loghandlers.store.rotation.backups import list_backups
from loghandlers.store.rotation.membership import keep
from loghandlers.store.snapshot import Snapshot

Where = Callable[[Row, Page], object]  # the page has the decimal mark and the `missing` text of the row


class _NoMatch(Exception):
    """The file need not be replaced."""


def remove_rows(
    path: Sources,
    where: Callable[[Row], object],
    *,
    lock_timeout: float = 300,
    encoding: str | None = None,
    columns: Iterable[str] | None = None,
) -> int:
    """Drop the rows for which `where(row)` is true, and return their count. Cells of CSV are text.

    Each file is replaced atomically, and its other rows keep their exact text. Writers wait meanwhile.
    `encoding` and `columns` are as in `read_rows`.
    """
    return remove_matching(path, lambda row, _: where(row), ReadOptions(encoding, columns), lock_timeout)


def remove_matching(path: Sources, where: Where, options: ReadOptions, lock_timeout: float = 300) -> int:
    count = 0
    for log in find_tables(path):
        while (removed := _remove_from_log(log, where, options, lock_timeout)) is None:
            finish_move(log, lock_timeout)
        count += removed
    return count


def _remove_from_log(path: str, where: Where, options: ReadOptions, lock_timeout: float) -> int | None:
    """Return the number of rows removed, or None if a move of this log is under way."""
    with exclusive(path, format_of(path, options), lock_timeout) as log:
        if move.target_of(log.paths):
            return None
        refuse_late_cells(log.paths)
        log.refuse_if_open_elsewhere(log.paths.data)  # before any rotated file is changed
        with Snapshot(path) as snapshot:
            for page in pages_of(snapshot, log.format):
                page.row_count()  # a log that cannot be read stays unchanged
        recover_all(log)
        parts = [*((b.path(), b.is_doubtful) for b in list_backups(log.paths)), (log.paths.data, False)]
        return sum(_remove_from_file(log, part, where, is_doubtful) for part, is_doubtful in parts)


def _remove_from_file(log: LockedLog, path: str, where: Where, is_doubtful: bool) -> int:
    removed, guesses = 0, log.format.read_options.guesses
    guesses.clear()

    def kept(file: Descriptor) -> Iterator[bytes]:
        nonlocal removed
        with file:  # closed before the rename, for Windows
            reader = open_reader(path, unpacked(file.content(), path), log.format)
            yield reader.preamble
            for page in pages_from(path, reader):
                matches = {index for index, row in page.dicts() if where(row, page)}
                removed += len(matches)
                yield (page.without(matches) if matches else page).records.to_bytes()
        if not removed:
            raise _NoMatch
        if is_doubtful:
            keep(path, log.paths, f"only its name says that {path} belongs to it", log.reporter)
        elif "tail" in guesses:
            keep(path, log.paths, f"{path} has an unfinished last row", log.reporter)

    try:
        file = log.paths.folder.open(path)
    except FileNotFoundError:  # just rotated, or pruned
        return 0
    with file, suppress(_NoMatch):
        log.replace(path, gzipped(kept(file)) if is_gzip(Content(2, file.read)) else kept(file))
    return removed
