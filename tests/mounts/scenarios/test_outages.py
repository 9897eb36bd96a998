"""A link is cut or slow, or the server restarts."""

import subprocess

import pytest

from tests.audit import KINDS
from tests.mounts.cluster import hold_lock, link, write
from tests.mounts.rigs import LEASE_SECONDS

pytestmark = pytest.mark.never_on("gluster", "ceph")


def stopped_holders(cluster, lock):
    """Return (kind, folder, holder) twice for each kind of log. All holders are on A."""
    logs = [(kind, cluster.subfolder(f"{kind}-{number}")) for number in range(2) for kind in KINDS]
    return [
        (kind, folder, folder.start("a", hold_lock, kind, lock=lock).wait_until_stopped())
        for kind, folder in logs
    ]


def assert_nothing_lost(logs, lock):
    for kind, folder, holder in logs:
        holder.result()
        for node in "ab":
            folder.run(node, write, kind, f"last_{node}", [0], lock=lock)
        folder.assert_rows(kind, holder=3, b=3, last_a=1, last_b=1)


@pytest.mark.on("nfs4.2")
def test_a_node_is_cut_off_in_mid_write_for_longer_than_its_lease(cluster, lock):
    """Half of the holders write while the link is cut, and half once it is back."""
    logs = stopped_holders(cluster, lock)
    with link("a", "cut"):
        for _, _, holder in logs[: len(KINDS)]:
            holder.resume()
        options = {"lock": lock, "lock_timeout": 2.5 * LEASE_SECONDS}
        for writer in [folder.start("b", write, kind, "b", range(3), **options) for kind, folder, _ in logs]:
            writer.result()
    for _, _, holder in logs[len(KINDS) :]:
        holder.resume()
    assert_nothing_lost(logs, lock)


def test_the_server_restarts_in_mid_write(cluster, lock):
    """Half of the holders write at once, and half after the other node has tried to."""
    logs = stopped_holders(cluster, lock)
    subprocess.run(["restart-server"], check=True)
    for _, _, holder in logs[: len(KINDS)]:
        holder.resume()
    for writer in [folder.start("b", write, kind, "b", range(3), lock=lock) for kind, folder, _ in logs]:
        writer.result()
    for _, _, holder in logs[len(KINDS) :]:
        holder.resume()
    assert_nothing_lost(logs, lock)
