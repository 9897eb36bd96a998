import datetime as dt
import io
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time

import pytest

import loghandlers
from loghandlers.cli.main import main
from tests.row_logs import write_rows

pytest.importorskip("uniplot")
Console = pytest.importorskip("rich.console").Console

START = dt.datetime(2026, 3, 1, tzinfo=dt.UTC)


def write_run(folder, lr, steps=range(20), seconds=lambda step: step / 4, **params):
    folder.mkdir(parents=True, exist_ok=True)
    params = {"lr": lr, **params}
    (folder / "params.csv").write_text(f"{','.join(params)}\n{','.join(map(str, params.values()))}\n")
    times = ((START + dt.timedelta(seconds=seconds(step))).isoformat() for step in steps)
    rows = (
        f"{when},{step},{lr + abs(step - 10)},{step / 20}\n" for when, step in zip(times, steps, strict=True)
    )
    (folder / "metrics.csv").write_text("time,step,loss,acc\n" + "".join(rows))


def table_in(text):
    """Give the cells of the lines below the header."""
    lines = text.split("\n\n")[0].splitlines()[2:]
    return [re.split(r"\s{2,}", line.removeprefix("●").strip()) for line in lines]


def test_a_pipe_gets_one_frame_with_the_best_run_first(tmp_path, capsys):
    write_run(tmp_path / "a", 0.5, seconds=lambda step: 2 * step + 3600 * (step > 12))
    write_run(tmp_path / "b", 0.25, range(15))
    assert main(["watch", str(tmp_path)]) == 0
    text = capsys.readouterr().out
    assert table_in(text) == [["b", "14", "4", "0.25", "lr=0.25"], ["a", "19", "0.5", "0.5", "lr=0.5"]]
    assert text.count("┌") == 2
    assert "\x1b" not in text


def test_runs_are_chosen_and_joined_over_seeds(tmp_path, capsys):
    for lr in 1, 2, 3, 4:
        for seed in 0, 1:
            write_run(tmp_path / f"{lr}-{seed}", lr, range(20 - seed), seed=seed)
    assert (
        main(["watch", str(tmp_path), "--where", "lr>1", "--top", "2", "--mean-over", "seed", "-y", "a*"])
        == 0
    )
    text = capsys.readouterr().out
    assert table_in(text) == [["lr=2", "18", "4", "2"], ["lr=3", "18", "4", "3"]]
    assert text.count("┌") == 1


def test_a_run_with_no_rows_yet_is_listed_and_its_name_stays_text(tmp_path, capsys):
    write_rows(tmp_path / "[red]\x1b[2J" / "params.csv", [{"lr": 1}])
    assert main(["watch", str(tmp_path), "--once"]) == 0
    assert table_in(capsys.readouterr().out)[0][0] == "[red]\\x1b[2J"


def test_states_and_the_verdict_are_shown(tmp_path, capsys):
    with loghandlers.start_run(tmp_path / "done") as log:
        log.info("step", extra={"step": 1, "loss": 1})
    code = f"""import loghandlers, os
log = loghandlers.start_run({str(tmp_path / "dead")!r})
log.info("step", extra={{"step": 7, "loss": 2}})
with log.span("data"):
    os.kill(os.getpid(), 9)"""
    subprocess.run([sys.executable, "-c", code], check=False)
    assert main(["watch", str(tmp_path)]) == 0
    done, dead, [verdict] = table_in(capsys.readouterr().out)
    assert (done[:3], dead[:3]) == (["done", "finished", "1"], ["dead", "killed", "7"])
    assert re.match("dead: .* in data", verdict)


@pytest.mark.parametrize("count", [1, 30])
def test_the_page_fits_any_window(tmp_path, count):
    from loghandlers.analysis.choice import Choice
    from loghandlers.analysis.figures.compose import View
    from loghandlers.analysis.live.dashboard import Dashboard
    from loghandlers.analysis.live.sweep import LiveSweep
    from loghandlers.formats.options import ReadOptions

    for number in range(count):
        write_run(tmp_path / f"{'long name ' * 9}{number}", number)
    dashboard = Dashboard(LiveSweep([str(tmp_path)], ReadOptions()), Choice(), View())
    for width, height in (80, 24), (200, 60), (50, 15), (40, 5), (120, 35):
        console = Console(file=io.StringIO(), width=width)
        console.print(dashboard.draw(width, height))
        text = console.file.getvalue()
        assert len(text.splitlines()) <= height
        assert text.count("┌") == text.count("┘") >= (height >= 24)
        assert table_in(text)[0][0].endswith(" 0")


@pytest.fixture
def tmux():
    """Runs commands against a tmux server of its own, which has one shell."""
    if not shutil.which("tmux"):
        pytest.skip("needs tmux")
    with tempfile.TemporaryDirectory() as folder:  # the path of a socket must be short

        def tmux(*arguments):
            command = ["tmux", "-u", "-f", "/dev/null", "-S", f"{folder}/socket", *arguments]
            return subprocess.check_output(command, encoding="utf-8")

        tmux("new-session", "-d", "-x", "100", "-y", "30", "sh")
        yield tmux
        tmux("kill-server")


@pytest.mark.slow
def test_in_tmux_it_waits_finds_new_runs_follows_the_window_and_leaves_cleanly(tmp_path, tmux):
    def wait_for(pattern):
        deadline = time.monotonic() + 60
        while not re.search(pattern, screen := tmux("capture-pane", "-p"), re.M):
            assert time.monotonic() < deadline, screen
            time.sleep(0.1)
        return screen

    command = shlex.join([sys.executable, "-m", "loghandlers", "watch", str(tmp_path)])
    tmux("send-keys", f"clear; echo before; {command}", "Enter")
    wait_for("^Waiting, since")
    write_rows(tmp_path / "a" / "m.csv", [{"step": step, "loss": 9 - step} for step in range(5)])
    wait_for(r"a .* 4 +5\b")
    write_rows(tmp_path / "a" / "m.csv", [{"step": 5, "loss": 2}])
    write_run(tmp_path / "b", 0.25)
    wait_for(r"^● b .* 19 +4 +0.25.*\n● a .* 5 .* 2\b")
    tmux("resize-window", "-x", "60", "-y", "20")
    wait_for(r"^ +└─{50,}┘$")
    tmux("send-keys", "C-c")
    wait_for("^before$")
    tmux("send-keys", "echo status $?", "Enter")
    screen = wait_for("status 130$")
    assert "echo status" in screen
    assert not re.search("┘|Traceback", screen)
    assert tmux("display-message", "-p", "#{alternate_on} #{cursor_flag}") == "0 1\n"
