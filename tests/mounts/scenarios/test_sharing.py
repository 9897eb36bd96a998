"""Writers on both nodes share one log, with rotation, late columns, spills and compression."""

import multiprocessing
import os
import socket

import pytest

from loghandlers.fs import processes
from loghandlers.store.open_file import OpenFile
from loghandlers.store.progress import ProgressFile
from tests import audit
from tests.audit import KINDS
from tests.children import before_next_call, stop_self
from tests.mounts.cluster import hold_lock, link, log, read, shared_handler, warnings_in, write


def write_together(cluster, kind, count=12, **options):
    options |= {"maxBytes": 700 if kind == "csv" else 3000, "widen_every": 7}
    writers = {f"{node}{number}": node for node in "ab" for number in range(3)}
    children = [
        cluster.start(node, write, kind, name, range(count), **options) for name, node in writers.items()
    ]
    spilled = sum(child.result(patience=600) for child in children)
    cluster.run("a", write, kind, "last", [0], **options)
    cluster.assert_rows(kind, last=1, **dict.fromkeys(writers, count))
    assert len(audit.data_files(kind, cluster.stored)) > 2
    return spilled


def assert_no_trouble(spilled, capfd):
    """Where the nodes' mounts differ, so do their locks. A write that meets the second lock is spilled."""
    warnings = warnings_in(capfd)
    if os.environ["LOGHANDLERS_MOUNT"] == "nfs3-nolock":
        expected = "or their mounts", "another lock has just joined"
        assert [line for line in warnings if not any(text in line for text in expected)] == []
    else:
        assert (spilled, warnings) == (0, [])


@pytest.mark.on("nfs3", "gluster")
@pytest.mark.parametrize("kind", KINDS)
def test_writers_that_start_together_lose_nothing(cluster, kind, lock, capfd):
    assert_no_trouble(write_together(cluster, kind, lock=lock, lock_timeout=600), capfd)


@pytest.mark.on("gluster", "ceph")
def test_nodes_make_the_same_folders_at_once(cluster, lock, capfd):
    def start(folder, writer):
        stop_self()
        return write(folder / "new" / "run", "csv", writer, [0], lock=lock, lock_timeout=600)

    for number in range(10):
        trial = cluster.subfolder(str(number))
        writers = [trial.start(node, start, n).wait_until_stopped() for n, node in enumerate("abab")]
        assert_no_trouble(sum(writer.result() for writer in [writer.resume() for writer in writers]), capfd)
        audit.assert_exactly_once(audit.all_rows("csv", trial.stored / "new/run"), dict.fromkeys(range(4), 1))


@pytest.mark.on("nfs4.1", "gluster")
@pytest.mark.parametrize("kind", ["csv", "trace"])
def test_nodes_replay_each_others_spills(cluster, kind, lock):
    assert write_together(cluster, kind, lock=lock, lock_timeout=0) > 0


@pytest.mark.on("gluster")
@pytest.mark.parametrize(("kind", "backups"), [("csv", 0), ("jsonl", 99)])
def test_nodes_compress_each_others_files(cluster, kind, backups, lock):
    write_together(cluster, kind, lock=lock, use_gzip=True, backupCount=backups, lock_timeout=600)
    assert all(file.suffix == ".gz" for file in audit.data_files(kind, cluster.stored)[:-1])


@pytest.mark.never_on("gluster", "ceph")
def test_one_node_has_a_slow_link(cluster, lock):
    with link("b", "5ms"):
        write_together(cluster, "csv", lock=lock)


@pytest.mark.on("nfs4.2", "gluster")
def test_a_soft_lock_of_a_killed_writer_is_cleared_on_its_node_and_waited_for_elsewhere(cluster, capfd):
    cluster.start("a", hold_lock, "csv", lock="soft").wait_until_stopped().kill()
    assert cluster.run("b", write, "csv", "b", range(3), lock_timeout=0.05) == 3
    assert "on node-a" in capfd.readouterr().err
    assert cluster.run("a", write, "csv", "a", range(3)) == 0
    cluster.assert_rows("csv", holder=1, a=3, b=3)


@pytest.mark.on("nfs3", "gluster")
@pytest.mark.parametrize(("owner", "step"), [(OpenFile, "write"), (ProgressFile, "commit")])
def test_the_other_node_finishes_a_killed_replay(cluster, owner, step):
    def replay_and_stop(folder):
        before_next_call(owner, step, stop_self)
        write(folder, "trace", "killed", [0])

    holder = cluster.start("a", hold_lock, "trace", lock="soft").wait_until_stopped()
    assert cluster.run("b", write, "trace", "spiller", range(9), lock_timeout=0) == 9
    holder.kill()
    cluster.start("a", replay_and_stop).wait_until_stopped().kill()
    long_ago = (cluster.stored / "log.json.lock").stat().st_mtime - processes.STALE_SECONDS - 1
    cluster.run("a", lambda folder: os.utime(folder / "log.json.lock", (long_ago, long_ago)))
    assert cluster.run("b", write, "trace", "b", range(2)) == 0
    cluster.assert_rows("trace", holder=1, spiller=9, b=2)


@pytest.mark.on("nfs3", "gluster")
@pytest.mark.parametrize("kind", ["csv", "timeline"])
def test_each_node_reads_at_once_what_the_other_wrote(cluster, kind, lock):
    def take_turns(folder, pipe):
        handler, seen = shared_handler(kind, folder, lock=lock, maxBytes=200 if kind == "csv" else 1200), []
        for n in range(8):
            pipe.recv()
            log(handler, socket.gethostname(), [n], widen_every=3)
            seen.append(len(read(folder, kind)))
            pipe.send(None)
        return seen

    here, there = multiprocessing.Pipe()
    there.send(None)
    a, b = cluster.start("a", take_turns, here), cluster.start("b", take_turns, there)
    assert (a.result(), b.result()) == (list(range(1, 16, 2)), list(range(2, 17, 2)))
    cluster.assert_rows(kind, **{"node-a": 8, "node-b": 8})


@pytest.mark.on("nfs4.2", "gluster")
@pytest.mark.never_on("nfs3-nolock", "smb")
def test_a_lock_file_deleted_on_the_other_node_is_noticed(cluster):
    def write_twice(folder):
        handler = shared_handler("csv", folder, lock="flock", lock_timeout=0.1)
        log(handler, "a", [0])
        stop_self()
        log(handler, "a", [1])
        return handler.stats.spilled

    writer = cluster.start("a", write_twice).wait_until_stopped()
    cluster.run("b", lambda folder: (folder / ".__log.csv.lock").unlink())
    holder = cluster.start("b", hold_lock, "csv", lock="flock").wait_until_stopped()
    assert writer.resume().result() == 1
    holder.resume().result()
    cluster.assert_rows("csv", a=2, holder=3)


@pytest.mark.on("nfs3")
@pytest.mark.only_on("nfs3", "nfs4.2")
def test_a_lock_on_one_nodes_own_disk_gets_a_warning(cluster, capfd):
    cluster.run("a", write, "csv", "a", [0], lock_file_directory="/dev/shm/locks")
    assert "stops no other host" in capfd.readouterr().err


@pytest.mark.on("nfs4.2")
@pytest.mark.only_on("nfs3", "nfs4.1", "nfs4.2", "ceph")
def test_concurrent_log_handler_shares_a_rotating_file_from_the_other_node(cluster):
    def write_with_theirs(folder):
        from concurrent_log_handler import ConcurrentRotatingFileHandler
        from pythonjsonlogger.json import JsonFormatter

        handler = ConcurrentRotatingFileHandler(str(folder / "log.jsonl"), keep_file_open=False, **rotation)
        handler.setFormatter(JsonFormatter())
        log(handler, "theirs", range(40))

    rotation = {"maxBytes": 2000, "backupCount": 99}
    cluster.run("a", write, "jsonl", "first", [0], **rotation)
    writers = [
        cluster.start("b", write_with_theirs),
        cluster.start("a", write, "jsonl", "ours", range(40), **rotation),
    ]
    for writer in writers:
        writer.result()
    cluster.run("a", write, "jsonl", "last", [0], **rotation)
    cluster.assert_rows("jsonl", first=1, theirs=40, ours=40, last=1)


@pytest.mark.on("nfs4.2")
@pytest.mark.never_on("gluster", "ceph")
def test_a_slow_mount_is_named_once(cluster, capfd):
    with link("a", "20ms"):
        cluster.run("a", write, "csv", "a", range(12))
    [said] = capfd.readouterr().err.splitlines()
    assert "of the time" in said and "flush_interval" in said
