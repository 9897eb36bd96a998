"""Time the handlers and operations against their peers, and audit every output. Linux only.

Files go to $TMPDIR, which should be a local disk with 2 GB free. A failed audit makes the exit status 1.
"""

import argparse
import os
import platform
import sys
import time
from functools import partial
from pathlib import Path

from tests.benchmarks import (
    ageing,
    analysis,
    batches,
    bulk,
    clusters,
    costs,
    growth,
    imports,
    losses,
    nfs,
    rates,
    release,
    status,
    watch,
)
from tests.benchmarks.audits import AuditError
from tests.benchmarks.rounds import FULL, QUICK

CASES = {
    "rates": rates.default_and_batched,
    "calls": rates.other_calls,
    "scalars": rates.scalars,
    "peers": rates.other_packages,
    "drop-ins": rates.drop_ins,
    "losses": losses.compare,
    "release": release.plain_write,
    "costs": costs.one_call,
    "crowd": rates.crowd,
    "soft": rates.soft_lock,
    "gluster": partial(clusters.rates, mount="gluster"),
    "ceph": partial(clusters.rates, mount="ceph"),
    "batches": batches.costs,
    "nfs": nfs.calls_and_losses,
    "long-run": ageing.long_run,
    "rotated-files": ageing.rotated_files,
    "shards": growth.shards,
    "first-event": growth.first_event,
    "tail": growth.tail,
    "widen": bulk.widen,
    "merge": bulk.merge,
    "follow": bulk.follow,
    "analysis": analysis.against_pandas,
    "watch": watch.refresh,
    "status-cost": status.cost_of_a_call,
    "status": status.many_processes,
    "import": imports.import_time,
}
WITH_A_RELEASE = "release", "gluster", "ceph", "status-cost"


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one small round, to see that it all works")
    parser.add_argument("--release", type=Path, metavar="PATH", help="a checkout to compare with")
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"{', '.join(CASES)}; by default all")
    args = parser.parse_args()
    if unknown := [name for name in args.cases if name not in CASES]:
        parser.error(f"there is no case {unknown[0]!r}; choose from {', '.join(CASES)}")
    if args.release and not (args.release / "loghandlers" / "__init__.py").exists():
        parser.error(f"--release: {args.release} is no checkout of loghandlers")
    cases = CASES | {name: partial(CASES[name], release=args.release) for name in WITH_A_RELEASE}

    cores, load = len(os.sched_getaffinity(0)), os.getloadavg()[0]
    print(f"Python {platform.python_version()}, {platform.platform()}, {cores} cores, load {load:.1f}")
    if args.quick:
        print("\nA quick run is too small for its figures to mean much.")
    for name in args.cases or CASES:
        print(f"\n## {name}", flush=True)
        began = time.monotonic()
        try:
            cases[name](QUICK if args.quick else FULL)
        except AuditError as error:
            sys.exit(f"{name} failed its audit: {error}")
        print(f"{name} took {time.monotonic() - began:.0f} s", file=sys.stderr)


if __name__ == "__main__":
    main()
