"""These tests run inside a rig, which tests/mounts/rigs.py starts. Elsewhere they are not collected."""

import os
import uuid

import pytest

from tests.mounts.cluster import Cluster
from tests.mounts.rigs import FULL_SWEEP

MOUNT = os.environ.get("LOGHANDLERS_MOUNT")
BOTH_LOCKS = "nfs4.2", "gluster"  # on SMB and with `nolock`, "auto" is the soft lock

collect_ignore_glob = [] if MOUNT else ["*.py"]


def pytest_configure(config):
    config.addinivalue_line("markers", "on(*mounts): runs on these by default, and on all in the full sweep")
    config.addinivalue_line("markers", "never_on(*mounts): does not apply to these")
    config.addinivalue_line("markers", "only_on(*mounts): applies to no others")


def pytest_collection_modifyitems(items):
    def mounts(item, marker):
        return [mount for mark in item.iter_markers(marker) for mount in mark.args]

    def applies(item):
        return MOUNT not in mounts(item, "never_on") and MOUNT in (mounts(item, "only_on") or [MOUNT])

    if MOUNT:
        items[:] = [item for item in items if applies(item) and (FULL_SWEEP or MOUNT in mounts(item, "on"))]


@pytest.fixture
def cluster():
    return Cluster.create(uuid.uuid4().hex)


@pytest.fixture(params=["auto", "soft"] if FULL_SWEEP and MOUNT in BOTH_LOCKS else ["auto"])
def lock(request):
    return request.param
