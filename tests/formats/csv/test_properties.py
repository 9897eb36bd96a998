"""Seeded random files: ours read back the same, and any other gives rows or LogFileError."""

import csv
import io
import random

import pytest

from loghandlers.errors import MAX_COLUMNS, MAX_RECORD_BYTES, LogFileError
from loghandlers.formats.csv import CSVReader, reader
from loghandlers.formats.csv.blocks import split
from loghandlers.formats.csv.formulas import unescape
from loghandlers.formats.csv.widen import pad, pad_each
from tests.csv_files import SAVED, append, as_read, random_cell, random_text, read

SEEDS = range(4)


@pytest.fixture(autouse=True)
def small_blocks(request, monkeypatch):
    """Odd seeds put a block boundary inside nearly every row."""
    if "seed" in request.fixturenames and request.getfixturevalue("seed") % 2:
        monkeypatch.setattr(reader, "BLOCK_BYTES", 3)


def random_settings(rng):
    return {
        "delimiter": rng.choice([*",,,;;\t\t| :=-.1ae%\\'§"]),
        "encoding": rng.choice(["utf-8", "utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32", "gb18030"]),
        "terminator": rng.choice(["\n", "\r\n", "\r"]),
        "missing": rng.choice(["", "", "NA", "-", "n,a"]),
        "escape_formulas": rng.random() < 0.8,
    }


def random_rows(rng):
    names = list(
        {text.casefold(): text for text in [random_text(rng) for _ in range(rng.randint(1, 4))]}.values()
    )
    return [
        {name: random_cell(rng) for name in rng.sample(names, rng.randint(1, len(names)))}
        for _ in range(rng.randint(1, 6))
    ]


@pytest.mark.parametrize("seed", SEEDS)
def test_what_we_write_reads_back_the_same_here_and_in_the_standard_library(seed):
    rng = random.Random(seed)
    for _ in range(150):
        settings, rows, data = random_settings(rng), random_rows(rng), b""
        for row in rows:
            data = append(data, row, **settings)
        names = list({name: None for row in rows for name in row})
        table = [[as_read(row.get(name), settings["missing"]) for name in names] for row in rows]
        assert read(data, **settings) == [dict(zip(names, cells, strict=True)) for cells in table], settings

        text = io.StringIO(data.decode(settings["encoding"]), newline="")
        theirs = list(csv.reader(text, delimiter=settings["delimiter"], strict=True))
        if settings["escape_formulas"]:
            theirs = [[unescape(cell, settings["delimiter"]) for cell in cells] for cells in theirs]
        assert theirs == [names, *table]


@pytest.mark.parametrize("seed", SEEDS)
def test_blocks_of_rows_go_into_any_other_file_with_their_text_unchanged(seed):
    rng = random.Random(seed)
    for _ in range(100):
        ours = random_settings(rng) | {"escape_formulas": True, "missing": ""}
        theirs = rng.choice([ours, random_settings(rng) | {"escape_formulas": True}])
        rows = random_rows(rng)
        source, target = append(b"", *rows, **theirs), append(b"", rows[0], **ours)
        merged = append(target, *CSVReader(io.BytesIO(source), **theirs).blocks(), **ours)
        assert read(merged, **ours)[1:] == read(source, **theirs), (ours, theirs)


@pytest.mark.parametrize("seed", SEEDS)
def test_any_bytes_give_rows_or_an_error_and_appending_harms_no_row(seed):
    rng = random.Random(seed)
    samples = [before for before, _ in SAVED.values()]
    for _ in range(500):
        data = bytearray(rng.choice(samples))
        for _ in range(rng.randint(1, 4)):
            at = rng.randrange(len(data) + 1)
            noise = rng.choice([random_text(rng).encode(), rng.randbytes(rng.randint(0, 3))])
            data[at : at + rng.choice([0, 0, 1, 9])] = noise
        try:
            before = read(bytes(data))
            after = read(append(bytes(data), {"new": 1}))
        except LogFileError:
            continue
        assert after[:-1] == [row | {"new": ""} for row in before], bytes(data)
        assert after[-1]["new"] == "1", bytes(data)


def test_fast_padding_agrees_with_padding_row_by_row():
    rng = random.Random(1)
    for _ in range(3000):
        end, width, missing = rng.choice(["\n", "\r\n"]), rng.randint(1, 3), rng.choice(["", "NA", '"a,b"'])
        cells = ["", "", " ", "x", '"a\n,b"', '""', '5"', "\n", "\rx"]
        text = "".join(",".join(rng.choices(cells, k=width)) + end for _ in range(3))
        block, _ = split(text, ",")
        fast = pad(block, ",", width, missing, 2)
        assert fast == pad_each(block, ",", width, missing, 2)


def test_a_cell_may_be_far_longer_than_the_standard_library_allows():
    row = {"a": 'x"\n' * (MAX_RECORD_BYTES // 5), "b": "1"}
    assert read(append(b"", row)) == [row]


@pytest.mark.parametrize(
    ("start", "filler", "cause"),
    [(b"", b"x", "16 MiB"), (b"a,b\n1,2\n", b"x", "16 MiB"), (b'a,b\n1,2\n3,"', b"4,5\n", "16 MiB")],
)
def test_an_endless_record_is_an_error_before_much_is_read(start, filler, cause):
    stream = io.BytesIO(start + filler * (3 * MAX_RECORD_BYTES // len(filler)))
    with pytest.raises(LogFileError, match=cause):
        list(CSVReader(stream))
    assert stream.tell() < MAX_RECORD_BYTES + 4 * reader.BLOCK_BYTES


def test_too_many_columns_are_an_error():
    with pytest.raises(LogFileError, match="16,384 columns"):
        read(",".join(f"c{n}" for n in range(MAX_COLUMNS + 1)).encode() + b"\n")
