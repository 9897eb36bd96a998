"""Writers for tests in which processes get in each other's way."""

import os

from loghandlers.store.open_file import OpenFile
from tests import audit
from tests.children import Child, before_next_call, stop_self

LOCKS = ("flock", "soft")


def log(handler, writer, numbers, **more):
    logger = audit.logger_for(handler)
    for n in numbers:
        logger.info("step", extra={"writer": writer, "n": n, **more})


def write(folder, kind, writer, numbers, **options):
    """Log through a handler of one's own, close it, and return how many records it spilled."""
    handler = audit.make_handler(kind, folder, **options)
    log(handler, writer, numbers)
    handler.close()
    return handler.stats.spilled


def before_next_write(action):
    """Run `action` once, with the lock held, before the next write to a log that has records already."""
    original = os.pwrite

    def pwrite(fd, data, offset):
        if bytes(data[:7]) == b"lhstate":  # each write begins by saving the state
            os.pwrite = original
            action()
        return original(fd, data, offset)

    os.pwrite = pwrite


def write_and_stop(folder, kind, **options):
    """Stop this process with the lock held, just before it writes the one row of the writer "holder"."""
    before_next_call(OpenFile, "write", stop_self)
    return write(folder, kind, "holder", [0], **options)


def stopped_holder(folder, kind, **options):
    return Child(write_and_stop, folder, kind, **options).wait_until_stopped()


def assert_rows(kind, folder, **counts):
    audit.assert_exactly_once(audit.all_rows(kind, folder), counts)
