"""Two users share a log through `chmod`, though each keeps new files private."""

import os
import shutil
import stat
import tempfile
from pathlib import Path

import pytest

from tests.audit import KINDS
from tests.faults.inject import KILL, in_fork, sweep
from tests.faults.logs import LOCKS, Writer, held, ids, litter, stored

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="becoming two other users needs root")

ALICE, BOB = 60001, 60002


@pytest.fixture
def folder():
    """Not under `tmp_path`, which other users cannot enter."""
    with tempfile.TemporaryDirectory() as parent:
        os.chmod(parent, 0o777)
        Writer("csv", Path(parent, "root's"), "r").log().close()  # they may be unable to import modules
        yield Path(parent, "run")


def as_user(user, kind, folder, name, **options):
    os.setgroups([])
    os.setgid(user)
    os.setuid(user)
    os.umask(0o077)
    return Writer(kind, folder, name, **{"chmod": 0o666, **options})


@pytest.mark.parametrize("lock", LOCKS)
@pytest.mark.parametrize("kind", KINDS)
def test_each_rotates_widens_compresses_and_folds_the_others_files(kind, lock, folder):
    def turn(user, name, **options):
        log = as_user(user, kind, folder, name, lock=lock, maxBytes=400, use_gzip=True, **options)
        log.log(3).log(2, **{name: "x" * 300})

    assert in_fork(turn, ALICE, "a").stderr == ""
    assert in_fork(turn, BOB, "b").stderr == ""
    with held(kind, folder, lock):
        in_fork(lambda: turn(ALICE, "c", lock_timeout=0))
    assert in_fork(turn, BOB, "d").stderr == ""
    assert stored(kind, folder) == [id for name in "abcd" for id in ids(name, 5)]
    modes = {(path.is_dir(), stat.S_IMODE(path.stat().st_mode)) for path in [folder, *folder.rglob("*")]}
    assert modes == {(True, 0o777), (False, 0o666)}


@pytest.mark.parametrize("kind", KINDS)
def test_without_chmod_the_second_user_is_told_and_loses_nothing(kind, folder):
    Writer(kind, folder, "a").log()
    for path in folder, *folder.rglob("*"):
        path.chmod(0o777 if path.is_dir() else 0o644)
    said = in_fork(lambda: as_user(BOB, kind, folder, "b", chmod=None).log(2).count).stderr
    assert said.count("users who share a log need `chmod`") == 1
    Writer(kind, folder, "c").log()
    assert stored(kind, folder) == ["a0", "b0", "b1", "c0"]


def test_a_spill_that_only_its_owner_can_read_stops_nobody_else(folder):
    def log(user, name, **options):
        return as_user(user, "csv", folder, name, **options).log().stats.written

    in_fork(log, ALICE, "a")
    with held("csv", folder):
        in_fork(lambda: log(ALICE, "s", lock_timeout=0, chmod=0o600))
    outcome = in_fork(log, BOB, "b")
    assert outcome.value == 1
    assert "another user" in outcome.stderr
    in_fork(log, ALICE, "c")
    assert stored("csv", folder) == ["a0", "b0", "s0", "c0"]


@pytest.mark.slow
@pytest.mark.parametrize("work", ["spill", "fold"])
def test_a_kill_before_the_mode_is_set_does_not_shut_the_other_out(work, folder):
    def alice(name):
        return as_user(ALICE, "csv", folder, name, lock_timeout=0)

    for step in sweep(KILL, changes_only=True):
        Writer("csv", folder, "r", chmod=0o666).log()
        with held("csv", folder):
            if work == "spill":
                step.run(lambda log: log.log().count, setup=lambda: alice("a"))
            else:
                in_fork(lambda: alice("s").log().count)
        if work == "fold":
            step.run(lambda log: log.log().count, setup=lambda: alice("a"))
        assert in_fork(lambda: as_user(BOB, "csv", folder, "b").log().close().count).stderr == ""
        earlier = ["r0", "s0"] if work == "fold" else ["r0"]
        assert stored("csv", folder) in ([*earlier, "b0"], [*earlier, "a0", "b0"])
        assert litter("csv", folder) == []
        shutil.rmtree(folder)
