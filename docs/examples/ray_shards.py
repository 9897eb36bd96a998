"""Ray workers write one shard for each host, and the driver merges the shards at the end.

sh ray.sh
"""

import logging.config
import random
from pathlib import Path

import ray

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


def configure_logging():
    logging.config.dictConfig(LOGGING)


@ray.remote
def trial(seed):
    draw = random.Random(seed).random
    pi = 4 * sum(draw() ** 2 + draw() ** 2 < 1 for _ in range(20_000)) / 20_000
    log.info(extra={"seed": seed, "pi": pi})
    return pi


if __name__ == "__main__":
    with ray.init(
        address="local",
        num_cpus=2,
        object_store_memory=100 << 20,
        include_dashboard=False,
        runtime_env={"worker_process_setup_hook": configure_logging},
    ):
        ray.get([trial.remote(seed) for seed in range(40)])

    count = loghandlers.merge_rows(RUN / "shards", RUN / "trials.csv", move=True)
    print(f"{count} rows in {RUN / 'trials.csv'}")
