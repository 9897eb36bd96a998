"""Traces as other tools leave them: damaged, in another encoding, out of order, or with more than events."""

import io
import json

import pytest

from loghandlers import LogFileError, TraceEventHandler, check, follow_trace, merge_traces, read_events
from loghandlers.errors import MAX_RECORD_BYTES
from loghandlers.formats.trace import scanner
from loghandlers.formats.trace.reader import TraceReader
from tests.traces import BASE, log_span, slices, span, write_trace

BAD = {
    "escape": r"C:\Users\x",
    "last backslash": "C:\\dir\\",
    "quotes": 'say "hi"',
    "one quote": 'a 5" disk',
}


def names_in(path, **options):
    return [event["name"] for event in read_events(path, **options)]


@pytest.mark.parametrize("bad", BAD)
@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("places", [[0], [2], [4], [1, 2]], ids=str)
@pytest.mark.parametrize("keys", [None, {}, {"traceName": "t", "more": [{"a": 1}, {"a": 2}]}], ids=str)
def test_a_bad_event_costs_only_itself(tmp_path, capsys, monkeypatch, bad, indent, places, keys):
    monkeypatch.setattr(scanner, "CHUNK_BYTES", 100)
    args = {"inputs": [{"dims": [1]}, {"dims": [2]}], "stream": {"id": 7}}
    events = [span("BAD" if n in places else str(n), BASE + n, 1, args=args) for n in range(5)]
    text = json.dumps(events if keys is None else {"traceEvents": events} | keys, indent=indent)
    (path := tmp_path / "t.json").write_text(text.replace("BAD", BAD[bad]))
    assert names_in(path) == [str(n) for n in range(5) if n not in places]
    [warning] = capsys.readouterr().err.splitlines()
    assert f"t.json: left out {len(places)} bad event" in warning


def test_keys_after_a_bad_last_event_count_and_check_still_fails(tmp_path):
    text = json.dumps(
        {"traceEvents": [span("a", 1, 1), span("BAD", 2, 1)], "baseTimeNanoseconds": BASE * 1000}
    )
    (path := tmp_path / "t.json").write_text(text.replace("BAD", BAD["escape"]))
    assert slices(path) == [("pid 1", "a", BASE + 1, 1)]
    assert merge_traces(path, tmp_path / "all.json") == 1
    with pytest.raises(LogFileError, match=r"t\.json, byte \d+: an event is not valid JSON"):
        check(path)


@pytest.mark.parametrize("end", ['{"ph": "X", "na', "Killed\n"])
def test_an_unfinished_last_event_is_reported(tmp_path, capsys, end):
    (tmp_path / "t.json").write_text(f"[{json.dumps(span('a', BASE, 1))},{end}")
    assert names_in(tmp_path) == ["a"]
    assert "left out 1 event at its end" in capsys.readouterr().err


def save(path, names, encoding):
    path.write_bytes(json.dumps([span(name, BASE, 1) for name in names], ensure_ascii=False).encode(encoding))
    return path


def test_a_code_page_must_be_stated(tmp_path):
    with pytest.raises(LogFileError, match=r"t\.json, line 1: this is not utf-8 .*--encoding cp1252"):
        names_in(save(tmp_path / "t.json", ["a", "café"], "cp1252"))


def test_a_huge_event_is_refused_before_much_is_read():
    stream = io.BytesIO(b'[{"ph": "i", "ts": 1, "args": {"a": "' + b"xx" * MAX_RECORD_BYTES)
    with pytest.raises(LogFileError, match="longer than 16 MiB"):
        TraceReader(stream)
    assert stream.tell() < 1.5 * MAX_RECORD_BYTES


@pytest.mark.parametrize(
    ("name", "saved", "stated"),
    [
        ("первый", "cp1251", "cp1251"),
        ("表示", "shift_jis", "shift_jis"),
        ("é", "utf-16", None),
        ("é", "utf-8-sig", "cp1251"),
    ],
)
def test_other_encodings(tmp_path, capsys, name, saved, stated):
    path = save(tmp_path / "t.json", [name], saved)
    assert names_in(path, encoding=stated) == [name]
    merge_traces(path, tmp_path / "all.json", encoding=stated)
    assert json.loads((tmp_path / "all.json").read_bytes())[-1]["name"] == name
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(("copy", "chunk"), [("merge", 50), ("merge", 1 << 16), ("follow", 1 << 16)])
def test_begins_and_ends_pair_by_time(tmp_path, monkeypatch, copy, chunk):
    monkeypatch.setattr(scanner, "CHUNK_BYTES", chunk)
    order = ["B outer 0", "E outer 100", "B inner 10", "B next 200", "E inner 20", "E next 230"]
    events = [
        {"ph": ph, "name": name, "ts": int(ts), "pid": 1, "tid": 1} for ph, name, ts in map(str.split, order)
    ]
    source, target = write_trace(tmp_path / "t.json", events), tmp_path / "all.json"
    if copy == "merge":
        merge_traces(source, target)
    else:
        follow_trace(source, handler := TraceEventHandler(target), once=True)
        handler.close()
    assert {name: dur for _, name, _, dur in slices(target)} == {"outer": 100, "inner": 10, "next": 30}


@pytest.mark.parametrize("frames_first", [False, True])
def test_a_merge_keeps_sort_indices_and_stack_frames(tmp_path, monkeypatch, capsys, frames_first):
    monkeypatch.setattr(scanner, "CHUNK_BYTES", 16)
    for n in 1, 2:
        events = [
            span(f"s{n}", BASE, 1, tid=5, sf=2),
            {"ph": "M", "name": "thread_sort_index", "pid": 1, "tid": 5, "args": {"sort_index": 10 * n}},
        ]
        keys = [
            ("traceEvents", events),
            ("stackFrames", {"1": {"name": f"main{n}"}, "2": {"name": "f", "parent": "1"}}),
        ]
        (tmp_path / f"{n}.json").write_text(
            json.dumps(dict(keys[::-1] if frames_first else keys) | {"samples": [{"sf": 1}]})
        )
    assert merge_traces(tmp_path, tmp_path / "all.json") == 2
    assert "its 'samples' are left out" in capsys.readouterr().err
    merged = json.loads((tmp_path / "all.json").read_text())
    events, frames = merged["traceEvents"], merged["stackFrames"]
    indices = {
        (e["pid"], e["tid"]): e["args"]["sort_index"] for e in events if e["name"] == "thread_sort_index"
    }
    assert [
        (e["name"], indices[e["pid"], e["tid"]], frames[frames[e["sf"]]["parent"]]["name"])
        for e in events
        if e["ph"] == "X"
    ] == [("s1", 10, "main1"), ("s2", 20, "main2")]


@pytest.mark.parametrize(
    "data", [[{"lr": 0.1}], [{"ph": 7.1, "ts": 1}], [[1], {"a": {}}], ["a", "b"]], ids=str
)
@pytest.mark.parametrize("indent", [None, 0, 2])
def test_a_handler_leaves_an_array_of_data_alone(tmp_path, capsys, data, indent):
    (path := tmp_path / "t.json").write_text(text := json.dumps(data, indent=indent))
    log_span(handler := TraceEventHandler(path), "a", BASE, 1)
    handler.close()
    assert path.read_text() == text
    assert capsys.readouterr().err.count("an array of data, not a trace") == 1
    path.unlink()
    assert names_in(path) == ["a"]


@pytest.mark.parametrize(
    "text",
    [
        '[\n{"ph":"i","ts":1},\n{"ph":"i","ts":2},{"ph":"i","ts":3}]',
        '[{"ph":"i","ts":1,"args":{"a":[\n{"b":1}\n]}}\n]\n',
    ],
)
def test_a_handler_appends_to_a_closed_trace_however_its_lines_are_broken(tmp_path, text):
    (path := tmp_path / "t.json").write_text(text)
    log_span(handler := TraceEventHandler(path), "a", BASE, 1)
    handler.close()
    assert json.loads(path.read_text())[: len(json.loads(text))] == json.loads(text)
