"""The CPU time of a plain write, against that of another checkout such as the last release."""

import itertools
import json
import statistics
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from tests.audit import KINDS, path_of
from tests.benchmarks import checkout_writer
from tests.benchmarks.audits import audit_log
from tests.benchmarks.contenders import CLASSES, make_row
from tests.benchmarks.report import not_run, table
from tests.benchmarks.rounds import interleaved, temporary

_WINDOW = 500  # records that are timed together
_WINDOWS = 8  # for each pair of processes


def plain_write(scale, release):
    if release is None:
        not_run("The comparison", "give --release the path of a checkout")
        return
    rows = []
    for options, kind in itertools.product([{}, {"flush_interval": 1}], KINDS):
        pairs = [pair for _ in range(scale.rounds) for pair in _pairs_of_windows(kind, release, options)]
        theirs, ours = map(statistics.median, zip(*pairs, strict=True))
        ratio = statistics.median(new / old for old, new in pairs)
        rows.append([CLASSES[kind], options or "", f"{theirs:.1f}", f"{ours:.1f}", f"{ratio:.2f}"])
    table(
        f"Microseconds of CPU for one record, median of {len(pairs)} pairs of adjacent windows.",
        ["Handler", "Options", "The release", "This checkout", "Ratio"],
        rows,
    )


def _pairs_of_windows(kind, release, options):
    def window(writer):
        first, counts[writer] = counts[writer], counts[writer] + _WINDOW
        print(json.dumps([make_row(0, first + n) for n in range(_WINDOW)]), file=writer.stdin, flush=True)
        return float(writer.stdout.readline())

    with ExitStack() as stack:
        folders = {}
        for checkout in release, Path(__file__).resolve().parents[2]:
            folder = stack.enter_context(temporary())
            arguments = checkout, CLASSES[kind], path_of(kind, folder), json.dumps(options)
            command = [sys.executable, "-P", checkout_writer.__file__, *arguments]
            writer = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
            folders[stack.enter_context(writer)] = folder
        counts = dict.fromkeys(folders, 0)
        costs = interleaved(folders, window, 1 + _WINDOWS)
        for writer, folder in folders.items():
            writer.communicate()
            audit_log(kind, folder, [counts[writer]])
    return list(zip(*costs.values(), strict=True))[1:]  # the first window creates the file
