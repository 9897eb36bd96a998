"""Small traces to read, and ways to look at the results."""

import json
import logging

import loghandlers
from tests.outside import perfetto

BASE = 1_790_000_000_000_000


def span(name, ts, dur, pid=1, tid=1, **more):
    return {"ph": "X", "name": name, "ts": ts, "dur": dur, "pid": pid, "tid": tid, **more}


def named(pid, name):
    return {"ph": "M", "name": "process_name", "pid": pid, "args": {"name": name}}


def write_trace(path, events, base=BASE, **keys):
    """In PyTorch's object form, with the origin after the array."""
    origin = {} if base is None else {"baseTimeNanoseconds": base * 1000}
    path.write_text(json.dumps({"traceEvents": events, **origin, **keys}))
    return path


def log_span(handler, name, ts, dur, track=None):
    event = {"ph": "X", "ts": ts, "dur": dur} | ({"track": track} if track else {})
    handler.handle(logging.makeLogRecord({"msg": name, "levelno": logging.INFO, "trace_event": event}))


def slices(path):
    """(track, name, start, duration) of each complete event, sorted."""
    events = loghandlers.read_events(path)
    return sorted((e["track"], e["name"], e["ts"], e["dur"]) for e in events if e["ph"] == "X")


def parts_of(timeline):
    return sorted(timeline.glob("framework/pevents/*/*"), key=lambda path: int(path.name.split("_")[2]))


def perfetto_slices(path):
    """(name, start, duration, depth) in nanoseconds, sorted, from a trace that loads cleanly."""
    with perfetto(path) as trace:
        assert trace.problems() == {}
        return sorted(trace.query("select name, ts, dur, depth from slice"))
