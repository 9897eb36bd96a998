"""People and other programs delete, rename, cut and edit a log's files."""

import mmap
import os
import shutil
import stat
import time
from contextlib import suppress
from pathlib import Path

import pytest

from loghandlers.store.locking import flock
from tests import audit
from tests.audit import KINDS
from tests.children import Child, wait_until
from tests.contention import before_next_write
from tests.faults.logs import LOCKS, Writer, held, ids, ids_of, litter, paths_of, shown, stored, torn_tails

pytestmark = pytest.mark.parametrize("kind", KINDS)


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "run"


def remove_hidden(paths, name):
    for path in Path(paths.folder).glob(name):
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def save_like_an_editor(paths):
    shutil.copy(paths.data, paths.data + "~")
    os.replace(paths.data + "~", paths.data)


def overwrite(path, data):
    Path(path).write_bytes(data)


KEEP_THE_RECORDS = {
    "lock deleted": lambda paths: remove_hidden(paths, ".*.lock"),
    "state deleted": lambda paths: os.unlink(paths.state),
    "note deleted": lambda paths: os.unlink(paths.note),
    "hidden files deleted": lambda paths: remove_hidden(paths, ".*"),
    "state emptied": lambda paths: overwrite(paths.state, b""),
    "state garbled": lambda paths: overwrite(paths.state, b"lhstate\x01" + bytes(137)),
    "state padded": lambda paths: overwrite(paths.state, b"x" * 1000),
    "note garbled": lambda paths: overwrite(paths.note, b"\0" * 50),
    "journal garbled": lambda paths: overwrite(paths.journal, b'{"version": 1, "sources": 7}'),
    "saved by an editor": save_like_an_editor,
    "last line end removed": lambda paths: os.truncate(paths.data, os.path.getsize(paths.data) - 1),
}
TAKE_THE_RECORDS = {
    "file deleted": lambda paths: os.unlink(paths.data),
    "file renamed": lambda paths: os.rename(paths.data, Path(paths.folder).parent / "away"),
    "file emptied": lambda paths: os.truncate(paths.data, 0),
    "folder deleted": lambda paths: shutil.rmtree(paths.folder),
    "folder renamed": lambda paths: os.rename(paths.folder, f"{paths.folder.path}-away"),
}


@pytest.mark.parametrize("lock", LOCKS)
@pytest.mark.parametrize("act", {**KEEP_THE_RECORDS, **TAKE_THE_RECORDS})
def test_writers_go_on_after_an_act_between_two_records(kind, lock, act, folder, capsys, monkeypatch):
    monkeypatch.setattr(flock, "_GRACE_SECONDS", 0)
    a, b = (Writer(kind, folder, name, lock=lock).log() for name in "ab")
    if lock == "flock":
        time.sleep(0.025)  # writers trust a folder that has not changed for a moment
    a.log()
    {**KEEP_THE_RECORDS, **TAKE_THE_RECORDS}[act](paths_of(kind, folder))
    for writer in a, b, Writer(kind, folder, "c", lock=lock), a:
        writer.log()
    kept = ["a0", "b0", "a1"] if act in KEEP_THE_RECORDS else []
    assert stored(kind, folder) == [*kept, "a2", "b1", "c0", "a3"]
    assert (capsys.readouterr().err, torn_tails(folder)) == ("", [])


@pytest.mark.parametrize("state", [None, b"", b"lhstate\x01" + bytes(137)])
def test_no_closed_file_is_overwritten_when_the_state_is_lost(kind, state, folder):
    log = Writer(kind, folder, "a", maxBytes=1).log(3)
    path = paths_of(kind, folder).state
    os.unlink(path) if state is None else overwrite(path, state)
    Writer(kind, folder, "b", maxBytes=1).log(2)
    log.log()
    assert stored(kind, folder) == ["a0", "a1", "a2", "b0", "b1", "a3"]


def test_a_garbled_ledger_does_not_stop_a_fold(kind, folder):
    log = Writer(kind, folder, "a", lock_timeout=0).log()
    with held(kind, folder):
        log.log()
    overwrite(paths_of(kind, folder).ledger, b'{"version": 1}')
    log.log()
    assert stored(kind, folder) == ids("a", 3)


def test_bookkeeping_of_a_newer_version_is_left_alone(kind, folder, capsys):
    Writer(kind, folder, "a").log()
    state = Path(paths_of(kind, folder).state)
    state.write_bytes(newer := b"lhstate\x03" + bytes(200))
    log = Writer(kind, folder, "b").log(2)
    assert (state.read_bytes(), log.stats.spilled) == (newer, 2)
    assert capsys.readouterr().err.count("upgrade loghandlers") == 1
    state.unlink()
    log.close()
    assert stored(kind, folder) == ["a0", "b0", "b1"]


def test_a_damaged_spill_is_kept_and_its_other_records_go_in(kind, folder, capsys):
    log = Writer(kind, folder, "a", lock_timeout=0).log()
    with held(kind, folder):
        log.log(4)
    [spill] = folder.rglob("*.batches/*.batch")
    header, first, _, _, last = spill.read_bytes().splitlines(keepends=True)
    with held(kind, folder):
        log.close()
    spill.write_bytes(header + first + b"\0\0\0\n" + first[:20] + b"\n[7]\n" + last)
    log.log()
    assert stored(kind, folder) == ["a0", "a1", "a4", "a5"]
    assert "a batch had unreadable lines" in capsys.readouterr().err
    assert b"\0\0\0\n" in torn_tails(folder)[0]


def test_a_spill_may_be_deleted(kind, folder):
    log = Writer(kind, folder, "a", lock_timeout=0).log()
    with held(kind, folder):
        log.log()
        shutil.rmtree(paths_of(kind, folder).batches)
        log.log()
    log.log().close()
    assert stored(kind, folder) == ["a0", "a2", "a3"]
    assert litter(kind, folder) == []


@pytest.mark.parametrize("options", [{"lock": "flock"}, {"lock": "soft"}, {"maxBytes": 1500}], ids=str)
def test_a_file_that_is_emptied_in_mid_write_becomes_whole_again(kind, options, folder):
    """The writer has looked at the file when `> file` strikes, so its record lands where it should not."""
    log = Writer(kind, folder, "a", **options).log(3)
    before_next_write(lambda: os.truncate(log.handler.baseFilename, 0))
    log.log(61)
    found = stored(kind, folder)
    aside = b"".join(torn_tails(folder)).count(b'""a""' if kind == "csv" else b'\\"a\\"')
    assert found == ids("a", 64, first=3 + aside)
    assert aside <= (kind != "jsonl")


def write_until(stop, log):
    while not stop[0] and log.count < 20_000:
        log.log()
    return log.count


def meddle(kind, folder, acts, **options):
    """Run each act while three processes write, and return how many records each has logged."""
    stop, paths = mmap.mmap(-1, 1), paths_of(kind, folder)
    writers = [Writer(kind, folder, name, lock_timeout=60, **options) for name in "abc"]
    children = {log.name: Child(write_until, stop, log) for log in writers}
    try:
        wait_until(lambda: os.path.exists(paths.state))
        for act in acts:
            time.sleep(0.005)
            with suppress(FileNotFoundError):
                act(paths)
    finally:
        stop[0] = 1
        counts = {name: child.result() for name, child in children.items()}
    Writer(kind, folder, "last", **options).log().close()
    return {**counts, "last": 1}


@pytest.mark.slow
@pytest.mark.parametrize("lock", LOCKS)
def test_bookkeeping_is_deleted_and_the_file_renamed_while_writers_run(kind, lock, folder):
    away = folder.parent / "away"
    away.mkdir()

    def move_away(paths):
        os.rename(paths.data, away / str(time.time_ns()))

    def delete_held_lock(paths):
        with held(kind, folder):
            os.unlink(paths.flock())

    acts = [move_away, KEEP_THE_RECORDS["state deleted"], move_away, KEEP_THE_RECORDS["note deleted"]]
    acts += [delete_held_lock] * (lock == "flock")
    counts = meddle(kind, folder, acts * 4, lock=lock, maxBytes=20_000)
    moved = [file for file in away.iterdir() if file.stat().st_size]
    rows = audit.all_rows(kind, folder) + [row for file in moved for row in audit.rows_in(kind, file)]
    assert sorted(ids_of(rows)) == sorted(id for name, count in counts.items() for id in ids(name, count))


@pytest.mark.slow
@pytest.mark.parametrize("lock", LOCKS)
def test_records_are_thrown_away_while_writers_run(kind, lock, folder):
    def rename_folder(paths):
        os.rename(paths.folder, folder.parent / str(time.time_ns()))

    acts = [TAKE_THE_RECORDS["file deleted"], TAKE_THE_RECORDS["file emptied"]] * 8
    meddle(kind, folder, [rename_folder, *acts], lock=lock)
    found = stored(kind, folder)
    assert found[-1] == "last0"
    assert len(set(found)) == len(found)


def test_a_folder_in_the_place_of_the_file(kind, folder, capsys):
    log = Writer(kind, folder, "a")
    os.makedirs(log.handler.baseFilename)
    assert log.log(2).stats.spilled == 2
    assert capsys.readouterr().err.count("Is a directory") == 1
    os.rmdir(log.handler.baseFilename)
    log.log()
    assert stored(kind, folder) == ids("a", 3)


def test_a_pipe_gets_its_records_once_it_has_a_reader_and_is_never_rotated(kind, folder):
    paths = paths_of(kind, folder)
    os.makedirs(paths.folder)
    os.mkfifo(paths.data)
    log = Writer(kind, folder, "a", maxBytes=1).log(2)
    assert log.stats.spilled == 2
    reader = os.open(paths.data, os.O_RDONLY | os.O_NONBLOCK)
    log.log().close()
    copy = folder / "copy"
    copy.write_bytes(os.read(reader, 1 << 16) + (b"" if kind in ("csv", "jsonl") else b"]"))
    os.close(reader)
    assert ids_of(audit.rows_in(kind, copy)) == ids("a", 3)
    assert stat.S_ISFIFO(os.stat(paths.data).st_mode)
    assert log.stats.rotations == 0


def test_a_link_to_the_null_device_stays(kind, folder, capsys):
    paths = paths_of(kind, folder)
    os.makedirs(paths.folder)
    os.symlink(os.devnull, paths.data)
    log = Writer(kind, folder, "a", maxBytes=1).log().log(late=1).close()
    assert (log.stats.written, log.stats.rotations, capsys.readouterr().err) == (2, 0, "")
    assert os.readlink(paths.data) == os.devnull


def test_a_link_to_a_file_stays_through_widening(kind, folder):
    paths = paths_of(kind, folder)
    os.makedirs(paths.folder)
    os.symlink(target := folder / "target", paths.data)
    Writer(kind, folder, "a").log().log(late=1)
    assert os.path.islink(paths.data)
    assert ids_of(audit.rows_in(kind, target)) == shown(kind, folder) == ids("a", 2)
