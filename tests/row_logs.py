"""Logs of rows for the tests of the row operations, written by the real handlers."""

import logging
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import loghandlers


@contextmanager
def row_writer(path, **options):
    """Gives a function that logs its keyword arguments as one row."""
    kind = (
        loghandlers.JSONLinesHandler if str(path).endswith((".jsonl", ".log")) else loghandlers.CSVRowHandler
    )
    handler = kind(path, **options)
    logger = logging.Logger("rows")
    logger.addHandler(handler)
    try:
        yield lambda **row: logger.info("row", extra=loghandlers.as_extra(row))
    finally:
        handler.close()


def write_rows(path, rows, **options):
    with row_writer(path, **options) as log:
        for row in rows:
            log(**row)


def numbered(numbers, **more):
    return [{"n": n, **more} for n in numbers]


def numbers_in(path):
    return [row["n"] for row in loghandlers.read_rows(path, types={"n": int})]


def visible(folder):
    return sorted(name for name in os.listdir(folder) if not name.startswith("."))


def start_python(code, *args, python=sys.executable, **options):
    """A process that can import `tests`."""
    command = [python, "-c", code, *map(str, args)]
    return subprocess.Popen(command, cwd=Path(__file__).parent.parent, **options)


@contextmanager
def held_open(path):
    """Have another program keep `path` open. Gives a function that has it append a line, once."""
    code = (
        "import sys; file = open(sys.argv[1], 'ab'); print(flush=True); file.write(sys.stdin.buffer.read())"
    )
    command = [sys.executable, "-S", "-c", code + "; file.close()", path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as program:
        program.stdout.readline()
        yield lambda line: program.communicate(f"{line}\n".encode())


def start_writer(path, name, count, **options):
    """A process that logs `count` rows of `writer` and `n`, and now and then a new column."""
    code = f"""
import time
from tests.row_logs import row_writer
with row_writer({str(path)!r}, **{options!r}) as log:
    for n in range({count}):
        log(writer={name!r}, n=n, text='a,"b"\\nc', **({{f"late{{n}}": n}} if n % 70 == 69 else {{}}))
        time.sleep(0.002)
"""
    return start_python(code)


def numbers_by_writer(rows):
    found = {}
    for row in rows:
        found.setdefault(row["writer"], []).append(int(row["n"]))
    return found


def while_running(processes):
    """Iterates until they have all ended well, and then once more."""
    while any(process.poll() is None for process in processes):
        yield
        time.sleep(0.01)
    assert [process.returncode for process in processes] == [0] * len(processes)
    yield
