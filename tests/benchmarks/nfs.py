"""Count calls per record, and lost records, on two real NFS 4.2 clients. The rig is too slow to time."""

import sys
from contextlib import suppress
from functools import partial

from concurrent_log_handler import ConcurrentRotatingFileHandler

from tests import audit
from tests.benchmarks.audits import require
from tests.benchmarks.contenders import PEER, Ours, WithJsonFormatter, make_row, our_handlers
from tests.benchmarks.report import not_run, table
from tests.children import stop_self
from tests.mounts import rigs
from tests.mounts.calls import calls_per_record
from tests.mounts.cluster import Cluster

_REOPENING = WithJsonFormatter(
    "The peer, keep_file_open=False", partial(ConcurrentRotatingFileHandler, keep_file_open=False)
)


def calls_and_losses(scale):
    if obstacle := rigs.why_not("nfs4.2"):
        not_run("NFS", obstacle)
        return
    done = rigs.run_python("nfs4.2", "-m", __name__, str(max(300 // scale.divisor, 10)))
    require(done.returncode == 0, "the run on the mounts ended with the error above")


def _lost(cluster, contender, records):
    """Three writers on each node start together. Return how many of their records the server lacks."""

    def work(folder, writer):
        log, _, close = contender.open(folder)
        stop_self()
        for n in range(records):
            log(make_row(writer, n))
        close()

    writers = [cluster.start(node, work, n).wait_until_stopped() for n, node in enumerate("ababab")]
    for writer in [writer.resume() for writer in writers]:
        writer.result()
    if contender.is_ours:
        contender.audit(cluster.stored, [records] * len(writers))
        return 0
    found = set()
    for line in audit.path_of("jsonl", cluster.stored).read_text().splitlines():
        with suppress(ValueError, KeyError, TypeError):
            row = audit.strict_json(line)
            found.add((row["writer"], row["n"]))
    return records * len(writers) - len(found)


def _on_the_mounts(records):
    top, rows = Cluster.create("benchmark"), []
    shared = [*our_handlers()[:-1], Ours("timeline", node="shared")]
    for n, who in enumerate([PEER, _REOPENING, *shared, Ours("csv", flush_interval=1)]):
        calls = calls_per_record(top.subfolder(f"calls-{n}"), who.handler, "a", records).total()
        rows.append([who.name, f"{calls:.2f}", _lost(top.subfolder(f"lost-{n}"), who, records // 3)])
    table(
        f"Calls: one writer, {records} records. Losses: three writers a node, {records // 3} records each.",
        ["Through", "Calls per record", "Records lost"],
        rows,
    )


if __name__ == "__main__":
    _on_the_mounts(int(sys.argv[1]))
