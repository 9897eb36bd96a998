"""How many calls to the NFS server a record costs."""

import statistics
from functools import partial

import pytest

from tests.audit import KINDS
from tests.mounts.calls import BY_THE_CLOCK, WARM_UP, calls_of_batches, calls_per_record
from tests.mounts.cluster import shared_handler

pytestmark = [pytest.mark.on("nfs4.2"), pytest.mark.only_on("nfs4.2")]


@pytest.mark.parametrize(("nodes", "most"), [("a", 8), ("ab", 10)])
@pytest.mark.parametrize("kind", KINDS)
def test_the_calls_of_a_record(cluster, kind, nodes, most):
    """After another node's write, one more reads the state, and one renews the cache of plain readers."""
    calls = calls_per_record(cluster, partial(shared_handler, kind), nodes, 40)
    cluster.assert_rows(kind, **dict.fromkeys(nodes, WARM_UP + 40))
    for name in BY_THE_CLOCK:
        del calls[name]
    assert 1 <= round(calls.total()) <= most, calls


@pytest.mark.parametrize("kind", ["csv", "trace"])
def test_a_batch_costs_at_most_20_calls_and_its_caller_waits_for_none(cluster, kind):
    flushing, logging = calls_of_batches(cluster, kind, 20)
    assert 8 <= statistics.mean(flushing) <= 20, flushing
    assert statistics.median(logging) == 0, logging
