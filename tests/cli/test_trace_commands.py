import signal
import subprocess
import sys

import pytest

from loghandlers.cli.main import main
from tests.children import ROOT, wait_until
from tests.horovod import BASE, expected_slices, timeline, workload
from tests.traces import parts_of, slices


def test_follow_once_then_cut_a_piece(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    data = timeline(workload(5, period=10**6))
    (tmp_path / "horovod.json").write_bytes(data[:-1] + b",{oops}]")
    assert main(["follow", "horovod.json", "parts", "--once"]) == 0
    assert main(["follow", "horovod.json", "parts", "--once"]) == 0
    assert main(["merge", "parts", "-o", "piece.json", "--start", "2", "--end", "3"]) == 0
    assert capsys.readouterr().out.splitlines() == [
        "copied 45 events into parts, and stepped over 1 bad",
        "copied 0 events into parts",
        "merged 9 events into piece.json",
    ]
    assert slices("piece.json") == expected_slices(1, base=BASE + 2 * 10**6)


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM], ids=lambda number: number.name)
def test_follow_waits_for_its_source_and_publishes_when_stopped(tmp_path, signal_number):
    source, folder = tmp_path / "horovod.json", tmp_path / "parts"
    command = [sys.executable, "-m", "loghandlers", "follow", source, folder]
    with subprocess.Popen(
        command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            assert "waiting for" in process.stderr.readline()
            source.write_bytes(timeline(workload(2)))
            wait_until(lambda: list(folder.glob("framework/*_horovod_timeline.json.tmp")))
            process.send_signal(signal_number)
            assert process.communicate(timeout=60) == (f"copied 18 events into {folder}\n", "")
        finally:
            process.kill()
    assert process.returncode == 0
    assert slices(*parts_of(folder)) == expected_slices(2)


def test_following_what_is_no_trace_is_one_line_of_error(tmp_path, capsys):
    (tmp_path / "m.csv").write_text("step\n1\n")
    assert main(["follow", str(tmp_path / "m.csv"), str(tmp_path / "parts")]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "m.csv, byte 0: not a Chrome trace" in line
