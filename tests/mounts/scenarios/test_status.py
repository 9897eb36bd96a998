"""The status of one node's processes, as the other node sees it."""

import time

import pytest

import loghandlers
from loghandlers.handlers.base import SharedHandler
from tests import audit
from tests.children import stop_self
from tests.mounts.calls import calls_so_far
from tests.status import jobs


def states(folder):
    return jobs.shown(folder, "rank", "state", "step", "spans")


def seen_within_a_minute(cluster, expected):
    deadline = time.monotonic() + 60
    while (found := cluster.run("b", states)) != expected:
        assert time.monotonic() < deadline, found
        time.sleep(1)


@pytest.mark.on("nfs4.2", "gluster", "ceph")
@pytest.mark.never_on("smb", "nfs3-nolock")
def test_a_hang_a_kill_and_a_resume(cluster):
    stuck = cluster.start("a", jobs.train, 1, ["step", "data"]).wait_until_stopped()
    seen_within_a_minute(cluster, [(1, "running", 3, ["step", "data"])])
    assert cluster.run("b", jobs.verdict) is None

    stuck.kill()
    seen_within_a_minute(cluster, [(1, "killed", 3, ["step", "data"])])
    assert cluster.run("b", jobs.verdict) == "Died: rank 1, killed in data at step 3."
    read = cluster.run("b", lambda folder: list(loghandlers.read_events(folder)))

    cluster.run("b", jobs.train, 1, [], then=int)
    assert cluster.run("a", states) == [(1, "finished", 2, [])]
    for events in read, audit.trace_events(cluster.stored / "trace.json"):
        assert [event["name"] for event in events if "unfinished" in event["args"]] == ["step", "data"]


@pytest.mark.never_on("smb", "nfs3-nolock")
def test_a_span_of_a_stopped_process_arrives_by_itself(cluster):
    """Only the first look makes the server recall what the client has cached. Later the kernel sends it."""

    def work(folder):
        log = jobs.logger_in(folder)
        with log.span("step", step=1):
            stop_self()
            with log.span("data"):
                stop_self()

    stuck = cluster.start("a", work).wait_until_stopped()
    seen_within_a_minute(cluster, [(0, "running", 1, ["step"])])
    stuck.resume().wait_until_stopped()
    began = time.monotonic()
    seen_within_a_minute(cluster, [(0, "running", 1, ["step", "data"])])
    print(f"it took {time.monotonic() - began:.0f} s")


@pytest.mark.on("nfs4.2")
@pytest.mark.only_on("nfs4.2", "nfs4.1", "nfs3")
def test_the_server_sees_whether_a_clients_process_lives(cluster):
    stuck = cluster.start("a", jobs.train, 0, ["step"]).wait_until_stopped()
    assert jobs.shown(cluster.stored, "state") == [("running",)]
    stuck.kill()
    seen_within_a_minute(cluster, [(0, "killed", 3, ["step"])])
    assert jobs.shown(cluster.stored, "state") == [("killed",)]


@pytest.mark.on("smb", "nfs3-nolock")
@pytest.mark.only_on("smb", "nfs3-nolock")
def test_without_locks_the_state_is_unknown(cluster):
    cluster.start("a", jobs.train, 0, ["step"], then=jobs.die).wait()
    seen_within_a_minute(cluster, [(0, "unknown", 3, ["step"])])


@pytest.mark.on("nfs4.2")
@pytest.mark.only_on("nfs4.2")
def test_a_span_costs_no_further_call(cluster):
    def work(folder, has_status):
        SharedHandler._has_status = has_status
        log = loghandlers.RowLogger(
            audit.logger_for(loghandlers.TraceEventHandler(folder / "trace.json")), {}
        )
        for count in 10, 100:
            for step in range(count):
                with log.span("step", step=step):
                    pass
            stop_self()

    def calls(has_status):
        writer = cluster.subfolder(str(has_status)).start("a", work, has_status).wait_until_stopped()
        before = calls_so_far("a")
        writer.resume().wait_until_stopped()
        made = calls_so_far("a") - before
        writer.kill()
        return made.total() - made["SEQUENCE"] - made["DELEGRETURN"]

    without, with_status = calls(False), calls(True)
    print(f"calls for 100 spans: {without} without a status, {with_status} with one")
    assert 100 <= with_status <= without + 5  # the kernel sends its cache to the server by the clock
