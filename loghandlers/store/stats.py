"""What became of one process's records."""

from collections.abc import Callable


class Stats:
    """Counts of records, and of the rotations that this process made."""

    def __init__(self, count_pending: Callable[[], int] = int) -> None:
        self._count_pending = count_pending
        self.reset()

    def reset(self) -> None:
        self.written = 0  # put into the file by this process, at once or after a wait
        self.spilled = 0  # put into a spill
        self.dropped = 0  # refused, or with no room left to wait in
        self.rotations = 0

    @property
    def pending(self) -> int:
        """In memory now: in a batch, or because no disk takes them."""
        return self._count_pending()

    def __repr__(self) -> str:
        names = "written", "spilled", "pending", "dropped", "rotations"
        return f"Stats({', '.join(f'{name}={getattr(self, name)}' for name in names)})"
