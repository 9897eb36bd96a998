"""A slip or a wrong guess in a merge or a removal destroys nothing."""
# ruff: noqa: RUF001

import gzip
import os
import stat
import sys

import pytest

from loghandlers import (
    LogFileError,
    TraceEventHandler,
    check,
    merge_rows,
    merge_traces,
    read_rows,
    remove_rows,
)
from loghandlers.cli.main import main
from tests.row_logs import held_open, numbered, numbers_in, row_writer, visible, write_rows
from tests.traces import BASE, log_span, slices, span, write_trace


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def kept(folder):
    return sorted(path.read_bytes() for path in folder.glob(".*.kept"))


def linked(link):
    return lambda path: link(path, alias := path.with_name("alias.csv")) or alias


def through_a_linked_folder(path):
    path.with_name("link").symlink_to(path.parent)
    return path.with_name("link") / path.name


@pytest.mark.parametrize("how", [{"move": True}, {"overwrite": True}], ids=str)
@pytest.mark.parametrize(
    "rename",
    [
        lambda path: path,
        os.path.relpath,
        lambda path: path.parent / ".." / path.parent.name / path.name,
        linked(os.symlink),
        linked(os.link),
        through_a_linked_folder,
        lambda path: path.with_name("m.20990101T000000Z-000001.csv"),
        lambda path: path.with_name(".m.csv.state"),
    ],
)
def test_a_target_that_is_part_of_its_source_is_refused(tmp_path, rename, how):
    write_rows(tmp_path / "m.csv", numbered(range(40)), maxBytes=60)
    target = rename(min(tmp_path.glob("m.*.csv")))
    before = contents(tmp_path)
    with pytest.raises(LogFileError, match="the target is part of the source"):
        merge_rows(tmp_path / "m.csv", target, **how)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("target", ["app.log.1", "app.log.3"])
def test_so_is_a_numbered_backup(tmp_path, target):
    write_rows(tmp_path / "app.log", numbered([1, 2]), maxBytes=1, backupCount=3)
    with pytest.raises(LogFileError, match="the target is part of the source"):
        merge_rows(tmp_path / "app.log", tmp_path / target, move=True)
    assert merge_rows(tmp_path / "app.log", tmp_path / "app.log.20261225", move=True) == 2


@pytest.mark.parametrize("sources", [["a.csv", "b.csv"], ["*.csv"], ["."]])
def test_a_source_that_is_overwritten_is_kept(tmp_path, capsys, monkeypatch, sources):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.csv").write_text("n\n1\n")
    (tmp_path / "b.csv").write_text("n\n2\n")
    for _ in range(3):
        assert merge_rows(sources, "a.csv", overwrite=True) == 1
        [warning] = capsys.readouterr().err.splitlines()
        assert "left out of the sources" in warning
        assert os.path.exists(warning.split()[-1])
    assert kept(tmp_path) == [b"n\n1\n", b"n\n2\n"]
    assert numbers_in("a.csv") == [2]


def test_another_target_is_simply_replaced(tmp_path, capsys):
    for name in "ab":
        (tmp_path / f"{name}.csv").write_text("n\n1\n")
    merge_rows(tmp_path / "b.csv", tmp_path / "a.csv", overwrite=True)
    assert (kept(tmp_path), capsys.readouterr().err) == ([], "")


def test_a_merge_of_traces_treats_its_target_as_one_of_tables_does(tmp_path):
    source, target = write_trace(tmp_path / "a.json", [span("a", 1, 1)]), tmp_path / "all.json"
    handler = TraceEventHandler(target, maxBytes=1000)
    log_span(handler, "old", BASE, 1)
    target.chmod(0o640)
    old = target.read_bytes()
    assert merge_traces(tmp_path, target, overwrite=True) == 1
    assert (stat.S_IMODE(target.stat().st_mode), kept(tmp_path)) == (0o640, [old])
    for _ in range(20):
        log_span(handler, "new", BASE + 5, 1)
    handler.close()
    assert [name for _, name, *_ in slices(target)].count("new") == 20
    with pytest.raises(LogFileError, match="it has rotated files"):
        merge_traces(source, target, overwrite=True)
    with pytest.raises(LogFileError, match="part of the source"):
        merge_traces(target, min(tmp_path.glob("all.*.json")), overwrite=True)


@pytest.mark.parametrize(
    ("name", "data", "reason"),
    [
        ("m.csv", b"1,0.52\n2,0.41\n", "header may be a row"),
        ("m.csv", b"Run 3\n\na,b\n1,2\n", "title"),
        ("m.csv", b'#{"t_start": 1}\nr,l\n9.0,9\n', "comments"),
        ("m.csv.gz", gzip.compress(b"a,b\n1,2\n3", mtime=0), "unfinished last row"),
    ],
)
def test_a_move_keeps_a_source_that_it_had_to_guess_about(tmp_path, capsys, name, data, reason):
    (tmp_path / name).write_bytes(data)
    assert merge_rows(tmp_path, tmp_path / "all.csv", move=True) >= 1
    assert (visible(tmp_path), kept(tmp_path)) == (["all.csv"], [data])
    assert reason in capsys.readouterr().err.splitlines()[-1]


@pytest.mark.parametrize("move", [False, True])
def test_nothing_is_guessed_or_kept_with_encoding_and_columns(tmp_path, capsys, move):
    path, stated = tmp_path / "m.csv", {"encoding": "cp1251", "columns": ["name", "n"]}
    path.write_bytes("первый,1\nвторой,2\nтретий,3\n".encode("cp1251"))
    assert check(path, **stated) == []
    assert remove_rows(path, lambda row: row["name"] == "первый", **stated) == 1
    assert path.read_text("cp1251") == "второй,2\nтретий,3\n"
    assert merge_rows(path, tmp_path / "all.csv", move=move, **stated) == 2
    assert (tmp_path / "all.csv").read_text("utf-8") == "name,n\nвторой,2\nтретий,3\n"
    assert (kept(tmp_path), capsys.readouterr().err) == ([], "")


def test_an_interrupted_move_is_finished_with_its_own_options(tmp_path):
    (tmp_path / "m.csv").write_bytes("первый,1\n".encode("cp1251"))
    paths = tmp_path / "m.csv", tmp_path / "all.csv"
    with pytest.raises(ZeroDivisionError):
        merge_rows(*paths, move=True, encoding="cp1251", columns=["name", "n"], on_row=lambda row: 1 / 0)
    merge_rows(*paths, move=True)
    assert list(read_rows(tmp_path)) == [{"name": "первый", "n": "1"}]


@pytest.mark.parametrize("where", ["rc!=0,1", "rc!=O", "rc!='0 1'", "rc!=true"])
@pytest.mark.parametrize(("name", "gap"), [("m.csv", 1), ("m.csv", None), ("m.csv", "NA"), ("m.jsonl", None)])
def test_a_slip_that_would_empty_a_column_of_numbers_is_refused(tmp_path, capsys, where, name, gap):
    write_rows(tmp_path / name, [{"n": n, "rc": rc} for n, rc in enumerate([0, gap, 1])], maxBytes=1)
    before = contents(tmp_path)
    assert main(["remove", str(tmp_path), "--where", "n>=0", "--where", where]) == 2
    assert "would remove every number in the column 'rc'" in capsys.readouterr().err
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("cells", "where", "left"),
    [("0 1 NA", "rc!=NA", [2]), ("0 1 ", "rc!=''", [2]), ("0,5 1,5", "rc!=0,5", [0]), ("a b 1", "rc!=c", [])],
)
def test_a_value_that_is_meant_is_obeyed(tmp_path, cells, where, left):
    (tmp_path / "m.csv").write_text("n;rc\n" + "".join(f"{n};{c}\n" for n, c in enumerate(cells.split(" "))))
    assert main(["remove", str(tmp_path), "--where", where]) == 0
    assert numbers_in(tmp_path) == left


def test_a_dry_run_shows_what_would_go_and_changes_nothing(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_rows("a.csv", numbered(range(4)), maxBytes=6)
    (tmp_path / "b.csv").write_text("n\n7\n")
    before = contents(tmp_path)
    assert main(["remove", ".", "--where", "n>2", "--dry-run"]) == 0
    assert capsys.readouterr().out == "n\n3\n7\nwould remove 2 of 5 rows from .\n"
    assert main(["merge", "*.csv", "-o", "new/all.csv", "--move", "--dry-run"]) == 0
    assert capsys.readouterr().out == "a.csv: 4 rows\nb.csv: 1 row\nwould move 5 rows into new/all.csv\n"
    assert contents(tmp_path) == before
    assert not (tmp_path / "new").exists()
    (tmp_path / "all.csv").write_text("N\n1\n")
    assert main(["merge", "b.csv", "-o", "all.csv", "--move", "--dry-run"]) == 2
    assert "only in letter case" in capsys.readouterr().err


@pytest.mark.parametrize("move", [False, True])
@pytest.mark.parametrize("name", ["m.csv", "m.jsonl"])
def test_a_new_target_is_as_private_as_its_most_private_source(tmp_path, name, move):
    for folder, mode in ("a", 0o644), ("b", 0o600):
        write_rows(tmp_path / folder / name, [{"n": 1, "secret": "hunter2"}, {"n": 2}])
        (tmp_path / folder / name).chmod(mode)
    (tmp_path / "all").mkdir()
    merge_rows([tmp_path / "a", tmp_path / "b"], tmp_path / "all" / name, move=move)
    assert numbers_in(tmp_path / "all") == [1, 2, 1, 2]
    with_cells = [path for path in (tmp_path / "all").iterdir() if path.name == name or "state" in path.name]
    assert {stat.S_IMODE(path.stat().st_mode) for path in with_cells} == {0o600}


def test_so_is_a_merged_trace_and_no_target_is_more_open_than_the_umask(tmp_path):
    source = write_trace(tmp_path / "a.json", [span("a", 1, 1)])
    (tmp_path / "plain").touch()
    for mode, expected in (0o600, 0o600), (0o777, stat.S_IMODE((tmp_path / "plain").stat().st_mode)):
        source.chmod(mode)
        merge_traces(source, tmp_path / f"{mode}.json")
        assert stat.S_IMODE((tmp_path / f"{mode}.json").stat().st_mode) == expected


def test_a_log_keeps_its_mode_through_a_removal_and_a_move(tmp_path):
    path = tmp_path / "m.csv"
    with row_writer(path) as log:
        log(n=1)
        path.chmod(0o600)
        assert remove_rows(path, lambda row: True) == 1
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
        log(n=2)
        merge_rows(path, tmp_path / "all.csv", move=True)
        log(n=3)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    merge_rows(path, tmp_path / "all.csv", move=True)
    write_rows(path, numbered([4]))
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux shows who has a file open")
@pytest.mark.parametrize(
    "command",
    [
        "remove m.csv --where n=1",
        "merge m.csv -o all.csv --move",
        "merge other.csv -o m.csv --overwrite",
        "merge wider.csv -o m.csv --move",
    ],
)
def test_no_command_takes_a_file_from_under_another_program(tmp_path, monkeypatch, capsys, command):
    monkeypatch.chdir(tmp_path)
    for name, text in {"m.csv": "n\n1\n", "other.csv": "n\n5\n", "wider.csv": "n,late\n6,x\n"}.items():
        (tmp_path / name).write_text(text)
    with held_open("m.csv") as write:
        status = main(command.split())
        write("2")
    if status:
        assert "open" in capsys.readouterr().err
    assert sorted(numbers_in(tmp_path)) == [1, 2, 5, 6]
    assert main(command.split()) == 0
