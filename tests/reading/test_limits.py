"""Input past a limit is refused with its cause, before much of it is in memory."""

import io
import tracemalloc

import pytest

from loghandlers import LogFileError, merge_rows
from loghandlers.formats.csv import CSVReader
from loghandlers.formats.options import ReadOptions
from loghandlers.reading.columns import read_cells
from loghandlers.reading.tables import table_snapshots


def write_new_keys(path, count):
    path.write_text("".join(f'{{"k{n}":{n}}}\n' for n in range(count)))


def cells_in(path):
    return read_cells(table_snapshots(path), ReadOptions(), {})


@pytest.mark.parametrize("start", [b"", b"Title\n\n", b"a,b\n1,2\n"])
def test_a_line_of_very_many_cells(start):
    stream = io.BytesIO(start + b'"name",' * 1_500_000 + b"\n")
    with pytest.raises(LogFileError, match="over 16,384 c"):
        list(CSVReader(stream))
    assert stream.tell() < 1 << 20


@pytest.mark.slow
def test_json_lines_with_more_keys_than_a_table_has_columns(tmp_path):
    write_new_keys(tmp_path / "m.jsonl", 17_000)
    tracemalloc.start()
    try:
        for move in False, True:
            with pytest.raises(LogFileError, match="over 16,384 different keys"):
                merge_rows(tmp_path / "m.jsonl", tmp_path / "all.csv", move=move)
        with pytest.raises(LogFileError, match="over 16,384 different keys"):
            sum(cells.columns()[0] for cells in cells_in(tmp_path / "m.jsonl"))
        assert tracemalloc.get_traced_memory()[1] < 50 << 20
    finally:
        tracemalloc.stop()


def test_sparse_rows_below_the_limit_all_arrive(tmp_path):
    write_new_keys(tmp_path / "m.jsonl", 1100)
    parts = [cells.columns()[1] for cells in cells_in(tmp_path / "m.jsonl")]
    assert [cell for part in parts for column in part.values() for cell in column if cell != ""] == [
        *range(1100)
    ]
