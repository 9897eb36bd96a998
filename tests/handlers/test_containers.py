"""A stream in the place of a file, and a file that is mounted alone."""

import gzip
import io
import json
import os
import pty
import shlex
import signal
import socket
import subprocess
import sys
import threading
import time
import tty

import pytest

from loghandlers import JSONLinesHandler
from loghandlers.store.paths import LogPaths
from tests import audit
from tests.children import ROOT, Child, before_next_call, in_child, run_program


def connected(kind):
    """The descriptors to read from and to write to."""
    if kind == "socket":
        return [end.detach() for end in socket.socketpair()]
    reading, writing = pty.openpty() if kind == "terminal" else os.pipe()
    if kind == "terminal":
        tty.setraw(writing)
    os.set_blocking(writing, kind != "non-blocking pipe")
    return reading, writing


def write_rows(handlers, name):
    def work(number):
        for n in range(20):
            row = {"writer": f"{name}.{number}", "n": n, "text": "é" * 15_000 * (n % 2)}
            audit.logger_for(handlers[number]).info("", extra=row)

    threads = [threading.Thread(target=work, args=[number]) for number in range(2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


@pytest.mark.parametrize("kind", ["pipe", "non-blocking pipe", "socket", "terminal"])
def test_long_lines_of_many_processes_stay_whole(kind, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    reading, writing = connected(kind)
    with open(reading, "rb") as lines, open(writing, "w") as stream:
        handlers = [JSONLinesHandler(stream=stream) for _ in range(2)]
        writers = [Child(write_rows, handlers, name) for name in range(4)]
        rows = [audit.strict_json(lines.readline()) for _ in range(160)]
        for writer in writers:
            writer.result()
    audit.assert_exactly_once(rows, {f"{name}.{number}": 20 for name in range(4) for number in range(2)})
    assert os.listdir() == []


def test_stdout_from_dictconfig_keeps_its_order_with_print_and_reaches_children(tmp_path):
    program = """
        import logging.config, multiprocessing

        def child():
            logging.info("child")

        if __name__ == "__main__":
            out = {"class": "loghandlers.JSONLinesHandler", "stream": "ext://sys.stdout", "exclude": "a"}
            root = {"level": "INFO", "handlers": ["out"]}
            logging.config.dictConfig({"version": 1, "handlers": {"out": out}, "root": root})
            print('{"message": "printed"}')
            logging.info("parent", extra={"a": "secret"})
            for method in "spawn", "fork":
                process = multiprocessing.get_context(method).Process(target=child)
                process.start()
                process.join()
    """
    done = run_program(tmp_path, program)
    messages = [json.loads(line)["message"] for line in done.stdout.splitlines()]
    assert (messages, done.stderr) == (["printed", "parent", "child", "child"], "")
    assert "secret" not in done.stdout


def test_a_signal_handlers_line_follows_the_interrupted_one(tmp_path):
    def work():
        with open(tmp_path / "out", "w") as stream:
            log = audit.logger_for(JSONLinesHandler(stream=stream))
            signal.signal(signal.SIGUSR1, lambda *_: log.info("signal"))
            before_next_call(os, "write", lambda: signal.raise_signal(signal.SIGUSR1))
            log.info("first")

    in_child(work)
    assert [row["message"] for row in audit.json_rows(tmp_path / "out")] == ["first", "signal"]


def test_an_interrupt_in_a_long_line_spoils_no_other():
    reading, writing = os.pipe()
    with open(reading, "rb") as lines, open(writing, "w") as stream:
        log = audit.logger_for(JSONLinesHandler(stream=stream))

        def work():
            signal.signal(signal.SIGUSR1, signal.default_int_handler)
            with pytest.raises(KeyboardInterrupt):
                log.info("x" * 1_000_000)
            log.info("next")

        writer = Child(work)
        lines.peek()
        os.kill(writer.pid, signal.SIGUSR1)
        time.sleep(0.05)
        assert len(lines.readline()) < 1_000_000
        assert json.loads(lines.readline())["message"] == "next"
        writer.result()


def test_streams_without_a_descriptor_of_their_own(tmp_path):
    with gzip.open(tmp_path / "log.gz", "wt", encoding="utf-8") as packed:
        text, data = io.StringIO(), io.BytesIO()
        audit.logger_for(*(JSONLinesHandler(stream=stream) for stream in (text, data, packed))).info("é")
    assert text.getvalue() == data.getvalue().decode() == audit.text_of(tmp_path / "log.gz")
    assert json.loads(text.getvalue())["message"] == "é"


def test_a_reader_that_has_left_and_a_closed_stream_are_counted_and_said(tmp_path, capsys):
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "w") as stream:
        log = audit.logger_for(handler := JSONLinesHandler(stream=stream))
        log.info("no reader")
    with open(tmp_path / "a", "w"), open(tmp_path / "b", "w"):  # one of them gets the same descriptor
        log.info("closed")
    assert (handler.stats.dropped, [file.stat().st_size for file in tmp_path.iterdir()]) == (2, [0, 0])
    assert "Broken pipe" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"stream": "sys.stdout"}, "stream must be an open file, such as"),
        ({"stream": io.StringIO(), "filename": "a"}, "filename is for a file"),
        ({"stream": io.StringIO(), "maxBytes": 5}, "maxBytes is for a file"),
        ({}, "filename must be a path"),
    ],
)
def test_wrong_options(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        JSONLinesHandler(**options)


def test_dev_stdout_shares_no_spill_with_a_program_on_another_pipe():
    def folder():
        os.dup2(os.pipe()[1], 1)
        return LogPaths("/dev/stdout").folder.path

    assert in_child(folder) != in_child(folder)


MOUNTED = """
import logging, loghandlers
logging.basicConfig(handlers=[loghandlers.CSVRowHandler("m.csv", {options})], level="INFO")
for row in {{"n": 0, "a": 1}}, {{"n": 1, "new": 2}}, {{"only": 3}}, {{"n": 2, "a": 4}}:
    logging.log(logging.ERROR if row.get("n") == 0 else logging.INFO, row)  # an error ends a batch
"""


@pytest.mark.parametrize("options", ["", "flush_interval=60", "maxBytes=9"])
def test_a_csv_file_that_is_mounted_alone(options, tmp_path):
    def unshared(command):
        command = ["env", "unshare", "--mount", "sh", "-c", command]
        environment = {**os.environ, "PYTHONPATH": str(ROOT)}
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)

    for name in "host.csv", "m.csv":
        (tmp_path / name).touch()
    if unshared("mount --bind host.csv m.csv").returncode:
        pytest.skip("a bind mount needs root on Linux")
    program = shlex.join([sys.executable, "-c", MOUNTED.format(options=options)])
    done = unshared(f"mount --bind host.csv m.csv && {program}")
    assert (tmp_path / "host.csv").read_text() == "n,a\n0,1\n1,\n2,4\n"
    assert done.stderr.count("Remedy: mount its folder") == 1 + ("maxBytes" in options)
    saved = list(map(json.loads, (tmp_path / ".m.csv.wide.jsonl").read_text().splitlines()))
    assert saved == [{"n": 1, "new": 2}, {"only": 3, "_loghandlers_no_row": True}]
