"""Compression in the background, `retention`, and what a rotation hands on."""

import datetime as dt
import gzip
import os
import stat
import threading
import time

import pytest

import loghandlers
from loghandlers.store import cleanup
from tests import audit
from tests.children import Child, before_next_call, run_program, stop_self, wait_until
from tests.contention import log

HANDLERS = {
    "stamped": (loghandlers.JSONLinesHandler, {}),
    "numbered": (loghandlers.JSONLinesHandler, {"backupCount": 9}),
    "by size": (loghandlers.ConcurrentRotatingFileHandler, {"backupCount": 9}),
    "by time": (loghandlers.ConcurrentTimedRotatingFileHandler, {}),
}
every_naming = pytest.mark.parametrize("naming", HANDLERS)
DAY = 86_400


def make(naming, folder, **options):
    """Return a handler that gives each record a file of its own."""
    kind, own = HANDLERS[naming]
    return kind(folder / "app.log", **{"maxBytes": 1, **own, **options})


def say(handler, *numbers):
    for n in numbers:
        audit.logger_for(handler).info(f"<{n}>" + " " * 1000)


def records_by_file(folder):
    """Return each record's number, and the suffix of its file."""
    found = [(audit.text_of(file).partition("<")[2], file.suffix) for file in folder.glob("app*")]
    return sorted((int(text.partition(">")[0]), suffix == ".gz") for text, suffix in found)


@every_naming
def test_no_log_call_waits_for_a_compression_and_close_finishes_it(naming, tmp_path, monkeypatch):
    may_go_on, threads, gzipped = threading.Event(), set(), cleanup.gzipped

    def held_up(chunks):
        threads.add(threading.get_ident())
        assert may_go_on.wait(60)
        return gzipped(chunks)

    monkeypatch.setattr(cleanup, "gzipped", held_up)
    handler, other = (make(naming, tmp_path, use_gzip=True, lock_timeout=5) for _ in range(2))
    say(handler, 0, 1)
    wait_until(lambda: threads)
    say(other, 2)
    say(handler, 3)
    assert (handler.stats.spilled, other.stats.spilled, threading.get_ident() in threads) == (0, 0, False)
    assert records_by_file(tmp_path) == [(n, False) for n in range(4)]
    may_go_on.set()
    handler.close()
    other.close()
    assert records_by_file(tmp_path) == [(0, True), (1, True), (2, True), (3, False)]


@every_naming
def test_the_next_writer_compresses_after_a_kill(naming, tmp_path):
    def rotate():
        before_next_call(cleanup, "gzipped", stop_self)
        say(make(naming, tmp_path, use_gzip=True), 0, 1)
        time.sleep(60)

    Child(rotate).wait_until_stopped().kill()
    handler = make(naming, tmp_path, use_gzip=True, maxBytes=10_000)
    say(handler, 2)
    wait_until(lambda: list(tmp_path.glob("app*.gz")))
    handler.close()
    assert records_by_file(tmp_path) == [(0, True), (1, False)]


def test_a_normal_exit_finishes_a_compression(tmp_path):
    (tmp_path / "app.log").write_bytes(b'{"n": 0}\n' * 2_000_000)
    program = """
        import logging, loghandlers
        handler = loghandlers.JSONLinesHandler("app.log", maxBytes=9, backupCount=1, use_gzip=True)
        logging.root.addHandler(handler)
        logging.warning("last")
    """
    assert run_program(tmp_path, program).stderr == ""
    assert sorted(path.name for path in tmp_path.glob("app*")) == ["app.log", "app.log.1.gz"]
    assert gzip.decompress((tmp_path / "app.log.1.gz").read_bytes()).count(b"\n") == 2_000_000


@every_naming
@pytest.mark.parametrize("use_gzip", [False, True])
@pytest.mark.parametrize("retention", ["14d", "2 weeks", "336h,1GB", dt.timedelta(days=14)], ids=str)
def test_retention_by_age_deletes_only_the_logs_own_old_files(naming, use_gzip, retention, tmp_path):
    (tmp_path / "other.log.1").write_text("kept")
    handler = make(naming, tmp_path)
    say(handler, *range(4))
    handler.close()
    for file in [*tmp_path.glob("app*"), tmp_path / "other.log.1"]:
        days = 13 if "<2>" in file.read_text() or "<3>" in file.read_text() else 15
        os.utime(file, (time.time() - days * DAY,) * 2)
    handler = make(naming, tmp_path, retention=retention, use_gzip=use_gzip)
    say(handler, 4)
    handler.close()
    assert records_by_file(tmp_path) == [(2, use_gzip), (3, use_gzip), (4, False)]
    assert (tmp_path / "other.log.1").exists()


@every_naming
def test_retention_by_size_counts_all_the_logs_files(naming, tmp_path):
    say(make(naming, tmp_path, retention="3.5kB"), *range(7))
    assert records_by_file(tmp_path) == [(4, False), (5, False), (6, False)]


@pytest.mark.parametrize("retention", [14, "14", "6m", "0d", "soon"])
def test_a_retention_that_could_mean_several_things_is_refused(retention, tmp_path):
    with pytest.raises(ValueError, match="retention="):
        make("stamped", tmp_path, retention=retention)


@pytest.mark.skipif(os.name != "posix", reason="Windows has no modes")
@every_naming
def test_a_log_keeps_its_mode_through_rotation_and_compression(naming, tmp_path):
    handler = make(naming, tmp_path, use_gzip=True)
    say(handler, 0)
    (tmp_path / "app.log").chmod(0o600)
    say(handler, 1)
    say(make(naming, tmp_path), 2)
    handler.close()
    assert [stat.S_IMODE(file.stat().st_mode) for file in tmp_path.glob("app*")] == [0o600] * 3


@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="only Linux shows who has a file open")
@pytest.mark.parametrize("use_gzip", [False, True])
def test_a_file_that_another_program_has_open_is_rotated_and_not_widened(use_gzip, tmp_path):
    def keep_open():
        with open(tmp_path / "log.csv", "a") as file:
            stop_self()
            file.write("other,0\n")

    handler = audit.make_handler("csv", tmp_path, use_gzip=use_gzip)
    log(handler, "main", [0])
    other = Child(keep_open).wait_until_stopped()
    log(handler, "main", [1], late=1)
    handler.close()
    other.resume().result()
    audit.assert_exactly_once(audit.all_rows("csv", tmp_path), {"main": 2, "other": 1})


@pytest.mark.skipif(os.name != "posix", reason="a link needs a privilege on Windows")
@pytest.mark.parametrize("name", ["log.csv", "{rank}/log.csv"])
def test_rows_stay_with_the_folder_that_a_link_named_when_the_job_began(name, tmp_path):
    for run in "{one}", "two":
        (tmp_path / run).mkdir()
    (tmp_path / "latest").symlink_to("{one}")
    handler = loghandlers.CSVRowHandler(tmp_path / "latest" / name)
    log(handler, "main", [0])
    (tmp_path / "latest").unlink()
    (tmp_path / "latest").symlink_to("two")
    log(handler, "main", [1], late=1)
    handler.close()
    audit.assert_exactly_once(audit.csv_rows(tmp_path / "{one}" / name.format(rank=0)), {"main": 2})
    assert os.listdir(tmp_path / "two") == []
