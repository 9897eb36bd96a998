import codecs
import io
import json
import random
import tracemalloc

import pytest

from loghandlers.errors import MAX_DEPTH, MAX_RECORD_BYTES, LogFileError
from loghandlers.formats.trace import scanner as scanner_module
from loghandlers.formats.trace.scanner import Scanner
from tests import horovod

EVENTS = [
    {
        "ph": "X",
        "name": 'é "},{" \\',
        "ts": 1.25,
        "dur": 0,
        "pid": "Spans",
        "args": {"a": [{"b": 1}, {"c": 2}]},
    },
    {},
    {"ph": "i", "name": "]😀", "ts": -2e-3, "args": {"on": True, "off": None}},
    {"ph": "E", "ts": 1790000000000000},
]
ARRAY = json.dumps(EVENTS).encode()
FORMS = {
    "array": ARRAY,
    "raw UTF-8": json.dumps(EVENTS, ensure_ascii=False, separators=(",", ":")).encode(),
    "indented, CRLF": json.dumps(EVENTS, indent=2).replace("\n", "\r\n").encode(),
    "byte-order mark": codecs.BOM_UTF8 + b"\n " + ARRAY,
    "unclosed": ARRAY[:-1],
    "trailing comma": ARRAY[:-1] + b",\n",
    "padded": ARRAY + b" " * 300,
    "NUL tail": ARRAY[:-1] + b"\0" * 300,
    "two arrays": (json.dumps(EVENTS[:2]) + json.dumps(EVENTS[2:])).encode(),
    "object": json.dumps({"a": [{"b": 1}], "traceEvents": EVENTS, "c": [{"d": 1}, {"e": 2}]}).encode(),
    "unclosed object": json.dumps({"traceEvents": EVENTS}, indent=1).encode()[:-4],
}


@pytest.fixture(params=[1, 7, 100, 1 << 16], ids=lambda size: f"chunks of {size}")
def any_chunk_size(request, monkeypatch):
    monkeypatch.setattr(scanner_module, "CHUNK_BYTES", request.param)


def scan(data, **options):
    return [event for batch in Scanner(io.BytesIO(data), **options).batches() for event in batch]


def scan_leniently(data):
    bad = []
    return scan(data, on_bad=bad.append), [(error.byte, error.cause) for error in bad]


def scan_while_growing(data):
    events, bad, offset = [], [], 0
    for size in range(len(data) + 1):
        scanner = Scanner(io.BytesIO(data[:size]), offset, bad.append)
        events += [event for batch in scanner.batches() for event in batch]
        offset = scanner.offset
    return events, [(error.byte, error.cause) for error in bad]


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_events(form, any_chunk_size):
    assert scan(FORMS[form]) == EVENTS


@pytest.mark.parametrize("form", FORMS)
def test_a_file_cut_anywhere_resumes_with_each_event_once(form):
    assert scan_while_growing(FORMS[form]) == (EVENTS, [])


@pytest.mark.parametrize("data", [b"", b"\n", codecs.BOM_UTF8, b"[", b"[]", b'{"traceEvents": []}', b'[{"ph'])
def test_a_trace_can_be_empty(data):
    assert scan(data) == []


@pytest.mark.parametrize(
    ("data", "cause"),
    [(b"step,loss\n", "not a Chrome trace"), (ARRAY.decode().encode("utf-16"), "UTF-16")],
    ids=["CSV", "UTF-16"],
)
def test_other_files_are_refused(data, cause):
    with pytest.raises(LogFileError, match=cause):
        scan(data)


@pytest.mark.parametrize("first", [True, False], ids=["before", "after"])
def test_pytorchs_keys_are_found_on_either_side_of_the_array(first, any_chunk_size):
    keys = {"distributedInfo": {"backend": "gloo", "rank": 3}, "baseTimeNanoseconds": 1790857026000000000}
    decoy = {"traceEvents": [{"ph": "i", "args": {"baseTimeNanoseconds": 5}}]}
    scanner = Scanner(io.BytesIO(json.dumps(keys | decoy if first else decoy | keys).encode()))
    assert sum(map(len, scanner.batches())) == 1
    assert (scanner.base_ns, scanner.rank) == (1790857026000000000, 3)


@pytest.mark.parametrize("name", ['say "hi"', 'one " quote', "a\\d", "ends in \\", "tab\there", "two\nlines"])
@pytest.mark.parametrize("layout", ["monotonic", "current"])
def test_horovods_unescaped_names_are_read(name, layout):
    events = list(horovod.workload(1, [name]))
    data = horovod.timeline(events, layout)
    assert scan(data)[-len(events) :] == events
    assert scan_while_growing(data) == (scan(data), [])


def test_what_lax_writers_let_through_becomes_strict():
    data = b'[{"a": NaN, "b": -Infinity, "c": "\\ud800", "d": "\xc3\xbf"}, {"e": 1}]'
    assert scan(data) == [{"a": "NaN", "b": "-Infinity", "c": "?", "d": "ÿ"}, {"e": 1}]


@pytest.mark.parametrize(
    "bad",
    [
        b'{"ph": oops, "args": {"name": 1}},',
        b'{"ph": "B", "na',
        b'{"ph": "B", "ts": 12',
        b'{"ph": "B",',
        b'{"ts": 1e999},',
        b"\0\0\0\0",
        b"17,",
    ],
)
def test_a_bad_event_costs_only_itself(bad, any_chunk_size):
    data = b'[{"ts": 1},' + bad + b'{"ts": 2},{"ts": 3}]'
    events, faults = scan_leniently(data)
    assert events == [{"ts": 1}, {"ts": 2}, {"ts": 3}]
    assert [byte for byte, _ in faults] == [11]
    assert scan_while_growing(data) == (events, faults)
    with pytest.raises(LogFileError, match="byte 11"):
        scan(data)


def test_a_bad_last_event_of_a_closed_trace_is_not_taken_for_a_torn_one():
    assert scan_leniently(b'[{"ts": 1},{"ph": oops}]') == ([{"ts": 1}], [(11, "an event is not valid JSON")])


def nested(levels):
    return b'[{"args": {"a": ' + b"[" * levels + b"]" * levels + b'}}, {"ts": 2}]'


def test_nesting_is_read_up_to_the_limit():
    assert len(scan(nested(MAX_DEPTH))) == 2


@pytest.mark.parametrize("levels", [MAX_DEPTH + 1, 100_000])
def test_deeper_nesting_is_refused(levels):
    assert scan_leniently(nested(levels)) == ([{"ts": 2}], [(1, "an event is nested deeper than 64 levels")])


def test_events_are_read_up_to_the_size_limit():
    def event_of(size):
        return b'[{"a": "' + b"x" * (size - 9) + b'"}, {"ts": 2}]'

    assert len(scan(event_of(MAX_RECORD_BYTES))) == 2
    for size in (MAX_RECORD_BYTES + 1, 2 * MAX_RECORD_BYTES):
        events, faults = scan_leniently(event_of(size))
        assert (events, faults[0]) == ([{"ts": 2}], (1, "an event is longer than 16 MiB"))


def test_memory_does_not_grow_with_a_single_line():
    stream = io.BytesIO(
        b'{"big": "' + b"x" * 10_000_000 + b'", "traceEvents": [' + b'{"ts": 1000},' * 200_000
    )
    tracemalloc.start()
    try:
        assert sum(map(len, Scanner(stream).batches())) == 200_000
        assert tracemalloc.get_traced_memory()[1] < 8_000_000
    finally:
        tracemalloc.stop()


def damaged(data, rng):
    data = bytearray(data)
    for _ in range(rng.randrange(4)):
        at = rng.randrange(len(data))
        data[at : at + rng.choice([0, 1, 9])] = rng.choice(
            [b"", rng.randbytes(2), *(bytes([byte]) for byte in b'{}[]",:\\ \0'), b"},{", b"],[", b"NaN"]
        )
    return bytes(data)


@pytest.mark.parametrize("seed", range(4))
def test_any_input_gives_the_same_events_or_error_with_and_without_the_fast_path(seed, monkeypatch):
    def outcome(data):
        try:
            return scan_leniently(data)
        except LogFileError as error:
            return str(error)

    rng = random.Random(seed)
    sound = [*FORMS.values(), horovod.timeline(horovod.workload(1))]
    inputs = [damaged(rng.choice(sound), rng) for _ in range(500)]
    monkeypatch.setattr(scanner_module, "CHUNK_BYTES", [16, 100, 300, 1 << 16][seed])
    fast = list(map(outcome, inputs))
    monkeypatch.setattr(scanner_module, "decode_many", lambda data: None)
    for data, expected in zip(inputs, fast, strict=True):
        assert outcome(data) == expected, data
