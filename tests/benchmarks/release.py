"""The CPU time of a plain write, against that of another checkout such as the last release."""

import itertools

from tests.audit import KINDS
from tests.benchmarks.contenders import CLASSES
from tests.benchmarks.report import not_run, table
from tests.benchmarks.windows import adjacent_windows, median_cost, median_ratio
from tests.children import ROOT


def plain_write(scale, release):
    if release is None:
        not_run("The comparison", "give --release the path of a checkout")
        return
    variants, rows = {"release": (release, "on"), "ours": (ROOT, "on")}, []
    for options, kind in itertools.product([{}, {"flush_interval": 1}], KINDS):
        windows = adjacent_windows(variants, kind, options, scale.rounds)
        costs = (f"{median_cost(windows, name):.1f}" for name in variants)
        rows.append([CLASSES[kind], options or "", *costs, f"{median_ratio(windows, 'ours', 'release'):.2f}"])
    table(
        f"Microseconds of CPU for one record, median of {len(windows)} pairs of adjacent windows.",
        ["Handler", "Options", "The release", "This checkout", "Ratio"],
        rows,
    )
