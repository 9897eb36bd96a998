"""Text is UTF-8, or what a byte-order mark, `encoding` or a log's hidden files say."""

import pytest

from loghandlers import LogFileError, merge_rows, read_rows, remove_rows
from tests.csv_files import read
from tests.row_logs import write_rows

FILES = {  # the text, and the first line that is not ASCII
    "header.csv": ("n,имя\n1,первый\n", 1),
    "title.csv": ("имя\n\nn,a\n1,b\n", 1),
    "deep.csv": ("n,a\n" + "1,a\n" * 50_000 + "2,первый\n", 50_002),
    "last byte.csv": ("n,a\n1,й", 2),
    "deep.jsonl": ('{"n": 1}\n' * 50_000 + '{"a": "первый"}\n', 50_001),
}


@pytest.mark.parametrize("name", FILES)
def test_a_code_page_must_be_stated(tmp_path, capsys, name):
    path, (text, line) = tmp_path / name, FILES[name]
    path.write_bytes(data := text.encode("cp1251"))
    message = f"line {line}: this is not utf-8 text; .*--encoding cp1252"
    with pytest.raises(LogFileError, match=message):
        list(read_rows(path))
    with pytest.raises(LogFileError, match=message):
        remove_rows(path, lambda row: True)
    with pytest.raises(LogFileError, match=message):
        merge_rows(path, tmp_path / "all.csv", move=True)
    write_rows(path, [{"n": 3, "a": "ждёт"}])
    assert f"line {line}: this is not utf-8 text" in capsys.readouterr().err
    assert path.read_bytes() == data

    write_rows(path, [{"n": 4, "a": "да"}], encoding="cp1251")
    assert "ждёт" in path.read_text("cp1251")
    assert [row["a"] for row in list(read_rows(path))[-2:]] == ["ждёт", "да"]


@pytest.mark.parametrize("codec", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize(("name", "text"), [("m.csv", "a,b\n1,x\n"), ("m.jsonl", '{"a":"1","b":"x"}\n')])
def test_so_must_utf_16_without_a_mark(tmp_path, name, text, codec):
    (tmp_path / name).write_bytes(text.encode(codec))
    with pytest.raises(LogFileError, match=r"line 1: .*--encoding utf-16-le"):
        list(read_rows(tmp_path))
    assert list(read_rows(tmp_path, encoding=codec)) == [{"a": "1", "b": "x"}]
    write_rows(tmp_path / name, [{"a": 2}])
    assert (tmp_path / name).read_bytes() == text.encode(codec)


@pytest.mark.parametrize("saved", ["utf-8-sig", "utf-16"])
def test_a_byte_order_mark_wins_over_a_stated_encoding(tmp_path, saved):
    (tmp_path / "m.csv").write_bytes("a\né\n".encode(saved))
    assert list(read_rows(tmp_path, encoding="cp1251")) == [{"a": "é"}]


def test_a_log_stays_in_the_encoding_that_it_began_in(tmp_path):
    write_rows(tmp_path / "m.csv", [{"a": "é"}])
    write_rows(tmp_path / "m.csv", [{"a": "ü"}], encoding="cp1252")
    assert (tmp_path / "m.csv").read_bytes() == "a\né\nü\n".encode()
    assert list(read_rows(tmp_path)) == [{"a": "é"}, {"a": "ü"}]


def test_json_lines_of_a_writer_with_another_encoding_are_left_alone(tmp_path):
    write_rows(tmp_path / "m.jsonl", [{"a": "é"}], encoding="cp1252")
    assert [row["a"] for row in read_rows(tmp_path)] == ["é"]
    before = (tmp_path / "m.jsonl").read_bytes()
    write_rows(tmp_path / "m.jsonl", [{"a": "ü"}])
    assert (tmp_path / "m.jsonl").read_bytes() == before
    assert [row["a"] for row in read_rows(tmp_path, encoding="cp1252")] == ["é", "ü"]


@pytest.mark.parametrize(("name", "text"), [("m.csv", "a\né\n"), ("m.jsonl", '{"a": "é"}\n')])
@pytest.mark.parametrize(("saved", "stated"), [("utf-8-sig", "cp1252"), ("utf-8", "utf-16")])
def test_no_handler_appends_in_an_encoding_that_the_file_cannot_have(tmp_path, name, text, saved, stated):
    (tmp_path / name).write_bytes(text.encode(saved))
    write_rows(tmp_path / name, [{"a": "ü"}], encoding=stated)
    assert "ü" in (tmp_path / name).read_text("utf-8")
    assert [row["a"] for row in read_rows(tmp_path)] == ["é", "ü"]


def test_a_torn_tail_may_hold_any_bytes():
    assert read("a,b\n1,é\n".encode() + b"\xdd\xdd\xdd") == [{"a": "1", "b": "é"}]


def test_a_log_whose_state_records_its_encoding_opens_with_no_option(tmp_path):
    path = tmp_path / "m.csv"
    path.with_name("m.20260101T000000Z-000001.csv").write_bytes("n,a\n0,é\n".encode())
    write_rows(path, [{"n": 1, "a": "é"}], encoding="cp1252")
    write_rows(path, [{"n": 2, "a": "ü"}, {"n": 3, "a": "ß"}], maxBytes=13)  # the note now says UTF-8
    assert [row["a"] for row in read_rows(path)] == ["é", "é", "ü", "ß"]
    assert remove_rows(path, lambda row: row["a"] == "ü") == 1
    write_rows(path, [{"n": 4, "a": "€"}, {"n": 5, "late": "x"}])
    assert remove_rows(path, lambda row: row["n"] == "5") == 1
    assert merge_rows(path, tmp_path / "all.csv", move=True) == 4
    assert (tmp_path / "all.csv").read_text("utf-8") == "n,a,late\n0,é,\n1,é,\n3,ß,\n4,€,\n"
