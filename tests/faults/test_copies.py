"""People copy, rename and delete a run's folder while batches wait in it. Each record stays with one log."""

import itertools
import os
import shutil
import stat
import subprocess
import time

import pytest

import loghandlers
from loghandlers.operations import check
from loghandlers.store import progress
from tests import audit
from tests.children import Child, in_child, stop_self
from tests.faults import inject
from tests.faults.inject import KILL, sweep
from tests.faults.logs import Writer, held, ids, litter, shown, stored

NEVER = {"flush_interval": 3600}
KINDS = "csv", "trace"


@pytest.fixture(autouse=True)
def no_writer_is_waited_for(monkeypatch):
    monkeypatch.setattr(check, "_SECOND_LOOK_SECONDS", 0)


def copy(source, target):
    """As `cp -r SOURCE/. TARGET` and `rsync` do: what the source has lost since the last copy stays."""
    shutil.copytree(source, target, dirs_exist_ok=True)


def repaired(kind, folder):
    """Return what the log holds, which our readers must show both before and after a repair."""
    before = shown(kind, folder)
    if before or audit.data_files(kind, folder):
        loghandlers.check(folder, repair=True)
    assert stored(kind, folder) == shown(kind, folder) == before
    return before


def log_and_die(kind, folder, name, count, **options):
    in_child(lambda: Writer(kind, folder, name, **NEVER, **options).log(count).count)


def running(kind, folder, **options):
    """Start a job that logs three rows, stops, and once resumed logs two more."""

    def work():
        writer = Writer(kind, folder, "a", **NEVER, **options).log(3)
        stop_self()
        writer.log(2).close()

    return Child(work).wait_until_stopped()


@pytest.mark.parametrize("kind", KINDS)
def test_a_mirror_that_is_made_during_a_job_and_again_after_it(kind, tmp_path):
    job = running(kind, tmp_path / "run")
    copy(tmp_path / "run", tmp_path / "mirror")
    assert shown(kind, tmp_path / "mirror") == ids("a", 3)
    job.resume().result()
    copy(tmp_path / "run", tmp_path / "mirror")
    assert repaired(kind, tmp_path / "mirror") == ids("a", 5)


def test_a_mirror_of_a_spill(tmp_path):
    run = tmp_path / "run"
    with held("csv", run):
        writer = Writer("csv", run, "a", lock_timeout=0).log(3)
        copy(run, tmp_path / "mirror")
    writer.close()
    copy(run, tmp_path / "mirror")
    assert repaired("csv", tmp_path / "mirror") == ids("a", 3)
    assert litter("csv", tmp_path / "mirror") == []


def hidden_bytes(folder):
    hidden = [path for path in folder.rglob("*") if path.is_file() and path.name != "log.csv"]
    return len(hidden), sum(path.stat().st_size for path in hidden)


def many_writers(tmp_path, count):
    run = tmp_path / "run"
    job = running("csv", run)
    copy(run, tmp_path / "mirror")
    job.resume().result()
    idle = running("csv", run)
    for n in range(count):
        Writer("csv", run, f"w{n}-", **NEVER).log().close()
    idle.kill()
    copy(run, tmp_path / "mirror")
    expected = [*ids("a", 5), *ids("a", 3), *(f"w{n}-0" for n in range(count))]
    assert sorted(repaired("csv", run)) == sorted(repaired("csv", tmp_path / "mirror")) == sorted(expected)
    return hidden_bytes(run)


def test_a_log_knows_a_finished_batch_and_a_waiting_one_after_many_generations(tmp_path, monkeypatch):
    monkeypatch.setattr(progress, "_GROWTH_BYTES", 500)
    files, size = many_writers(tmp_path, 40)
    assert files < 10 and size < 20_000
    assert int(next(tmp_path.glob("run/*.batches/progress-*")).name.partition("-")[2]) > 5


@pytest.mark.skipif(os.environ.get("LOGHANDLERS_SWEEP") != "all", reason="set LOGHANDLERS_SWEEP=all")
@pytest.mark.timeout(1800)
def test_hidden_files_stay_small_after_10000_writers(tmp_path):
    files, size = many_writers(tmp_path, 10_000)
    assert files < 10 and size < 100_000


@pytest.mark.slow
@pytest.mark.parametrize("fault", inject.KILLS)
def test_a_kill_at_any_step_of_a_new_generation(fault, tmp_path, monkeypatch):
    monkeypatch.setattr(progress, "_GROWTH_BYTES", 150)
    for step in sweep(fault, changes_only=True):
        run = tmp_path / str(step.number)
        live = Writer("csv", run, "live", **NEVER).log()
        live.handler.flush()

        def work(writer):
            for _ in range(4):
                inject.note(writer.log().count)
                writer.handler.flush()

        count = max(step.run(work, setup=lambda run=run: Writer("csv", run, "a", **NEVER)).notes, default=0)
        live.log().close()
        found = repaired("csv", run)
        assert [row for row in found if row[0] == "a"] in (ids("a", count), ids("a", count + 1))
        assert [row for row in found if row[0] == "l"] == ids("live", 2)


def test_a_job_that_is_killed_before_its_first_flush_is_repaired_as_it_would_have_written(tmp_path):
    log_and_die("csv", tmp_path / "sweep/run", "a", 1, delimiter=";", columns=["n", "first"], chmod=0o640)
    assert [finding.kind for finding in loghandlers.check(tmp_path, repair=True)] == ["waiting spill"]
    path = tmp_path / "sweep/run/log.csv"
    assert path.read_text().startswith("n;first;writer;text\n0;;a;")
    assert stat.S_IMODE(path.stat().st_mode) == 0o640


@pytest.mark.parametrize("has_file", [False, True])
def test_an_overwritten_log_has_only_the_rows_of_the_sources(has_file, tmp_path):
    Writer("csv", tmp_path / "run", "old").log(int(has_file)).close()
    log_and_die("csv", tmp_path / "run", "dead", 3)
    Writer("csv", tmp_path / "source", "new").log(2).close()
    source, target = tmp_path / "source/log.csv", tmp_path / "run/log.csv"
    with pytest.raises(FileExistsError):
        loghandlers.merge_rows(source, target)
    loghandlers.merge_rows(source, target, overwrite=True)
    assert repaired("csv", tmp_path / "run") == ids("new", 2)


@pytest.mark.parametrize("act", ["copy", "rename", "delete"])
def test_records_in_a_spill_directory_stay_with_their_own_log(act, tmp_path):
    run, other, options = tmp_path / "run", tmp_path / "other", {"spill_directory": tmp_path / "spills"}
    Writer("csv", run, "first", **options).log().close()
    log_and_die("csv", run, "dead", 3, **options)
    own = ["first0", *ids("dead", 3)]
    if act == "copy":
        copy(run, other)
        assert (repaired("csv", other), repaired("csv", run)) == (["first0"], own)
        return
    run.rename(other) if act == "rename" else shutil.rmtree(run)
    Writer("csv", run, "new", **NEVER, **options).log().close()
    assert repaired("csv", run) == ["new0"]
    assert act == "delete" or repaired("csv", other) == own


@pytest.mark.parametrize("elsewhere", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_a_running_jobs_folder_is_renamed(kind, elsewhere, tmp_path):
    job = running(kind, tmp_path / "run", **({"spill_directory": tmp_path / "spills"} if elsewhere else {}))
    (tmp_path / "run").rename(tmp_path / "renamed")
    time.sleep(0.002)
    job.resume().result()
    assert repaired(kind, tmp_path / "renamed") + repaired(kind, tmp_path / "run") == ids("a", 5)


def test_a_running_job_loses_no_record_with_its_hidden_files(tmp_path):
    job = running("csv", tmp_path)
    subprocess.run("rm -r .[!.]*", shell=True, cwd=tmp_path, check=True)
    job.resume().result()
    assert stored("csv", tmp_path) == ids("a", 5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "act"), [("csv", "copy"), ("trace", "mirror"), ("csv", "rename"), ("trace", "delete")]
)
def test_the_folder_is_copied_renamed_or_deleted_after_a_kill_at_any_step(kind, act, tmp_path):
    def work(writer):
        for _ in range(2):
            inject.note(writer.log(2).count)
            writer.handler.flush()
        writer.close()

    for step in itertools.chain(*(sweep(fault, changes_only=True) for fault in inject.KILLS)):
        run, other = (tmp_path / f"{step.fault}{step.number}" / name for name in ("run", "other"))
        outcome = step.run(work, setup=lambda run=run: Writer(kind, run, "a", **NEVER))
        rows = shown(kind, run)
        assert rows == ids("a", len(rows)) and len(rows) >= max(outcome.notes, default=0)
        {"rename": os.rename, "delete": lambda run, _: shutil.rmtree(run)}.get(act, copy)(run, other)
        Writer(kind, run, "next").log().close()
        assert stored(kind, run) == [*(rows if act in ("copy", "mirror") else []), "next0"]
        if act == "mirror":
            copy(run, other)
        if act != "delete":
            assert repaired(kind, other) == rows + ["next0"] * (act == "mirror")


@pytest.mark.slow
@pytest.mark.parametrize("act", ["rename", "delete"])
def test_the_folder_is_renamed_or_deleted_at_any_step_of_a_flush(act, tmp_path):
    run, other = tmp_path / "run", tmp_path / "other"

    def flush_and_go_on(writer):
        writer.handler.flush()
        inject.lift()
        time.sleep(0.002)
        return writer.log().close().stats.dropped

    for step in sweep(lambda: os.rename(run, other) if act == "rename" else shutil.rmtree(run)):
        outcome = step.run(flush_and_go_on, setup=lambda: Writer("csv", run, "a", **NEVER).log(2))
        found = (repaired("csv", other) if other.exists() else []) + repaired("csv", run)
        assert found == ids("a", 3) or (act == "delete" and found == ["a2"])
        assert outcome.value == 0
        for folder in run, other:
            shutil.rmtree(folder, ignore_errors=True)


@pytest.mark.slow
def test_a_run_is_copied_in_the_middle_of_a_move_and_both_are_repaired(tmp_path):
    for step in sweep(KILL, changes_only=True):
        root = tmp_path / str(step.number)
        Writer("csv", root / "run", "a", maxBytes=60).log(3).close()
        step.run(
            lambda root: loghandlers.merge_rows(root / "run/log.csv", root / "all/log.csv", move=True), root
        )
        copy(root / "run", root / "copy")
        for name in "run", "copy":
            if audit.data_files("csv", root / name) or list((root / name).glob(".*.move")):
                loghandlers.check(root / name, repair=True)
        assert sorted(stored("csv", root / "all") + stored("csv", root / "run")) == ids("a", 3)
