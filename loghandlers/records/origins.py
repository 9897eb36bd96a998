"""The host, rank, job and attempt of a record's sender, for records that are forwarded to another process."""

import logging
import os
from functools import lru_cache

from loghandlers.records.launchers import ProcessInfo, ProcessInfoCache

ORIGIN = "_loghandlers_origin"  # its value is text, which survives any engine's serializer

_current = ProcessInfoCache().__call__  # a bound method is called in half the time
_latest: tuple[ProcessInfo | None, str] = None, ""


def origin() -> str:
    """Return the value of ORIGIN for a record that this process logs now."""
    global _latest
    info, latest = _current(), _latest
    if latest[0] is not info:
        _latest = latest = info, _encode(os.getpid(), info)
    return latest[1]


def _forget_pid() -> None:
    global _latest
    _latest = None, ""


if hasattr(os, "register_at_fork"):  # cheaper than a system call for each record
    os.register_at_fork(after_in_child=_forget_pid)


def sender_of(record: logging.LogRecord, fallback: ProcessInfoCache) -> ProcessInfo:
    """Return the ProcessInfo of the record's sender if the record has it, else that of this process."""
    text = record.__dict__.get(ORIGIN)
    if text is not None:
        pid, info = _decode(text)
        if pid == record.process:  # else its `extra` was made by another process, perhaps before a fork
            return info
    return fallback()


def _encode(pid: int, info: ProcessInfo) -> str:
    rank = info.rank if info.has_rank else ""
    return f"{pid}\n{info.host}\n{rank}\n{info.attempt}\n{info.job or ''}"  # a job's id may hold a line end


@lru_cache(maxsize=1024)
def _decode(text: str) -> tuple[int, ProcessInfo]:
    pid, host, rank, attempt, job = text.split("\n", 4)
    return int(pid), ProcessInfo(host, int(rank or 0), job or None, bool(rank), int(attempt))
