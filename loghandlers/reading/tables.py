"""Find CSV and JSON-lines logs, and read each whole: its files, and the rows that wait for it."""

import os
import re
from collections.abc import Iterator
from itertools import groupby, islice
from typing import Any

from loghandlers.errors import MAX_COLUMNS, MAX_RECORD_BYTES, LogFileError, errors_in
from loghandlers.formats.base import Format
from loghandlers.formats.csv import CSVReader, Rows
from loghandlers.reading.discover import (
    TABLE_EXTENSIONS,
    Finder,
    Sources,
    StrPath,
    as_paths,
    natural_key,
)
from loghandlers.reading.formats import holds_events, make_format
from loghandlers.reading.late_cells import LateCells
from loghandlers.reading.pages import Page, Row, pages_in, render
from loghandlers.reading.snapshots import snapshots_of
from loghandlers.store.paths import LogPaths
from loghandlers.store.snapshot import Snapshot

_SPILLED_PER_PAGE = 100


def find_tables(sources: Sources, *, exclude: StrPath | None = None, missing_ok: bool = False) -> list[str]:
    """Like `find_logs`, but a folder gives only what is surely a table, since a move deletes its sources."""
    finder, chosen = Finder(), []
    for source in as_paths(sources):
        logs = finder.distinct(finder.find(source, missing_ok))
        if os.path.isdir(source):
            logs = [log for log in logs if _is_surely_a_table(log)]
        elif trace := next(filter(holds_events, logs), None):
            raise LogFileError("this is a trace or another JSON document, not CSV or JSON lines", trace)
        if not logs and not missing_ok:
            raise LogFileError("no CSV or JSON-lines file is there", source)
        chosen += logs
    # A shell expands `jobs.*.tab` with 10 before 2, so names that differ only in numbers go by number.
    runs = groupby(chosen, key=lambda log: re.sub(r"\d+", "0", log))
    ordered = [log for _, alike in runs for log in sorted(alike, key=natural_key)]
    return finder.distinct(ordered, exclude)


def table_snapshots(sources: Sources, *, exclude: StrPath | None = None) -> Iterator[Snapshot]:
    """Take a snapshot of each table, such that a row which is moved among them is in exactly one."""
    paths = as_paths(sources)
    return snapshots_of(
        find_tables(paths, exclude=exclude), lambda: find_tables(paths, exclude=exclude, missing_ok=True)
    )


def pages_of(snapshot: Snapshot, format: Format) -> Iterator[Page]:
    """Yield a whole log. Spilled rows read as they will after their replay."""
    names: list[str] = []
    pages = (page for part in snapshot.parts() for page in pages_in(part, format))
    for page in LateCells(snapshot.paths).add_to(pages):
        names = page.records.names if isinstance(page.records, Rows) else []
        yield page
    yield from spilled_pages(snapshot, names)


def column_names(snapshot: Snapshot, format: Format) -> list[str]:
    """Return the columns of a CSV log, from its headers and its spills."""
    names: dict[str, None] = {}
    for part in snapshot.parts():
        with errors_in(part.path):
            names |= dict.fromkeys(
                CSVReader(
                    part.stream, cut=part.cut, read_options=format.read_options, **format.settings
                ).names
            )
    names |= dict.fromkeys(LateCells(snapshot.paths).names())
    for page in spilled_pages(snapshot, []):
        if isinstance(page.records, Rows):
            names |= dict.fromkeys(page.records.names)
    return list(names)


def spilled_pages(snapshot: Snapshot, names: list[str]) -> Iterator[Page]:
    path = snapshot.paths.data
    for header, entries in snapshot.spilled():
        settings = header["settings"]
        while some := list(islice(entries, _SPILLED_PER_PAGE)):
            try:
                if "columns" in settings:
                    names = _columns_for(some, names, header["settings"])
                    settings = settings | {"columns": names}
                format = make_format(header["format"], settings, path)
                yield from render(some, format, f"{path} (spilled rows)", strict=False)
            except LogFileError:
                raise
            except (TypeError, ValueError, LookupError, AttributeError, re.error) as error:
                raise LogFileError(f"the settings in a spill are damaged ({error!r})", path) from error


def _columns_for(rows: list[Row], names: list[str], settings: dict[str, Any]) -> list[str]:
    """List the rows' keys as columns, so that rows which the file refuses for letter case can be read."""
    listed = dict.fromkeys([*names, *settings["columns"]])
    wider = listed | dict.fromkeys(key for row in rows for key in row)
    fits = len(wider) <= MAX_COLUMNS and sum(map(len, wider)) <= MAX_RECORD_BYTES // 8
    return list(wider if fits and settings["new_columns"] == "add" else listed)


def _is_surely_a_table(log: str) -> bool:
    named = log.removesuffix(".gz").lower().endswith(tuple(TABLE_EXTENSIONS))
    return (named or os.path.exists(LogPaths(log).note)) and not holds_events(log)
