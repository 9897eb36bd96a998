"""A handler keeps every byte of a file that is not its kind of log, and every whole line of one that is."""

import gzip
import io
import json
import logging
import pickle
import random
import tarfile
import zipfile

import pytest

from loghandlers import CSVRowHandler, JSONLinesHandler, read_rows, remove_rows
from tests.audit import logger_for
from tests.row_logs import numbered, numbers_in, write_rows

DATA = {"lr": 0.1, "layers": [1, 2], "name": "a"}


def zipped():
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr(zipfile.ZipInfo("data.pkl"), b"weights\n{")
    return buffer.getvalue()


OTHER_FILES = {
    "zip": zipped(),
    "gzip": gzip.compress(b'{"a": 1}\n', mtime=0),
    "pickle": pickle.dumps(DATA),
    "tar": tarfile.TarInfo("weights").tobuf(),
    "safetensors": (16).to_bytes(8, "little") + b'{"w":{"a":"F32"}}\n\x80?',
    "random": random.Random(1).randbytes(5000),
    "pretty": json.dumps(DATA, indent=2).encode(),
    "pretty, with a line end": json.dumps(DATA, indent=2).encode() + b"\n",
    "pretty, in UTF-16": json.dumps(DATA, indent=2).encode("utf-16"),
    "pretty and long": json.dumps(dict.fromkeys(map(str, range(9999)), "text"), indent=0).encode(),
    "array": json.dumps([DATA] * 2).encode(),
    "long array": json.dumps([DATA] * 9999).encode(),
    "array of numbers": json.dumps([1, 2], indent=2).encode(),
    "unclosed trace": b'[\n{"ph": "i"},\n',
}
TEXTS = {
    "yaml": b"lr: 0.1\nname: a",
    "log": b"2026-01-01 12:00:00,123 INFO started\nTraceback",
    "script": b"import os\nprint(1)\n",
}


@pytest.mark.parametrize(
    ("name", "kind"),
    [("m.jsonl", kind) for kind in OTHER_FILES] + [("m.csv", kind) for kind in OTHER_FILES | TEXTS],
)
def test_another_kind_of_file_keeps_every_byte_and_records_wait(tmp_path, capsys, name, kind):
    path, data = tmp_path / name, (OTHER_FILES | TEXTS)[kind]
    path.write_bytes(data)
    write_rows(path, numbered([1, 2]))
    assert path.read_bytes() == data
    assert len([line for line in capsys.readouterr().err.splitlines() if "left in" not in line]) == 1
    path.unlink()
    write_rows(path, numbered([3]))
    assert numbers_in(path) == [1, 2, 3]


@pytest.mark.parametrize(
    "old",
    [
        *TEXTS.values(),
        b"[2026-01-01 12:00] INFO started\n",
        b"2026-01-01 12:00:00,123 INFO started\n2026-01-01 12:00:01,5 INFO done\n",
        b"Hello, world\nstarted, at last\n",
        b"[1] started\n[2] \x1b[32mdone\x1b[0m\x07\n",
        b"\0" * 99 + b"started\n",
        b'{\n  "a": 1\n}\n{\n  "a": 2\n}\n',
        b'{"a": 1}\r{"a": 2}\r',
        b'{"a": 1}\r{"a": 2}',
        b'{"a": 1}\n{"a": 2}\r{"a": 3}\r',
        b'{"a": 1}\r\r\n',
        b'{"a": 1}{"a": 2}',
        b'{"a": 1} # the last',
        b"{'a': 1}",
    ],
)
@pytest.mark.parametrize("options", [{}, {"newline": "\r"}])
def test_old_lines_stay(tmp_path, capsys, old, options):
    path = tmp_path / "app.log"
    path.write_bytes(old)
    write_rows(path, numbered([1]), **options)
    assert path.read_bytes().startswith(old)
    assert json.loads(path.read_bytes().splitlines()[-1])["n"] == 1
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("tail", ["", '{"n": 3'])
def test_json_lines_that_end_in_cr_are_read_appended_to_and_pruned(tmp_path, encoding, tail):
    path = tmp_path / "m.jsonl"
    path.write_bytes(('{"n": 1}\r{"n": 2}\r' + tail).encode(encoding))
    assert numbers_in(path) == [1, 2]
    write_rows(path, numbered([4]))
    assert numbers_in(path) == [1, 2, 4]
    assert remove_rows(path, lambda row: row["n"] == 2) == 1
    assert path.read_bytes().startswith('{"n": 1}\r{"time"'.encode(encoding))
    assert path.read_text(encoding).count("\n") == path.read_bytes().count(b"\r") == 2


def test_one_indented_record_is_no_other_file_to_the_formatter_that_wrote_it(tmp_path):
    path = tmp_path / "app.log"
    path.write_text('{\n  "text": "a"\n}\n')
    handler = JSONLinesHandler(path)
    handler.setFormatter(logging.Formatter('{\n  "text": "%(message)s"\n}'))
    logger_for(handler).info("b")
    assert path.read_text() == '{\n  "text": "a"\n}\n{\n  "text": "b"\n}\n'


def test_a_skipped_last_line_is_reported(tmp_path, capsys):
    (tmp_path / "m.jsonl").write_text('{"n": 1}\n{"n": 2')
    assert list(read_rows(tmp_path)) == [{"n": 1}]
    assert """'{"n": 2'""" in capsys.readouterr().err


@pytest.mark.parametrize(
    "table", ["step,loss\n1,0.5", "step;val loss\n1;0,5\n", "a\tb\nx\ty\n", "a,b\n", "loss\n0.5\n", None]
)
def test_json_lines_are_not_appended_to_a_table(tmp_path, capsys, table):
    path = tmp_path / "m.log"
    if table is None:
        logger_for(handler := CSVRowHandler(path)).info("", extra={"text": "a"})
        handler.close()
        path.with_name(".m.log.note").unlink()
    else:
        path.write_text(table)
    before = path.read_bytes()
    write_rows(path, numbered([1]))
    assert path.read_bytes() == before
    assert "this is a CSV table, not JSON lines" in capsys.readouterr().err
    path.unlink()
    write_rows(path, numbered([2]))
    assert numbers_in(path) == [1, 2]
