"""What one client has cached, or keeps open, must not cost a record that the other wrote."""

import itertools
import os
import time

import pytest

import loghandlers
from tests import audit
from tests.audit import KINDS
from tests.children import stop_self, wait_until
from tests.mounts.cluster import hold_lock, link, log, shared_handler, warnings_in, write


@pytest.mark.on("nfs4.2", "smb")
@pytest.mark.parametrize("kind", KINDS)
def test_one_writer_reaches_the_file(cluster, kind, lock, capfd):
    assert cluster.run("a", write, kind, "a", range(3), lock=lock) == 0
    cluster.assert_rows(kind, a=3)
    assert warnings_in(capfd) == []


@pytest.mark.on("nfs4.1", "nfs4.2")
@pytest.mark.parametrize("kind", KINDS)
def test_a_node_that_looked_for_the_missing_file_appends_to_it(cluster, kind, lock):
    def look_then_log(folder):
        handler = shared_handler(kind, folder, lock=lock)
        assert not os.path.exists(handler.baseFilename)
        stop_self()
        log(handler, "b", range(2))
        handler.close()

    def log_and_stay(folder):
        log(shared_handler(kind, folder, lock=lock), "a", range(3))

    late = cluster.start("b", look_then_log).wait_until_stopped()
    cluster.run("a", log_and_stay)
    late.resume().result()
    cluster.assert_rows(kind, a=3, b=2)


@pytest.mark.on("nfs4.2")
@pytest.mark.never_on("gluster", "ceph")
def test_a_kill_inside_a_widening_keeps_a_file_that_the_node_has_open(cluster, lock):
    """To rename over an open file, an NFS client first renames that file to a name that it later deletes."""

    def keep_open(folder):
        with open(folder / "log.csv"):
            stop_self()

    def widen(folder, renames):
        def stopping(original):
            return lambda *args, **keywords: (
                next(calls) == renames and stop_self(),
                original(*args, **keywords),
            )[1]

        handler, calls = shared_handler("csv", folder, lock=lock), itertools.count()
        log(handler, "killed", [0])
        os.rename, os.replace = stopping(os.rename), stopping(os.replace)
        log(handler, "killed", [1], widen_every=1)
        (folder / "finished").touch()
        stop_self()

    def read(folder):
        return [row for row in loghandlers.read_rows(folder / "log.csv") if row["writer"] == "a"]

    for renames in itertools.count():
        trial = cluster.subfolder(str(renames))
        trial.run("a", write, "csv", "a", range(3), lock=lock)
        reader = trial.start("a", keep_open).wait_until_stopped()
        writer = trial.start("a", widen, renames).wait_until_stopped()
        if (trial.stored / "finished").exists():
            break
        with link("a", "300ms"):
            names = set(os.listdir(trial.stored))
            writer.resume()
            wait_until(lambda trial=trial, names=names: set(os.listdir(trial.stored)) != names)
            writer.kill()  # the server has taken the first step, and its answer is under way
        reader.resume().result()
        time.sleep(0.5)  # the client deletes in the background
        audit.assert_exactly_once(trial.run("b", read), {"a": 3})
        trial.run("a", write, "csv", "next", [0], lock=lock)
        rows = audit.numbers_by_writer(audit.all_rows("csv", trial.stored))
        assert rows.pop("killed") in ([0], [0, 1])
        assert rows == {"a": [0, 1, 2], "next": [0]}
    assert renames, "the widening renamed nothing"


@pytest.mark.on("nfs3-nolock")
@pytest.mark.parametrize("kind", KINDS)
def test_a_nodes_first_record_comes_while_the_other_writes(cluster, kind, lock):
    """With `nolock`, B's flock does not reach the server, and A cannot know that before B has come."""
    holder = cluster.start("a", hold_lock, kind, lock=lock).wait_until_stopped()
    cluster.run("b", write, kind, "b", range(3), lock=lock, lock_timeout=0.2)
    holder.resume().result()
    cluster.run("b", write, kind, "last", [0], lock=lock)
    cluster.assert_rows(kind, holder=3, b=3, last=1)


@pytest.mark.on("smb")
@pytest.mark.never_on("nfs3-nolock")
@pytest.mark.parametrize("lock", ["auto", "flock"])
def test_a_node_writes_just_after_the_other_has_widened(cluster, lock):
    """An SMB client keeps a closed file's handle for a second, and uses it again for the same name."""

    def log_on_request(folder, writer, **options):
        handler = shared_handler("csv", folder, lock=lock)
        for n in range(4):
            stop_self()
            log(handler, writer, [n], **options)
        handler.close()
        stop_self()

    b = cluster.start("b", log_on_request, "b").wait_until_stopped()
    a = cluster.start("a", log_on_request, "a", widen_every=1).wait_until_stopped()
    for writer in [b, a] * 4:
        writer.resume().wait_until_stopped()
    cluster.assert_rows("csv", a=4, b=4)


@pytest.mark.on("smb", "nfs3")
@pytest.mark.never_on("nfs3-nolock")
def test_a_contended_flock_is_waited_for(cluster, capfd):
    """On SMB it fails with EACCES, not with EWOULDBLOCK."""
    holder = cluster.start("a", hold_lock, "csv", lock="flock").wait_until_stopped()
    waiter = cluster.start("b", write, "csv", "b", range(2), lock="flock", lock_timeout=60)
    time.sleep(1)
    cluster.assert_rows("csv", holder=1)
    holder.resume().result()
    assert waiter.result() == 0
    cluster.assert_rows("csv", holder=3, b=2)
    assert warnings_in(capfd) == []
