"""Text stays text in a spreadsheet, whichever delimiter that splits at."""

import csv
import io

import pytest

from loghandlers import merge_rows, read_rows
from tests.csv_files import append
from tests.row_logs import write_rows

TEXTS = ["x;=1+1;y", "x,=1+1,y", "x\t@SUM(1)", "a\n=1+1\nb", 'x;"=1+1";y', "x;-2+3;y", "x;'=1", "=1;+A1"]
TEXTS += ["x;'`=1"]


@pytest.mark.parametrize("delimiter", ",;\t")
def test_no_way_to_split_a_line_gives_a_formula(tmp_path, delimiter):
    rows = [{"n": "0", "k;=1": text} for text in TEXTS]
    write_rows(tmp_path / "m.csv", rows, delimiter=delimiter)
    for name in "all.csv", "all.tsv":
        merge_rows(tmp_path / "m.csv", tmp_path / name)
    for name in "m.csv", "all.csv", "all.tsv":
        assert list(read_rows(tmp_path / name)) == rows
        for splitter in ",;\t":
            lines = csv.reader(io.StringIO((tmp_path / name).read_text()), delimiter=splitter)
            assert [cell for line in lines for cell in line if cell.startswith(tuple("=+-@"))] == []


@pytest.mark.parametrize(("text", "delimiter"), [("[1,-2,-0.5]", "\t"), ("1;-2", ","), ("a,-b,'-c'", ",")])
def test_harmless_text_is_written_as_it_is(text, delimiter):
    data = append(b"", {"a": text, "b": 1}, delimiter=delimiter)
    assert list(csv.reader(io.StringIO(data.decode()), delimiter=delimiter))[1] == [text, "1"]


@pytest.mark.parametrize("text", ["x;'=1", "['a','-b']", "first\n'- second'"])
def test_text_that_another_writer_or_release_0_1_left_unguarded_reads_whole(tmp_path, text):
    for name, delimiter in ("m.csv", ","), ("m.tsv", "\t"):
        with open(tmp_path / name, "w", newline="") as file:
            csv.writer(file, delimiter=delimiter).writerows([["n", "text"], [1, text]])
        assert list(read_rows(tmp_path / name)) == [{"n": "1", "text": text}]
