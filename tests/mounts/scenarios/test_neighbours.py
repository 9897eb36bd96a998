"""What else a node does beside an open handler: it reads the file, follows it, or is the file server."""

import csv
import io
import json
import mmap
import os
import sys
import time

import pytest

import loghandlers
from loghandlers.store import cleanup
from tests import audit
from tests.children import before_next_call, stop_self, wait_until
from tests.mounts.cluster import hold_lock, log, shared_handler, warnings_in, write

EVERYWHERE = "nfs4.2", "nfs4.1", "nfs3", "nfs3-nolock", "smb", "gluster", "ceph"
NFS = "nfs4.2", "nfs4.1", "nfs3", "nfs3-nolock"
PARSERS = {
    "csv": lambda text: list(csv.DictReader(io.StringIO(text, newline=""))),
    "jsonl": lambda text: list(map(json.loads, text.splitlines())),
    "trace": lambda text: [event["args"] for event in json.loads(text) if event["ph"] != "M"],
}


def log_on_request(folder, kind, writer, turns, each=1, **options):
    """Keep a handler open, and log `each` rows whenever this process is resumed."""
    widen_every = options.pop("widen_every", 0)
    handler = shared_handler(kind, folder, **options)
    for turn in range(turns):
        stop_self()
        log(handler, writer, range(turn * each, (turn + 1) * each), widen_every=widen_every)
        handler.flush()
    stop_self()
    handler.close()
    return handler.stats.spilled


def take_turn(writer):
    writer.resume().wait_until_stopped()


def read_plainly(folder, kind, count):
    """Read as any other program does. A client may show an old file for a moment, but never a wrong one."""

    def has_all():
        data = audit.path_of(kind, folder).read_bytes()
        assert b"\0" not in data
        return data.count(b'a"",' if kind == "csv" else b'a\\",') == count and found.append(data) is None

    found = []
    wait_until(has_all)
    return PARSERS[kind](found[0].decode())


@pytest.mark.on(*EVERYWHERE)
@pytest.mark.parametrize("kind", PARSERS)
def test_a_plain_reader_beside_an_open_handler_gets_the_other_nodes_rows(cluster, kind, lock):
    b, a = (
        cluster.start(node, log_on_request, kind, node, 3, lock=lock).wait_until_stopped() for node in "ba"
    )
    counts = {"a": 0, "b": 0}
    for node in "baabab":
        take_turn(a if node == "a" else b)
        counts[node] += 1
        audit.assert_exactly_once(cluster.run("b", read_plainly, kind, sum(counts.values())), counts)
    cluster.assert_rows(kind, a=3, b=3)


@pytest.mark.on(*EVERYWHERE)
@pytest.mark.parametrize("kind", PARSERS)
def test_a_follower_beside_an_open_handler_gets_every_row(cluster, kind, lock, tmp_path):
    output = tmp_path / "log.json"

    def follow(folder):
        from loghandlers.cli.main import main

        if kind == "trace":
            loghandlers.follow_trace(folder / "log.json", loghandlers.TraceEventHandler(output))
        with open(output, "w") as sys.stdout:
            main(["cat", "--follow", "--format", "jsonl", str(audit.path_of(kind, folder))])

    def printed():
        text = output.read_text() if output.exists() else ""
        if kind != "trace":
            return PARSERS["jsonl"](text[: text.rfind("\n") + 1])
        try:
            return PARSERS[kind](text)
        except ValueError:  # the read has overlapped a write, which moves the closing bracket
            return []

    b, a = (
        cluster.start(node, log_on_request, kind, node, 3, lock=lock).wait_until_stopped() for node in "ba"
    )
    take_turn(b)
    cluster.start("b", follow)
    for count, writer in enumerate([a, a, b, a, b], start=1):
        wait_until(lambda count=count: len(printed()) >= count)
        take_turn(writer)
    wait_until(lambda: len(printed()) >= 6)
    audit.assert_exactly_once(printed(), {"a": 3, "b": 3})
    cluster.assert_rows(kind, a=3, b=3)


@pytest.mark.on("nfs4.2")
@pytest.mark.only_on(*NFS)
def test_a_reader_that_never_pauses_sees_no_nul(cluster):
    done = mmap.mmap(-1, 1)

    def read_on(folder):
        wait_until((folder / "log.csv").exists)
        while not done[0]:
            assert b"\0" not in (folder / "log.csv").read_bytes()
            time.sleep(0.001)

    cluster.run("b", write, "csv", "first", [0])
    reader = cluster.start("b", read_on)
    for writer in [cluster.start(node, write, "csv", node, range(60), lock_timeout=60) for node in "ab"]:
        writer.result()
    done[0] = 1
    reader.result()
    cluster.assert_rows("csv", first=1, a=60, b=60)


@pytest.mark.on("nfs4.2", "nfs3", "gluster")
@pytest.mark.parametrize("finisher", ["writer", "repair"])
def test_a_rotation_is_compressed_by_a_node_that_had_read_the_file(cluster, finisher, lock):
    options = {"maxBytes": 600, "use_gzip": True, "lock": lock}

    def clear_soft_lock(folder):
        loghandlers.remove_rows(folder / "log.csv", lambda row: False)

    def rotate_and_stop(folder):
        before_next_call(cleanup, "compress", stop_self)
        write(folder, "csv", "a", range(40), **options)

    b = cluster.start("b", log_on_request, "csv", "b", 2, **options).wait_until_stopped()
    take_turn(b)
    cluster.run("b", read_plainly, "csv", 1)
    cluster.start("a", rotate_and_stop).wait_until_stopped().kill()
    cluster.run("a", clear_soft_lock)
    before = audit.all_rows("csv", cluster.stored)
    if finisher == "repair":
        cluster.run("b", lambda folder: loghandlers.check(folder, repair=True))
    else:
        take_turn(b)
        b.resume().result()
    assert audit.all_rows("csv", cluster.stored)[: len(before)] == before
    assert audit.data_files("csv", cluster.stored)[0].suffix == ".gz"


@pytest.mark.on("nfs4.2", "nfs3")
@pytest.mark.only_on(*NFS)
@pytest.mark.parametrize(("first", "second"), [("server", "a"), ("a", "server")])
def test_the_server_and_a_client_exclude_each_other(cluster, first, second):
    holder = cluster.start(first, hold_lock, "csv").wait_until_stopped()
    assert cluster.run(second, write, "csv", "second", range(3), lock_timeout=0.1) == 3
    holder.resume().result()
    cluster.assert_rows("csv", holder=3, second=3)


@pytest.mark.on("nfs4.2", "nfs3")
@pytest.mark.only_on(*NFS)
@pytest.mark.parametrize("kind", ["csv", "trace"])
def test_the_server_and_a_client_write_freely(cluster, kind):
    def write_slowly(folder, writer):
        handler = shared_handler(kind, folder, maxBytes=3000, lock_timeout=60)
        for n in range(80):
            log(handler, writer, [n], widen_every=25)
            time.sleep(0.002)
        handler.close()

    for writer in [cluster.start(node, write_slowly, node) for node in ("server", "b")]:
        writer.result()
    cluster.assert_rows(kind, server=80, b=80)


@pytest.mark.on("gluster", "ceph")
@pytest.mark.parametrize("kind", PARSERS)
@pytest.mark.parametrize(
    "options",
    [{}, {"maxBytes": 700}, {"maxBytes": 700, "flush_interval": 60}, {"maxBytes": 700, "backupCount": 99}],
    ids=str,
)
def test_nodes_take_turns_while_one_widens_or_rotates(cluster, kind, options, lock):
    a = cluster.start("a", log_on_request, kind, "a", 8, 2, lock=lock, widen_every=3, **options)
    b = cluster.start("b", log_on_request, kind, "b", 8, 2, lock=lock, **options)
    for writer in [a.wait_until_stopped(), b.wait_until_stopped()] * 8:
        take_turn(writer)
    assert (a.resume().result(), b.resume().result()) == (0, 0)
    cluster.assert_rows(kind, a=16, b=16)


@pytest.mark.on("gluster")
@pytest.mark.only_on("gluster")
def test_a_write_from_a_node_whose_clock_is_behind_is_seen(cluster):
    """GlusterFS never sets a file's time back, and its client takes an equal time for equal content."""

    def set_times_ahead(folder):
        for name in "log.csv", ".log.csv.state":
            os.utime(folder / name, (time.time() + 400,) * 2)

    a, b = (cluster.start(node, log_on_request, "csv", node, 4).wait_until_stopped() for node in "ab")
    for _ in range(4):
        take_turn(b)
        cluster.run("a", set_times_ahead)
        time.sleep(1.1)  # so that the next look fills the cache
        cluster.run(
            "b", lambda folder: [(folder / name).read_bytes() for name in ("log.csv", ".log.csv.state")]
        )
        take_turn(a)
    cluster.assert_rows("csv", a=4, b=4)


@pytest.mark.on("ceph", "gluster", "nfs4.2")
@pytest.mark.never_on("smb", "nfs3-nolock")
def test_nodes_that_write_freely_use_flock(cluster, capfd):
    writers = [cluster.start(node, write, "csv", node, range(100), lock_timeout=60) for node in "ab"]
    assert [writer.result() for writer in writers] == [0, 0]
    cluster.assert_rows("csv", a=100, b=100)
    assert json.loads((cluster.stored / ".log.csv.note").read_text())["locks"] == [["flock", None]]
    assert warnings_in(capfd) == []
