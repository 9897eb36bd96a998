"""Writers on both nodes are killed at random moments, and replaced."""

import ast
import itertools
import logging.config
import mmap
import os
import random
import re
import signal
import subprocess
import sys
import time
from multiprocessing.sharedctypes import RawArray

import pytest

import loghandlers
from loghandlers.cli.demo.sweep import RANKS, RATES, STEPS
from tests import audit
from tests.audit import KINDS
from tests.children import ROOT, wait_until
from tests.mounts.cluster import TEXT, log, shared_handler

README = ast.literal_eval(re.search(r"dictConfig\((.*?)\)\n", (ROOT / "README.md").read_text(), re.S)[1])
MOST_EACH = 250  # a writer's count must fit a byte


def configure(folder, options):
    """Apply the README's configuration as it is, and add a rotating handler of each kind."""
    os.chdir(folder)
    logging.config.dictConfig(README)
    logger = logging.getLogger("train")
    for kind in KINDS:
        logger.addHandler(
            shared_handler(kind, folder / kind, maxBytes=600 if kind == "csv" else 3000, **options)
        )
    return logger


def log_until_killed(folder, writer, returned, options):
    logger = configure(folder, options)
    for n in range(MOST_EACH):
        late = {f"late{writer}": n} if writer % 4 == 3 else {}
        logger.info("step", extra={"writer": writer, "n": n, "text": TEXT, "loss": 0.5, **late})
        returned[writer] = n + 1
    time.sleep(600)


def log_last(folder, writer, options):
    configure(folder, options).info("step", extra={"writer": writer, "n": 0, "text": TEXT})
    logging.shutdown()


def storm(cluster, kills, **options):
    chance = random.Random(kills)
    returned = mmap.mmap(-1, kills)  # for each writer, how many of its log calls have returned
    running = {}

    def start(writer, node):
        running[writer] = node, cluster.start(node, log_until_killed, writer, returned, options)

    def has_begun():
        for _, child in running.values():
            assert not child.has_ended(), child.result()
        return any(returned[name] for name in running)

    for writer, node in enumerate("ababab"):
        start(writer, node)
    for writer in range(len(running), kills + len(running)):
        wait_until(has_begun)
        time.sleep(chance.uniform(0, 0.05))
        node, victim = running.pop(chance.choice([name for name in running if returned[name]]))
        victim.kill()
        if writer < kills:
            start(writer, node)
    for number, node in enumerate("aba"):  # only its own node knows that a lock's or a spill's owner is dead
        cluster.run(node, log_last, f"last{number}", options)

    logs = {kind: audit.all_rows(kind, cluster.stored / kind) for kind in KINDS}
    logs["README's rows"] = audit.rows_in("csv", cluster.stored / "run/metrics.csv")
    logs["README's trace"] = audit.rows_in("trace", cluster.stored / "run/trace.json")
    for name, rows in logs.items():
        assert all(row["text"] == TEXT for row in rows), name
        found = audit.numbers_by_writer(rows)
        for writer in range(kills):
            sure = returned[writer]
            assert found.pop(str(writer), []) in (list(range(sure)), list(range(sure + 1))), (name, writer)
        assert found == {"last0": [0], "last1": [0], "last2": [0]}, name
    assert all(len(audit.data_files(kind, cluster.stored / kind)) > 1 for kind in KINDS)
    assert f"late{kills // 4 * 4 - 1}" in logs["README's rows"][0]


@pytest.mark.on("nfs4.2", "gluster")
def test_24_kills_lose_nothing(cluster, lock):
    storm(cluster, 24, lock=lock)


@pytest.mark.only_on("nfs4.2", "gluster", "ceph")
def test_100_kills_lose_nothing(cluster, lock):
    storm(cluster, 100, lock=lock)


@pytest.mark.on("nfs4.1", "gluster", "ceph")
def test_kills_lose_no_batched_record(cluster, lock):
    storm(cluster, 24, lock=lock, flush_interval=0.05)


def log_despite_signals(folder, writer, returned, target):
    signal.signal(signal.SIGUSR1, lambda *_: None)
    path = folder / f"{writer % 4}.jsonl"
    options = {"stream": path.open("a")} if target == "stream" else {"filename": path}
    handler = loghandlers.JSONLinesHandler(**options)
    for n in itertools.count():
        log(handler, writer, [n])
        returned[writer] = n + 1


@pytest.mark.on("gluster")
@pytest.mark.only_on("gluster", "ceph")
@pytest.mark.parametrize("target", ["file", "stream"])
def test_signals_to_a_whole_job_leave_its_mount_working(cluster, target):
    """GlusterFS's client hangs for good if signals interrupt two lock calls at the same moment."""
    returned = RawArray("i", 8)
    job = [cluster.start("a", log_despite_signals, writer, returned, target) for writer in range(8)]
    wait_until(lambda: all(returned))
    for number in [signal.SIGUSR1] * 2000 + [signal.SIGKILL]:
        time.sleep(0.003)
        for child in job:
            os.kill(child.pid, number)
    wait_until(lambda: all(child.has_ended() for child in job))

    cluster.run("a", loghandlers.check, repair=True)
    rows = [row for path in cluster.stored.glob("*.jsonl") for row in audit.rows_in("jsonl", path)]
    found = audit.numbers_by_writer(rows)
    for writer, sure in enumerate(returned):
        assert found[str(writer)] in (list(range(sure)), list(range(sure + 1))), writer


@pytest.mark.only_on("nfs4.2", "gluster", "ceph")
def test_the_demo_runs(cluster):
    def demo(folder):
        command = [sys.executable, "-m", "loghandlers", "demo", folder]
        return subprocess.run(command, capture_output=True, text=True, check=True)

    warnings = cluster.start("a", demo).result(patience=900).stderr.splitlines()
    assert [line for line in warnings if "flush_interval" not in line] == []
    rows = audit.csv_rows(cluster.stored / "metrics.csv")
    assert len({(row["lr"], row["rank"], row["step"]) for row in rows}) == len(RATES) * RANKS * STEPS
    assert len(list(loghandlers.read_rows(cluster.stored / "log.jsonl"))) > 0
    assert len(audit.trace_events(cluster.stored / "trace.json")) >= len(rows)
    assert cluster.run("b", loghandlers.check) == []
