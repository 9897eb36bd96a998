"""A writer that imports the package from a given checkout. It is run as a script."""

import gc
import json
import logging
import sys
import time


def main(checkout, handler_class, path, options, call, status="on", seconds=None):
    sys.path.insert(0, checkout)
    import loghandlers

    def record(row):
        logger.info("step", extra=row)

    def span(row):
        with log.span("step", **row):
            pass

    kind = getattr(loghandlers, handler_class)
    kind._has_status = status == "on"
    logging.basicConfig(level="INFO", handlers=[handler := kind(path, **json.loads(options))])
    logger, log = logging.getLogger(), loghandlers.getLogger()
    gc.freeze()
    write = {"record": record, "span": span}[call]
    log_freely(write, handler, float(seconds)) if seconds else log_windows(write, handler)


def log_windows(write, handler):
    """Log the rows on each line of stdin, and print the microseconds of CPU for one."""
    for line in sys.stdin:
        rows, began = json.loads(line), time.process_time()
        for row in rows:
            write(row)
        handler.flush()
        print((time.process_time() - began) / len(rows) * 1e6, flush=True)


def log_freely(write, handler, seconds):
    """Log the row on stdin for so long, and print the count and the time until all were written."""
    row = json.loads(input())
    write({**row, "n": 0})  # this creates the files, and is not timed
    handler.flush()
    print("ready", flush=True)
    input()
    count, began = 1, time.monotonic()
    while time.monotonic() < began + seconds:
        write({**row, "n": count})
        count += 1
    handler.flush()
    print(json.dumps([count, time.monotonic() - began]))
    handler.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
