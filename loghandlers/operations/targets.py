"""Choose the format of a merge's target, and convert rows to it."""

import os
from collections.abc import Iterator
from typing import Any

from loghandlers.errors import LogFileError
from loghandlers.formats.base import Entry, Format
from loghandlers.formats.csv import CSVFormat, Rows
from loghandlers.formats.jsonl_reader import Lines
from loghandlers.formats.jsontext import dumps
from loghandlers.reading.discover import TABLE_EXTENSIONS
from loghandlers.reading.formats import format_of, holds_events, make_format
from loghandlers.reading.pages import Page, Row, render
from loghandlers.records.cells import leaves
from loghandlers.store.note import read_note
from loghandlers.store.paths import LogPaths

_OTHER_FORMATS = (".arrow", ".bz2", ".feather", ".ods", ".parquet", ".xls", ".xlsx", ".xz", ".zip", ".zst")


def format_for_new(target: str, first_source: str) -> Format:
    """Choose a new target's format by its extension, or else take that of the first source."""
    model = format_of(first_source)
    extension = os.path.splitext(target.removesuffix(".gz"))[1].lower()
    if extension in _OTHER_FORMATS or os.path.basename(target) == "-":
        raise ValueError(f"a merge writes a CSV, TSV or JSON-lines file, not {target}; end its name in .csv")
    name, settings = TABLE_EXTENSIONS.get(extension, ("jsonl" if extension == ".json" else model.name, {}))
    return make_format(name, settings | _cell_settings(model, name), target)


def format_to_append_in(target: str, first_source: str) -> Format:
    """Choose the format of a move's target, which may exist already."""
    has_writers = bool(read_note(LogPaths(target)).settings)
    if not has_writers and not (os.path.exists(target) and os.path.getsize(target)):
        return format_for_new(target, first_source)
    if holds_events(target):
        raise LogFileError("this is a trace, which cannot take rows", target)
    format = format_of(target)
    settings = format.settings | ({} if has_writers else _cell_settings(format_of(first_source), format.name))
    if "new_columns" in settings:  # the target's writers may ignore new columns, but a move must keep them
        settings["new_columns"] = "add"
    appending = make_format(format.name, settings, target)
    appending.read_options.recorded = format.read_options.recorded
    return appending


def entries_for(format: Format, page: Page) -> Iterator[tuple[Entry, int]]:
    """Convert a page to entries of `format`, each with its row count."""
    records, count = page.records, page.row_count()
    if not count:
        return
    if isinstance(records, Rows) and isinstance(format, CSVFormat):
        yield records, count
    elif isinstance(records, Lines) and not isinstance(format, CSVFormat):
        yield "\n".join(filter(None, map(str.strip, records.text.split("\n")))), count
    else:
        yield from entries_from_dicts(format, page.standard_rows(), page.path)


def entries_from_dicts(format: Format, rows: list[Row], path: str) -> Iterator[tuple[Entry, int]]:
    if not isinstance(format, CSVFormat):
        yield "\n".join(map(dumps, rows)), len(rows)
        return
    settings = {key: format.settings[key] for key in ("missing", "escape_formulas")}
    flat = [dict(leaves(row)) for row in rows]
    for page in render(flat, CSVFormat(format.reporter, **settings), path, strict=True):
        yield page.records, page.row_count()


def _cell_settings(model: Format, name: str) -> dict[str, Any]:
    """The settings that make the empty cells that a merge adds look like the cells that it copies."""
    keys = ("missing", "escape_formulas") if name == model.name == "csv" else ()
    return {key: model.settings[key] for key in keys}
