"""Records logged, and exceptions raised, in the middle of another record's write."""

import itertools
import os
import signal
import sys
import time
from functools import partial

import pytest

from loghandlers.store import writer
from tests import audit
from tests.audit import KINDS
from tests.children import Child, before_next_call, in_child, run_program
from tests.contention import LOCKS, assert_rows, before_next_write, log, write
from tests.faults.logs import held

PLAIN = [(kind, lock, {}) for kind in KINDS for lock in LOCKS]
ROTATING = [
    pytest.param("csv", "flock", {"maxBytes": 1}, marks=pytest.mark.slow),
    pytest.param("trace", "soft", {"maxBytes": 1}, marks=pytest.mark.slow),
]


def interrupted(work, point, action):
    """Call `action` at the `point`th place in `work` where Python would run a signal handler.

    Return whether there was such a place.
    """
    points = itertools.count()

    def profile(frame, event, function):
        entering = event == "c_return" and function.__name__ == "__enter__"  # `with` is not interrupted there
        in_del = any(f and f.f_code.co_name == "__del__" for f in (frame, frame.f_back))  # errors are ignored
        if event in ("call", "c_return") and not entering and not in_del and next(points) == point:
            sys.setprofile(None)
            action()

    sys.setprofile(profile)
    try:
        work()
    except (KeyboardInterrupt, RuntimeError, TimeoutError):  # from `action`
        return True
    finally:
        sys.setprofile(None)
    return next(points) > point


def raise_interrupt():
    raise KeyboardInterrupt


def at_every_point(tmp_path, kind, options, action):
    """Interrupt one write at each point in turn. After each, this writer and another must get on."""
    rows = []
    handler = audit.make_handler(kind, tmp_path, lock_timeout=0, **options)
    other = audit.make_handler(kind, tmp_path, lock_timeout=0, **options)
    log(handler, "first", [0])
    stride = 7 if "maxBytes" in options else 1  # a rotation has over a thousand points
    for n in itertools.count():
        reached = interrupted(
            partial(log, handler, "interrupted", [n]), n * stride, partial(action, handler, n)
        )
        log(handler, "next", [n])
        log(other, "other", [n])
        assert other.stats.spilled == 0, f"the lock is kept after point {n * stride}"
        for file in audit.data_files(kind, tmp_path)[:-1] if "maxBytes" in options else ():
            rows += audit.rows_in(kind, file)
            file.unlink()  # else each rotation would have a longer listing, and so more points
        if not reached:
            break
    handler.close()
    other.close()
    assert n > 30
    numbers = audit.numbers_by_writer(rows + audit.all_rows(kind, tmp_path))
    assert numbers["next"] == numbers["other"] == list(range(n + 1))
    return numbers


@pytest.mark.parametrize(("kind", "lock", "options"), PLAIN + ROTATING)
def test_a_signal_handler_may_log_at_any_point(tmp_path, kind, lock, options, capfd, monkeypatch):
    def action(handler, n):
        log(handler, "signal", [n])

    monkeypatch.setattr(writer, "_REENTRANT_SECONDS", 600)  # else its timer would contend with `other`
    numbers = in_child(at_every_point, tmp_path, kind, {"lock": lock, **options}, action)
    assert numbers["interrupted"] == numbers["next"]
    assert numbers["signal"] == numbers["next"][:-1]
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(("kind", "lock", "options"), PLAIN + ROTATING)
def test_a_keyboard_interrupt_at_any_point_harms_no_other_record(tmp_path, kind, lock, options):
    numbers = in_child(
        at_every_point, tmp_path, kind, {"lock": lock, **options}, lambda *_: raise_interrupt()
    )
    assert numbers["interrupted"] == sorted(set(numbers["interrupted"]))


@pytest.mark.parametrize("lock", LOCKS)
def test_a_keyboard_interrupt_at_any_point_frees_the_lock_at_once(tmp_path, lock):
    """The interrupted program may never log again."""

    def sweep():
        handler, other = (audit.make_handler("csv", tmp_path, lock=lock, lock_timeout=0) for _ in range(2))
        for point in itertools.count():
            log(handler, "next", [point])
            if not interrupted(lambda: log(handler, "interrupted", [0]), point, raise_interrupt):
                break
            log(other, "other", [point])
            assert other.stats.spilled == 0, point
        return point

    assert in_child(sweep) > 30


@pytest.mark.parametrize("lock", LOCKS)
@pytest.mark.parametrize("kind", KINDS)
def test_the_last_words_of_a_signal_handler_are_kept(tmp_path, kind, lock):
    def terminated_in_mid_write():
        def last_words(*_):
            log(handler, "signal", range(2))
            handler.flush()
            handler.close()
            os._exit(7)

        handler = audit.make_handler(kind, tmp_path, lock=lock)
        signal.signal(signal.SIGTERM, last_words)
        log(handler, "main", [0])
        before_next_write(lambda: signal.raise_signal(signal.SIGTERM))
        log(handler, "main", [1])

    assert Child(terminated_in_mid_write).wait() == 7
    write(tmp_path, kind, "next", [0], lock=lock)
    assert_rows(kind, tmp_path, main=1, signal=2, next=1)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL, None])
def test_a_process_that_runs_no_exit_hooks_loses_nothing(tmp_path, kind, ending):
    def log_and_end():
        log(audit.make_handler(kind, tmp_path), "child", range(5))
        if ending:
            signal.raise_signal(ending)

    assert Child(log_and_end).wait() == -(ending or 0)
    assert_rows(kind, tmp_path, child=5)


@pytest.mark.parametrize("kind", KINDS)
def test_a_value_that_logs_while_it_is_converted(tmp_path, kind):
    class Chatty:
        def __str__(self):
            log(handler, "value", [0])
            return "chatty"

        __repr__ = __str__

    handler = audit.make_handler(kind, tmp_path)
    log(handler, "main", [0], value=Chatty())
    handler.close()
    assert_rows(kind, tmp_path, main=1, value=1)


@pytest.mark.parametrize("flush_interval", [0, 600])
@pytest.mark.parametrize("used_before", [0, 1])
def test_records_from_exit_hooks_and_del_are_written(tmp_path, flush_interval, used_before):
    done = run_program(
        tmp_path,
        """
        import atexit, sys
        atexit.register(lambda: logger.info("hook", extra={"writer": "hook", "n": 0}))
        from tests import audit

        class Farewell:
            def __del__(self):
                self.logger.info("del", extra={"writer": "del", "n": 0, "late": "é"})

        handlers = [audit.make_handler(kind, ".", flush_interval=int(sys.argv[1])) for kind in audit.KINDS]
        farewell = Farewell()
        farewell.logger = logger = audit.logger_for(*handlers)
        for n in range(int(sys.argv[2])):
            logger.info("main", extra={"writer": "main", "n": n})
        """,
        flush_interval,
        used_before,
    )
    assert done.stderr == ""
    for kind in KINDS:
        assert_rows(kind, tmp_path, main=used_before, hook=1, **{"del": 1})


@pytest.mark.parametrize("flush_interval", [0, 600])
@pytest.mark.parametrize("kind", KINDS)
def test_the_first_record_may_come_as_the_interpreter_ends(tmp_path, kind, flush_interval):
    program = """
        import sys
        from tests import audit

        class Farewell:
            def __del__(self):
                self.logger.info("del", extra={"writer": "del", "n": 0, "late": "é"})

        farewell = Farewell()
        farewell.logger = audit.logger_for(audit.make_handler(sys.argv[1], ".", flush_interval=sys.argv[2]))
    """
    assert run_program(tmp_path, program, kind, flush_interval).stderr == ""
    assert_rows(kind, tmp_path, **{"del": 1})


@pytest.mark.slow
@pytest.mark.parametrize("lock_timeout", [0, 600], ids=["spilling", "waiting"])
@pytest.mark.parametrize("run", range(24 if os.environ.get("LOGHANDLERS_SWEEP") == "all" else 4))
def test_four_writers_also_log_from_a_signal_every_2_ms(tmp_path, run, lock_timeout, capfd):
    def log_under_alarms(name):
        def on_alarm(*_):
            nonlocal alarms, is_in_alarm
            if not is_in_alarm:  # a call that interrupts another has no place in its order
                is_in_alarm = True
                log(handler, f"{name} alarm", [alarms])
                alarms, is_in_alarm = alarms + 1, False

        handler = audit.make_handler(kind, tmp_path, lock_timeout=lock_timeout)
        records, alarms, is_in_alarm = 0, 0, False
        signal.signal(signal.SIGALRM, on_alarm)
        signal.setitimer(signal.ITIMER_REAL, 0.002, 0.002)
        while alarms < (1500 if lock_timeout else 300):
            log(handler, name, range(records, records + 10))
            records += 10
        signal.setitimer(signal.ITIMER_REAL, 0)
        handler.close()
        return {name: records, f"{name} alarm": alarms}

    kind, counts = KINDS[run % len(KINDS)], {}
    for child in [Child(log_under_alarms, name) for name in "abcd"]:
        counts |= child.result()
    said = capfd.readouterr().err.splitlines()
    if not lock_timeout:
        write(tmp_path, kind, "next", [0])  # which replays what the others have left
        counts["next"] = 1
        assert any("lock_timeout" in line for line in said)
        said = [line for line in said if "lock_timeout" not in line and "left in the spill" not in line]
    assert_rows(kind, tmp_path, **counts)
    assert said == []


@pytest.mark.parametrize("error", [TimeoutError, RuntimeError])
def test_a_signal_handlers_exception_during_a_lock_wait_is_named(error, tmp_path, capfd):
    def on_alarm(*_):
        raise error("time is up")

    def work():
        signal.signal(signal.SIGALRM, on_alarm)
        with held("csv", tmp_path):
            handler = audit.make_handler("csv", tmp_path, lock_timeout=60)
            before_next_call(time, "sleep", lambda: signal.raise_signal(signal.SIGALRM))
            log(handler, "main", [0])
        handler.close()

    in_child(work)
    assert_rows("csv", tmp_path, main=1)
    [said] = capfd.readouterr().err.splitlines()
    assert "time is up" in said and "`on_alarm`" in said and "bug" not in said
