"""With no shared disk, Dask carries the workers' records to the client, which writes the files.

python dask_forwarding.py
"""

import logging.config
import random

from dask.distributed import Client, LocalCluster, WorkerPlugin

import loghandlers

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "handlers": {
        "rows": {
            "class": "loghandlers.CSVRowHandler",
            "filename": "run/trials.csv",
            "context": ["host", "pid"],
        },
        "trace": {"class": "loghandlers.TraceEventHandler", "filename": "run/trace.json"},
    },
    "loggers": {"trials": {"level": "INFO", "handlers": ["rows", "trace"]}},
}

log = loghandlers.getLogger("trials")


class SetLevel(WorkerPlugin):
    """A worker forwards only what its own logger lets through."""

    def setup(self, worker):
        log.setLevel(logging.INFO)


def trial(seed):
    with log.span("trial", seed=seed):
        draw = random.Random(seed).random
        pi = 4 * sum(draw() ** 2 + draw() ** 2 < 1 for _ in range(20_000)) / 20_000
    log.info(extra={"seed": seed, "pi": pi})
    return pi


if __name__ == "__main__":
    logging.config.dictConfig(LOGGING)
    with (
        LocalCluster(
            n_workers=2,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # its health checks take any free port
        ) as cluster,
        Client(cluster) as client,
    ):
        client.register_plugin(SetLevel())
        client.forward_logging("trials")
        client.gather(client.map(trial, range(40)))
