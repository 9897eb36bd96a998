"""Files as people save them are read, appended to and widened in their own dialect."""

import pytest

from loghandlers.errors import LogFileError
from loghandlers.formats.base import KnownTail
from loghandlers.formats.csv import CSVFormat
from loghandlers.fs.streams import Content
from loghandlers.report import Reporter
from tests.csv_files import CLEAN_ROWS, NEW_ROW, SAVED, append, read


@pytest.mark.parametrize("name", SAVED)
def test_saved_files(name):
    before, after = SAVED[name]
    assert read(before) == CLEAN_ROWS
    assert append(before, NEW_ROW) == after


@pytest.mark.parametrize("settings", [{"delimiter": "\t"}, {"encoding": "utf-16"}])
def test_the_file_wins_over_the_settings(settings):
    before, after = SAVED["crlf, utf-8"]
    assert append(before, NEW_ROW, **settings) == after


@pytest.mark.parametrize(
    ("data", "rows"),
    [
        (b"loss\n0,5\n0,25\n", [{"loss": "0,5"}, {"loss": "0,25"}]),
        (b"t;loss (a,b)\n1;2\n", [{"t": "1", "loss (a,b)": "2"}]),
        (b",loss\n0,1.5\n", [{"": "0", "loss": "1.5"}]),
        (b"Sales\nname,2023\nx,1\n", [{"name": "x", "2023": "1"}]),
        (b"Saved:,today,\na,b,c\n1,2,3\n", [{"a": "1", "b": "2", "c": "3"}]),
        (b'a,b\n5" disk,"x" y\n', [{"a": '5" disk', "b": "x y"}]),
        (b"a,b\n1\n2,3,\n", [{"a": "1", "b": ""}, {"a": "2", "b": "3"}]),
    ],
)
def test_odd_but_clear_files(data, rows):
    assert read(data) == rows


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"a,b, a\n1,2,3\n", "line 1: the column name 'a' is repeated"),
        (b"a;b,c\n1;2,5\n", "could be ',' or ';'"),
        (b'a,b\n1,"x\n2,y\n3,z\n', "never closed"),
        (b'a,"b\n1,2\n3,4\n', "never closed"),
        (b"a,b\n1,2\n3,4,5\n", "cells"),
        (b"PK\x03\x04\x14\0", "workbook"),
        (b'{"a": 1, "b": 2}\n', "JSON"),
    ],
)
def test_ambiguous_files_name_the_cause(data, cause):
    with pytest.raises(LogFileError, match=cause):
        read(data)
    with pytest.raises(LogFileError, match=cause):
        append(data, {"new": 1})


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b'a,b\n0,"\n"\n1,"x\n2,y\n3,"z\n', "line 4: a quote is not closed"),
        (b"a,b,\n1,2,\n1,2,3\n", "line 3: column 3 has a value but no name"),
        ("a,b\n1,éé\n".encode() + b"2,\xe9\n", "line 3: this is not utf-8"),
    ],
)
def test_unreadable_rows_name_their_line(data, cause):
    with pytest.raises(LogFileError, match=cause):
        read(data)


def test_padding_makes_no_rows_of_blank_lines_and_completes_short_ones():
    after = b"a,b,c\n1,NA,NA\n\n,,\n2,3,NA\nNA,NA,4\n"
    assert append(b"a,b\n1\n\n,\n2,3\n", {"c": 4}, missing="NA") == after


def test_an_inspection_reads_little_of_what_is_known_to_be_intact():
    data, lengths = b"a,b\n" + b"1,2\n" * 1_000_000, []

    def pread(length, offset):
        lengths.append(length)
        return data[offset : offset + length]

    assert CSVFormat(Reporter()).inspect(Content(len(data), pread), KnownTail(len(data) - 4)).keep == len(
        data
    )
    assert sum(lengths) < 100_000
