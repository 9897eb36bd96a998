import io
import json
import math
import random

import pytest

from loghandlers.errors import MAX_RECORD_BYTES, LogFileError
from loghandlers.formats.jsonl_reader import JSONLinesReader

ROWS = [{"step": 1, "note": "café\u2028"}, {"step": 2**70, "tags": [{"a": None}]}]
TEXT = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)


def read(data, **options):
    return list(JSONLinesReader(io.BytesIO(data), **options))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("text", [TEXT, TEXT.replace("\n", "\r\n"), TEXT.replace("\n", "\n \n"), TEXT[:-1]])
def test_saved_files_read_like_clean_ones(text, encoding):
    assert read(text.encode(encoding)) == ROWS


def test_what_other_writers_leave_is_read():
    (row,) = read(b'{"loss": NaN, "name": "\\udc80", "note": "caf\xc3\xa9"}\n')
    assert math.isnan(row.pop("loss"))
    assert row == {"name": "\udc80", "note": "café"}


def test_a_torn_tail_is_skipped():
    data = TEXT.encode()
    for size in range(len(data)):
        assert read(data[:size]) == ROWS[: data[: size + 1].count(b"\n")]
        assert read(data[:size], cut=True) == ROWS[: data[:size].count(b"\n")]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"Traceback (most recent call last):\n", "not one JSON object"),
        (b"plain text", "not one JSON object"),
        (b'{"a": 1}\r{"a": 2}\r', "bare CR"),
        (b"[1, 2]\n", "not an object"),
        (b'{"a":' + b"[" * 70 + b"]" * 70 + b"}\n", "deeper than 64"),
        (b'{"a":' + b"[" * 100_000 + b"\n", "deeper than 64"),
        (b'{"a":"' + b"x" * MAX_RECORD_BYTES, "16 MiB"),
    ],
    ids=lambda value: str(value[:12]),
)
def test_an_unreadable_line_is_named(line, cause):
    with pytest.raises(LogFileError, match=f"line 3: .*{cause}"):
        read(TEXT.encode() + line)


def test_any_bytes_give_objects_or_an_error():
    rng = random.Random(1)
    for _ in range(2000):
        data = bytearray(TEXT.encode(rng.choice(["utf-8", "utf-16", "utf-32"])))
        at = rng.randrange(len(data))
        data[at : at + rng.randint(0, 3)] = rng.randbytes(rng.randint(0, 3))
        try:
            rows = read(bytes(data))
        except LogFileError:
            continue
        assert all(isinstance(row, dict) for row in rows)
