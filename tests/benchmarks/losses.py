"""How many rows are in the file after a kill, a full disk, and four writers at once, on default options."""

import csv
import io
import os
import resource
import signal
import sys
from contextlib import suppress

from tests import audit
from tests.benchmarks.contenders import PEER, Ours, make_row
from tests.benchmarks.report import not_run, table
from tests.benchmarks.rounds import temporary
from tests.children import Child, stop_self

_ROWS = 150


class Lightning:
    name, kind = "Lightning's CSVLogger", "csv"

    def __init__(self):
        from lightning.pytorch.loggers import CSVLogger

        self._class = CSVLogger

    def open(self, folder):
        logger = self._class(folder, name="", version="")  # else each run gets a folder of its own
        return lambda row: logger.log_metrics(row, row["n"]), logger.save, lambda: logger.finalize("success")


def compare(scale):
    contenders = [Ours("csv"), PEER]
    try:
        contenders.append(Lightning())
    except ImportError:
        not_run("Lightning", "it is not installed")
    table(
        f"Rows in the file, where each process logs {_ROWS}.",
        ["Through", "One, killed after its last call", "The disk is full for 50 rows", "Four at once"],
        [
            [who.name, _kept(who, 1, is_killed=True), _kept(who, 1, fills=True), _kept(who, 4)]
            for who in contenders
        ],
    )


def _kept(contender, writers, is_killed=False, fills=False):
    def work(folder, writer):
        log, _, close = contender.open(folder)
        stop_self()
        for n in range(_ROWS):
            if fills and n in (50, 100):  # no file may grow meanwhile
                resource.setrlimit(resource.RLIMIT_FSIZE, (0 if n == 50 else -1, -1))
                sys.stderr = io.StringIO()
            with suppress(OSError):
                log(make_row(writer, n))
        os.kill(os.getpid(), signal.SIGKILL) if is_killed else close()

    with temporary() as folder:
        children = [Child(work, folder, n).wait_until_stopped() for n in range(writers)]
        for child in [child.resume() for child in children]:
            child.wait()
        with open(next(folder.glob(f"*.{contender.kind}")), newline="") as file:
            rows = csv.DictReader(file) if contender.kind == "csv" else map(audit.strict_json, file)
            return len({(row["writer"], row["n"]) for row in rows if str(row.get("n")).isdigit()})
