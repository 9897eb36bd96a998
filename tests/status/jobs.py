"""Small jobs that stop at a known place, and ways to ask for their status."""

import logging
import os
import signal
import time
from contextlib import ExitStack
from types import SimpleNamespace

import loghandlers
from loghandlers.status import processes
from loghandlers.status.runs import run_status
from tests.children import Child, stop_self


def logger_in(folder, *, trace=True, **options):
    """Our adapter on a logger of its own, with a table and by default a trace."""
    logger = logging.Logger("job", logging.INFO)
    logger.addHandler(loghandlers.CSVRowHandler(folder / "metrics.csv", **options))
    if trace:
        logger.addHandler(loghandlers.TraceEventHandler(folder / "trace.json", **options))
    return loghandlers.RowLogger(logger, {})


def close(log):
    for handler in log.logger.handlers:
        handler.close()


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def train(
    folder, rank, until, *, steps=3, parts=("data", "forward", "all_reduce"), then=stop_self, **options
):
    """Run whole steps, enter the spans `until` in the next one, and call `then`. Close if that returns."""
    if rank is not None:
        os.environ["RANK"] = str(rank)
    log = logger_in(folder, **options)
    for step in range(steps):
        with log.span("step", step=step):
            for part in parts:
                with log.span(part):
                    pass
        log.info(extra={"step": step, "loss": 1 / (step + 1)})
    with ExitStack() as spans:
        for name in until:
            spans.enter_context(log.span(name, step=steps))
        then()
    close(log)


def stopped(folder, rank, *until, **options):
    return Child(train, folder, rank, until, **options).wait_until_stopped()


def killed(folder, rank, *until, **options):
    child = Child(train, folder, rank, until, then=die, **options)
    assert child.wait() == -signal.SIGKILL
    return child


def finished(folder, rank, **options):
    child = Child(train, folder, rank, (), then=int, **options)
    child.result()
    return child


def shown(path, *fields):
    return [tuple(record[field] for field in fields) for record in loghandlers.read_status(path)]


def verdict(folder):
    return run_status([folder]).verdict


def look_later(monkeypatch, seconds):
    """Put the reader's clock ahead."""
    clock = SimpleNamespace(time_ns=lambda: time.time_ns() + int(seconds * 1e9))
    monkeypatch.setattr(processes, "time", clock)


def status_files(folder):
    return sorted((folder / ".status").iterdir())
