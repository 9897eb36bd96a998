"""Count the calls to the NFS server that one record costs."""

import os
import re
import subprocess
import time
from collections import Counter
from pathlib import Path

from tests import audit
from tests.children import stop_self
from tests.mounts.cluster import log, shared_handler

WARM_UP = 10
BY_THE_CLOCK = "SEQUENCE", "DELEGRETURN"  # the client sends these with or without records


def calls_so_far(nodes):
    calls = Counter()
    for node in nodes:
        lines = subprocess.run(["rpcs", node], capture_output=True, text=True, check=True).stdout.splitlines()
        calls.update({name: int(count) for name, count in map(str.split, lines)})
    return calls


def calls_per_record(cluster, make_handler, nodes, records, pause=0.0):
    """Return the calls of each kind per record, from the end of a warm-up until all records are in the file.

    Each node logs `records` rows under its own name, `pause` seconds apart. Two nodes take turns.
    """

    def work(folder, node):
        handler = make_handler(folder)
        logger = audit.logger_for(handler)
        for n in range(WARM_UP + records):
            if len(nodes) > 1 or n in (0, WARM_UP):
                stop_self()
            logger.info("step", extra={"writer": node, "n": n})
            time.sleep(pause if n >= WARM_UP else 0.01)
            if n + 1 in (WARM_UP, WARM_UP + records):
                handler.flush()
        stop_self()
        handler.close()

    def take_turns(turns):
        for writer in writers * (turns if len(nodes) > 1 else 1):
            writer.resume().wait_until_stopped()

    writers = [cluster.start(node, work, node).wait_until_stopped() for node in nodes]
    take_turns(WARM_UP)
    before = calls_so_far(nodes)
    take_turns(records)
    calls = calls_so_far(nodes) - before
    for writer in writers:
        writer.resume().result()
    return Counter({name: count / (records * len(nodes)) for name, count in calls.items()})


def _calls_from_this_node():
    """Count this node's calls, without starting a process."""
    ours = Path("/proc/self/mountstats").read_text().split(f"mounted on {os.environ['SHARE']} ")[1]
    counts = re.findall(r"^\s+([A-Z_]+): (\d+) ", ours.partition("\ndevice ")[0], re.M)
    return sum(int(count) for name, count in counts if name not in BY_THE_CLOCK)


def calls_of_batches(cluster, kind, batches):
    """Return the calls of each flush of one record, and those of each log call."""

    def work(folder):
        handler = shared_handler(kind, folder, flush_interval=60)
        flushing, logging = [], []
        for n in range(WARM_UP + batches):
            before = _calls_from_this_node()
            log(handler, "a", [n])
            logging.append((logged := _calls_from_this_node()) - before)
            handler.flush()
            flushing.append(_calls_from_this_node() - logged)
            time.sleep(0.02)
        handler.close()
        return flushing[WARM_UP:], logging[WARM_UP:]

    counts = cluster.start("a", work).result(patience=600)
    cluster.assert_rows(kind, a=WARM_UP + batches)
    return counts


def calls_in_a_loop(cluster, writers, rate, seconds, **options):
    """Return the calls per record of writers on both nodes, each of which logs `rate` records a second."""

    def work(folder, writer):
        handler = shared_handler("csv", folder, **options)
        for numbers in range(2 * rate), range(2 * rate, (2 + seconds) * rate):
            time.sleep(writer / writers)
            for n in numbers:
                log(handler, writer, [n])
                time.sleep(1 / rate)
            handler.flush()
            stop_self()
        handler.close()

    children = [cluster.start("ab"[writer % 2], work, writer) for writer in range(writers)]
    for child in children:
        child.wait_until_stopped()
    before = calls_so_far("ab")
    for child in [child.resume() for child in children]:
        child.wait_until_stopped()
    calls = calls_so_far("ab") - before
    for child in children:
        child.resume().result()
    cluster.assert_rows("csv", **dict.fromkeys(map(str, range(writers)), (2 + seconds) * rate))
    return calls.total() / (writers * seconds * rate)
