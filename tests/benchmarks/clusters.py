"""Records per second on stock GlusterFS and CephFS, against another checkout such as the last release."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from tests.benchmarks import checkout_writer
from tests.benchmarks.audits import audit_log, require
from tests.benchmarks.contenders import make_row
from tests.benchmarks.report import not_run, table
from tests.children import ROOT
from tests.mounts import rigs

CASES = [  # the hosts, the other files in the folder, and the options
    ("A", 0, {}),
    ("A", 1000, {}),
    ("AB", 0, {}),
    ("AB", 0, {"flush_interval": 1}),
]


def rates(scale, mount, release):
    if obstacle := rigs.why_not(mount):
        not_run(mount, obstacle)
        return
    done = rigs.run_python(mount, "-m", __name__, str(50 * scale.seconds), *filter(None, [release]))
    require(done.returncode == 0, "the run on the mounts ended with the error above")


def _rate(checkout, name, hosts, other_files, options, seconds):
    """Let a writer on each host log freely, and return the records per second of all."""
    Path(os.environ["MOUNT_A"], name).mkdir()
    for number in range(other_files):
        Path(os.environ["MOUNT_A"], name, str(number)).touch()
    with ExitStack() as stack:
        writers = []
        for host in hosts:
            path = Path(os.environ[f"MOUNT_{host}"], name, "log.csv")
            arguments = checkout, "CSVRowHandler", path, json.dumps(options), "record", "on", str(seconds)
            on_host = "unshare", "-u", "sh", "-c", f'hostname node-{host}; exec "$@"', "-"
            command = [*on_host, sys.executable, "-P", checkout_writer.__file__, *arguments]
            process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
            writers.append(stack.enter_context(process))
        for number, writer in enumerate(writers):
            print(json.dumps(make_row(number, 0)), file=writer.stdin, flush=True)
        require(all(writer.stdout.readline() for writer in writers), "a writer did not start")
        for writer in writers:
            print(file=writer.stdin, flush=True)
        results = [json.loads(writer.communicate()[0]) for writer in writers]
    if checkout == ROOT:
        audit_log("csv", Path(os.environ["BACKING"], name), [count for count, _ in results])
    return sum(count for count, _ in results) / max(took for _, took in results)


def _on_the_mounts(seconds, release=None):
    rows = []
    for number, (hosts, other_files, options) in enumerate(CASES):
        case = hosts, other_files, options, float(seconds)
        ours = _rate(ROOT, f"ours-{number}", *case)
        theirs = _rate(release, f"theirs-{number}", *case) if release else float("nan")
        rows.append(
            [len(hosts), other_files, options or "", f"{ours:,.0f}", f"{theirs:,.1f}", f"{ours / theirs:.2f}"]
        )
    table(
        f"Records per second of CSVRowHandler, over {float(seconds):g} s. Only this checkout's are audited.",
        ["Hosts", "Other files", "Options", "This checkout", "The release", "Ratio"],
        rows,
    )


if __name__ == "__main__":
    _on_the_mounts(*sys.argv[1:])
