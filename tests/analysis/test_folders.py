"""Every reader takes a folder of runs, and says which run a row is from."""

import json
import subprocess

import pytest

from loghandlers import read_frame
from loghandlers.cli.main import main
from tests.row_logs import start_python, write_rows
from tests.traces import span, write_trace

SWEEP = {
    "sweep/a/m.csv": "step,loss,lr 1,4,0.5 2,3,0.25",
    "sweep/a/params.csv": "lr 0.9",
    "sweep/b/m.jsonl": '{"step":1,"loss":2}',
}


@pytest.fixture
def printed(write, capsys):
    write(SWEEP)

    def printed(*arguments):
        assert main(list(arguments)) == 0
        return [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]

    return printed


@pytest.mark.parametrize("paths", [["sweep"], ["sweep/*"], ["sweep/a/", "sweep/b"]])
def test_cat_and_read_frame_name_each_rows_run(printed, paths):
    lines = ["run,step,loss,lr", "a,1,4,0.5", "a,2,3,0.25", "a,,,0.9", "b,1,2,"]
    assert printed("cat", *paths, "--format=csv") == lines
    assert [json.loads(line)["run"] for line in printed("cat", *paths, "--tail=2")] == ["a", "b"]
    pytest.importorskip("pandas")
    frame = read_frame(paths)
    assert (list(frame), list(frame["run"])) == (lines[0].split(","), [*"aaab"])


def test_one_run_or_named_files_get_no_column(printed):
    assert printed("cat", "sweep/a")[0] == "step,loss,lr"
    assert printed("cat", "sweep/*/m.*", "--format=csv")[0] == "step,loss,lr"


def test_a_folders_own_table_hides_no_run_and_keeps_its_column(printed, write):
    write({"sweep/results.csv": "run,best a,3"})
    rows = [json.loads(line) for line in printed("cat", "sweep")]
    assert rows[0] == {"run_folder": "sweep", "run": "a", "best": "3"}
    assert [row["run"] for row in rows[1:]] == [*"aaab"]


def test_summary_shows_runs_and_their_settings_apart(printed, tmp_path):
    write_trace(tmp_path / "sweep/b/trace.json", [span("load", 0, 5)])
    lines = printed("summary", "sweep")
    titles = ["sweep/a/m.csv:", "sweep/a/params.csv:", "sweep/b/m.jsonl:", "sweep/b/trace.json:"]
    assert [line for line in lines if line.endswith(":")] == titles
    assert [line for line in lines if line.startswith("lr")] == ["lr 2 0.25 0.5 0.25", "lr 1 0.9 0.9 0.9"]


def test_a_link_to_a_run_or_back_to_the_sweep_doubles_nothing(printed, tmp_path):
    (tmp_path / "sweep/latest").symlink_to("b")
    (tmp_path / "sweep/a/up").symlink_to("..")
    assert [json.loads(line)["run"] for line in printed("cat", "sweep")] == [*"aaab"]


def test_following_picks_up_a_new_run(tmp_path):
    write_rows(tmp_path / "a/m.csv", [{"n": 1}])
    with start_python(
        "import loghandlers.__main__", "cat", tmp_path, "-f", stdout=subprocess.PIPE
    ) as process:
        try:
            assert [process.stdout.readline() for _ in range(2)] == [b"run,n\n", b"a,1\n"]
            write_rows(tmp_path / "b/m.csv", [{"n": 2}])
            assert process.stdout.readline() == b"b,2\n"
        finally:
            process.kill()
