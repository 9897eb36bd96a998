"""Combine tables by column name."""

from collections.abc import Callable, Iterable

from loghandlers.errors import LogFileError
from loghandlers.formats.options import ReadOptions
from loghandlers.operations.copy_rows import copy_rows
from loghandlers.operations.merge_target import MergeTarget, check_target
from loghandlers.operations.move_rows import move_rows
from loghandlers.operations.targets import format_for_new
from loghandlers.reading.discover import Sources, StrPath, as_paths
from loghandlers.reading.pages import Page, Row, Watcher
from loghandlers.reading.tables import find_tables
from loghandlers.store.paths import LogPaths, refuse_url


def merge_rows(
    sources: Sources,
    target: StrPath,
    *,
    move: bool = False,
    overwrite: bool = False,
    on_row: Callable[[Row], object] | None = None,
    lock_timeout: float = 300,
    encoding: str | None = None,
    columns: Iterable[str] | None = None,
) -> int:
    """Put the rows of `sources` (paths, folders or globs, in natural order) into `target`; return the count.

    A copy creates `target` atomically, and replaces an existing one only with `overwrite`. A `move`
    appends to `target` and removes the sources, exactly once, while their writers go on. `on_row` sees
    each row before it is written, and may see it again after a kill. Cells keep their text, but
    numbers get the target's decimal mark. `encoding` and `columns` describe the sources, as in `read_rows`.
    """

    def show(page: Page) -> None:
        if on_row:
            for _, row in page.dicts():
                on_row(row)

    options = ReadOptions(encoding, columns)
    return merge_pages(
        sources, target, options, show, move=move, overwrite=overwrite, lock_timeout=lock_timeout
    )


def merge_pages(
    sources: Sources,
    target: StrPath,
    options: ReadOptions,
    watch: Watcher,
    *,
    move: bool,
    overwrite: bool,
    lock_timeout: float = 300,
) -> int:
    """Do `merge_rows`, but pass whole pages to `watch`, which saves parsing each row."""
    named, path = as_paths(sources), LogPaths(target).data
    logs = find_sources(named, target, move=move, overwrite=overwrite)
    if move:
        return move_rows(logs, path, options, watch, lock_timeout)
    format = format_for_new(path, logs[0])
    return copy_rows(
        named, logs, MergeTarget(path, format, named, overwrite, lock_timeout), format, options, watch
    )


def find_sources(sources: Sources, target: StrPath, *, move: bool, overwrite: bool) -> list[str]:
    """Return the logs to merge, or raise if they cannot be merged into `target`."""
    refuse_url("target", target)
    path = LogPaths(target).data
    if move and overwrite:
        raise ValueError("a move appends to its target, so it cannot also overwrite it; choose one")
    if move and path.endswith(".gz"):
        raise ValueError(f"a move cannot append to the compressed file {path}; leave out the .gz")
    logs = find_tables(sources, exclude=path, missing_ok=move)
    check_target(path, logs)
    if not logs and not move:
        raise LogFileError("there is no source but the target itself", path)
    return logs
