"""Workers only put records on a queue, and a thread of the parent writes them.

No worker waits for the disk. The price: a record that is still in the queue dies with its process.

python behind_a_queue.py
"""

import logging
import multiprocessing
import random
from concurrent.futures import ProcessPoolExecutor
from logging.handlers import QueueHandler, QueueListener

import loghandlers

log = loghandlers.getLogger("trials")  # it makes values plain data, which any queue can carry


def log_to(queue):
    log.logger.addHandler(QueueHandler(queue))
    log.setLevel(logging.INFO)


def trial(seed):
    with log.span("trial", seed=seed):
        draw = random.Random(seed).random
        pi = 4 * sum(draw() ** 2 + draw() ** 2 < 1 for _ in range(20_000)) / 20_000
    log.info(extra={"seed": seed, "pi": pi})
    return pi


if __name__ == "__main__":
    spawn = multiprocessing.get_context("spawn")
    queue = spawn.Queue()
    listener = QueueListener(
        queue,
        loghandlers.CSVRowHandler("run/trials.csv", context=["host", "pid"]),
        loghandlers.TraceEventHandler("run/trace.json"),
    )
    listener.start()
    with ProcessPoolExecutor(2, spawn, initializer=log_to, initargs=(queue,)) as pool:
        list(pool.map(trial, range(40)))
    listener.stop()  # after the workers have ended, so that it has all their records
