"""A run of new columns on a large file costs a few rewrites, not one each."""

import os
import time

import pytest

from loghandlers.store import widening
from tests import audit
from tests.faults.logs import Writer, ids, litter, shown, stored


@pytest.fixture
def rewrites(monkeypatch):
    """Any file counts as large, and a rewrite takes 100 s by a clock that tests can move too."""
    done, clock = [], [0.0]
    replace, monotonic = os.replace, time.monotonic

    def slow_replace(source, target):
        replace(source, target)
        if target.endswith(".csv"):
            done.append(target)
            clock[0] += 100

    monkeypatch.setattr(widening, "_COSTLY_BYTES", 0)
    monkeypatch.setattr(os, "replace", slow_replace)
    monkeypatch.setattr(time, "monotonic", lambda: monotonic() + clock[0])
    return done, clock


@pytest.mark.parametrize("ending", ["close", "later row", "another writer"])
def test_100_new_columns_wait_in_the_spill_and_go_in_together(ending, rewrites, tmp_path, capsys):
    done, clock = rewrites
    log = Writer("csv", tmp_path, "a").log()
    for column in range(100):
        log.log(**{f"c{column}": column})
    assert (len(done), log.stats.spilled, log.stats.pending) == (1, 99, 0)
    assert shown("csv", tmp_path) == ids("a", 101)
    last = []
    if ending == "close":
        log.close()
    elif ending == "later row":
        clock[0] += 1000
        log.log()
        last = ["a101"]
    else:
        Writer("csv", tmp_path, "b").log().close()
        last = ["b0"]
    assert stored("csv", tmp_path) == ids("a", 101) + last
    rows = audit.all_rows("csv", tmp_path)
    assert [rows[1 + column][f"c{column}"] for column in range(100)] == [str(n) for n in range(100)]
    log.close()
    assert len(done) == 2
    assert litter("csv", tmp_path) == []
    assert capsys.readouterr().err == ""
