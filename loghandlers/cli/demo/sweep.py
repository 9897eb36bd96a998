"""A sweep of data-parallel training runs, which all log to the same files through every handler."""

import json
import logging
import logging.config
import multiprocessing
import os
import random
import signal
import tempfile
import time
from collections.abc import Callable
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from loghandlers.cli.demo.network import WEIGHTS, Network, examples
from loghandlers.fs.folders import folder_at
from loghandlers.logger import getLogger

RATES = (0.1, 0.5, 1.5)
RANKS = 4
STEPS = 120
SLOW_RANK = 2
KILLED_RATE, KILLED_RANK, KILLED_AT = 0.5, 1, 71
CHECKPOINT_EVERY = 50
_EVALUATE_EVERY = 10
_BATCH = 32
_SLOW_DISK_SECONDS = 0.005
_PATIENCE_SECONDS = 60
_SPAWN = multiprocessing.get_context("spawn")


def configuration(directory: str) -> dict[str, Any]:
    def path(name: str) -> str:
        return os.path.join(directory, name).replace("{", "{{").replace("}", "}}")

    handlers: dict[str, dict[str, Any]] = {
        "rows": {"class": "loghandlers.CSVRowHandler", "filename": path("metrics.csv"), "context": ["rank"]},
        "trace": {
            "class": "loghandlers.TraceEventHandler",
            "filename": path("trace.json"),
            "counters": ["loss"],
        },
        "timeline": {
            "class": "loghandlers.RotatingTimelineHandler",
            "directory": path("timeline"),
            "maxBytes": 500_000,
        },
        "lines": {
            "class": "loghandlers.JSONLinesHandler",
            "filename": path("log.jsonl"),
            "context": ["rank"],
        },
    }
    if folder_at(directory).is_shared:  # steps this short would spend their time waiting for the server
        handlers = {name: {**handler, "flush_interval": 1} for name, handler in handlers.items()}
    return {
        "version": 1,
        "disable_existing_loggers": False,
        "handlers": handlers,
        "loggers": {"demo": {"level": "INFO", "handlers": list(handlers), "propagate": False}},
    }


def run_sweep(directory: str, while_hung: Callable[[], None]) -> None:
    """Train with each learning rate, and call `while_hung` once a rank is dead and the others wait for it.

    The workers configure nothing: they inherit the handlers.
    """
    try:
        logging.config.dictConfig(configuration(directory))
    except ValueError as error:  # its own text names only the handler
        raise error.__cause__ or error from None
    try:
        for rate in RATES:
            with tempfile.TemporaryDirectory() as folder:
                checkpoint = Path(folder, "checkpoint.json")
                if rate == KILLED_RATE:
                    _lose_a_rank(rate, checkpoint, while_hung)
                group = Group()  # its barrier must outlive the workers' start
                for worker in _launch(group, rate, checkpoint, None):
                    worker.join()
                    if worker.exitcode:
                        raise ChildProcessError("a worker of the demo failed")
    finally:
        logger = logging.getLogger("demo")
        for handler in list(logger.handlers):
            logger.removeHandler(handler)
            handler.close()


def _lose_a_rank(rate: float, checkpoint: Path, while_hung: Callable[[], None]) -> None:
    """Train until one rank is killed. Then end the others, as a launcher would."""
    workers = _launch(group := Group(), rate, checkpoint, KILLED_AT)
    workers[KILLED_RANK].join()
    group.wait_for_the_living()
    while_hung()
    for worker in workers:
        worker.kill()
        worker.join()


def _launch(group: "Group", rate: float, checkpoint: Path, killed_at: int | None) -> list[BaseProcess]:
    """Start a process for each rank."""
    workers: list[BaseProcess] = [
        _SPAWN.Process(
            target=train, args=(rank, group, rate, checkpoint, killed_at), name="trainer", daemon=True
        )
        for rank in range(RANKS)
    ]
    for worker in workers:
        worker.start()
    return workers


class Group:
    """The ranks of one run."""

    def __init__(self) -> None:
        self._barrier = _SPAWN.Barrier(RANKS, timeout=_PATIENCE_SECONDS)
        self._gradients = _SPAWN.RawArray("d", RANKS * WEIGHTS)

    def wait_for_the_living(self) -> None:
        """Return once all ranks but one wait in `all_reduce`."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while self._barrier.n_waiting < RANKS - 1 and time.monotonic() < deadline:
            time.sleep(0.01)

    def all_reduce(self, rank: int, gradient: list[float]) -> list[float]:
        """Wait for every rank's gradient, and return their mean."""
        self._gradients[rank * WEIGHTS : (rank + 1) * WEIGHTS] = gradient
        self._barrier.wait()
        mean = [sum(self._gradients[index::WEIGHTS]) / RANKS for index in range(WEIGHTS)]
        self._barrier.wait()
        return mean


def train(rank: int, group: Group, rate: float, checkpoint: Path, killed_at: int | None) -> None:
    os.environ["RANK"] = str(rank)
    log = getLogger("demo")
    network, done = Network(random.Random(0)), 0
    if checkpoint.exists():
        done, network.units = json.loads(checkpoint.read_text())
    generator = random.Random(f"{rank} {done}")
    held_out = examples(random.Random(f"held out {rank}"), 100)
    log.info("rank %d starts after step %d", rank, done)
    for step in range(done + 1, STEPS + 1):
        with log.span("step", lr=rate, step=step):
            with log.span("load"):
                if (rank, step) == (KILLED_RANK, killed_at):
                    os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
                batch = examples(generator, _BATCH)
                if rank == SLOW_RANK:
                    time.sleep(_SLOW_DISK_SECONDS)
            with log.span("forward and backward"):
                loss, gradient = network.gradient(batch)
            with log.span("all_reduce"):
                gradient = group.all_reduce(rank, gradient)
            network.descend(gradient, rate)
        row = {"lr": rate, "step": step, "loss": loss}
        if step % _EVALUATE_EVERY == 0:
            with log.span("evaluate", track="evaluation"):
                row["val_accuracy"] = network.accuracy(held_out)
        log.info("metrics", extra=row)
        if rank == 0 and step % CHECKPOINT_EVERY == 0:
            checkpoint.write_text(json.dumps([step, network.units]))
