"""Find out which format a log has."""

import os
import re
from contextlib import suppress
from typing import Any

from loghandlers.errors import LogFileError
from loghandlers.formats.base import Format
from loghandlers.formats.csv.header import Detected
from loghandlers.formats.encoding import codec_and_bom
from loghandlers.formats.options import ReadOptions
from loghandlers.formats.trace.writer import TraceFormat
from loghandlers.fs.streams import unpacked
from loghandlers.reading.discover import HEAD_BYTES, TABLE_EXTENSIONS, StrPath
from loghandlers.report import Reporter
from loghandlers.store import state
from loghandlers.store.note import read_note
from loghandlers.store.paths import LogPaths
from loghandlers.store.rotation.backups import TimelineBackups
from loghandlers.store.rotation.membership import log_by_name
from loghandlers.store.snapshot import Snapshot


def format_of(path: StrPath, options: ReadOptions | None = None) -> Format:
    """Return a log's format, which makes its readers obey `options`."""
    format = _find_format(path)
    format.read_options = options = (options or ReadOptions()).for_log(os.fspath(path))
    if format.name == "csv" and not (options.encoding or options.recorded):
        recorded = _recorded_encoding(path)
        options.recorded = None if recorded == codec_and_bom(format.settings["encoding"])[0] else recorded
    return format


def _recorded_encoding(path: StrPath) -> str | None:
    """Return the encoding in a CSV log's state file. Its note has only that of the writer who joined last."""
    data = LogPaths(path).data
    paths = LogPaths(log_by_name(data) or data)
    with suppress(OSError, LogFileError), paths.folder.open(paths.state) as file:
        return Detected.from_memo(state.read(file, paths.state).memo_text()).encoding
    return None


def _find_format(path: StrPath) -> Format:
    """Find the format in the log's note, else by its extension, else by its first bytes."""
    paths = LogPaths(path)
    log = log_by_name(paths.data) or paths.data
    noted = read_note(LogPaths(log)).settings
    if noted.get("format") in Format.by_name:
        return make_format(noted["format"], noted["format_settings"], paths.data)
    if TimelineBackups.is_open_path(paths.data):
        return make_format("timeline", {}, paths.data)
    extension = os.path.splitext(log.removesuffix(".gz"))[1].lower()
    name, settings = TABLE_EXTENSIONS.get(extension) or (_guess_format(paths.data, extension), {})
    return make_format(name, settings, paths.data)


def make_format(name: str, settings: dict[str, Any], path: str) -> Format:
    """Build the format that a note or a spill's header describes."""
    if name not in Format.by_name:
        raise LogFileError(f"its format {name!r} is unknown; upgrade loghandlers", path)
    return Format.by_name[name](Reporter(path), **settings)


def holds_events(path: StrPath) -> bool:
    return isinstance(format_of(path), TraceFormat)


def _guess_format(path: str, extension: str) -> str:
    head, spilled = b"", None
    if os.path.isfile(path):  # this saves listing its folder
        with suppress(FileNotFoundError), LogPaths(path).folder.open(path) as file:
            head = unpacked(file.content(), path).read(HEAD_BYTES)
    if not head:
        with Snapshot(path, peek=True) as snapshot:
            head = next((head for part in snapshot.parts() if (head := part.stream.read(HEAD_BYTES))), b"")
            spilled = next((header["format"] for header, _ in snapshot.spilled()), None)
    text = head.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")
    if not text:
        return spilled or {".json": "trace", ".log": "jsonl"}.get(extension, "csv")
    if text.startswith(b"{"):
        one_line = text.partition(b"\n")[0].rstrip().endswith(b"}")
        return "trace" if b'"traceEvents"' in text or (extension == ".json" and not one_line) else "jsonl"
    return "trace" if re.match(rb"\[\s*([{\]]|$)", text) or extension == ".json" else "csv"
