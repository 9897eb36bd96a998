"""A drop-in is killed before each file-system call of a rotation, or has that call fail."""

import shutil

import pytest

import loghandlers
from tests import audit
from tests.faults import inject
from tests.faults.inject import EIO, FULL, KILL, KILLS, SHORT_KILL, sweep

OPTIONS = {"maxBytes": 1, "backupCount": 9, "use_gzip": True}


@pytest.mark.slow
@pytest.mark.parametrize("fault", [KILL, SHORT_KILL, EIO, FULL])
@pytest.mark.parametrize("name", ["ConcurrentRotatingFileHandler", "ConcurrentTimedRotatingFileHandler"])
def test_no_record_is_lost_or_doubled(name, fault, tmp_path):
    folder = tmp_path / "run"

    def make():
        return getattr(loghandlers, name)(folder / "app.log", **OPTIONS)

    def log(handler, *numbers):
        for n in numbers:
            audit.logger_for(handler).info('{"n": %d}', n)
        return handler

    def victim(handler):
        log(handler, 2)
        inject.lift()
        handler.close()

    for step in sweep(fault, changes_only=fault in KILLS or fault == FULL, is_long=fault == EIO):
        log(make(), 0, 1).close()
        killed = step.run(victim, setup=make).killed
        log(make(), 3, 4).close()
        stored = [row["n"] for file in folder.glob("app*") for row in audit.json_rows(file)]
        shown = [row["n"] for row in loghandlers.read_rows(folder)]
        assert sorted(stored) == shown
        assert shown == [0, 1, 2, 3, 4] or (killed and shown == [0, 1, 3, 4])
        shutil.rmtree(folder)
