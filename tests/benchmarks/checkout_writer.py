"""A writer that imports the package from a given checkout. It is run as a script."""

import gc
import json
import logging
import sys
import time


def main(checkout, handler_class, path, options="{}", seconds=None):
    sys.path.insert(0, checkout)
    import loghandlers

    logger = logging.Logger("benchmark", logging.INFO)
    logger.addHandler(handler := getattr(loghandlers, handler_class)(path, **json.loads(options)))
    gc.freeze()
    log_freely(logger, handler, float(seconds)) if seconds else log_windows(logger, handler)


def log_windows(logger, handler):
    """Log the rows on each line of stdin, and print the microseconds of CPU for one."""
    for line in sys.stdin:
        rows, began = json.loads(line), time.process_time()
        for row in rows:
            logger.info("step", extra=row)
        handler.flush()
        print((time.process_time() - began) / len(rows) * 1e6, flush=True)


def log_freely(logger, handler, seconds):
    """Log the row on stdin for so long, and print the count and the time until all were written."""
    row = json.loads(input())
    logger.info("step", extra={**row, "n": 0})  # this creates the files, and is not timed
    handler.flush()
    print("ready", flush=True)
    input()
    count, began = 1, time.monotonic()
    while time.monotonic() < began + seconds:
        logger.info("step", extra={**row, "n": count})
        count += 1
    handler.flush()
    print(json.dumps([count, time.monotonic() - began]))
    handler.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
