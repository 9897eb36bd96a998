"""Timelines in each of Horovod's layouts, for a small made-up workload."""

import json

BASE = 1_790_000_000_000_000
LAYOUTS = ["relative", "monotonic", "current"]  # to 0.15.2; 0.16 to 0.20.0; from 0.20.1
TENSORS = ("grad/dense_0", "grad/dense_1")
ARGS = {"dtype": "float32", "shape": "[128, 10]"}


def workload(cycles, tensors=TENSORS, start=100, period=1000):
    """The events, with a cycle marker and, for each tensor, three pairs and one zero-length slice."""
    for cycle in range(cycles):
        ts = start + cycle * period
        yield {"ph": "i", "name": "CYCLE_START", "ts": ts, "s": "g"}
        for pid, tensor in enumerate(tensors, 1):
            if cycle == 0:
                yield {"name": "process_name", "ph": "M", "pid": pid, "args": {"name": tensor}}
                yield {"name": "process_sort_index", "ph": "M", "pid": pid, "args": {"sort_index": pid}}
            yield {"ph": "B", "name": "NEGOTIATE_ALLREDUCE", "ts": ts + 10, "pid": pid}
            yield {"ph": "X", "name": "0", "ts": ts + 11, "pid": pid, "dur": 0}
            yield {"ph": "E", "ts": ts + 12, "pid": pid}
            yield {"ph": "B", "name": "ALLREDUCE", "ts": ts + 13, "pid": pid, "args": {"cycle": cycle}}
            yield {"ph": "B", "name": "MPI_ALLREDUCE", "ts": ts + 14, "pid": pid}
            yield {"ph": "E", "ts": ts + 290, "pid": pid}
            yield {"ph": "E", "ts": ts + 300, "pid": pid, "args": ARGS}


def expected_slices(cycles, tensors=TENSORS, start=100, period=1000, base=BASE):
    """(track, name, epoch start, duration) of each slice in `workload`, sorted."""
    shapes = [
        ("NEGOTIATE_ALLREDUCE", 10, 2),
        ("0", 11, 0),
        ("ALLREDUCE", 13, 287),
        ("MPI_ALLREDUCE", 14, 276),
    ]
    return sorted(
        (tensor, name, base + start + cycle * period + offset, duration)
        for cycle in range(cycles)
        for tensor in tensors
        for name, offset, duration in shapes
    )


def spell(event):
    """One event as Horovod writes it: a tensor's name is not escaped."""
    if event.get("name") == "process_name" and "name" in event["args"]:
        head = json.dumps({key: value for key, value in event.items() if key != "args"})[:-1]
        return f'{head}, "args": {{"name": "{event["args"]["name"]}"}}}}'.encode()
    return json.dumps(event).encode()


def header(base=BASE):
    return [
        {"name": "process_name", "ph": "M", "pid": 0, "args": {"start_time_since_epoch_in_micros": base}},
        {"name": "process_sort_index", "ph": "M", "pid": 0, "args": {"sort_index": 0}},
    ]


def timeline(events, layout="current", base=BASE):
    if layout == "current":
        return b"[\n" + b",".join(map(spell, [*header(base), *events])) + b"]"
    return b"[\n" + b"".join(spell(event) + b",\n" for event in events)
