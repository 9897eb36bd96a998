import subprocess
import sys

import pytest

from loghandlers.cli.main import COMMANDS, main


@pytest.mark.parametrize("command", [[], *([name] for name in COMMANDS)], ids=str)
def test_help_has_examples(command, capsys):
    assert main([*command, "--help"]) == 0
    examples = capsys.readouterr().out.partition("examples:\n")[2]
    assert " ".join(["loghandlers", *command]) in examples


def test_version(capsys):
    assert main(["--version"]) == 0
    assert capsys.readouterr().out.startswith("loghandlers 0.")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "required: COMMAND; see 'loghandlers --help'"),
        (["merge", "m.csv"], "required: -o/--output; see 'loghandlers merge --help'"),
        (["cat", "absent.csv"], "absent.csv: no such file"),
        (["merge", "bad.csv", "-o", "all.csv"], "bad.csv, line 2: the row has 3 cells"),
        (["merge", "m.csv", "-o", "bad.csv"], "bad.csv: it exists"),
        (["merge", "m.csv", "-o", "all.csv", "--move", "--overwrite"], "choose one"),
        (["merge", "m.csv", "-o", "all.csv", "--start", "0"], "are for traces"),
        (["merge", "m.csv", "-o", "s3://b/m.csv", "--move"], "is a URL"),
        (["merge", "m.csv", "-o", "all.parquet"], "writes a CSV, TSV or JSON-lines file"),
        (["merge", "m.csv", "-o", "-"], "writes a CSV, TSV or JSON-lines file"),
        (["plot", "m.csv", "-o", "s3://b/m.svg"], "is a URL"),
        (["demo", "s3://b"], "is a URL"),
        (["demo", "m.csv"], "m.csv is unusable"),
        (["remove", "m.csv", "--where", "a!=1 and b!=2"], "not one comparison"),
        (["remove", "m.csv", "--where", "a!==1"], "not one comparison"),
        (["remove", "m.csv", "--where", "a=>1"], "not one comparison"),
        (["remove", "m.csv", "--where", "a"], "not a condition"),
        (["remove", "m.csv", "--where", "a>x"], "needs a number"),
        (["remove", "m.csv", "--where", "typo!=1"], "no row has the column 'typo'"),
    ],
)
def test_an_error_is_one_line_and_status_2(tmp_path, monkeypatch, capsys, arguments, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.csv").write_text("a,b\n1,2\n")
    (tmp_path / "bad.csv").write_text("a,b\n1,2,3\n")
    assert main(arguments) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("loghandlers: ")
    assert cause in line
    assert (tmp_path / "m.csv").read_text() == "a,b\n1,2\n"


def test_a_closed_pipe_is_quiet(tmp_path):
    (tmp_path / "m.csv").write_text("a,b\n" + "1,2\n" * 1_000_000)
    command = [sys.executable, "-m", "loghandlers", "cat", tmp_path / "m.csv"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"a,b\n"
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 141


@pytest.mark.parametrize("is_terminal", [False, True])
def test_progress_shows_on_a_terminal_only(tmp_path, monkeypatch, capsys, is_terminal):
    (tmp_path / "m.csv").write_text("a,b\n1,2\n")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    monkeypatch.setattr("loghandlers.cli.progress._QUIET_SECONDS", 0)
    assert main(["merge", str(tmp_path / "m.csv"), "-o", str(tmp_path / "all.csv")]) == 0
    assert ("merging" in capsys.readouterr().err) == is_terminal
