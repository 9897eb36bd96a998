"""One bulk job in a new interpreter, which prints its seconds and its peak of added memory.

Each job prepares, and returns what is to be timed. They import for themselves, since JADE's
interpreter has no loghandlers.
"""

import csv
import json
import logging
import sys
import time
from functools import partial
from pathlib import Path


def add_columns(count, folder):
    from loghandlers import CSVRowHandler

    handler, logger = CSVRowHandler(folder / "table.csv"), logging.Logger("benchmark")
    logger.addHandler(handler)

    def work():
        for n in range(count):
            logger.info("step", extra={f"new_{n}": n})
        handler.close()

    return work


def rewrite(folder):
    def work():
        with open(folder / "table.csv", newline="") as old, open(folder / "new.csv", "w", newline="") as new:
            reader, writer = csv.reader(old), csv.writer(new, lineterminator="\n")
            header = next(reader)
            writer.writerow([*header, "new_0"])
            writer.writerows([*row, ""] for row in reader)
            writer.writerow([""] * len(header) + [0])
        (folder / "new.csv").replace(folder / "table.csv")

    return work


def move_rows(folder):
    from loghandlers import merge_rows

    return lambda: merge_rows(folder / "results", folder / "processed_results.csv", move=True)


def process_results(folder):
    from jade.jobs.results_aggregator import ResultsAggregator

    return ResultsAggregator.load(folder).process_results


def follow(folder):
    from loghandlers import RotatingTimelineHandler, follow_trace

    handler = RotatingTimelineHandler(folder / "log")

    def work():
        follow_trace(folder / "horovod.json", handler, once=True)
        handler.close()

    return work


def load(folder):
    def work():
        with open(folder / "horovod.json") as file:
            return json.load(file)

    return work


JOBS = {
    "1 new column": partial(add_columns, 1),
    "100 new columns": partial(add_columns, 100),
    "csv.reader to csv.writer": rewrite,
    "merge_rows(move=True)": move_rows,
    "JADE's process_results": process_results,
    "follow_trace": follow,
    "json.load": load,
}


def memory_mib(field):
    """VmRSS is the memory in use, and VmHWM its peak. `ru_maxrss` would start at the parent's."""
    fields = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(fields[field].split()[0]) / 1024


def main(name, folder):
    work = JOBS[name](Path(folder))
    before, began = memory_mib("VmRSS"), time.perf_counter()
    _kept = work()  # freeing it is not timed
    print(time.perf_counter() - began, memory_mib("VmHWM") - before)


if __name__ == "__main__":
    main(*sys.argv[1:])
