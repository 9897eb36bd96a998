"""Records per second, against concurrent-log-handler with python-json-logger."""

import statistics

from tests.benchmarks.contenders import PEER, UNSAFE, Loguru, Moved, Nothing, Spans, our_handlers
from tests.benchmarks.report import at_least, not_run, table, verdict
from tests.benchmarks.rounds import interleaved, median
from tests.benchmarks.writers import trial

BATCHED = {"flush_interval": 0.1}
_STARVED_BELOW = 0.25  # of an even share


def default_and_batched(scale):
    others = [UNSAFE, Nothing(), Moved()]
    try:
        others.insert(0, Loguru())
    except ImportError:
        not_run("loguru", "it is not installed")
    for writers, batched_target in (1, 3.5), (8, 5):
        targets = {
            **dict.fromkeys(others),
            **dict.fromkeys([*our_handlers(), Spans()], 2),
            **dict.fromkeys([*our_handlers(**BATCHED), Spans(**BATCHED)], batched_target),
        }
        against_peer(targets, writers, scale.seconds, scale.rounds)


def soft_lock(scale):
    for writers in 1, 8:
        against_peer(dict.fromkeys(our_handlers(lock="soft"), 1), writers, scale.seconds, scale.rounds)


def against_peer(targets, writers, seconds, rounds, **where):
    """`targets` has the least ratio to the peer that each contender should reach, or None."""
    pairs = [(who, side) for who in targets for side in (PEER, who)]
    results = interleaved(pairs, lambda pair: trial(pair[1], writers, seconds, **where), rounds)
    rows = [_rate_row(PEER, [one for who in targets for one in results[who, PEER]], ["1", ""])]
    for who, target in targets.items():
        ratio = _paired_ratio(results[who, who], results[who, PEER])
        rows.append(_rate_row(who, results[who, who], at_least(ratio, target)))
    table(
        f"Writers: {writers}. Rounds: {rounds}, of {seconds:g} s each.",
        ["Through", "Records/s, median", "Range", "Times the peer", "Target"],
        rows,
    )


def crowd(scale):
    contenders, seconds = [PEER, *our_handlers()], 4 * scale.seconds
    keys = [(who, writers) for who in contenders for writers in (8, 32)]
    results = interleaved(keys, lambda key: trial(*key, seconds), scale.rounds)
    rates, calls = [], []
    for who in contenders:
        trials = results[who, 32]
        name = _name(who, results[who, 8] + trials)
        few, many = median(results[who, 8], "rate"), median(trials, "rate")
        ratio = at_least(_paired_ratio(trials, results[who, 8]), 0.8 if who.is_ours else None)
        rates.append([name, f"{few:,.0f}", f"{many:,.0f}", *ratio])
        p99, worst = median(trials, "p99"), max(one.worst for one in trials)
        share = min(one.least_share for one in trials)
        fed = verdict(f"at least {_STARVED_BELOW}", share >= _STARVED_BELOW) if who.is_ours else ""
        calls.append([name, f"{p99 * 1e3:.2f}", f"{worst * 1e3:.0f}", f"{share:.2f}", fed])
    table(
        f"Records per second, median. Rounds: {scale.rounds}, of {seconds:g} s each.",
        ["Through", "8 writers", "32 writers", "Ratio", "Target"],
        rates,
    )
    table(
        "Calls of 32 writers. An even share of the records is 1. The worst and the least are of all rounds.",
        ["Through", "p99, ms", "Worst call, ms", "Least share of a writer", "Target"],
        calls,
    )


def _paired_ratio(trials, others):
    """Each trial against the one that ran next to it: a shared machine's speed drifts within seconds."""
    return statistics.median(one.rate / other.rate for one, other in zip(trials, others, strict=True))


def _rate_row(contender, trials, ratio):
    rates = [one.rate for one in trials]
    spread = f"{min(rates):,.0f} to {max(rates):,.0f}"
    return [_name(contender, trials), f"{statistics.median(rates):,.0f}", spread, *ratio]


def _name(contender, trials):
    faults = [one.fault for one in trials if one.fault]
    return f"{contender.name}, **which failed its audit**: {faults[0]}" if faults else contender.name
