import math
import random
import re

import pytest

from loghandlers.cli.main import main
from tests.traces import named, span, write_trace


def job(
    seed=0,
    ranks=4,
    steps=40,
    slow=(),
    wait="all_reduce",
    shown=("step", "load"),
    skew=0,
    warm_up=0,
    more=None,
):
    """The events of ranks that load for about 20 ms, 10 ms more if slow, and then wait for each other.

    `more` gives the microseconds that a rank loses in a step.
    """
    generator, now = random.Random(seed), 0
    events = [named(rank, f"rank {rank}") for rank in range(ranks)]
    for step in range(steps):
        loads = [generator.gauss(20_000, 1000) + 10_000 * (rank in slow) for rank in range(ranks)]
        loads = [load + (more(rank, step) if more else 0) for rank, load in enumerate(loads)]
        loads[0] += warm_up * (step == 0)
        for rank, load in enumerate(loads):
            start, whole = now + skew * rank, max(loads) + 500 + generator.uniform(0, 50)
            times = {"step": (start, whole), "load": (start, load), wait: (start + load, whole - load)}
            events += [span(name, *map(round, times[name]), pid=rank) for name in (*shown, wait) if name]
        now += max(loads) + 1000
    return events


@pytest.fixture
def verdict(tmp_path, capsys):
    def verdict(events):
        assert main(["summary", str(write_trace(tmp_path / "t.json", events))]) == 0
        last = capsys.readouterr().out.splitlines()[-1]
        return last.removeprefix("Straggler: ") if last.startswith("Straggler") else None

    return verdict


@pytest.mark.parametrize("ranks", [2, 8])
@pytest.mark.parametrize("skew", [0, 10_000, -10_000, 5_000_000])
@pytest.mark.parametrize("shown", [(), ("step", "load")])
@pytest.mark.parametrize("wait", ["all_reduce", "backward"])
def test_the_late_rank_is_named_with_its_cost(verdict, ranks, skew, shown, wait):
    who, cost = verdict(job(ranks=ranks, slow=[1], wait=wait, shown=shown, skew=skew, warm_up=10**7)).split(
        ", "
    )
    assert (who, float(cost.split(" ms per step")[0])) == ("rank 1", pytest.approx(10, abs=1))
    assert f"wait in {wait}" in cost
    assert ("load takes" in cost) == bool(shown)


def test_a_slow_span_is_enough_where_the_wait_has_none(verdict):
    assert verdict(job(slow=[2], wait=None)).startswith("rank 2, ")


def test_two_slow_ranks_are_both_named(verdict):
    assert set(verdict(job(ranks=8, slow=[2, 5])).split(", ")[0].split(" and ")) == {"rank 2", "rank 5"}


@pytest.mark.parametrize("steps", [1, 2, 5, 10, 40])
@pytest.mark.parametrize("ranks", [1, 2, 8])
def test_noise_and_a_warm_up_make_no_straggler(verdict, ranks, steps):
    assert [seed for seed in range(6) if verdict(job(seed, ranks, steps, warm_up=seed % 2 * 10**7))] == []


def test_a_slow_span_for_which_no_rank_waits_makes_no_straggler(verdict):
    prefetches = [
        span("prefetch", n * 25_000, 18_000 if r else 5000, r, 2) for n in range(40) for r in (0, 1)
    ]
    assert verdict([*job(ranks=2), *prefetches]) is None


def test_the_cost_of_a_span_that_a_step_repeats_is_added_up(verdict):
    events = [named(rank, f"rank {rank}") for rank in (0, 1)]
    for rank in 0, 1:
        events += [span(f"ProfilerStep#{n}", n * 10_000, 9000, rank) for n in range(5)]
        events += [span("layer", n * 2500, 1000 + 1000 * rank, rank) for n in range(20)]
    assert verdict(events) == "rank 1, 4 ms per step (layer takes 1 ms longer)"


@pytest.mark.parametrize("ranks", [2, 4])
@pytest.mark.parametrize("steps", [5, 40])
@pytest.mark.parametrize(
    ("wait", "shown"), [("all_reduce", ()), ("backward", ("step", "load")), (None, ("load",))]
)
def test_a_rank_that_is_slow_in_some_steps_is_named_with_their_count(verdict, ranks, steps, wait, shown):
    def more(rank, step):
        return 380_000 * (rank == 1 and step % 5 in (0, 3))

    found = re.match(
        r"rank 1, ([\d.]+) (m?s) in (\d+) of (\d+) steps",
        verdict(job(0, ranks, steps, (), wait, shown, 7000, 0, more)),
    )
    seconds = float(found[1]) / (1000 if found[2] == "ms" else 1)
    assert (seconds, int(found[3]), int(found[4])) == (
        pytest.approx(0.38 * 0.4 * steps, rel=0.02),
        0.4 * steps,
        steps,
    )


@pytest.mark.parametrize("ranks", [2, 4])
def test_of_stragglers_that_come_and_go_the_costliest_is_named(verdict, ranks):
    def more(rank, step):
        return 100_000 * ((rank == 1 and 5 <= step < 17) or (rank == 0 and 25 <= step < 30))

    assert verdict(job(ranks=ranks, more=more)).startswith("rank 1, 1.2 s in 12 of 40 steps")


def test_a_few_long_stalls_outweigh_a_steady_short_delay(verdict):
    events = job(slow=[0], more=lambda rank, step: 2_000_000 * (rank == 3 and step in (11, 30)))
    assert verdict(events).startswith("rank 3, 4 s in 2 of 40 steps")


@pytest.mark.parametrize("ranks", [2, 4, 8])
@pytest.mark.parametrize("noise", ["long tail", "pauses", "checkpoints"])
def test_noise_that_all_ranks_share_names_nobody(verdict, ranks, noise):
    draw = random.Random(0)
    more = {
        "long tail": lambda rank, step: 5000 * draw.lognormvariate(0, 0.7),
        "pauses": lambda rank, step: 100_000 * (draw.random() < 0.08),
        "checkpoints": lambda rank, step: 500_000 * (step % 10 == 9),
    }[noise]
    assert [seed for seed in range(4) if verdict(job(seed, ranks, 100, more=more))] == []


def test_spans_are_paired_though_a_rank_has_lost_its_oldest(verdict):
    events = job(more=lambda rank, step: 200_000 * (rank == 2 and step % 10 == 5))
    late = [event for event in events if event["pid"] != 2 or event.get("ts", math.inf) > 400_000]
    assert re.match(r"rank 2, (59|60)\d ms in 3 of 30 steps", verdict(late))


def test_the_profilers_copy_of_an_annotation_on_the_gpu_is_a_span_of_its_own(verdict, tmp_path, capsys):
    events = job(slow=[1])
    copies = [event | {"cat": "gpu_user_annotation", "tid": 7} for event in job(seed=1) if event["ph"] == "X"]
    who, cost = verdict(events + copies).split(", ")
    assert (who, float(cost.split(" ms per step")[0])) == ("rank 1", pytest.approx(10, abs=1))
    main(["summary", str(tmp_path / "t.json")])
    assert re.findall(r"^(load.*?) +(\d+) ", capsys.readouterr().out, re.M) == [
        ("load", "160"),
        ("load (GPU)", "160"),
    ]
