"""Copy a growing trace, such as Horovod's, into a timeline."""

import threading
from collections.abc import Callable

from loghandlers.following.trace import Follower
from loghandlers.handlers.trace import EventHandler
from loghandlers.reading.discover import StrPath


def follow_trace(
    source: StrPath,
    handler: EventHandler,
    *,
    once: bool = False,
    stop: threading.Event | None = None,
) -> int:
    """Copy the events of `source` to a timeline or trace handler as they arrive, and return their number.

    This goes on until `stop` is set, or with `once` until what the source holds now is copied. A later
    call resumes where this one ended or was killed. Begin/end pairs become complete events. Bad events
    are skipped, and counted in `handler.stats.dropped`. The handler is left open.
    """
    if not isinstance(handler, EventHandler):
        raise TypeError(f"handler must be a RotatingTimelineHandler or a TraceEventHandler, not {handler!r}")
    return copy_events(source, handler, once, stop or threading.Event())


def copy_events(
    source: StrPath,
    handler: EventHandler,
    once: bool,
    stop: threading.Event,
    progress: Callable[[int], object] = lambda count: None,
) -> int:
    """Do the work of `follow_trace`. `progress` gets the number of events that have just been copied."""
    follower = Follower(source, handler._writer_for(threading.current_thread().name), progress)
    if once:
        follower.copy_once(stop)
    else:
        follower.follow(stop)
    return follower.count
