"""What the status layer costs a span and a record, and how `status` grows with the number of processes."""

import contextlib
import io
import json
import os
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack

from loghandlers.cli.main import main
from tests.audit import trace_events
from tests.benchmarks.audits import require
from tests.benchmarks.contenders import make_row
from tests.benchmarks.rates import BATCHED
from tests.benchmarks.report import not_run, table
from tests.benchmarks.rounds import interleaved, temporary
from tests.children import ROOT, Child
from tests.status.jobs import die, train

# For each line on stdin, this logs the rows in that line, and prints the microseconds of CPU for one.
_WRITER = """
import gc, json, logging, sys, time
checkout, variant, call, options, path = sys.argv[1:]
sys.path.insert(0, checkout)
import loghandlers
kind = loghandlers.TraceEventHandler if call == "span" else loghandlers.CSVRowHandler
kind._has_status = variant == "on"
logging.basicConfig(level="INFO", handlers=[kind(path, **json.loads(options))])
log = loghandlers.getLogger()
def span(row):
    with log.span("step", **row):
        pass
def record(row):
    log.logger.info("step", extra=row)
work = globals()[call]
gc.freeze()
for rows in map(json.loads, sys.stdin):
    began = time.process_time()
    for row in rows:
        work(row)
    print((time.process_time() - began) / len(rows) * 1e6, flush=True)
"""
_WINDOW, _WINDOWS, _WARM_UP = 256, 12, 2


def cost_of_a_call(scale, release=None):
    """Processes of the same code differ by a few percent, so each round has new ones."""
    checkouts = {"on": ROOT, "off": ROOT} | ({"release": release} if release else {})
    steps, full = [{"step": n} for n in range(_WINDOW)], [make_row(0, n) for n in range(_WINDOW)]
    cases = {
        "A span with 8 fields": ("span", full, {}),
        "A span with a step": ("span", steps, {}),
        "A span with 8 fields, in a batch": ("span", full, BATCHED),
        "A plain record": ("record", full, {}),
    }
    rows = []
    for label, case in cases.items():
        windows = [window for _ in range(3 * scale.rounds) for window in _windows(checkouts, *case)]
        cost = statistics.median(window["on"] for window in windows)
        others = list(checkouts)[1:]
        ratios = (statistics.median(window["on"] / window[other] for window in windows) for other in others)
        rows.append([label, f"{cost:.1f}", *(f"{ratio:.2f}" for ratio in ratios)])
    header = ["Call", "Microseconds of CPU", "Against no status", "Against the release"]
    table(f"The median of {len(windows)} adjacent windows.", header[: len(rows[0])], rows)
    if not release:
        not_run("The comparison with the release", "give --release the path of a checkout")


def _windows(checkouts, call, rows, options):
    """For each window, the cost of a call in each variant."""

    def window(variant):
        print(json.dumps(rows), file=writers[variant].stdin, flush=True)
        return float(writers[variant].stdout.readline())

    with ExitStack() as stack:
        writers, paths = {}, {}
        for variant, checkout in checkouts.items():
            paths[variant] = stack.enter_context(temporary()) / ("log.json" if call == "span" else "log.csv")
            arguments = map(str, [checkout, variant, call, json.dumps(options), paths[variant]])
            command = [sys.executable, "-P", "-c", _WRITER, *arguments]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            writers[variant] = stack.enter_context(subprocess.Popen(command, text=True, **pipes))
        costs = interleaved(writers, window, _WARM_UP + _WINDOWS)
        for variant, writer in writers.items():
            writer.communicate()
            path = paths[variant]
            found = len(trace_events(path)) if call == "span" else path.read_text().count("\n") - 1
            require(found == (_WARM_UP + _WINDOWS) * _WINDOW, f"{variant} has lost records")
    return [dict(zip(costs, each, strict=True)) for each in zip(*costs.values(), strict=True)][_WARM_UP:]


def many_processes(scale):
    def seconds(count):
        began = time.process_time()
        with contextlib.redirect_stdout(io.StringIO()) as output:
            main(["status", os.fspath(folders[count])])
        spent = time.process_time() - began
        require(f"ranks 0-{count - 1}, killed in all_reduce" in output.getvalue(), "status is wrong")
        return spent

    small = max(100 // scale.divisor, 2)
    with temporary() as top:
        folders = {count: top / str(count) for count in (small, 10 * small)}
        for count, folder in folders.items():
            for rank in range(count):
                Child(train, folder, rank, ["step", "all_reduce"], steps=1, then=die).wait()
        times = {count: min(own) for count, own in interleaved(folders, seconds, scale.rounds).items()}
    rows = [[count, f"{spent * 1000:.0f}", f"{spent / times[small]:.1f}"] for count, spent in times.items()]
    table(
        "`status` of one run, with a table and a trace.", ["Processes", "Milliseconds of CPU", "Ratio"], rows
    )
