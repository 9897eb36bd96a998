"""Writers of large records are killed at random moments, and replaced."""

import mmap
import random
import time

import pytest

from tests import audit
from tests.audit import KINDS
from tests.children import Child, wait_until
from tests.faults.logs import LOCKS, Writer, litter

KILLS = 100
AT_ONCE = 3
MOST_EACH = 3  # bounds the size of the log, however slow the killer is
LARGE = 'é "a",{"b": 1}\n'.ljust(1000, "x") * 200


def write(kind, folder, lock, name, returned):
    writer = Writer(kind, folder, name, lock=lock, maxBytes=2_000_000)
    returned[name] = 1
    while writer.count < MOST_EACH:
        writer.log(text=LARGE, **({f"column{name}": 1} if name % 20 == 19 else {}))
        returned[name] = 1 + writer.count
    time.sleep(600)


@pytest.mark.slow
@pytest.mark.parametrize("lock", LOCKS)
@pytest.mark.parametrize("kind", KINDS)
def test_no_returned_record_is_lost_doubled_or_torn(kind, lock, tmp_path):
    chance = random.Random(f"{kind} {lock}")
    returned = mmap.mmap(-1, KILLS)  # for each writer: 1 once it has started, and 1 for each returned call
    running, interrupted = {}, 0
    try:
        for name in range(KILLS + AT_ONCE):
            if len(running) == AT_ONCE or name >= KILLS:
                victim = chance.choice([*running] + [max(running)] * 3)
                enough = chance.choice([1, 1, 2])
                wait_until(lambda victim=victim, enough=enough: returned[victim] >= enough)
                time.sleep(chance.uniform(0, 0.002))
                running.pop(victim).kill()
                interrupted += returned[victim] <= MOST_EACH
            if name < KILLS:
                running[name] = Child(write, kind, tmp_path, lock, name, returned)
    finally:
        for child in running.values():
            child.kill()
    Writer(kind, tmp_path, "last", lock=lock).log(text=LARGE).close()

    assert interrupted, "every writer had finished before it was killed"
    rows = audit.all_rows(kind, tmp_path)
    assert all(row["text"] == LARGE for row in rows)
    found = audit.numbers_by_writer(rows)
    assert found.pop("last") == [0]
    for name in range(KILLS):
        sure = returned[name] - 1
        assert found.pop(str(name), []) in (list(range(sure)), list(range(sure + 1)))
    assert not found
    assert litter(kind, tmp_path) == []
