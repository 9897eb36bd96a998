"""The drop-ins, beside and against unmodified concurrent-log-handler."""

import gzip
import inspect
import os
import re
import signal
import time

import concurrent_log_handler
import pytest
from pythonjsonlogger.json import JsonFormatter

import loghandlers
from loghandlers import ConcurrentRotatingFileHandler as BySize
from loghandlers import ConcurrentTimedRotatingFileHandler as ByTime
from tests import audit
from tests.children import Child, before_next_call, in_child, run_program

PACKAGES = (concurrent_log_handler, loghandlers)
SIZE, TIME = BySize.__name__, ByTime.__name__
NOON, HOUR = 1_798_200_000, 3600  # 2026-12-25 12:00 UTC


@pytest.fixture
def clock(monkeypatch):
    now = [NOON]
    monkeypatch.setattr(time, "time", lambda: now[0])
    return now


@pytest.fixture
def path(tmp_path):
    return tmp_path / "app.log"


def log(handler, *messages):
    for message in messages:
        audit.logger_for(handler).info(message)
    return handler


def contents(folder):
    files = sorted(file for file in folder.glob("[!.]*") if file.is_file())
    return {f.name: gzip.decompress(f.read_bytes()) if f.suffix == ".gz" else f.read_bytes() for f in files}


@pytest.mark.parametrize("name", [SIZE, TIME])
def test_signatures_and_base_classes(name):
    theirs, ours = (getattr(package, name) for package in PACKAGES)

    def positional(kind):
        found = inspect.signature(kind).parameters.values()
        defaults = {p.name: p.default for p in found if p.kind is p.POSITIONAL_OR_KEYWORD}
        return list((defaults | {"unicode_error_policy": None}).items())  # ours drops no character unasked

    assert positional(ours) == positional(theirs)
    assert issubclass(ours, theirs)


@pytest.mark.parametrize(
    ("name", "options", "attributes"),
    [
        (SIZE, {}, {}),
        (SIZE, {"maxBytes": 60, "backupCount": 3}, {}),
        (SIZE, {"maxBytes": 1, "backupCount": 30, "use_gzip": True, "chmod": 0o640}, {}),
        (SIZE, {"maxBytes": 60, "backupCount": 3}, {"namer": lambda name: name.replace(".log", "") + ".log"}),
        (SIZE, {"backupCount": 3}, {"maxBytes": 60, "terminator": "|"}),
        (SIZE, {"maxBytes": 90, "backupCount": 9, "encoding": "utf-16", "newline": "\r\n"}, {}),
        (SIZE, {"encoding": "ascii", "unicode_error_policy": "ignore"}, {}),
        (SIZE, {"terminator": "\r\n", "newline": ""}, {}),
        (SIZE, {"encoding": "latin-1", "unicode_error_policy": "replace", "keep_file_open": False}, {}),
        (TIME, {}, {}),
        (TIME, {"when": "M", "interval": 90, "backupCount": 2, "use_gzip": True}, {}),
        (TIME, {"when": "midnight", "utc": True, "maxBytes": 60, "mode": "w"}, {}),
        (TIME, {"when": "W4", "utc": True}, {"suffix": "%Y%m%d"}),
        (TIME, {"backupCount": 2}, {"namer": lambda name: name + ".txt"}),
        (TIME, {}, {"rotator": lambda source, target: os.rename(source, target + ".old")}),
    ],
)
@pytest.mark.parametrize("flush_interval", [0, 60])
def test_the_same_calls_give_the_same_files(name, options, attributes, flush_interval, tmp_path, clock):
    results = []
    for package in PACKAGES:
        folder, clock[0] = tmp_path / package.__name__, NOON
        folder.mkdir()
        ours = {"flush_interval": flush_interval} if package is loghandlers else {}
        handler = getattr(package, name)(folder / "app.log", **options, **ours)
        for key, value in attributes.items():
            setattr(handler, key, value)
        for n in range(10):
            log(handler, f"é☃ {n}", {"a": n}, "[1,\n 2]").flush()
            clock[0] += 1.7 * HOUR
        handler.close()
        modes = {file.stat().st_mode for file in folder.glob("app*")}
        results.append((contents(folder), modes, handler.num_rollovers))
    assert results[1] == results[0]


def test_ini_files_basic_config_and_spawned_children(tmp_path):
    (tmp_path / "log.ini").write_text(
        "[loggers]\nkeys=root\n[formatters]\nkeys=\n[logger_root]\nhandlers=a,b\n[handlers]\nkeys=a,b\n"
        f"[handler_a]\nclass=loghandlers.{SIZE}\nargs=('a.log', 'a', 1, 5)\nkwargs={{'inherit': True}}\n"
        f"[handler_b]\nclass=loghandlers.{TIME}\nargs=('b.log', 'D', 1, 7)\nkwargs={{'inherit': True}}\n"
    )
    program = """
        import logging.config, multiprocessing, loghandlers

        def child():
            logging.getLogger().warning("child")

        if __name__ == "__main__":
            handler = loghandlers.ConcurrentRotatingFileHandler("{c}.log", maxBytes=None)
            logging.basicConfig(handlers=[handler])
            logging.warning("basic")
            logging.config.fileConfig("log.ini")
            logging.warning("parent")
            process = multiprocessing.get_context("spawn").Process(target=child)
            process.start()
            process.join()
    """
    assert run_program(tmp_path, program).stderr == ""
    found = {name: text for name, text in contents(tmp_path).items() if ".log" in name}
    assert found == {
        "a.log": b"child\n",
        "a.log.1": b"parent\n",
        "b.log": b"parent\nchild\n",
        "{c}.log": b"WARNING:root:basic\n",
    }


@pytest.mark.parametrize("kind", [BySize, ByTime])
def test_a_subclass_sees_each_rotation_once_and_may_decide_it(kind, path, clock):
    class Own(kind):
        calls = 0

        def shouldRollover(self, record):
            return record.msg == "new"

        def doRollover(self):
            self.calls += 1
            super().doRollover()

    handler = log(Own(path, maxBytes=1, backupCount=5), "a", "b", "new", "c")
    handler.doRollover()
    assert (handler.calls, handler.num_rollovers) == (2, 2)
    log(handler, "d").doRollover()
    handler.doRollover()  # of an empty file
    assert sorted(contents(path.parent).values()) == [b"a\nb\n", b"d\n", b"new\nc\n"]


def test_a_rollover_that_a_signal_asks_for_in_mid_write_is_done(path):
    def work():
        handler = log(BySize(path, backupCount=1), "a")
        signal.signal(signal.SIGHUP, lambda *_: handler.doRollover())
        before_next_call(os, "pwrite", lambda: signal.raise_signal(signal.SIGHUP))
        log(handler, "b", "c")

    in_child(work)
    assert contents(path.parent) == {"app.log": b"c\n", "app.log.1": b"a\nb\n"}


@pytest.mark.parametrize("kind", [BySize, ByTime])
@pytest.mark.parametrize("hook", [{"namer": lambda name: 1 / 0}, {"doRollover": lambda: None}])
def test_a_faulty_hook_costs_no_record(kind, hook, path, capsys):
    handler = kind(path, maxBytes=1, backupCount=5)
    vars(handler).update(hook)
    log(handler, "a", "b", "c")
    assert contents(path.parent) == {"app.log": b"a\nb\nc\n"}
    assert ("a hook raised ZeroDivisionError" in capsys.readouterr().err) == ("namer" in hook)


def test_nothing_is_truncated(path, capsys):
    path.write_text("old\n")
    log(BySize(path, "w", 1, 0), "a", "b").doRollover()
    assert contents(path.parent) == {"app.log": b"old\na\nb\n"}
    assert len(re.findall("so it appends|set backupCount", capsys.readouterr().err)) == 2


def test_pruning_keeps_the_newest_backups_of_one_period(path, clock):
    log(ByTime(path, utc=True, maxBytes=1, backupCount=2), *"abcdef")
    assert contents(path.parent) == {
        "app.log": b"f\n",
        "app.log.2026-12-25_12.3": b"d\n",
        "app.log.2026-12-25_12.4": b"e\n",
    }


def test_restarts_and_idle_hours_name_each_file_for_its_own_period(path, clock):
    log(ByTime(path, utc=True), "a")
    clock[0] += HOUR // 2
    log(ByTime(path, utc=True), "b")
    clock[0] += HOUR // 2
    handler = ByTime(path, utc=True)
    assert contents(path.parent) == {"app.log.2026-12-25_12": b"a\nb\n"}
    clock[0] += 5 * HOUR
    log(handler, "c", "d")
    clock[0] += HOUR
    log(handler, "e")
    assert contents(path.parent)["app.log.2026-12-25_18"] == b"c\nd\n"
    assert (path.parent / ".__app.lock").read_text() == str(NOON + 8 * HOUR)


def test_a_formatter_that_fails_reveals_nothing_and_tells_a_subclass(path):
    class Masking(BySize):
        errors_seen = 0

        def format(self, record):
            raise KeyError(record.msg)

        def handleError(self, record):
            self.errors_seen += 1

    assert log(Masking(path), "secret").errors_seen == 1
    audit.logger_for(BySize(path)).info("%d", "text")
    note, message = path.read_text().splitlines()
    assert (note, message.startswith("%d (unformatted")) == ("<the formatter raised KeyError>", True)


@pytest.mark.parametrize("text", [b"[1, 2]\n", b"{unfinished", b"caf\xe9\n"])
def test_any_text_is_appended_to(text, path):
    path.write_bytes(text)
    log(BySize(path, encoding="utf-8"), "é")
    assert path.read_bytes() == text.removesuffix(b"\n") + "\né\n".encode()


def test_a_record_of_several_lines_is_never_left_torn(path):
    log(BySize(path), "whole", "first line\nsecond line")
    os.truncate(path, path.stat().st_size - 4)
    log(BySize(path), "next")
    assert path.read_text() == "whole\nnext\n"


def write_rows(package, name, path, writer, numbers, options):
    handler = getattr(package, name)(path, **options)
    handler.setFormatter(JsonFormatter("%(message)s"))
    for n in numbers:
        audit.logger_for(handler).info("", extra={"writer": writer, "n": n})
        time.sleep(0.006 * ("when" in options))
    handler.close()  # a `Child` runs no exit hooks, and would end in the middle of a compression
    return handler.num_rollovers


@pytest.mark.parametrize(
    ("name", "options"),
    [
        (SIZE, {"maxBytes": 2000, "backupCount": 99}),
        (SIZE, {"maxBytes": 2000, "backupCount": 99, "use_gzip": True, "lock_file_directory": "locks"}),
        (TIME, {"when": "S", "maxBytes": 9000, "use_gzip": True, "lock_file_directory": "locks"}),
    ],
)
def test_a_rolling_upgrade(name, options, path, monkeypatch):
    monkeypatch.chdir(path.parent)
    write_rows(concurrent_log_handler, name, path, "old", range(20), {**options, "maxBytes": 300})
    writers = [Child(write_rows, PACKAGES[n % 2], name, path, n, range(200), options) for n in range(4)]
    assert sum(writer.result() for writer in writers) > 2
    counts = {"old": 20, **dict.fromkeys(range(4), 200)}
    assert sum(text.count(b"\n") for text in contents(path.parent).values()) == sum(counts.values())
    for source in path, path.parent, f"{path}*":
        audit.assert_exactly_once(loghandlers.read_rows(source), counts)
    assert loghandlers.check(path) == []


def test_either_side_rotates_for_both(path, clock):
    handlers = [getattr(package, TIME)(path, utc=True) for package in PACKAGES]
    for hour in range(4):
        for handler in handlers[:: (-1) ** hour]:
            log(handler, str(hour))
        clock[0] += HOUR
    assert [handler.num_rollovers for handler in handlers] == [1, 2]
    assert list(contents(path.parent).values()) == [b"3\n3\n", b"0\n0\n", b"1\n1\n", b"2\n2\n"]


def test_a_dated_copy_belongs_only_to_a_log_that_a_timed_handler_has_written(path):
    path.with_name("app.log.2026-12-24").write_text('{"n": 0}\n')
    audit.logger_for(loghandlers.JSONLinesHandler(path)).info("", extra={"n": 1})
    assert [row["n"] for row in loghandlers.read_rows(path)] == [1]
    concurrent_log_handler.ConcurrentTimedRotatingFileHandler(path, "D").close()
    assert [row["n"] for row in loghandlers.read_rows(path)] == [0, 1]
