"""What the status layer costs a span and a record, and how `status` grows with the number of processes."""

import contextlib
import io
import os
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack

from loghandlers.cli.main import main
from tests.audit import trace_events
from tests.benchmarks.audits import require
from tests.benchmarks.report import not_run, table
from tests.benchmarks.rounds import interleaved, temporary
from tests.children import ROOT, Child
from tests.status.jobs import die, train

# For each line on stdin, this makes a window of calls, and prints the microseconds of CPU for one.
_WRITER = """
import gc, logging, sys, time
checkout, variant, call, count, path = sys.argv[1:]
sys.path.insert(0, checkout)
import loghandlers
kind = loghandlers.TraceEventHandler if call == "span" else loghandlers.CSVRowHandler
kind._has_status = variant == "on"
logging.basicConfig(level="INFO", handlers=[kind(path)])
log = loghandlers.getLogger()
def span(step):
    with log.span("step", step=step):
        pass
def row(step):
    log.info("step", extra={"step": step, "loss": 0.25, "lr": 0.001})
work = globals()[call]
gc.freeze()
for _ in sys.stdin:
    began = time.process_time()
    for step in range(int(count)):
        work(step)
    print((time.process_time() - began) / int(count) * 1e6, flush=True)
"""
_WINDOW, _WARM_UP = 200, 2


def cost_of_a_call(scale, release=None):
    checkouts = {"on": ROOT, "off": ROOT} | ({"release": release} if release else {})
    rows = []
    for label, call in ("An empty span", "span"), ("A row", "row"):
        costs = _windows(checkouts, call, 12 * scale.rounds)
        ratios = (
            statistics.median(ours / theirs for ours, theirs in zip(costs["on"], costs[other], strict=True))
            for other in list(checkouts)[1:]
        )
        rows.append([label, f"{statistics.median(costs['on']):.1f}", *(f"{ratio:.2f}" for ratio in ratios)])
    header = ["Call", "Microseconds of CPU", "Against no status", "Against the release"]
    table("The median of adjacent windows.", header[: len(rows[0])], rows)
    if not release:
        not_run("The comparison with the release", "give --release the path of a checkout")


def _windows(checkouts, call, rounds):
    def window(variant):
        print(file=writers[variant].stdin, flush=True)
        return float(writers[variant].stdout.readline())

    with ExitStack() as stack:
        writers, paths = {}, {}
        for variant, checkout in checkouts.items():
            paths[variant] = stack.enter_context(temporary()) / ("log.json" if call == "span" else "log.csv")
            arguments = map(str, [checkout, variant, call, _WINDOW, paths[variant]])
            command = [sys.executable, "-P", "-c", _WRITER, *arguments]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            writers[variant] = stack.enter_context(subprocess.Popen(command, text=True, **pipes))
        costs = interleaved(writers, window, _WARM_UP + rounds)
        for variant, writer in writers.items():
            writer.communicate()
            path = paths[variant]
            found = len(trace_events(path)) if call == "span" else path.read_text().count("\n") - 1
            require(found == (_WARM_UP + rounds) * _WINDOW, f"{variant} has lost records")
    return {variant: values[_WARM_UP:] for variant, values in costs.items()}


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
