"""read_frame, compare, plot and summary against pandas, as whole processes, and compare as a sweep grows."""

import datetime as dt
import os
import random
import statistics
import subprocess
import sys
import time
from functools import partial
from importlib.util import find_spec

from tests.benchmarks.audits import AuditError
from tests.benchmarks.report import not_run, table
from tests.benchmarks.rounds import interleaved, temporary

_RANKS = 4
_PANDAS = "import pandas; frame = pandas.read_csv('metrics.csv'); "
_PANDAS_PLOT = "frame.drop(columns='rank').plot(x='step', subplots=True)[0].figure.savefig('pandas.png')"
_JOBS = {  # the arguments of Python
    "read_frame": ["-c", "import loghandlers; print(len(loghandlers.read_frame('metrics.csv')))"],
    "pandas.read_csv": ["-c", _PANDAS + "print(len(frame))"],
    "plot": ["-m", "loghandlers", "plot", "metrics.csv", "-o", "ours.png"],
    "pandas, reading and plotting": ["-c", _PANDAS + _PANDAS_PLOT],
    "compare": ["-m", "loghandlers", "compare", "metrics.csv", "--format", "csv"],
    "summary": ["-m", "loghandlers", "summary", "metrics.csv"],
    "pandas, reading and describing": ["-c", _PANDAS + "print(frame.describe().to_string())"],
}

_PAIRS = {
    "read_frame": "pandas.read_csv",
    "plot": "pandas, reading and plotting",
    "compare": "pandas, reading and plotting",
    "summary": "pandas, reading and describing",
}


def against_pandas(scale):
    if not all(map(find_spec, ["matplotlib", "pandas", "pyarrow"])):
        not_run("The comparison with pandas", "install the extra `analysis`")
        return
    rows = []
    for size in 1_000_000 // scale.divisor, 4_000_000 // scale.divisor:
        with temporary() as folder:
            _write_table(folder / "metrics.csv", size)
            times = interleaved(_JOBS, partial(_seconds, folder, size), scale.long_rounds)
        for ours, theirs in _PAIRS.items():
            (a, a_cpu), (b, b_cpu) = (
                map(statistics.median, zip(*times[job], strict=True)) for job in (ours, theirs)
            )
            rows.append(
                [f"{size:,}", ours, f"{a:.2f}", theirs, f"{b:.2f}", f"{a / b:.2f}", f"{a_cpu / b_cpu:.2f}"]
            )
    header = ["Rows", "Job", "Seconds", "Against", "Seconds", "Ratio", "In CPU time"]
    table(f"Whole processes on a CSV file of 8 columns, median. Rounds: {scale.long_rounds}.", header, rows)
    sweeps(scale)


def sweeps(scale):
    sizes, rows = [100 // min(scale.divisor, 20), 1000 // min(scale.divisor, 20)], []
    for layout in "a folder each", "a file each", "one file":
        with temporary() as folder:
            for size in sizes:
                _write_sweep(folder / str(size), size, layout)
            times = interleaved(sizes, partial(_compare_seconds, folder), scale.long_rounds)
        few, many = (statistics.median(times[size]) for size in sizes)
        rows.append([layout, f"{few:.2f}", f"{many:.2f}", f"{many / few:.1f}"])
    header = ["Runs in", *(f"{size:,} runs" for size in sizes), "Ratio"]
    table("CPU seconds of compare, without imports, on runs of 200 steps.", header, rows)


def _write_sweep(folder, size, layout):
    """The last run is the best."""
    for run in range(size):
        path = folder / {"a folder each": f"{run}/m.csv", "a file each": f"{run}.csv"}.get(layout, "m.csv")
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(path, "a") as file:
            file.write("" if file.tell() else "step,lr,loss,val_loss\n")
            for step in range(1, 201):
                file.write(f"{step},{run + 1},{1 / step},{'' if step % 20 else 1 / step - run}\n")


def _compare_seconds(folder, size):
    import loghandlers.analysis.frames

    began = time.process_time()
    rates = loghandlers.compare(folder / str(size))["lr"]
    seconds = time.process_time() - began
    if list(rates) != list(range(size, 0, -1)):
        raise AuditError(f"compare did not rank {size} runs")
    return seconds


def _write_table(path, size):
    """A run of four ranks, as CSVRowHandler writes it, with a validation metric in every hundredth step."""
    uniform, start = random.Random(0).random, dt.datetime(2026, 1, 1, microsecond=1, tzinfo=dt.UTC)
    with open(path, "w") as file:
        file.write("time,rank,step,loss,lr,grad_norm,tokens,val_loss\n")
        for row in range(size):
            step, rank = divmod(row, _RANKS)
            loss = 10 / (1 + step) ** 0.3 + uniform() / 10
            when = (start + dt.timedelta(milliseconds=row)).isoformat()
            validation = "" if step % 100 else loss + 0.1
            file.write(
                f"{when},{rank},{step},{loss},{1 / (1000 + step)},{uniform()},{step * 4096},{validation}\n"
            )


def _seconds(folder, size, job):
    """Return the seconds on the clock, and those of CPU time."""
    began, cpu = time.perf_counter(), sum(os.times()[2:4])
    output = subprocess.check_output([sys.executable, *_JOBS[job]], cwd=folder, text=True)
    seconds = time.perf_counter() - began, sum(os.times()[2:4]) - cpu
    if job == "compare" and f",{size // _RANKS - 1}," not in output:
        raise AuditError("compare did not reach the last step")
    if job in ("read_frame", "summary") and str(size) not in output.split():
        raise AuditError(f"{job} did not count {size} rows")
    if job == "plot" and not (folder / "ours.png").read_bytes().startswith(b"\x89PNG"):
        raise AuditError("plot drew no picture")
    return seconds
