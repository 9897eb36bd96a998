import fcntl
import os
import socket
import subprocess
import sys

import pytest

from loghandlers import LogFileError, check
from loghandlers.cli.main import main
from loghandlers.store.paths import LogPaths
from tests import audit
from tests.faults.logs import Writer
from tests.handlers.forks import in_forks


def write(kind, folder, numbers, **options):
    """As a process that ends with no clean-up."""

    def work(_):
        log = audit.logger_for(audit.make_handler(kind, folder, **options))
        for n in numbers:
            log.info("row", extra={"writer": 0, "n": n, "loss": 0.1234})

    in_forks(work, 1)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_found_and_mended(folder, kinds):
    before = contents(folder)
    assert {finding.kind for finding in check(folder)} - {"unpublished timeline"} == kinds
    assert contents(folder) == before
    assert check(folder, repair=True)
    assert check(folder) == []


@pytest.mark.parametrize("kind", ["csv", "jsonl", "trace"])
@pytest.mark.parametrize("lock", ["flock", "soft"])
def test_a_sound_log_has_no_findings(kind, lock, tmp_path):
    write(kind, tmp_path, range(40), maxBytes=500, use_gzip=True, lock=lock)
    Writer(kind, tmp_path, "last", maxBytes=500, use_gzip=True, lock=lock).log().close()
    assert check(tmp_path) == []


@pytest.mark.parametrize("kind", audit.KINDS)
def test_a_torn_tail_is_set_aside(kind, tmp_path):
    write(kind, tmp_path, range(3))
    [file] = audit.data_files(kind, tmp_path)
    os.truncate(file, file.read_bytes().rindex(b"0.1234") + 4)
    assert_found_and_mended(tmp_path, {"torn tail"})
    audit.assert_exactly_once(audit.all_rows(kind, tmp_path), {0: 2})
    [torn] = tmp_path.rglob(".*.torn")
    assert torn.read_bytes().endswith(b"0.12")


def test_a_row_that_only_lacks_its_newline_is_no_finding(tmp_path):
    (tmp_path / "m.csv").write_text("a,b\n1,2")
    assert check(tmp_path / "m.csv") == []


@pytest.mark.parametrize("kind", audit.KINDS)
@pytest.mark.parametrize("elsewhere", [False, True])
def test_a_waiting_spill_is_folded_in(kind, elsewhere, tmp_path):
    folder = tmp_path / "run"
    write(kind, folder, [0])
    with open(LogPaths(audit.data_files(kind, folder)[0]).flock()) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        write(
            kind, folder, [1, 2], lock_timeout=0, spill_directory=tmp_path / "spills" if elsewhere else None
        )
    assert "2 records wait" in str(check(folder)[0])
    assert_found_and_mended(folder, {"waiting spill"})
    audit.assert_exactly_once(audit.all_rows(kind, folder), {0: 3})


def test_a_stale_marker_is_cleared_and_a_fresh_one_is_not_a_finding(tmp_path):
    write("csv", tmp_path, [0], lock="soft")
    marker = tmp_path / "log.csv.lock"
    marker.write_text(f"1\nnot-{socket.gethostname()}\n")
    assert check(tmp_path) == []
    os.utime(marker, (0, 0))
    assert_found_and_mended(tmp_path, {"stale lock"})
    assert not marker.exists()


def test_a_stranded_backup_gets_its_number(tmp_path):
    write("jsonl", tmp_path, range(3), maxBytes=1, backupCount=5)
    (tmp_path / "log.jsonl").rename(tmp_path / "log.jsonl.rotate.123")
    assert_found_and_mended(tmp_path, {"unfinished rotation"})
    audit.assert_exactly_once(audit.all_rows("jsonl", tmp_path), {0: 3})


def test_a_cut_compressed_copy_gives_way_to_its_original(tmp_path):
    write("csv", tmp_path, range(3), maxBytes=1)
    closed = audit.data_files("csv", tmp_path)[0]
    closed.with_name(f"{closed.name}.gz").write_bytes(b"cut off")
    assert_found_and_mended(tmp_path, {"unfinished rotation"})
    audit.assert_exactly_once(audit.all_rows("csv", tmp_path), {0: 3})


def test_a_timeline_left_open_is_published(tmp_path):
    write("timeline", tmp_path, range(3))
    assert [finding.kind for finding in check(tmp_path / "log", repair=True)] == ["unpublished timeline"]
    [file] = audit.data_files("timeline", tmp_path)
    assert (file.parent.parent.name, len(audit.trace_events(file))) == ("pevents", 3)


def test_damage_that_cannot_be_mended_raises_and_stays(tmp_path):
    (tmp_path / "m.jsonl").write_text('{"a": 1}\nnot JSON\n{"a": 2}\n')
    with pytest.raises(LogFileError, match=r"m\.jsonl, line 2"):
        check(tmp_path, repair=True)
    assert (tmp_path / "m.jsonl").read_text() == '{"a": 1}\nnot JSON\n{"a": 2}\n'


def test_exit_codes(tmp_path, capsys):
    write("timeline", tmp_path, [0])
    statuses = [main(["check", str(tmp_path), *more]) for more in ([], ["--repair"], [])]
    assert statuses == [1, 0, 0]
    assert "repaired" in capsys.readouterr().out
    missing = subprocess.run(
        [sys.executable, "-m", "loghandlers", "check", tmp_path / "no"], capture_output=True
    )
    assert (missing.returncode, missing.stderr.count(b"\n")) == (2, 1)


@pytest.mark.parametrize("kind", audit.KINDS)
def test_a_closed_file_that_was_cut_is_reported_and_left(kind, tmp_path):
    write(kind, tmp_path, range(40), maxBytes=300)
    check(tmp_path, repair=True)
    first = audit.data_files(kind, tmp_path)[0]
    first.write_bytes(cut := first.read_bytes()[:-10])
    assert [(finding.path, finding.kind) for finding in check(tmp_path)] == [(str(first), "cut file")]
    assert main(["check", "--repair", str(tmp_path)]) == 1
    assert first.read_bytes() == cut


@pytest.mark.parametrize(("opening", "closing"), [("[", "]"), ('{"traceEvents": [', '], "more": {}}')])
def test_another_tools_trace_on_one_line(opening, closing, tmp_path):
    path, event = tmp_path / "t.json", '{"ph": "i", "name": "a", "ts": 1}'
    path.write_text(f"{opening}{event},{event}{closing}")
    assert check(path) == []
    path.write_text(f"{opening}{event},{event[:-5]}")
    assert [finding.kind for finding in check(path)] == ["cut file"]


@pytest.mark.parametrize("command", ["check", "summary"])
def test_other_json_in_a_runs_folder_is_passed_over(command, tmp_path, capsys):
    write("trace", tmp_path, range(3))
    (tmp_path / "config.json").write_text('{\n  "lr": 0.1\n}\n')
    (tmp_path / "samples.json").write_text(str([[1, 2]] * 20_000))
    assert main([command, str(tmp_path)]) == 0
    assert "config" not in capsys.readouterr().out
