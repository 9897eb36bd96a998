"""Find the folders and files that hold runs. Nothing here reads a row, or needs pandas."""

import glob
import os
from collections.abc import Iterator
from typing import NamedTuple

from loghandlers.errors import LogFileError
from loghandlers.reading.discover import Sources, as_paths, find_logs, folders_below, natural_key
from loghandlers.reading.formats import holds_events
from loghandlers.reading.tables import find_tables

DVCLIVE_METRICS = os.path.join("plots", "metrics")  # below a run's folder; it has a file for each metric
_MMENGINE_METRICS = "scalars.json"  # JSON lines


class Source(NamedTuple):
    """The tables of one folder, or those of them that were named. They hold one run or several."""

    name: str  # tells it from the other sources
    path: str  # the folder, or the only file that was named
    logs: list[str]
    is_alone: bool = True


def find_sources(paths: Sources) -> list[Source]:
    """Find the tables that paths name, and those below the folders among them, by folder."""
    found: dict[str, list[str]] = {}
    named_folders, seen = set[str](), set[str]()
    for path in as_paths(paths):
        for place, logs in _tables_at(path):
            new = [log for log in logs if os.path.realpath(log) not in seen]
            seen.update(map(os.path.realpath, new))
            folder = os.path.normpath(place if os.path.isdir(place) else os.path.dirname(place))
            if new or not logs:
                found.setdefault(folder, []).extend(new)
            if os.path.isdir(place):
                named_folders.add(folder)
    if not seen:
        raise LogFileError("no CSV or JSON-lines file is there", ", ".join(as_paths(paths)))
    places = [
        logs[0] if len(logs) == 1 and folder not in named_folders else folder
        for folder, logs in found.items()
    ]
    return [
        Source(name, place, logs, is_alone=len(found) == 1)
        for name, place, logs in zip(short_names(places), places, found.values(), strict=True)
    ]


def short_names(paths: list[str]) -> list[str]:
    """Name paths by what follows the folder that they share."""
    whole = [os.path.abspath(path) for path in paths]
    common = os.path.commonpath(whole) if whole else ""
    return [os.path.basename(path) if path == common else os.path.relpath(path, common) for path in whole]


def tables_in(folder: str) -> list[str]:
    scalars = os.path.join(folder, _MMENGINE_METRICS)
    return find_tables(folder, missing_ok=True) + [scalars] * (
        os.path.isfile(scalars) and not holds_events(scalars)
    )


def _tables_at(path: str) -> Iterator[tuple[str, list[str]]]:
    """Yield each folder with its tables, and each named table with itself."""
    if os.path.isdir(path):
        found: dict[str, list[str]] = {}
        for folder in folders_below(path):
            if logs := tables_in(folder):
                run, is_dvclive, _ = os.path.join(os.curdir, folder, "").rpartition(
                    os.path.join(os.sep, DVCLIVE_METRICS, "")
                )
                found.setdefault(run if is_dvclive else folder, []).extend(logs)
        yield from found.items() or [(path, [])]
        return
    folders = sorted(filter(os.path.isdir, glob.glob(path, recursive=True)), key=natural_key)
    if not folders:
        yield from ((log, [log]) for log in find_tables(path))
        return
    for folder in folders:
        yield from _tables_at(folder)
    parents = {os.path.dirname(os.path.normpath(folder)) or "." for folder in folders}
    beside = set(find_tables(sorted(parents), missing_ok=True))
    yield from ((log, [log]) for log in find_logs(path, missing_ok=True) if log in beside)
