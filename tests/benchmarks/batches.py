"""What `flush_interval` costs at the pace of a training loop: on two real NFS 4.2 clients, and in a crowd."""

import os
import socket
import sys
import time
from functools import partial

from tests import audit
from tests.benchmarks.audits import require
from tests.benchmarks.report import not_run, table
from tests.benchmarks.rounds import temporary
from tests.children import Child, stop_self
from tests.contention import log
from tests.faults.logs import held
from tests.mounts import rigs
from tests.mounts.calls import calls_in_a_loop, calls_of_batches
from tests.mounts.cluster import Cluster


def costs(scale):
    opened = {hosts: _files_opened_by_first_flushes(hosts) for hosts in (16, 64)}
    table(
        "On a local disk, with a host name for each writer.",
        ["Case", "Result"],
        [
            [
                "The slowest of 10,000 calls behind a held lock",
                f"{_slowest_call_behind_a_lock() * 1e3:.0f} ms",
            ],
            ["Files opened by the first flushes of 16 and 64 hosts", f"{opened[16]}, {opened[64]}"],
            ["Their ratio", f"{opened[64] / opened[16]:.1f}"],
        ],
    )
    if obstacle := rigs.why_not("nfs4.2"):
        not_run("NFS", obstacle)
        return
    done = rigs.run_python("nfs4.2", "-m", __name__, str(max(200 // scale.divisor, 10)))
    require(done.returncode == 0, "the run on the mounts ended with the error above")


def _slowest_call_behind_a_lock():
    with temporary() as folder:
        handler, slowest = audit.make_handler("csv", folder, flush_interval=1), 0.0
        with held("csv", folder):
            for n in range(10_000):
                began = time.monotonic()
                log(handler, "a", [n])
                slowest = max(slowest, time.monotonic() - began)
        handler.close()
        audit.assert_exactly_once(audit.all_rows("csv", folder), {"a": 10_000})
    return slowest


def _files_opened_by_first_flushes(hosts):
    """Each host logs between any two flushes, as in a job."""

    def work(folder, number):
        socket.gethostname = lambda: f"node{number}"
        handler, opened, real = audit.make_handler("csv", folder, flush_interval=60), [], os.open
        for turn in range(hosts):
            log(handler, number, [turn])
            stop_self()
            if turn == number:
                os.open = lambda *arguments: opened.append(1) or real(*arguments)
                handler.flush()
                os.open = real
            stop_self()
        handler.close()
        return len(opened)

    with temporary() as folder:
        writers = [Child(work, folder, number).wait_until_stopped() for number in range(hosts)]
        for writer in writers * (2 * hosts - 1):
            writer.resume().wait_until_stopped()
        total = sum(writer.resume().result() for writer in writers)
        audit.assert_exactly_once(audit.all_rows("csv", folder), dict.fromkeys(range(hosts), hosts))
    return total


def _on_the_mounts(batches):
    top = Cluster.create("benchmark")
    flushing, logging = calls_of_batches(top.subfolder("one"), "csv", batches)
    loop = partial(calls_in_a_loop, writers=8, rate=2, seconds=batches // 10)
    table(
        f"Calls to the NFS 4.2 server. The first two rows are of {batches} batches of one record.",
        ["Case", "Calls"],
        [
            ["For one batch", f"{sum(flushing) / batches:.1f}"],
            [
                "That the caller waits for, at the 99th percentile",
                sorted(logging)[len(logging) * 99 // 100 - 1],
            ],
            ["A record: 8 writers on two hosts, 2 a second each", f"{loop(top.subfolder('plain')):.1f}"],
            ["The same with flush_interval=1", f"{loop(top.subfolder('batched'), flush_interval=1):.1f}"],
        ],
    )


if __name__ == "__main__":
    _on_the_mounts(int(sys.argv[1]))
