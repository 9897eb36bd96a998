"""A signal handler's records keep their order, and survive a kill, while the log cannot be written."""

import errno
import itertools
import os
import signal
import time
from functools import partial

import pytest

from loghandlers.cli.main import main
from loghandlers.fs.kept import KeptDescriptor
from loghandlers.store import writer
from loghandlers.store.backlog import own
from loghandlers.store.backlog.copying import Copier
from loghandlers.store.locking.lockset import Locks
from loghandlers.store.open_file import OpenFile
from tests import audit
from tests.children import Child, before_next_call, in_child, stop_self
from tests.contention import assert_rows, log, write
from tests.faults.logs import held
from tests.faults.test_signals import interrupted


@pytest.fixture(autouse=True)
def no_timers(monkeypatch):
    monkeypatch.setattr(writer, "_REENTRANT_SECONDS", 600)
    monkeypatch.setattr(writer, "_RETRY_SECONDS", 600)


def fill_disk():
    raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.slow
def test_a_record_from_any_point_of_a_spill_precedes_one_from_the_next_wait_for_the_lock(tmp_path):
    def play(folder, point):
        handler, numbers = audit.make_handler("jsonl", folder, lock_timeout=0), itertools.count()

        def on_signal():
            log(handler, "signal", [next(numbers)])

        log(handler, "main", [0])
        with held("jsonl", folder):
            is_reached = interrupted(partial(log, handler, "main", [1]), point, on_signal)
        before_next_call(Locks, "acquire", on_signal)
        handler.flush()
        handler.close()
        assert_rows("jsonl", folder, main=2, signal=1 + is_reached)
        return is_reached

    def sweep():
        return next(point for point in itertools.count() if not play(tmp_path / str(point), point))

    assert in_child(sweep) > 100


def test_last_words_in_the_middle_of_a_spill_survive_a_kill(tmp_path):
    def work():
        def last_words():
            log(handler, "signal", range(2))
            os.kill(os.getpid(), signal.SIGKILL)

        handler = audit.make_handler("jsonl", tmp_path, lock_timeout=0)
        log(handler, "main", [0])
        with held("jsonl", tmp_path):
            before_next_call(own.Batch, "append", last_words)
            log(handler, "main", [1])

    assert Child(work).wait() == -signal.SIGKILL
    write(tmp_path, "jsonl", "next", [0])
    assert_rows("jsonl", tmp_path, main=1, signal=2, next=1)


def test_a_record_that_no_disk_takes_follows_one_that_came_during_the_same_replay(tmp_path):
    def work():
        def on_signal():
            log(handler, "signal", [0])
            before_next_call(KeptDescriptor, "write", fill_disk)
            log(handler, "signal", [1])

        handler = audit.make_handler("jsonl", tmp_path, flush_interval=600)
        log(handler, "main", [0])
        before_next_call(OpenFile, "write", on_signal)
        handler.flush()
        handler.close()

    in_child(work)
    assert_rows("jsonl", tmp_path, main=1, signal=2)


def test_a_batch_that_a_signal_handler_passed_over_is_replayed_before_the_later_ones(tmp_path):
    def work():
        handler = audit.make_handler("jsonl", tmp_path, lock_timeout=0)
        with held("jsonl", tmp_path):
            log(handler, "main", [0])
            before_next_call(KeptDescriptor, "flush", lambda: log(handler, "signal", [0]))
            log(handler, "main", [1])
            log(handler, "main", [2])
            monotonic = time.monotonic
            time.monotonic = lambda: monotonic() + own._IDLE_SECONDS + 1  # which ends the second batch
            log(handler, "main", [3])
        handler.close()

    in_child(work)
    assert_rows("jsonl", tmp_path, main=4, signal=1)


def test_another_process_keeps_the_order_of_an_append_that_a_signal_handler_overtook(tmp_path):
    def repair_and_stop_between_batches():
        before_next_call(Copier, "copy", lambda: before_next_call(Copier, "copy", stop_self))
        main(["check", "--repair", str(audit.path_of("jsonl", tmp_path))])

    def work():
        def on_signal():
            log(handler, "signal", [0])
            repairs.append(Child(repair_and_stop_between_batches).wait_until_stopped())

        handler, repairs = audit.make_handler("jsonl", tmp_path, flush_interval=600), []
        log(handler, "main", [0])
        before_next_call(KeptDescriptor, "write", on_signal)
        log(handler, "main", [1, 2])
        repairs[0].resume().result()
        handler.close()

    in_child(work)
    assert_rows("jsonl", tmp_path, main=3, signal=1)
