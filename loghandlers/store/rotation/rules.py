"""Our own rotation: a policy says when, and a way of naming says how. The drop-ins bring another."""

import time

from loghandlers.store.options import Rotated, Rotation, StoreOptions
from loghandlers.store.paths import LogPaths
from loghandlers.store.rotation.backups import NumberedBackups, stamped_backups


class PolicyRotation:
    def __init__(self, paths: LogPaths, options: StoreOptions) -> None:
        self._policy = options.policy
        self.has_rule = options.policy is not None
        self._backups = (NumberedBackups if options.numbered else stamped_backups)(paths, options)

    def is_due(self, size: int, adding: int, opened: float, latest: int, coming: int) -> bool:
        if self._policy is None or not size:
            return False
        return self._policy.is_due(size + adding, opened, time.time(), latest, coming)

    def rotate(self, file: Rotated) -> None:
        self._backups.rotate(file)

    def recover(self) -> None:
        self._backups.recover()

    def uncompressed(self) -> list[str]:
        return self._backups.uncompressed()


def rotation_for(paths: LogPaths, options: StoreOptions) -> Rotation:
    return options.rollover or PolicyRotation(paths, options)
