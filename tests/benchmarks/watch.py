"""What a refresh of `watch` costs beside its first frame."""

import io
import random
import statistics
import time
from importlib.util import find_spec

from tests.benchmarks.audits import AuditError
from tests.benchmarks.report import not_run, table
from tests.benchmarks.rounds import temporary

_RUNS = 100
_NEW_ROWS = 10


def refresh(scale):
    if not all(map(find_spec, ["matplotlib", "pandas", "pyarrow", "rich", "uniplot"])):
        not_run("The cost of a refresh", "install the extra `analysis`")
        return
    size, count = 100_000 // scale.divisor, max(_RUNS // scale.divisor, 3)
    with temporary() as folder:
        logs = _write_sweep(folder, count, size)
        frame, steps = _dashboard(folder), dict.fromkeys(logs, size)
        first = frame()[0]
        rows = [["The first frame", f"{first:.2f}", "1"]]
        for label, growing in ("No new row", 0), ("One run has grown", 1), ("Every run has grown", count):
            times = []
            for _ in range(scale.long_rounds):
                for log in logs[:growing]:
                    with open(log, "a") as file:
                        file.writelines(_rows(steps[log], steps[log] + _NEW_ROWS))
                    steps[log] += _NEW_ROWS
                seconds, text = frame()
                times.append(seconds)
                if f" {steps[logs[0]] - 1:,} " not in text:
                    raise AuditError("watch does not show the last step")
            rows.append([label, f"{statistics.median(times):.2f}", f"{statistics.median(times) / first:.3f}"])
    caption = (
        f"{count} runs of {size:,} rows, which grow by {_NEW_ROWS}; median. Rounds: {scale.long_rounds}."
    )
    table(caption, ["Frame", "CPU seconds", "Of the first"], rows)


def _dashboard(folder):
    """Return a function that draws a frame, and gives its CPU time and its text."""
    from rich.console import Console

    from loghandlers.analysis.choice import Choice
    from loghandlers.analysis.figures.compose import View
    from loghandlers.analysis.live.dashboard import Dashboard
    from loghandlers.analysis.live.sweep import LiveSweep
    from loghandlers.formats.options import ReadOptions

    dashboard = Dashboard(LiveSweep([str(folder)], ReadOptions()), Choice(), View())

    def frame():
        console, began = Console(file=io.StringIO(), width=160), time.process_time()
        console.print(dashboard.draw(160, 50))
        return time.process_time() - began, console.file.getvalue()

    return frame


def _write_sweep(folder, count, size):
    """Runs as `start_run` writes them. Their rows are alike, so the first is listed first."""
    text = "time,step,loss,lr,grad_norm,val_loss\n" + "".join(_rows(0, size))
    logs = [folder / f"run{number}" / "metrics.csv" for number in range(count)]
    for seed, log in enumerate(logs):
        log.parent.mkdir()
        log.write_text(text)
        log.with_name("params.csv").write_text(f"seed,model\n{seed},gpt\n")
    return logs


def _rows(start, stop):
    uniform = random.Random(start).random
    for step in range(start, stop):
        when = time.strftime("%Y-%m-%dT%H:%M:%S.000001+00:00", time.gmtime(1_780_000_000 + step))
        loss = 10 / (1 + step) ** 0.3 + uniform() / 10
        yield f"{when},{step},{loss},{1 / (1000 + step)},{uniform()},{'' if step % 100 else loss + 0.1}\n"
