"""The mode and owner of what we create. The process's own mask is never changed."""

import errno
import os
import stat
import time
from contextlib import suppress
from typing import NamedTuple

_MOST_TRIES = 10
_RACE_PAUSE_SECONDS = 0.1


class Permissions(NamedTuple):
    """A mode and an owner. None leaves the choice to the system."""

    mode: int | None = None
    owner: tuple[int, int] | None = None

    def or_like(self, path: str, *others: str) -> "Permissions":
        """Take what is unset from the first of these files that exists."""
        try:
            model = os.stat(path)
        except OSError:
            return self.or_like(*others) if others else self
        return self.or_as_in(model)

    def or_as_in(self, model: os.stat_result) -> "Permissions":
        if not stat.S_ISREG(model.st_mode):
            return self
        mode = stat.S_IMODE(model.st_mode) | 0o600 if self.mode is None else self.mode
        return Permissions(mode, self.owner or (model.st_uid, model.st_gid))

    def apply(self, path: str) -> None:
        """Set the mode and owner, as far as this user and this file system allow."""
        if self.owner is not None and hasattr(os, "chown"):
            for user in (self.owner[0], -1):  # only root gives files away; members may set the group
                with suppress(OSError):
                    os.chown(path, user, self.owner[1])
                    break
        if self.mode is not None:
            with suppress(OSError):
                os.chmod(path, self.mode)

    def hold_for(self, status: os.stat_result) -> bool:
        return os.name != "posix" or (
            self.mode in (None, stat.S_IMODE(status.st_mode))
            and self.owner in (None, (status.st_uid, status.st_gid))
        )

    def make_folder(self, folder: str | os.PathLike[str]) -> None:
        """Create `folder` and its parents. Who may read our files may enter the new folders.

        While two hosts make one folder, GlusterFS may call it stale or missing, or drop it again.
        """
        folder, parent, is_new = os.fspath(folder), os.path.dirname(folder), False
        for tries_left in reversed(range(_MOST_TRIES)):
            has_parent = False
            try:
                with suppress(FileExistsError):
                    os.mkdir(folder)
                    is_new = True
                has_parent = True
                status = os.lstat(folder)
                break
            except OSError as error:
                if error.errno not in (errno.ENOENT, errno.ESTALE) or not tries_left or parent == folder:
                    raise
                if has_parent or error.errno == errno.ESTALE:
                    time.sleep(_RACE_PAUSE_SECONDS)
                self.make_folder(parent)
        if is_new:
            mode = self.mode
            if mode is not None:
                mode |= 0o700 | (mode & 0o044) >> 2 | status.st_mode & stat.S_ISGID
            Permissions(mode, self.owner).apply(folder)
