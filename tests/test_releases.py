"""Writers of the earlier releases, taken from git, share a log with today's, and are killed beside them."""

import importlib.util
import io
import os
import subprocess
import sys
import tarfile
import time

import pytest

import loghandlers
from loghandlers.operations import check
from tests import audit
from tests.children import ROOT, Child
from tests.faults import inject
from tests.faults.logs import TEXT, Writer, ids, shown, stored

pytestmark = pytest.mark.slow
KINDS = pytest.mark.parametrize("kind", ["csv", "trace"])
PRELUDE = f"""
import itertools, sys, time
from pathlib import Path
from tests import audit
from tests.faults import inject

kind, root = sys.argv[1], Path(sys.argv[2])

def write(folder, name, count, **options):
    handler = audit.make_handler(kind, folder, **options)
    for n in range(count):
        audit.logger_for(handler).info("row", extra={{"writer": name, "n": n, "text": {TEXT!r}}})
        time.sleep(0.001)
    return handler
"""


@pytest.fixture(scope="module", params=["4661c41", "2643b54"])
def release(request, tmp_path_factory):
    """Return a function that starts a program under that release."""
    archive = subprocess.run(["git", "archive", request.param, "loghandlers"], cwd=ROOT, capture_output=True)
    if archive.returncode or not importlib.util.find_spec("chardet"):
        pytest.skip("an earlier release needs this repository's history, and the package chardet")
    folder = tmp_path_factory.mktemp("release")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")

    def start(program, *arguments):
        environment = {**os.environ, "PYTHONPATH": f"{folder}{os.pathsep}{ROOT}"}
        command = [sys.executable, "-c", PRELUDE + program, *arguments]
        return subprocess.Popen(command, cwd=folder, env=environment)

    return start


@pytest.fixture(autouse=True)
def no_writer_is_waited_for(monkeypatch):
    monkeypatch.setattr(check, "_SECOND_LOOK_SECONDS", 0)


@KINDS
def test_all_that_a_release_left_in_mid_batch_opens_whole(release, kind, tmp_path):
    program = """
for step in itertools.chain(*(inject.sweep(fault, changes_only=True) for fault in inject.KILLS)):
    folder = root / f"{step.fault}{step.number}"
    write(folder, "old", 1).close()
    step.run(lambda handler: handler.flush(), setup=lambda: write(folder, "a", 5, flush_interval=60))
    (root / f"{folder.name}.shown").write_text(
        str(len(list((audit.loghandlers.read_rows if kind == "csv" else audit.loghandlers.read_events)(
            audit.path_of(kind, folder)))))
    )
"""
    assert release(program, kind, tmp_path).wait() == 0
    counts = {path.with_suffix(""): int(path.read_text()) for path in tmp_path.glob("*.shown")}
    assert len(counts) > 4 and 6 in counts.values()
    for number, (folder, count) in enumerate(counts.items()):
        rows = ["old0", *ids("a", count - 1)]  # the first release kept its batches in memory
        assert shown(kind, folder) == rows
        if number % 2:
            loghandlers.check(folder, repair=True)
            assert stored(kind, folder) == rows
        Writer(kind, folder, "new", flush_interval=60).log().close()
        assert stored(kind, folder) == [*rows, "new0"]


@KINDS
def test_a_release_writes_after_a_kill_at_any_step_of_our_flush(release, kind, tmp_path):
    for fault in inject.KILLS:
        for step in inject.sweep(fault, changes_only=True):
            folder = tmp_path / f"{fault}{step.number}"
            Writer(kind, folder, "first").log().close()
            step.run(
                lambda writer: writer.handler.flush(),
                setup=lambda folder=folder: Writer(kind, folder, "a", flush_interval=60).log(5),
            )
    program = "for folder in root.iterdir(): write(folder, 'old', 2, maxBytes=1).close()"
    assert release(program, kind, tmp_path).wait() == 0
    for folder in tmp_path.iterdir():
        Writer(kind, folder, "last").log().close()
        audit.assert_exactly_once(audit.all_rows(kind, folder), {"first": 1, "a": 5, "old": 2, "last": 1})


@KINDS
def test_a_release_and_today_share_a_rotating_file(release, kind, tmp_path):
    def write(name, interval):
        writer = Writer(kind, tmp_path, name, maxBytes=9000, flush_interval=interval)
        while not (tmp_path / "done").exists():
            writer.log(3)
            time.sleep(0.005)
        return writer.close().count

    program = "write(root, sys.argv[3], 200, maxBytes=9000, flush_interval=float(sys.argv[3])).close()"
    theirs = [release(program, kind, tmp_path, interval) for interval in ("0", "0.01")]
    ours = {name: Child(write, name, interval) for name, interval in [("a", 0), ("b", 0.01)]}
    assert [process.wait() for process in theirs] == [0, 0]
    (tmp_path / "done").touch()
    counts = {name: child.result() for name, child in ours.items()}
    Writer(kind, tmp_path, "last").log().close()
    audit.assert_exactly_once(audit.all_rows(kind, tmp_path), {**counts, "0": 200, "0.01": 200, "last": 1})
