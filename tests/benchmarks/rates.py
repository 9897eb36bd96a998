"""Records per second, against concurrent-log-handler with python-json-logger."""

import statistics
import time
from contextlib import closing
from functools import partial

import concurrent_log_handler

import loghandlers
from tests.audit import KINDS, logger_for, make_handler
from tests.benchmarks.audits import audit_log
from tests.benchmarks.contenders import (
    PEER,
    UNSAFE,
    Adapter,
    Formatted,
    Loguru,
    Nothing,
    Spans,
    Text,
    make_row,
    our_handlers,
)
from tests.benchmarks.report import not_run, table
from tests.benchmarks.rounds import interleaved, median, temporary
from tests.benchmarks.writers import trial

BATCHED = {"flush_interval": 0.1}
_WINDOW = 256  # records that are timed together


def default_and_batched(scale):
    contenders = [*our_handlers(), *our_handlers(**BATCHED)]
    against_peer(contenders, 1, scale.seconds, scale.rounds)
    against_peer(contenders, 8, 2 * scale.seconds, scale.rounds)


def other_calls(scale):
    spans = [Spans(kind) for kind in KINDS if kind != "csv"]  # a table takes no spans
    against_peer([*map(Adapter, KINDS), *spans, *map(Formatted, KINDS)], 1, scale.seconds, scale.rounds)


def scalars(scale):
    """Time rows whose `loss` and `lr` are what training code has at hand. No value is logged twice."""
    import numpy

    makers = {"Python floats": float, "NumPy float64": numpy.float64, "NumPy float32": numpy.float32}
    try:
        import torch
    except ImportError:
        not_run("tensors", "torch is not installed")
    else:
        makers["float32 tensors"] = torch.tensor
        makers["bfloat16 tensors"] = partial(torch.tensor, dtype=torch.bfloat16)
    counts = dict.fromkeys(makers, 0)

    def window(name):
        make, writer, first = makers[name], [*makers].index(name), counts[name]
        counts[name] += _WINDOW
        rows = [
            {**make_row(writer, n), "loss": make(10 / (n + 3)), "lr": make(1 / (n + 3001))}
            for n in range(first, counts[name])
        ]
        began = time.thread_time()
        for row in rows:
            logger.info("step", extra=row)
        return (time.thread_time() - began) / _WINDOW * 1e6

    with temporary() as folder:
        with closing(make_handler("csv", folder)) as handler:
            logger = logger_for(handler)
            costs = interleaved(makers, window, 6 * scale.rounds)
        audit_log("csv", folder, list(counts.values()))
    rows = []
    for name, own in costs.items():
        ratios = (cost / plain for cost, plain in zip(own, costs["Python floats"], strict=True))
        rows.append([name, f"{statistics.median(own):.1f}", f"{statistics.median(ratios):.2f}"])
    table(
        f"CPU for one record to a CSVRowHandler, median of {6 * scale.rounds} windows.",
        ["Two of its eight values are", "Microseconds", "Times floats"],
        rows,
    )


def other_packages(scale):
    contenders = [UNSAFE, Nothing()]
    try:
        contenders.insert(0, Loguru())
    except ImportError:
        not_run("loguru", "it is not installed")
    for writers in 1, 8:
        against_peer(contenders, writers, scale.seconds, scale.long_rounds)


def drop_ins(scale):
    for name in "ConcurrentRotatingFileHandler", "ConcurrentTimedRotatingFileHandler":
        theirs, ours = (
            Text(package, name, maxBytes=1 << 30, backupCount=3)
            for package in (concurrent_log_handler, loghandlers)
        )
        for writers in 1, 8:
            against_peer([ours], writers, 2 * scale.seconds, 3 * scale.rounds, peer=theirs)


def soft_lock(scale):
    for writers in 1, 8:
        against_peer(our_handlers(lock="soft"), writers, scale.seconds, scale.long_rounds)


def against_peer(contenders, writers, seconds, rounds, peer=PEER, **where):
    pairs = [(who, side) for who in contenders for side in (peer, who)]
    results = interleaved(pairs, lambda pair: trial(pair[1], writers, seconds, **where), rounds)
    rows = [_rate_row(peer, [one for who in contenders for one in results[who, peer]], 1)]
    for who in contenders:
        rows.append(_rate_row(who, results[who, who], _paired_ratio(results[who, who], results[who, peer])))
    table(
        f"Writers: {writers}. Rounds: {rounds}, of {seconds:g} s each.",
        ["Through", "Records/s, median", "Range", "Times the peer"],
        rows,
    )


def crowd(scale):
    contenders, seconds = [PEER, *our_handlers()], 6 * scale.seconds
    keys = [(who, writers) for who in contenders for writers in (8, 32)]
    results = interleaved(keys, lambda key: trial(*key, seconds), scale.long_rounds)
    rows = []
    for who in contenders:
        few, many = results[who, 8], results[who, 32]
        rates = f"{median(many, 'rate'):,.0f}", f"{_paired_ratio(many, few):.2f}"
        calls = f"{median(many, 'p99') * 1e3:.2f}", f"{max(one.worst for one in many) * 1e3:.0f}"
        rows.append([_name(who, few + many), *rates, *calls, f"{min(one.least_share for one in many):.2f}"])
    table(
        f"Writers: 32. Rounds: {scale.long_rounds}, of {seconds:g} s each. An even share is 1. "
        "The worst call and the least share are of all rounds.",
        ["Through", "Records/s", "Times that of 8", "p99, ms", "Worst call, ms", "Least share of a writer"],
        rows,
    )


def _paired_ratio(trials, others):
    """Each trial against the one that ran next to it: a shared machine's speed drifts within seconds."""
    return statistics.median(one.rate / other.rate for one, other in zip(trials, others, strict=True))


def _rate_row(contender, trials, ratio):
    rates = [one.rate for one in trials]
    spread = f"{min(rates):,.0f} to {max(rates):,.0f}"
    return [_name(contender, trials), f"{statistics.median(rates):,.0f}", spread, f"{ratio:.2f}"]


def _name(contender, trials):
    faults = [one.fault for one in trials if one.fault]
    return f"{contender.name}, which failed its audit: {faults[0]}" if faults else contender.name
