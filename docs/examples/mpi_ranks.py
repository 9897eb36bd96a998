"""Each MPI rank writes a shard of its own. The launcher's variables give {rank} and {job}.

mpirun -n 2 python mpi_ranks.py [SEED]
loghandlers merge run/shards -o run/estimates.csv --move
"""

import logging.config
import random
import sys

from mpi4py import MPI

import loghandlers

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "handlers": {
        "rows": {
            "class": "loghandlers.CSVRowHandler",
            "filename": "run/shards/{job}-{rank}.csv",
            "context": ["job", "rank"],
        },
    },
    "loggers": {"estimate": {"level": "INFO", "handlers": ["rows"]}},
}

if __name__ == "__main__":
    logging.config.dictConfig(LOGGING)
    world = MPI.COMM_WORLD
    seed = (int(sys.argv[1]) if len(sys.argv) > 1 else 0) * world.size + world.rank
    log = loghandlers.getLogger("estimate").bind(seed=seed)

    draw, hits = random.Random(seed).random, 0
    for step in range(1, 11):
        hits += sum(draw() ** 2 + draw() ** 2 < 1 for _ in range(10_000))
        pi = 4 * world.allreduce(hits) / (10_000 * step * world.size)
        log.info(extra={"step": step, "hits": hits, "pi": pi})
