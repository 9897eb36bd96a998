"""Writers that never wait spill and fold all the time, while a reader looks on without a lock."""

import mmap
import time

import pytest

from tests import audit
from tests.audit import KINDS
from tests.children import Child
from tests.faults.logs import LOCKS, Writer, litter, rows_shown

ROWS = 250
CASES = [(kind, LOCKS[index % 2], {}) for index, kind in enumerate(KINDS)]
CASES += [("csv", "soft", {"use_gzip": True}), ("jsonl", "flock", {"backupCount": 999, "use_gzip": True})]


def write(kind, folder, name, returned, options):
    log = Writer(kind, folder, name, lock_timeout=0, maxBytes=5000, **options)
    while log.count < ROWS:
        returned[name] = log.log(**{f"c{name}{log.count // 50}": 1}).count
        time.sleep(0.0002)
    return log.stats.pending + log.stats.dropped


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "lock", "options"), CASES, ids=str)
def test_a_reader_finds_each_returned_record_once_and_in_order(kind, lock, options, tmp_path):
    options, returned = {"lock": lock, **options}, mmap.mmap(-1, 3)
    Writer(kind, tmp_path, "first", maxBytes=5000, **options).log().close()
    children = [Child(write, kind, tmp_path, name, returned, options) for name in range(3)]
    try:
        deadline = time.monotonic() + 90
        while min(sure := returned[:]) < ROWS and time.monotonic() < deadline:
            found = audit.numbers_by_writer(rows_shown(kind, tmp_path))
            for name, count in enumerate(sure):
                numbers = found.get(str(name), [])
                assert numbers == list(range(max(count, len(numbers))))
    finally:
        assert [child.result() for child in children] == [0, 0, 0]
    Writer(kind, tmp_path, "last", maxBytes=5000, **options).log().close()
    counts = {"first": 1, **dict.fromkeys(range(3), ROWS), "last": 1}
    audit.assert_exactly_once(audit.all_rows(kind, tmp_path), counts)
    assert litter(kind, tmp_path) == []
