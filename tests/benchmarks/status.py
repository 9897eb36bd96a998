"""What the status layer costs a span and a record, and how `status` grows with the number of processes."""

import contextlib
import io
import os
import time

from loghandlers.cli.main import main
from tests.benchmarks.audits import require
from tests.benchmarks.contenders import make_row
from tests.benchmarks.rates import BATCHED
from tests.benchmarks.report import not_run, table
from tests.benchmarks.rounds import interleaved, temporary
from tests.benchmarks.windows import adjacent_windows, median_cost, median_ratio
from tests.children import ROOT, Child
from tests.status.jobs import die, train


def cost_of_a_call(scale, release=None):
    variants = {"on": (ROOT, "on"), "off": (ROOT, "off")} | ({"release": (release, "on")} if release else {})
    cases = {
        "A span with 8 fields": ("trace", {}, "span", make_row),
        "A span with a step and 2 fields": ("trace", {}, "span", _row_with_step),
        "A span with 8 fields, in a batch": ("trace", BATCHED, "span", make_row),
        "A span with 8 fields and `context`": ("trace", {"context": ["rank"]}, "span", make_row),
        "A span with 8 fields and `exclude`": ("trace", {"exclude": ["token"]}, "span", make_row),
        "A plain record": ("csv", {}, "record", make_row),
    }
    rows = []
    for label, (kind, options, call, row_maker) in cases.items():
        windows = adjacent_windows(variants, kind, options, 3 * scale.rounds, call, row_maker)
        ratios = (f"{median_ratio(windows, 'on', other):.2f}" for other in list(variants)[1:])
        rows.append([label, f"{median_cost(windows, 'on'):.1f}", *ratios])
    header = ["Call", "Microseconds of CPU", "Against no status", "Against the release"]
    table(f"The median of {len(windows)} adjacent windows.", header[: len(rows[0])], rows)
    if not release:
        not_run("The comparison with the release", "give --release the path of a checkout")


def _row_with_step(writer, n):
    return {"step": n, "writer": writer, "n": n}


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
