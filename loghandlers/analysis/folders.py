"""Find the logs of a folder of runs for `cat`, `summary` and `read_frame`, and name each log's run."""

import glob
import os
from collections.abc import Container

from loghandlers.analysis.sources import tables_in
from loghandlers.reading.discover import Finder, Sources, as_paths, folders_below, natural_key


def run_column(names: Container[str]) -> str:
    """Return the column that names a row's run, beside these columns of its own."""
    return "run_folder" if "run" in names else "run"


def logs_by_folder(path: str, missing_ok: bool = False) -> dict[str, list[str]]:
    """Return all logs of the folders that a path names and of those below. Named files come under ""."""
    finder, named = Finder(), _named_folders(path)
    folder_of: dict[str, str] = {}
    for folder in (below for top in named for below in folders_below(top)):
        for log in finder.find(folder, missing_ok=True):
            folder_of.setdefault(log, folder)
    if not os.path.isdir(path) or not folder_of:
        for log in finder.find(path, missing_ok or bool(folder_of)):
            folder_of.setdefault(log, "")
    found: dict[str, list[str]] = {}
    for log in finder.distinct(list(folder_of)):
        found.setdefault(folder_of[log], []).append(log)
    return found


class RunLogs:
    """The logs that paths name. A folder gives the tables in and below it, or its traces if it has no table.

    Runs are named as `compare` names them. If runs may still appear, their names start below the paths.
    """

    def __init__(self, paths: Sources, may_grow: bool = False) -> None:
        self._paths = as_paths(paths)
        self._may_grow = may_grow
        self._folders: dict[str, str] = {}  # by each log's absolute path
        self._root = ""
        self.has_runs = False  # whether rows get a column with their run

    def find(self, missing_ok: bool = False) -> list[str]:
        logs: list[str] = []
        for path in self._paths:
            found = logs_by_folder(path, missing_ok)
            tables = {f: tables_in(f) if f else some for f, some in found.items()}
            if not any(tables.values()):  # a folder's own traces hide those below, which are often copies
                tables = {path: found[path]} if path in found else found
            for folder, some in tables.items():
                logs += some
                self._folders |= {
                    os.path.abspath(log): os.path.abspath(folder or os.path.dirname(log)) for log in some
                }
        named = {os.path.abspath(folder) for path in self._paths for folder in _named_folders(path)}
        folders = set(self._folders.values())
        self.has_runs = bool(named) and len(named | folders) > 1
        if self.has_runs and not self._root:
            self._root = os.path.commonpath([*folders, *(named if self._may_grow or not folders else ())])
        return Finder().distinct(logs)

    def run_of(self, log: str) -> str | None:
        if not self.has_runs:
            return None
        folder = self._folders.get(os.path.abspath(log)) or os.path.dirname(os.path.abspath(log))
        return os.path.basename(folder) if folder == self._root else os.path.relpath(folder, self._root)


def _named_folders(path: str) -> list[str]:
    if os.path.isdir(path):
        return [path]
    return sorted(filter(os.path.isdir, glob.glob(path, recursive=True)), key=natural_key)
