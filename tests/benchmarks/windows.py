"""Compares the CPU time of one call between checkouts, in short windows that take turns."""

import json
import statistics
import subprocess
import sys
from contextlib import ExitStack

from tests.audit import path_of
from tests.benchmarks import checkout_writer
from tests.benchmarks.audits import audit_log
from tests.benchmarks.contenders import CLASSES, make_row
from tests.benchmarks.rounds import interleaved, temporary

_RECORDS, _WINDOWS, _WARM_UP = 256, 12, 2


def adjacent_windows(variants, kind, options, rounds, call="record", make_row=make_row):
    """Return, for each window, the microseconds of CPU for a call in each variant.

    `variants` gives each name a checkout, and whether its status layer is "on" or "off". Processes of the
    same code differ by a few percent, so each round has new ones.
    """
    return [window for _ in range(rounds) for window in _one_round(variants, kind, options, call, make_row)]


def median_cost(windows, name):
    return statistics.median(window[name] for window in windows)


def median_ratio(windows, name, other):
    return statistics.median(window[name] / window[other] for window in windows)


def _one_round(variants, kind, options, call, make_row):
    def window(name):
        first, counts[name] = counts[name], counts[name] + _RECORDS
        rows = [make_row(0, n) for n in range(first, counts[name])]
        print(json.dumps(rows), file=writers[name].stdin, flush=True)
        return float(writers[name].stdout.readline())

    with ExitStack() as stack:
        writers, folders, counts = {}, {}, dict.fromkeys(variants, 0)
        for name, (checkout, status) in variants.items():
            folders[name] = stack.enter_context(temporary())
            arguments = (
                checkout,
                CLASSES[kind],
                path_of(kind, folders[name]),
                json.dumps(options),
                call,
                status,
            )
            command = [sys.executable, "-P", checkout_writer.__file__, *arguments]
            writer = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
            writers[name] = stack.enter_context(writer)
        costs = interleaved(variants, window, _WARM_UP + _WINDOWS)
        for name, writer in writers.items():
            writer.communicate()
            audit_log(kind, folders[name], [counts[name]])
    return [dict(zip(costs, each, strict=True)) for each in zip(*costs.values(), strict=True)][_WARM_UP:]
