"""Ten times the rows take no more memory."""

import tracemalloc

import pytest

from loghandlers import merge_rows, read_rows, remove_rows
from tests.row_logs import write_rows

OPERATIONS = {
    "read": lambda path: sum(1 for _ in read_rows(path)),
    "copy": lambda path: merge_rows(path, path.with_name("all.csv"), overwrite=True),
    "move": lambda path: merge_rows(path, path.with_name("all.csv"), move=True),
    "remove": lambda path: remove_rows(path, lambda row: row["n"] == "1"),
    "widen": lambda path: write_rows(path, [{"wider": 1}]),
}


@pytest.mark.parametrize("name", OPERATIONS)
def test_memory_is_flat(tmp_path, name):
    peaks = []
    for count in (4_000, 40_000):
        path = tmp_path / f"{count}.csv"
        path.write_text("n,text\n" + f'1,"{"x" * 500}"\n2,{"y" * 500}\n' * (count // 2))
        tracemalloc.start()
        OPERATIONS[name](path)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 1_000_000
