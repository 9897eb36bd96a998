"""What a write left half done is set aside. What an editor left without a line end is kept."""

import json
import logging
import os
from pathlib import Path

import pytest

import loghandlers
from loghandlers.formats.trace.writer import TRAILER
from loghandlers.fs.folders import Folder
from tests import audit
from tests.audit import KINDS
from tests.faults.inject import SHORT_KILL, in_fork, sweep
from tests.faults.logs import Writer, ids, paths_of, shown, stored, torn_tails


def cut_writes(kind, folder, **options):
    """Leave a log as if a batch of two had stopped after each of its bytes, and yield the rest."""
    log = Writer(kind, folder, "a", flush_interval=3600, **options)
    log.log(loss=0.5).handler.flush()
    paths = paths_of(kind, folder)
    data, state = Path(paths.data), Path(paths.state)
    before = data.read_bytes()
    log.log(2, loss=0.1234).handler.flush()
    after, saved = data.read_bytes(), state.read_bytes()
    start = len(before) - (len(TRAILER) if kind == "trace" else 0)
    for end in range(start, len(after)):
        data.write_bytes(after[:end] + before[end:])
        state.write_bytes(saved)
        yield after[end:]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["csv", "jsonl", "trace"])
def test_a_write_may_stop_after_any_byte(kind, tmp_path):
    log = Writer(kind, tmp_path, "b")
    counts = []
    for _ in cut_writes(kind, tmp_path):
        for torn in tmp_path.glob(".*.torn"):
            torn.unlink()
        seen = shown(kind, tmp_path)
        log.log(loss=1).close()
        assert stored(kind, tmp_path) == [*seen, f"b{log.count - 1}"]
        assert seen == ids("a", len(seen))
        assert {float(row["loss"]) for row in audit.all_rows(kind, tmp_path)} <= {0.5, 0.1234, 1}
        counts.append(len(seen))
    assert counts == sorted(counts)
    assert set(counts) == {1, 2, 3}


def test_a_number_that_was_cut_is_not_data(tmp_path, capsys):
    next(rest for rest in cut_writes("csv", tmp_path) if rest == b"34\n")
    Writer("csv", tmp_path, "b").log(2, loss=1)
    assert [row["loss"] for row in audit.all_rows("csv", tmp_path)] == ["0.5", "0.1234", "1", "1"]
    [torn] = tmp_path.glob(".log.csv.*.torn")
    header, _, tail = torn.read_bytes().partition(b"\n")
    assert tail.startswith(b"a,2,")
    assert tail.endswith(b",0.12")
    assert (tmp_path / "log.csv").read_bytes()[json.loads(header)["offset"] :].startswith(b"b,0,")
    [message] = capsys.readouterr().err.splitlines()
    assert str(torn) in message


@pytest.mark.parametrize("with_state", [True, False])
@pytest.mark.parametrize(
    ("kind", "line"),
    [("csv", 'e,0,"é ""a"",\nb\n"'), ("jsonl", '{"writer": "e", "n": 0, "text": "é \\"a\\",\\nb\\n"}')],
)
def test_a_row_typed_without_a_line_end_is_kept(kind, line, with_state, tmp_path, capsys):
    log = Writer(kind, tmp_path, "a").log()
    with open(log.handler.baseFilename, "a", encoding="utf-8") as file:
        file.write(line)
    if not with_state:
        os.unlink(paths_of(kind, tmp_path).state)
    assert shown(kind, tmp_path) == ["a0", "e0"]
    log.log()
    assert stored(kind, tmp_path) == ["a0", "e0", "a1"]
    assert (torn_tails(tmp_path), capsys.readouterr().err) == ([], "")


@pytest.mark.parametrize("kind", KINDS)
def test_a_cut_copy_is_mended_without_its_bookkeeping(kind, tmp_path):
    path = Writer(kind, tmp_path, "a").log(2).handler.baseFilename
    os.truncate(path, os.path.getsize(path) - 9)
    os.unlink(paths_of(kind, tmp_path).state)
    Writer(kind, tmp_path, "b").log()
    assert stored(kind, tmp_path) == ["a0", "b0"]
    assert len(torn_tails(tmp_path)) == 1


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("padding", [1, 5000])
def test_the_zeros_that_a_power_loss_leaves_are_set_aside(kind, padding, tmp_path):
    log = Writer(kind, tmp_path, "a").log(2, padding="")
    path = Path(log.handler.baseFilename)
    before = path.read_bytes()
    log.log(padding="x" * padding)
    path.write_bytes(before.ljust(path.stat().st_size, b"\0"))
    Writer(kind, tmp_path, "b").log()
    assert stored(kind, tmp_path) == ["a0", "a1", "b0"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_an_indented_record_is_whole_or_absent(encoding, tmp_path):
    def log(path, text):
        handler = loghandlers.JSONLinesHandler(path, encoding=encoding)
        handler.setFormatter(logging.Formatter('{\n  "a": {"b": 1},\n  "text": "%(message)s"\n}'))
        audit.logger_for(handler).info(text)

    for step in sweep(SHORT_KILL):
        path = tmp_path / f"{step.number}.log"
        in_fork(log, path, "first")
        killed = step.run(log, path, "second").killed
        log(path, "third")
        records = json.loads("[" + path.read_text(encoding).replace("}\n{", "},{") + "]")
        texts = [record["text"] for record in records]
        assert texts == ["first", "second", "third"] or (killed and texts == ["first", "third"])


@pytest.mark.parametrize("act", ["append", "rename"])
def test_widening_keeps_what_another_program_does_meanwhile(act, tmp_path, monkeypatch):
    log = Writer("csv", tmp_path, "a").log()
    path, prepare = tmp_path / "log.csv", Folder.write_new

    def prepare_and_meddle(*args, **options):
        monkeypatch.undo()
        prepared = prepare(*args, **options)
        if act == "rename":
            path.rename(tmp_path / "away.csv")
        else:
            with path.open("a", encoding="utf-8") as file:
                file.write('e,0,"é ""a"",\nb\n"\n')
        return prepared

    monkeypatch.setattr(Folder, "write_new", prepare_and_meddle)
    log.log(late=1).close()
    assert stored("csv", tmp_path) == {"append": ["a0", "e0", "a1"], "rename": ["a1"]}[act]
