import datetime as dt
import itertools
import os
import re
import time
from logging.handlers import TimedRotatingFileHandler

import pytest

from loghandlers import CSVRowHandler, JSONLinesHandler
from loghandlers.store.policy import WHENS, by_time
from tests import audit

NAMED_FILES = ("csv", "jsonl", "trace")
HOUR = 3600


def at(text):
    return dt.datetime.fromisoformat(text).timestamp()


@pytest.fixture
def clock(monkeypatch):
    """Set `clock[0]` to set the time, in a zone with daylight saving."""
    if not hasattr(time, "tzset"):
        pytest.skip("Windows cannot change a process's time zone")
    now = [at("2026-03-07T12:00:00Z")]
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: now[0])
        patch.setenv("TZ", "EST5EDT,M3.2.0,M11.1.0")
        time.tzset()
        yield now
    time.tzset()


def write(handler, numbers):
    for n in numbers:
        audit.logger_for(handler).info("row", extra={"writer": 0, "n": n})


def numbers_by_file(kind, folder):
    return [[int(row["n"]) for row in audit.rows_in(kind, file)] for file in audit.data_files(kind, folder)]


@pytest.mark.parametrize("kind", audit.KINDS)
@pytest.mark.parametrize("options", [{}, {"use_gzip": True}, {"flush_interval": 60}])
def test_no_file_passes_max_bytes_and_all_are_kept(kind, options, tmp_path):
    handler = audit.make_handler(kind, tmp_path, maxBytes=900, **options)
    write(handler, range(400))
    handler.close()
    files = audit.data_files(kind, tmp_path)
    assert all(750 < len(audit.text_of(file).encode()) <= 900 for file in files[:-1])
    assert {file.suffix == ".gz" for file in files[:-1]} == {"use_gzip" in options}
    is_open = kind != "timeline"  # closing a timeline rotates it
    audit.assert_exactly_once(audit.all_rows(kind, tmp_path), {0: 400})
    assert (handler.stats.written, handler.stats.rotations) == (400, len(files) - is_open)


@pytest.mark.parametrize("kind", audit.KINDS)
def test_a_record_larger_than_max_bytes_gets_a_file_of_its_own(kind, tmp_path):
    write(audit.make_handler(kind, tmp_path, maxBytes=1), range(3))
    assert numbers_by_file(kind, tmp_path) == [[0], [1], [2]]


def test_a_closed_file_keeps_its_extension_and_its_successor_the_columns(tmp_path, clock):
    log = audit.logger_for(CSVRowHandler(tmp_path / "m.csv", maxBytes=10))
    log.info("", extra={"a": 1, "b": 2})
    log.info("", extra={"b": 3, "c": 4})  # padding the first row would pass the size
    assert (tmp_path / "m.20260307T120000Z-000001.csv").read_text() == "a,b\n1,2\n"
    assert (tmp_path / "m.csv").read_text() == "a,b,c\n,3,4\n"


def test_retention_touches_only_its_own_backups(tmp_path):
    others = [
        "log.old.csv",
        "log.1.20200101T000000Z-000001.csv",
        "log.20200101T000000Z-000001.tsv",
        "log.csv.bak",
    ]
    for name in others:
        (tmp_path / name).touch()
    handler = audit.make_handler("csv", tmp_path, maxBytes=1, backupCount=2, use_gzip=True)
    write(handler, range(6))
    handler.close()
    assert all((tmp_path / name).exists() for name in others)
    (tmp_path / others[2]).unlink()
    assert numbers_by_file("csv", tmp_path) == [[3], [4], [5]]


@pytest.mark.parametrize(("use_gzip", "ending"), [(False, ""), (True, ".gz")])
def test_json_lines_with_a_size_and_a_count_make_numbered_backups(use_gzip, ending, tmp_path):
    handler = JSONLinesHandler(tmp_path / "app.log", maxBytes=1, backupCount=2, use_gzip=use_gzip)
    write(handler, range(5))
    handler.close()
    found = {path.name: audit.json_rows(path)[0]["n"] for path in tmp_path.glob("app*")}
    assert found == {"app.log": 4, f"app.log.1{ending}": 3, f"app.log.2{ending}": 2}


@pytest.mark.parametrize("kind", NAMED_FILES)
def test_no_name_is_reused_across_daylight_saving_or_a_clock_that_steps_back(kind, tmp_path, clock):
    spring, autumn = at("2026-03-08T05:00:00Z"), at("2026-11-01T04:00:00Z")
    times = [spring + HOUR * n for n in range(4)] + [autumn + HOUR * n for n in (0, 1, 2, 3, 1, 2, 3, 4)]
    handler = audit.make_handler(kind, tmp_path, when="H", maxBytes=1)
    for n, clock[0] in enumerate(times):
        write(handler, [n])
    assert numbers_by_file(kind, tmp_path) == [[n] for n in range(len(times))]


@pytest.mark.parametrize("kind", NAMED_FILES)
@pytest.mark.parametrize("when", ["D", "midnight"])
def test_a_restart_days_later_rotates_once(kind, when, tmp_path, clock):
    write(audit.make_handler(kind, tmp_path, when=when), [0])
    clock[0] += 72 * HOUR
    for n in 1, 2, 3:
        write(audit.make_handler(kind, tmp_path, when=when), [n])
    assert numbers_by_file(kind, tmp_path) == [[0], [1, 2, 3]]


def test_short_lived_writers_agree_on_the_hour(tmp_path, clock):
    for n in range(6):
        write(audit.make_handler("csv", tmp_path, when="h"), [n])
        clock[0] += 25 * 60
    assert numbers_by_file("csv", tmp_path) == [[0, 1, 2], [3, 4, 5]]


@pytest.mark.parametrize(
    ("options", "boundary"),
    [
        ({"when": "S", "interval": 90}, "2026-03-07T12:01:30Z"),
        ({"when": "midnight"}, "2026-03-08T05:00:00Z"),
        ({"when": "midnight", "utc": True}, "2026-03-08T00:00:00Z"),
        ({"when": "midnight", "interval": 2}, "2026-03-09T04:00:00Z"),  # the second day has 23 hours
        ({"when": "midnight", "atTime": "08:30"}, "2026-03-07T13:30:00Z"),
        ({"when": "W0", "atTime": dt.time(6)}, "2026-03-09T10:00:00Z"),
        ({"when": "W5", "utc": True}, "2026-03-08T00:00:00Z"),  # the end of that Saturday
        ({"when": "W0"}, "2026-03-10T04:00:00Z"),
    ],
)
def test_the_moment_of_a_timed_rotation(options, boundary, tmp_path, clock):
    handler = audit.make_handler("csv", tmp_path, **options)
    for n, now in enumerate([time.time(), at(boundary) - 1, at(boundary)]):
        clock[0] = now
        write(handler, [n])
    assert numbers_by_file("csv", tmp_path) == [[0, 1], [2]]


@pytest.mark.parametrize("when", WHENS)
def test_every_when_agrees_with_the_standard_library(when, tmp_path, clock):
    """In weeks without a change of daylight saving, which its versions treat differently."""
    for utc, at_time in itertools.product((False, True), (None, dt.time(0), dt.time(14, 30))):
        theirs = TimedRotatingFileHandler(tmp_path / "log", when, delay=True, utc=utc, atTime=at_time)
        ours = by_time(when, 1, utc, at_time)
        for start in at("2026-01-05T00:07:00Z"), at("2026-07-06T00:07:00Z"):
            for opened in range(int(start), int(start) + 8 * 24 * HOUR, 5 * HOUR):
                moment = theirs.computeRollover(opened)
                assert [ours.is_due(0, opened, now, 0, 0) for now in (moment - 1, moment)] == [False, True]


def test_a_file_with_no_bookkeeping_is_as_old_as_its_last_change(tmp_path):
    (tmp_path / "log.csv").write_text("writer,n\n0,0\n")
    os.utime(tmp_path / "log.csv", (0, at("2020-01-02T03:04:05Z")))
    write(audit.make_handler("csv", tmp_path, when="D"), [1])
    assert audit.csv_rows(tmp_path / "log.20200102T030405Z-000001.csv") == [{"writer": "0", "n": "0"}]


@pytest.mark.skipif(os.name == "nt", reason="Windows cannot delete an open lock file")
@pytest.mark.parametrize("kind", audit.KINDS)
def test_numbering_goes_on_after_the_bookkeeping_is_lost(kind, tmp_path):
    write(audit.make_handler(kind, tmp_path, maxBytes=1), range(3))
    for hidden in filter(os.path.isfile, tmp_path.rglob(".*")):
        hidden.unlink()
    write(audit.make_handler(kind, tmp_path, maxBytes=1), range(3, 6))
    assert numbers_by_file(kind, tmp_path) == [[n] for n in range(6)]
    assert re.search(r"[-_]0+5[._]", audit.data_files(kind, tmp_path)[-2].name)
