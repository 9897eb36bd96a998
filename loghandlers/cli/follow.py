"""Copy a growing trace, such as Horovod's, into a timeline of files that viewers can open.

Runs until it is interrupted. Run again on the same host, it resumes with no event lost or doubled.
"""

import argparse
import os
import signal
import sys
import threading

from loghandlers.cli.progress import progress
from loghandlers.handlers.follow_trace import copy_events
from loghandlers.handlers.timeline import RotatingTimelineHandler

EXAMPLES = """
loghandlers follow "$HOROVOD_TIMELINE" run/timeline
loghandlers follow huge.json parts --once
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="SOURCE", help="the trace to follow; it need not exist yet")
    parser.add_argument("directory", metavar="DIRECTORY", help="the timeline's folder")
    parser.add_argument("--once", action="store_true", help="copy what is there now, and end")


def run(args: argparse.Namespace) -> int:
    handler = RotatingTimelineHandler(args.directory, suffix="horovod_timeline.json")
    if not args.once and not os.path.exists(args.source):
        print(f"loghandlers: waiting for {args.source}", file=sys.stderr)
    stop = _StopSignal()
    before = {number: signal.signal(number, stop.handle) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        with progress("following", "events") as advance:
            count = copy_events(args.source, handler, args.once, stop, advance)
    finally:
        for number, previous in before.items():
            signal.signal(number, previous)
        handler.close()
    bad = f", and stepped over {handler.stats.dropped} bad" if handler.stats.dropped else ""
    print(f"copied {count} event{'s' * (count != 1)} into {args.directory}{bad}")
    if args.once and stop.is_set():
        raise KeyboardInterrupt
    return 0


class _StopSignal(threading.Event):
    def handle(self, *_: object) -> None:
        """Set the event from another thread, since the interrupted one may hold the event's lock."""
        threading.Thread(target=self.set).start()
