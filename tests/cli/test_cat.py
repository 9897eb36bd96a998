"""`cat --tail`, and what commands print on a terminal and in the C locale."""

import json
import os
import random
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest

import loghandlers
from loghandlers.cli.main import main
from loghandlers.following.rows import RowFollower
from loghandlers.fs.files import Descriptor
from loghandlers.reading import tail
from tests.csv_files import SAVED, random_text
from tests.row_logs import numbered, row_writer, start_python, write_rows


@pytest.fixture
def cat(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def cat(*arguments):
        assert main(["cat", *map(str, arguments)]) == 0
        return capsys.readouterr().out

    return cat


@pytest.fixture
def small_windows(monkeypatch):
    monkeypatch.setattr(tail, "_FIRST_WINDOW_BYTES", 5)


def assert_tails_agree(cat, path, counts):
    lines = cat(path, "--format=jsonl").split("\n")[:-1]
    for count in counts:
        assert cat(path, "--format=jsonl", "--tail", count).split("\n")[:-1] == lines[-count:], count


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("m.csv", {}),
        ("m.csv", {"maxBytes": 300, "use_gzip": True, "terminator": "\r\n"}),
        ("m.csv", {"maxBytes": 900, "encoding": "utf-16"}),
        ("m.jsonl", {"maxBytes": 900, "use_gzip": True, "encoding": "utf-16"}),
        ("m.log", {"maxBytes": 900, "backupCount": 99}),
    ],
)
def test_tail_is_the_end_of_the_whole_log(tmp_path, cat, small_windows, name, options):
    rng = random.Random(1)
    with row_writer(name, lock="soft", lock_timeout=0, **options) as log:
        for n in range(40):
            if n == 37:
                (tmp_path / f"{name}.lock").write_text("1\nanother-host\n")
            log(n=n, text=random_text(rng) + "\n1,2\n" * (n % 3), **({"late": 1} if n == 20 else {}))
    assert (tmp_path / f".{name}.spill").exists()
    assert_tails_agree(cat, name, [1, 3, 4, 9, 25, 40, 99])


@pytest.mark.parametrize(
    "data",
    [
        *(before for name, (before, _) in SAVED.items() if name.endswith("16-be marked")),
        b'a,b\n1,"x\n2,y\n3,z"\n4,5" disk\n5,z\n',
        b'a,b\n1,"x\n2,y"\na,b\n\n\n3,caf\xc3\xa9\n4,"cut\nshort',
    ],
)
def test_tail_of_saved_files(tmp_path, cat, small_windows, data):
    (tmp_path / "m.csv").write_bytes(data)
    assert_tails_agree(cat, "m.csv", [1, 2, 3])


def test_tail_of_several_logs_and_of_a_trace(tmp_path, cat):
    write_rows("m1.csv", numbered([1, 2], a="x"))
    write_rows("m2.csv", numbered([3]))
    assert cat("m*.csv", "--tail", 2) == "n,a\n2,x\n3,\n"
    assert cat("m*.csv", "--tail", 0) == "n,a\n"
    (tmp_path / "t.json").write_text(json.dumps([{"name": n, "ph": "i", "ts": 1, "pid": 1} for n in "abc"]))
    assert_tails_agree(cat, "t.json", [2])


@pytest.mark.parametrize(("name", "row"), [("m.csv", '"a\nb",1\n'), ("m.jsonl", '{"n": 1}\n')])
def test_tail_reads_only_the_end(tmp_path, cat, monkeypatch, name, row):
    text = ("text,n\n" if name == "m.csv" else "") + row * 500_000
    (tmp_path / name).write_text(text)
    (tmp_path / name.replace("m.", "m.20260101T000000Z-000001.")).write_text(text)
    lengths, read = [], Descriptor.read
    monkeypatch.setattr(Descriptor, "read", lambda file, *at: lengths.append(at[0]) or read(file, *at))
    assert cat(name, "--tail", 3).endswith(row * 3)
    assert tail.count_rows(RowFollower(name).last_rows(3)) == 3
    assert 0 < sum(lengths) < len(text) / 4


def test_a_bad_row_in_the_tail_is_named_by_its_line(tmp_path, capsys, small_windows):
    (tmp_path / "m.csv").write_text("a,b\n" + "1,2\n" * 50 + "1,2,3\n")
    assert main(["cat", str(tmp_path), "--tail=1"]) == 2
    assert "line 52:" in capsys.readouterr().err
    assert main(["cat", str(tmp_path), "--tail=-1"]) == 2
    assert "not a number of rows" in capsys.readouterr().err


@pytest.mark.parametrize("count", [0, 2, 400])
@pytest.mark.parametrize("options", [{}, {"maxBytes": 700, "use_gzip": True}])
def test_following_goes_on_after_the_tail_across_widening_and_rotation(
    tmp_path, small_windows, count, options
):
    def numbers(batches):
        return [int(row["n"]) for batch in batches for _, row in batch.dicts()]

    with row_writer(tmp_path / "m.csv", **options) as log:
        for n in range(500):
            log(n=n % 7)  # rows recur, so only their count tells where to go on
        follower = RowFollower(str(tmp_path / "m.csv"))
        seen = numbers(follower.last_rows(count))
        for n in range(500, 900):
            log(n=n % 7, **({"late": 1} if n == 520 else {}))
            seen += numbers(follower.poll()) if n % 130 in (0, 119) or n == 899 else []
    assert seen == [n % 7 for n in range(500 - count, 900)]


def test_tail_with_follow(tmp_path):
    write_rows(tmp_path / "m.csv", numbered(range(9)), maxBytes=6)
    arguments = "cat", tmp_path / "m.csv", "--tail=3", "--follow"
    with start_python("import loghandlers.__main__", *arguments, stdout=subprocess.PIPE) as process:
        try:
            assert [process.stdout.readline() for _ in range(4)] == [b"n\n", b"6\n", b"7\n", b"8\n"]
            write_rows(tmp_path / "m.csv", numbered([9, 10]), maxBytes=6)
            assert [process.stdout.readline() for _ in range(2)] == [b"9\n", b"10\n"]
        finally:
            process.kill()


def test_encoding_and_columns(tmp_path, cat):
    (tmp_path / "m.csv").write_bytes("юлия;1\nлидия;2\n".encode("cp1251"))
    options = "--encoding=cp1251", '--columns=имя, "a,b"'
    assert cat("m.csv", *options) == 'имя,"a,b"\nюлия,1\nлидия,2\n'
    assert cat("m.csv", *options, "--tail=1") == 'имя,"a,b"\nлидия,2\n'


@pytest.mark.parametrize("format", ["csv", "jsonl"])
def test_escape_codes_are_text_on_a_terminal_only(tmp_path, cat, monkeypatch, format):
    (tmp_path / "m.csv").write_bytes('a\x1b[2J,b\n\x1b]0;é\x07,"\x9b1m\r"\n'.encode())
    piped = cat("m.csv", "--format", format)
    assert "\x9b1m" in piped
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    shown = cat("m.csv", "--format", format)
    assert shown.replace("\n", "").isprintable()
    assert "\\x9b1m" in shown
    assert "]0;é" in shown


@pytest.mark.parametrize(
    "command", ["summary m.csv", "summary t.json", "cat t.json", "remove m.csv --where n=1 --dry-run"]
)
def test_so_they_are_in_other_commands(tmp_path, monkeypatch, capsys, command):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.csv").write_text("n,a\x1b[2J\n1,\x1b]0;x\x07\n")
    (tmp_path / "t.json").write_text('[{"ph": "X", "ts": 1e15, "dur": 1, "name": "\\u001b[2J\\u009b"}]')
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert main(command.split()) == 0
    shown = capsys.readouterr().out
    assert shown.replace("\n", "").isprintable()
    assert "[2J" in shown


@pytest.mark.parametrize(
    ("arguments", "printed"),
    [
        (["cat", "é.csv", "--columns=é,n"], "é,n\nµ,1"),
        (["summary", "é.csv"], "é"),
        (["check", "é.csv"], "é.csv: nothing to repair"),
        (["merge", "é.csv", "-o", "ü.csv"], "merged 2 rows into ü.csv"),
        (["remove", "é.csv", "--where=é!=µ"], "removed 1 of 2"),
    ],
)
def test_commands_work_in_the_c_locale(tmp_path, arguments, printed):
    with open(os.fsencode(tmp_path) + "/é.csv".encode(), "wb") as file:
        file.write("é,n\nµ,1\nx,2\n".encode())
    root = Path(loghandlers.__file__).parent.parent
    env = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0", "PYTHONPATH": str(root)}
    command = [sys.executable, "-m", "loghandlers", *(argument.encode() for argument in arguments)]
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    assert printed in done.stdout.decode()


def test_commands_work_from_a_checkout_that_is_not_installed(monkeypatch, capsys):
    monkeypatch.setattr(metadata.Distribution, "discover", lambda **_: iter(()))
    assert main(["--version"]) == 0
    assert capsys.readouterr().out == "loghandlers (not installed)\n"
