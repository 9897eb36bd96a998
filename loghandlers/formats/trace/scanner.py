"""Find the events in a Chrome trace of any size, whole, cut or still growing."""

import codecs
import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import IO, Any, NamedTuple, NoReturn

import orjson

from loghandlers.errors import MAX_DEPTH, MAX_RECORD_BYTES, LogFileError
from loghandlers.formats.encoding import REMEDY, UNDECODED
from loghandlers.formats.trace.events import Event

CHUNK_BYTES = 1 << 16  # larger chunks are slower: their events no longer fit the processor's cache
_MOST_GUESSED_BYTES = 1 << 20

_ARRAY_KEY = re.compile(rb'"traceEvents"\s*:\s*\[')
_BASE_KEY = re.compile(rb'"baseTimeNanoseconds"\s*:\s*"?(\d{1,19})\D')
_RANK_KEY = re.compile(rb'"distributedInfo"\s*:\s*\{[^{}]{0,200}?"rank"\s*:\s*(\d{1,9})\D')
_FRAMES_KEY = re.compile(rb'"stackFrames"\s*:\s*(?=\{)')
_OTHER_KEY = re.compile(rb'"(samples(?="\s*:\s*\[\s*\{)|systemTraceEvents(?="\s*:\s*"[^"]))')
_KEY_BYTES = 512  # kept from one chunk to the next, so that a key is found across a chunk boundary

_BETWEEN_EVENTS = re.compile(rb"\}\s*,\s*\{")
# Brackets may come and go in the array form, where writers overwrite the last one.
_GAP_IN_ARRAY = re.compile(rb"[\s,\[\]]*")
_GAP_IN_OBJECT = re.compile(rb"[\s,]*")

TOO_LONG = f"an event is longer than {MAX_RECORD_BYTES >> 20} MiB"
NOT_UTF8 = f"an event is not utf-8 text; {REMEDY}"
TOO_DEEP = f"an event is nested deeper than {MAX_DEPTH} levels"

# orjson stops at 1024 levels. Using up the rest makes it enforce our limit at no cost: that is
# MAX_DEPTH levels of values, inside the event and its args.
_PADDING = 1024 - MAX_DEPTH - 2

# It builds as little as it can: each object becomes whether it has the keys of an event.
_MEASURER = json.JSONDecoder(
    strict=False, parse_int=bool, parse_float=bool, object_hook=lambda keys: "ph" in keys or "ts" in keys
)
_HALF_A_TOKEN = re.compile(r"[-+.\w\\]*\s*\Z", re.ASCII)
_EVENT_START = re.compile(r'(?<![:\[])(?<!: )\{\s*"')
_LAST_EVENT_END = re.compile(r'\}(?=\s*[\],]\s*\Z|\s*\]\s*(,\s*".*)?\}\s*\Z)', re.DOTALL)
_HOROVOD_NAME = re.compile(rb'("args": \{"name": )"(.{0,4096})"(?=\}\})', re.DOTALL)


def _raise(error: LogFileError) -> NoReturn:
    raise error


class Scanner:
    """Reads the array form, `[{...}, ...]`, and the object form, `{"traceEvents": [{...}, ...]}`.

    A torn last event is left unread. Any other bad event goes to `on_bad`, which raises by default.
    A later scanner that is given this one's `offset` goes on where this one stopped.
    """

    def __init__(
        self, stream: IO[bytes], offset: int = 0, on_bad: Callable[[LogFileError], None] = _raise
    ) -> None:
        self.offset = offset  # the end of the last event that was yielded or skipped
        self.base_ns: int | None = None  # these are keys of the object form, before or after the array
        self.rank: int | None = None
        self.stack_frames: dict[str, Any] = {}
        self.other_keys: set[str] = set()  # which hold data that viewers show, outside the events
        self.lacks_array = False
        self._stream = stream
        self._on_bad = on_bad
        self._buffer = b""
        self._start = 0  # where the buffer begins in the stream
        self._gap = _GAP_IN_ARRAY

    @property
    def is_cut(self) -> bool:
        """After the batches: whether the stream ended inside an event."""
        return bool(self._buffer.strip(b"\0 \t\r\n"))

    def batches(self) -> Iterator[list[Event]]:
        """The events, in file order. `offset` is up to date at each batch, which may be empty."""
        if not self._enter_array():
            return
        if self.offset:
            self._stream.seek(self.offset)
            self._buffer, self._start = b"", self.offset
        more = True
        while more:
            more = self._fill()
            before = self.offset
            events = (more and self._take_many()) or self._take_each(last=not more)
            if self.offset != before:
                yield events
            self._drop(self._skip_gap(0))
            if self._buffer.startswith(b"]"):
                self._read_keys(until_array=False)
                self._buffer = b""
                return

    def _enter_array(self) -> bool:
        while len(self._buffer) < len(codecs.BOM_UTF8) and self._fill():
            pass
        if codecs.BOM_UTF8.startswith(self._buffer[:3]):
            self._drop(len(self._buffer[:3]))
        while not self._buffer or self._buffer[:1].isspace():
            self._drop(len(self._buffer) - len(self._buffer.lstrip()))
            if not self._buffer and not self._fill():
                return False
        if self._buffer.startswith(
            (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, b"[\0", b"{\0", b"\0[", b"\0{")
        ):
            raise LogFileError("the trace is in UTF-16, which no viewer reads; save it as UTF-8")
        if self._buffer.startswith(b"{"):
            self._gap = _GAP_IN_OBJECT
            self.lacks_array = not self._read_keys(until_array=True)
            return not self.lacks_array
        if not self._buffer.startswith(b"["):
            raise LogFileError("not a Chrome trace, which begins with [ or {", byte=self._start)
        return True

    def _read_keys(self, *, until_array: bool) -> bool:
        """Skip the object's other keys, whose values can be huge, and record the few that matter."""
        while True:
            array = _ARRAY_KEY.search(self._buffer) if until_array else None
            end = array.end() if array else len(self._buffer)
            if frames := _FRAMES_KEY.search(self._buffer, 0, end):
                end = frames.end()
            self.other_keys.update(key.decode() for key in _OTHER_KEY.findall(self._buffer, 0, end))
            if base := _BASE_KEY.search(self._buffer, 0, end):
                self.base_ns = int(base[1])
            if rank := _RANK_KEY.search(self._buffer, 0, end):
                self.rank = int(rank[1])
            self._drop(end if array or frames else max(0, end - _KEY_BYTES))
            if frames:
                self._read_frames()
            elif array or not self._fill():
                return bool(array)

    def _read_frames(self) -> None:
        while not (extent := measure(self._buffer.decode("latin-1"), 0, last=False)) and self._fill():
            pass
        if extent and not extent.problem:
            with suppress(ValueError, RecursionError):
                self.stack_frames = orjson.loads(_made_strict(self._buffer[: extent.end]))
            self._drop(extent.end)

    def _take_many(self) -> list[Event] | None:
        """Parse many events at once, by guessing where the last one ends. A wrong guess does not parse."""
        start, brace = self._skip_gap(0), len(self._buffer)
        if brace > _MOST_GUESSED_BYTES:  # it holds a long event, so the guess would fail, and at great cost
            return None
        while (brace := self._buffer.rfind(b"}", start, brace)) > 0:
            if _BETWEEN_EVENTS.match(self._buffer, brace):
                events = decode_many(self._buffer[start : brace + 1])
                if events:
                    self._consume(brace + 1)
                return events
        return None

    def _take_each(self, *, last: bool) -> list[Event]:
        text = self._buffer.decode("latin-1")
        events = []
        end = 0
        while (start := self._skip_gap(end)) < len(text) and text[start] != "]":
            extent = measure(text, start, last=last)
            if extent is None:
                if len(text) - start > MAX_RECORD_BYTES:
                    self._on_bad(LogFileError(TOO_LONG, byte=self._start + start))
                    end = len(text)
                break
            try:
                events.append(decode_one(self._buffer[start : extent.end], extent.problem))
            except ValueError as error:
                self._on_bad(LogFileError(str(error), byte=self._start + start))
            end = extent.end
        if end:
            self._consume(end)
        return events

    def _skip_gap(self, position: int) -> int:
        gap = self._gap.match(self._buffer, position)
        return gap.end() if gap else position

    def _fill(self) -> bool:
        # A long event is measured again after each read, so the reads grow quickly, up to the limit.
        held = len(self._buffer)
        chunk = self._stream.read(
            max(CHUNK_BYTES, min(7 * (held - CHUNK_BYTES), MAX_RECORD_BYTES + 1 - held))
        )
        self._buffer += chunk
        return bool(chunk)

    def _consume(self, length: int) -> None:
        self._drop(length)
        self.offset = self._start

    def _drop(self, length: int) -> None:
        self._buffer = self._buffer[length:]
        self._start += length


class Extent(NamedTuple):
    end: int
    problem: str = ""  # why the text before `end` is not a JSON object


def decode_many(data: bytes) -> list[Event] | None:
    """The events in `data`, if it is nothing but sound events with commas between them."""
    if len(data) > MAX_RECORD_BYTES:
        return None
    try:
        events = _loads(data)
    except ValueError:
        return None
    return events if set(map(type, events)) == {dict} else None


def measure(text: str, start: int, *, last: bool) -> Extent | None:
    """How far the event at `start` reaches, or None if more text is needed to tell.

    `text` has one character for each byte. `last` says that no more has been written yet.
    """
    problem, resume, damage = "expected an event", start + 1, start
    try:
        if text[start] == "{":
            return Extent(_MEASURER.raw_decode(text, start)[1])
    except RecursionError:
        problem = TOO_DEEP
    except json.JSONDecodeError as error:
        if _is_cut(text, error):
            return None
        # An event that was torn inside a string has swallowed the next one's brace.
        problem, resume = "an event is not valid JSON", max(resume, text.rfind("{", start, error.pos))
        damage = error.pos
    while following := _EVENT_START.search(text, resume):
        try:
            is_event, resume = _MEASURER.raw_decode(text, following.start())  # or part of the bad one's args
        except (json.JSONDecodeError, RecursionError) as error:
            if isinstance(error, json.JSONDecodeError) and _is_cut(text, error):
                return None
            is_event, resume = following.start() >= damage, following.end()  # another bad one
        if is_event:
            return Extent(following.start(), problem)
    if last and (closing := _LAST_EVENT_END.search(text, start)):
        return Extent(closing.end(), problem)
    return None


def _is_cut(text: str, error: json.JSONDecodeError) -> bool:
    return error.msg.startswith("Unterminated") or bool(_HALF_A_TOKEN.match(text, error.pos))


def decode_one(data: bytes, problem: str = "") -> Event:
    """The event that `measure` found. Raises ValueError, with the cause, if there is none."""
    if len(data) > MAX_RECORD_BYTES:
        raise ValueError(TOO_LONG)
    if problem:
        data = _HOROVOD_NAME.sub(_escape_name, data, count=1).rstrip(b", \t\r\n]")
    elif not data.isascii() and UNDECODED.search(data.decode(errors="surrogateescape")):
        raise ValueError(NOT_UTF8)
    try:
        try:
            (event,) = _loads(data)
        except ValueError:
            (event,) = _loads(_made_strict(data))
    except (ValueError, RecursionError) as error:
        too_deep = re.search("depth|recursion", str(error))
        raise ValueError(
            problem or (TOO_DEEP if too_deep else "an event has a number out of range")
        ) from None
    if not isinstance(event, dict):
        raise ValueError(problem)
    return event


def _loads(data: bytes) -> list[Any]:
    values: list[Any] = orjson.loads(b"".join((b"[" * _PADDING, data, b"]" * _PADDING)))
    for _ in range(_PADDING - 1):
        (values,) = values
    return values


def _made_strict(data: bytes) -> bytes:
    """Encode again what strict JSON forbids: bare NaN, raw tabs, lone surrogates."""
    value = json.loads(data.decode(errors="replace"), strict=False, parse_constant=str)
    return json.dumps(value, ensure_ascii=False).encode(errors="replace")


def _escape_name(match: re.Match[bytes]) -> bytes:
    """Escape a name, which Horovod writes between quotes without escaping."""
    return match[1] + orjson.dumps(match[2].decode(errors="replace"))
