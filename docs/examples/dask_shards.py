"""Dask workers write one shard for each host, and the client merges the shards at the end.

python dask_shards.py
"""

import logging.config
import random
from pathlib import Path

from dask.distributed import Client, LocalCluster, WorkerPlugin

import loghandlers

RUN = Path("run").resolve()  # workers may have another working directory
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "handlers": {
        "rows": {
            "class": "loghandlers.CSVRowHandler",
            "filename": RUN / "shards/{host}.csv",
            "context": ["host", "pid"],
        },
    },
    "loggers": {"trials": {"level": "INFO", "handlers": ["rows"]}},
}

log = loghandlers.getLogger("trials")


class ConfigureLogging(WorkerPlugin):
    """Runs in each worker, also in those that join later."""

    def setup(self, worker):
        logging.config.dictConfig(LOGGING)


def trial(seed):
    draw = random.Random(seed).random
    pi = 4 * sum(draw() ** 2 + draw() ** 2 < 1 for _ in range(20_000)) / 20_000
    log.info(extra={"seed": seed, "pi": pi})
    return pi


if __name__ == "__main__":
    with (
        LocalCluster(
            n_workers=2,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # its health checks take any free port
        ) as cluster,
        Client(cluster) as client,
    ):
        client.register_plugin(ConfigureLogging())
        client.gather(client.map(trial, range(40)))

    count = loghandlers.merge_rows(RUN / "shards", RUN / "trials.csv", move=True)
    print(f"{count} rows in {RUN / 'trials.csv'}")
