"""The settings that a handler gives the store, and the counts that it gets back."""

import math
from collections.abc import Callable
from typing import NamedTuple, Protocol

from loghandlers.fs.permissions import Permissions
from loghandlers.store.policy import Policy
from loghandlers.store.state import State


class Rotated(Protocol):
    """The open file, as a rotation sees it."""

    @property
    def state(self) -> State: ...
    @property
    def permissions(self) -> Permissions: ...
    def reserve_number(self, sequence: int, stamp: int) -> None: ...
    def close_data(self) -> None: ...


class Rotation(Protocol):
    """Decides when a log is rotated, and how. Its methods are called under the lock."""

    has_rule: bool  # Whether `is_due` can ever be true.

    def is_due(self, size: int, adding: int, opened: float, latest: int, coming: int) -> bool:
        """Whether to rotate before a record of `adding` bytes. See Policy.is_due for the times.

        `size` is 0 for a file with no records, which is never due.
        """

    def rotate(self, file: Rotated) -> None:
        """Rename the open file, which is not empty. Raises OSError."""

    def recover(self) -> None:
        """Finish an interrupted `rotate`."""

    def uncompressed(self) -> list[str]:
        """List the rotated files that wait for compression, oldest first. This needs no lock."""


class Retention(NamedTuple):
    """The limits past which the oldest rotated files are deleted."""

    seconds: float = math.inf
    size: float = math.inf  # The bytes of all the log's data files.


class StoreOptions(NamedTuple):
    lock: str = "auto"  # It is "flock", "soft", "auto", or "both" for an operation.
    lock_timeout: float = 5.0
    lock_folder: str | None = None
    spill_folder: str | None = None
    permissions: Permissions = Permissions()
    fsync: bool = False
    flush_interval: float = 0.0
    policy: Policy | None = None
    max_age: float = 0.0  # An idle file is rotated too after this long.
    backups: int = 0
    retention: Retention | None = None
    use_gzip: bool = False
    numbered: bool = False  # Rotated files have concurrent-log-handler's names.
    dated: bool = False  # They have the names of its timed handler.
    rollover: Rotation | None = None  # A drop-in's rotation, in the place of `policy`.

    @property
    def is_operation(self) -> bool:
        """Whether these are the options of a move, a removal or a repair, and not of a handler."""
        return self.lock == "both"

    @property
    def compresses_or_prunes(self) -> bool:
        return self.use_gzip or self.backups > 0 or self.retention is not None


class Stats:
    """Counts of this process's records and rotations."""

    def __init__(self, count_pending: Callable[[], int] = int) -> None:
        self._count_pending = count_pending
        self.reset()

    def reset(self) -> None:
        self.written = 0  # This process has put them into the file, at once or after a wait.
        self.spilled = 0  # They had to wait, since the file did not take them.
        self.dropped = 0  # They were refused, or had no room left to wait in.
        self.rotations = 0
        self.formatter_errors = 0  # The formatter raised on these.

    @property
    def pending(self) -> int:
        """The records in a batch, and those in memory because no disk takes them."""
        return self._count_pending()

    def __repr__(self) -> str:
        names = "written", "spilled", "pending", "dropped", "rotations", "formatter_errors"
        return f"Stats({', '.join(f'{name}={getattr(self, name)}' for name in names)})"
