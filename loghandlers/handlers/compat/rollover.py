"""A drop-in's rotation, as the store sees it. It goes through the hooks that a program may override."""

import errno
import threading
from collections.abc import Callable
from typing import Protocol

from loghandlers.store.options import Rotated


class Hooks(Protocol):
    def doRollover(self) -> None: ...
    def _is_due(self, size: int) -> bool: ...
    def _rotate(self) -> None: ...
    def _recover(self) -> None: ...
    def _uncompressed(self) -> list[str]: ...


class Rollover:
    has_rule = True

    def __init__(self, handler: Hooks, *, has_own_rule: bool) -> None:
        self._handler = handler
        self._has_own_rule = has_own_rule  # The program's `shouldRollover` decides, before each record.
        self.reset()

    def reset(self) -> None:
        self.is_requested = False  # The program has called `doRollover`, and the rotation is yet to come.
        self._thread: int | None = None

    @property
    def is_under_way(self) -> bool:
        """Whether this thread is inside `rotate`."""
        return self._thread == threading.get_ident()

    def is_due(self, size: int, adding: int, opened: float, latest: int, coming: int) -> bool:
        if not size:
            self._handler._is_due(0)  # The timed handler begins its period here.
            return False
        return self.is_requested or (not self._has_own_rule and self._handler._is_due(size))

    def rotate(self, file: Rotated) -> None:
        file.close_data()
        self._thread = threading.get_ident()
        try:  # A subclass's `doRollover` runs once for each rotation, and a request has come through it.
            _run(self._handler._rotate if self.is_requested else self._handler.doRollover)
        finally:
            self.reset()

    def recover(self) -> None:
        _run(self._handler._recover)

    def uncompressed(self) -> list[str]:
        return self._handler._uncompressed()


def _run(step: Callable[[], None]) -> None:
    try:
        step()
    except OSError:
        raise
    except Exception as error:  # A faulty hook must cost no record.
        raise OSError(errno.EIO, f"a hook raised {error!r}") from error
