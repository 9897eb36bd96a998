"""A batch lasts as long as its writer, so it meets whatever happens to the process and the log meanwhile."""

import os
import resource
import signal
import stat

import pytest

from loghandlers import CSVRowHandler, JSONLinesHandler
from loghandlers.store import progress
from tests import audit
from tests.children import Child, before_next_call, in_child, run_program
from tests.faults.logs import Writer, held, ids, litter, stored

NEVER = {"flush_interval": 3600}


def killed_after(work):
    def run():
        work()
        os.kill(os.getpid(), signal.SIGKILL)

    Child(run).wait()


EXEC = """
import os, sys
from tests.faults.logs import Writer

writer = Writer("csv", sys.argv[1], "second" if sys.argv[2:] else "first", flush_interval=3600).log(2)
if not sys.argv[2:]:
    os.execv(sys.executable, [sys.executable, *sys.argv, "again"])
"""


def test_a_program_takes_in_the_batch_of_the_one_that_it_has_replaced(tmp_path):
    run_program(tmp_path, EXEC, tmp_path / "run")
    assert stored("csv", tmp_path / "run") == ids("first", 2) + ids("second", 2)
    assert litter("csv", tmp_path / "run") == []


def test_a_copied_batch_does_not_stop_a_new_log_of_another_format(tmp_path):
    def write_a_table():
        handler = CSVRowHandler(path, **NEVER)
        audit.logger_for(handler).info({"n": 1})
        handler.flush()

    path = tmp_path / "app.log"
    killed_after(write_a_table)
    path.unlink()
    handler = JSONLinesHandler(path)
    audit.logger_for(handler).info("hello")
    handler.close()
    assert audit.strict_json(path.read_text())["message"] == "hello"


def test_a_limit_on_file_size_uses_up_no_descriptors(tmp_path):
    def work():
        writer = Writer("csv", tmp_path, "a").log(padding="")
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, -1))
        writer.log(400, padding="x" * 900)
        resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))
        writer.close()

    in_child(work)
    assert stored("csv", tmp_path) == ids("a", 401)


def test_a_batch_keeps_its_handlers_choice_of_columns(tmp_path):
    path = tmp_path / "log.csv"
    for options in {}, {"columns": ["n"], "new_columns": "ignore", **NEVER}:
        handler = CSVRowHandler(path, **options)
        audit.logger_for(handler).info({"n": 1, "token": "secret"} if options else {"n": 0})
        handler.close()
    assert path.read_text().split() == ["n", "0", "1"]


def test_a_log_that_is_made_private_gets_a_private_batch(tmp_path):
    writer = Writer("csv", tmp_path, "a", **NEVER).log(note="")
    writer.handler.flush()
    os.chmod(writer.handler.baseFilename, 0o600)
    writer.log(note="").handler.flush()
    writer.log(note="secret")
    holders = [path for path in tmp_path.glob("*.batches/*") if b"secret" in path.read_bytes()]
    assert [stat.S_IMODE(path.stat().st_mode) for path in holders] == [0o600]
    writer.close()


def test_an_interruption_while_the_progress_is_read_doubles_nothing(tmp_path, monkeypatch):
    def write_and_flush():
        writer = Writer("csv", tmp_path, "a", **NEVER)
        for _ in range(3):
            writer.log().handler.flush()

    def interrupt(line):
        monkeypatch.undo()
        raise KeyboardInterrupt

    killed_after(write_and_flush)
    writer = Writer("csv", tmp_path, "b")
    monkeypatch.setattr(progress, "_parse_line", interrupt)
    with pytest.raises(KeyboardInterrupt):
        writer.log()
    writer.log().close()
    assert stored("csv", tmp_path) == [*ids("a", 3), "b0"]


def test_a_spill_outlasts_the_loss_of_the_widened_copy(tmp_path):
    def work():
        writer = Writer("csv", tmp_path, "a", lock_timeout=0).log()
        with held("csv", tmp_path):
            writer.log(5, new=1)
        before_next_call(os, "fsync", lambda: [path.unlink() for path in tmp_path.glob(".*.tmp")])
        writer.log().close()

    in_child(work)
    assert stored("csv", tmp_path) == ids("a", 7)
