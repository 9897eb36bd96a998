"""The verdict, and the table of `loghandlers status`."""

import json
import re
import time

import pytest

import loghandlers
from loghandlers.cli.main import main
from loghandlers.status.verdict import ranges_text
from tests.children import Child, stop_self
from tests.status.jobs import finished, killed, logger_in, look_later, stopped, verdict

WAITING = "step", "all_reduce"
LOADING = "step", "data"


def test_the_rank_that_the_others_wait_for(tmp_path, monkeypatch, capsys):
    stopped(tmp_path / "run", 0, *WAITING)
    stopped(tmp_path / "run", 1, *LOADING)
    assert verdict(tmp_path / "run") is None
    look_later(monkeypatch, 14 * 60)
    assert main(["status", str(tmp_path / "run")]) == 0
    header, zero, one, blank, last = capsys.readouterr().out.splitlines()
    assert re.split("  +", header) == ["run", "rank", "host", "state", "step", "last record", "in"]
    assert zero.endswith("step > all_reduce, 14 min") and one.endswith("step > data, 14 min") and not blank
    assert last == "Stuck: rank 1, in data at step 3, for 14 min. Rank 0 waits in all_reduce."


@pytest.mark.parametrize(
    ("places", "stuck", "waiting"),
    [
        ([WAITING, (), WAITING], "rank 1, outside any span at step 2", " Ranks 0, 2 wait in all_reduce."),
        ([WAITING, WAITING, ["barrier"]], "rank 2, in barrier at step 3", " Ranks 0-1 wait in all_reduce."),
        ([LOADING, LOADING, WAITING], "ranks 0-1, in data at step 3", " Rank 2 waits in all_reduce."),
        ([WAITING, WAITING], "ranks 0-1, in all_reduce at step 3", ""),
        ([["step", "save"]], "rank 0, in save at step 3", ""),
    ],
)
def test_hangs(tmp_path, monkeypatch, places, stuck, waiting):
    for rank, place in enumerate(places):
        stopped(tmp_path, rank, *place)
    look_later(monkeypatch, 300)
    assert verdict(tmp_path) == f"Stuck: {stuck}, for 5 min.{waiting}"


def test_with_names_that_say_nothing_the_rank_that_is_behind_is_stuck(tmp_path, monkeypatch):
    for rank, name in enumerate("ccbc"):
        stopped(tmp_path, rank, "step", name, parts="abc")
    look_later(monkeypatch, 300)
    assert verdict(tmp_path) == "Stuck: rank 2, in b at step 3, for 5 min. Ranks 0-1, 3 wait in c."


def test_a_rank_that_has_left_the_others_waiting(tmp_path, monkeypatch):
    stopped(tmp_path, 0, *WAITING)
    finished(tmp_path, 1)
    look_later(monkeypatch, 300)
    assert verdict(tmp_path) == "Stuck: rank 1 finished without the others. Rank 0 waits in all_reduce."


def test_a_long_span_that_has_no_usual_time_is_healthy(tmp_path, monkeypatch):
    stopped(tmp_path, 0, "train", "download")
    look_later(monkeypatch, 7200)
    assert verdict(tmp_path) is None


@pytest.mark.parametrize(("seconds", "is_stuck"), [(100, False), (400, True)])
def test_ranks_may_wait_for_one_that_is_within_its_usual_time(tmp_path, monkeypatch, seconds, is_stuck):
    def evaluate_twice():
        log, clock = logger_in(tmp_path), time.time_ns
        time.time_ns = lambda: clock() - 60 * 10**9
        with log.span("evaluate"):
            time.time_ns = clock
        with log.span("evaluate"):
            stop_self()

    monkeypatch.setenv("RANK", "0")
    Child(evaluate_twice).wait_until_stopped()
    stopped(tmp_path, 1, *WAITING)
    look_later(monkeypatch, seconds)
    assert verdict(tmp_path).startswith("Stuck: rank 0, in evaluate") if is_stuck else not verdict(tmp_path)


def test_a_death_is_said_at_once(tmp_path):
    waiting = stopped(tmp_path, 0, *WAITING)
    killed(tmp_path, 1, "step", "forward")
    assert verdict(tmp_path) == "Died first: rank 1, killed in forward at step 3. Rank 0 waits in all_reduce."
    waiting.kill()
    assert (
        verdict(tmp_path)
        == "Stopped first: rank 1, killed in forward at step 3. Rank 0 waited in all_reduce."
    )


def test_like_lines_are_folded(tmp_path, capsys):
    for rank in range(20):
        stopped(tmp_path, rank, *(LOADING if rank == 7 else WAITING), steps=1)
    assert main(["status", str(tmp_path)]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert [re.split("  +", line)[1] for line in lines] == ["rank", "0-6, 8-19", "7"]
    assert main(["status", str(tmp_path), "--format", "jsonl"]) == 0
    assert list(map(json.loads, capsys.readouterr().out.splitlines())) == loghandlers.read_status(tmp_path)
    assert ranges_text([511, *range(7), *range(8, 511)]) == "0-6, 8-511"


def test_a_sweeps_verdicts_name_their_runs_and_names_stay_text(tmp_path, capsys):
    finished(tmp_path / "a", None)
    killed(tmp_path / "b", None, "\x1b[2J")
    assert main(["status", str(tmp_path)]) == 0
    assert capsys.readouterr().out.endswith("\n\nb: Died: rank 0, killed in \\x1b[2J at step 3.\n")


def test_a_run_is_found_as_deep_as_compare_finds_it(tmp_path, capsys):
    killed(tmp_path.joinpath(*"abcdefgh"), None, "load")
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    assert main(["status", str(tmp_path)]) == 0
    assert capsys.readouterr().out.count("killed in load") == 1


@pytest.mark.parametrize(("name", "cause"), [("", "no status is stored there"), ("typo", "no such file")])
def test_a_path_without_a_status(tmp_path, capsys, name, cause):
    assert main(["status", str(tmp_path / name)]) == 2
    assert cause in capsys.readouterr().err
