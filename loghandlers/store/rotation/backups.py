"""Renames the open file, under each way of naming rotated files."""

import calendar
import itertools
import os
import re
import time
from collections.abc import Callable
from contextlib import suppress

from loghandlers.fs import files
from loghandlers.store.options import Rotated, StoreOptions
from loghandlers.store.paths import LogPaths
from loghandlers.store.rotation.membership import (
    Backup,
    dated_files,
    numbered_files,
    stamped_files,
    timeline_files,
)

_STAMP = "%Y%m%dT%H%M%SZ"


class TimestampedBackups:
    """Names like `a.20261225T140000Z-000003.csv`: the first record's time, or the last name's if later."""

    def __init__(self, paths: LogPaths, options: StoreOptions) -> None:
        self._paths = paths
        self._options = options

    def rotated_files(self, plain_only: bool = False) -> list[Backup]:
        """List the rotated files, oldest first."""
        return stamped_files(self._paths, plain_only)

    def rotate(self, file: Rotated) -> None:
        """Rename the file. The number is saved first, so a kill can skip a name but never repeat one."""
        folder, state = self._paths.folder, file.state
        sequence, stamp = (state.sequence, state.stamp) if state.sequence else self._last_used()
        stamp = max(stamp, int(state.opened))
        for number in itertools.count(sequence + 1):
            path = self._path_for(number, stamp, state.latest)
            if not (folder.exists(path) or folder.exists(path + ".gz")):
                break
        file.reserve_number(number, stamp)
        file.permissions.make_folder(os.path.dirname(path))
        file.close_data()
        folder.rename(self._paths.data, path)
        if self._options.fsync:
            files.sync_folder(os.path.dirname(path))

    def recover(self) -> None:
        """Finish an interrupted rotation. One rename leaves nothing to finish."""

    def uncompressed(self) -> list[str]:
        return [backup.plain for backup in self.rotated_files(plain_only=True)]

    def _last_used(self) -> tuple[int, int]:
        """Return the number and the time in the name of the newest rotated file."""
        for newest in self.rotated_files()[-1:]:
            stamp, sequence = newest.order
            digits = re.findall("..", f"{stamp:014}")
            with suppress(ValueError):  # time.strptime would import a module, which a write must not do.
                return sequence, calendar.timegm((int(digits[0] + digits[1]), *map(int, digits[2:])))
            return sequence, 0
        return 0, 0

    def _path_for(self, number: int, stamp: int, latest: int) -> str:
        stem, extension = os.path.splitext(self._paths.data)
        return f"{stem}.{time.strftime(_STAMP, time.gmtime(stamp))}-{number:06}{extension}"


class TimelineBackups(TimestampedBackups):
    """smdebug's `pevents/<hour>/<latest event end>_<node>_<number>_<suffix>`. The number is the order."""

    @staticmethod
    def open_path(directory: str, node: str, suffix: str) -> str:
        return os.path.join(directory, "framework", f"{node}_{suffix}.tmp")

    @staticmethod
    def is_open_path(path: str) -> bool:
        folder, name = os.path.split(path)
        return os.path.basename(folder) == "framework" and bool(re.fullmatch(r"[^_.][^_]*_.+\.tmp", name))

    def __init__(self, paths: LogPaths, options: StoreOptions) -> None:
        super().__init__(paths, options)
        self._node, _, self._suffix = paths.name.removesuffix(".tmp").partition("_")
        self._root = os.path.join(paths.folder, "pevents")

    def rotated_files(self, plain_only: bool = False) -> list[Backup]:
        return timeline_files(self._paths, plain_only)

    def _last_used(self) -> tuple[int, int]:
        return max((backup.order[0] for backup in self.rotated_files()), default=0), 0

    def _path_for(self, number: int, stamp: int, latest: int) -> str:
        latest = max(latest, 0)
        hour = time.strftime("%Y%m%d%H", time.gmtime(latest // 1_000_000))
        return os.path.join(self._root, hour, f"{latest}_{self._node}_{number:04}_{self._suffix}")


class NumberedBackups:
    """concurrent-log-handler's `app.log.1` and `app.log.2.gz`.

    If that handler is killed in mid-rotation, its newest backup is stranded as `app.log.rotate.NUMBER`.
    """

    def __init__(self, paths: LogPaths, options: StoreOptions, namer: Callable[[str], str] = str) -> None:
        self._paths = paths
        self._namer = namer
        self._options = options

    def stranded(self) -> list[Backup]:
        return [backup for backup in numbered_files(self._paths) if backup.order == (0,)]

    def rotate(self, file: Rotated) -> None:
        file.close_data()
        self.rename()

    def rename(self) -> None:
        """Rotate a data file that is closed."""
        self.recover()
        self._shift()
        self._paths.folder.rename(self._paths.data, self._backup(1).plain)

    def recover(self) -> None:
        for stranded in self.stranded():
            self._shift()
            self._renumber(stranded, 1)

    def uncompressed(self) -> list[str]:
        plain = [self._backup(number).plain for number in range(self._first_gap(), 0, -1)]
        return list(filter(self._paths.folder.exists, plain))

    def _first_gap(self) -> int:
        """Return the lowest number that is free, or else the highest that is kept."""
        gap = 1
        while gap != self._options.backups and self._paths.folder.exists(self._backup(gap).path()):
            gap += 1
        return gap

    def _shift(self) -> None:
        """Free the number 1. The oldest moves first, so a shift resumes at the gap where it stopped."""
        gap = self._first_gap()
        self._backup(gap).remove(self._paths.folder)
        for number in range(gap, 1, -1):
            self._renumber(self._backup(number - 1), number)

    def _renumber(self, old: Backup, number: int) -> None:
        folder, new = self._paths.folder, self._backup(number)
        if folder.exists(old.plain):
            folder.remove(old.packed)  # A kill has left it, perhaps incomplete.
            folder.rename(old.plain, new.plain)
        else:
            folder.rename(old.packed, new.packed)

    def _backup(self, number: int) -> Backup:
        return Backup((-number,), self._namer(f"{self._paths.data}.{number}"))


def lasting_backups(paths: LogPaths) -> list[Backup]:
    """List the rotated files that keep their names, which numbered ones do not, oldest first."""
    return sorted(dated_files(paths) + stamped_backups(paths, StoreOptions()).rotated_files())


def stamped_backups(paths: LogPaths, options: StoreOptions) -> TimestampedBackups:
    naming = TimelineBackups if TimelineBackups.is_open_path(paths.data) else TimestampedBackups
    return naming(paths, options)


def list_backups(paths: LogPaths) -> list[Backup]:
    """List a log's rotated files under every naming, oldest first."""
    return numbered_files(paths) + lasting_backups(paths)
