"""Joins the status files of each process, and picks the processes of a run's last attempt."""

import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from loghandlers.fs import processes
from loghandlers.status.stored import OpenSpan, Stored

_WRITE_BACK = 60_000_000  # microseconds for which another host may keep a write in its cache


@dataclass
class Process:
    files: list[Stored]
    host: str
    pid: int
    rank: int  # 0 outside a launcher
    has_rank: bool
    is_worker: bool
    state: str  # "running", "finished", "failed", "killed" or "unknown"
    began: int
    seen: int
    last_record: int | None
    step: int | float | None
    threads: dict[str, list[OpenSpan]]  # the open spans of each thread and task, from the outermost in
    error: str
    failed_in: list[str]
    now: int  # the present by its host's clock; for a process that has ended, when it was last seen
    lag: int  # how far its files may be behind
    is_copy: bool

    @property
    def has_ended(self) -> bool:
        return self.state not in ("running", "unknown")


def join(files: Iterable[Stored]) -> list[Process]:
    """Return a Process for the files of each, in the order of their ranks."""
    by_process = defaultdict(list)
    for stored in files:
        by_process[stored.tag, stored.header.born].append(stored)
    now = time.time_ns() // 1000
    joined = [_process(own, now) for own in by_process.values()]
    return sorted(joined, key=lambda process: (process.rank, process.is_worker, process.began))


def last_attempt(found: list[Process]) -> list[Process]:
    """Leave out the processes that a later attempt has replaced, and the workers that have ended in no span.

    A process is replaced by one of its rank that began after it was last seen, and writes to one of its logs.
    When that happens to rank 0, the job has been resumed, perhaps on fewer ranks, so it replaces all ranks.
    """
    newest: dict[tuple[int, str], int] = defaultdict(int)  # by rank and log, when its last process began
    for process in found:
        for stored in process.files if not process.is_worker else ():
            key = process.rank, stored.header.pattern
            newest[key] = max(newest[key], process.began)

    def is_replaced(process: Process, by_rank: int) -> bool:
        began = max(newest[by_rank, stored.header.pattern] for stored in process.files)
        return process.state != "running" and process.seen < began

    found = [process for process in found if process.threads or not (process.is_worker and process.has_ended)]
    is_resumed = any(process.rank == 0 and is_replaced(process, 0) for process in found)
    return [
        process
        for process in found
        if not (is_replaced(process, process.rank) or (is_resumed and is_replaced(process, 0)))
    ]


def _process(files: list[Stored], now: int) -> Process:
    # The state is that of a handler which is still open, or else of the one that was closed last.
    latest = max(files, key=lambda stored: (stored.header.state == "running", stored.seen))
    header, seen = latest.header, max(stored.seen for stored in files)
    state = header.state
    if state == "running":
        state = {True: "running", False: "killed", None: "unknown"}[latest.is_alive]
    threads = _threads(files)
    # Only the handler that stores the spans has seen the exception leave them, so it knows the most.
    failure = max([header, *(stored.header for stored in files)], key=lambda own: len(own.failed_in))
    is_remote = header.is_shared and not processes.is_here(latest.tag)
    if state not in ("running", "unknown"):
        now = seen
    elif is_remote and latest.modified - latest.seen > _WRITE_BACK and not latest.is_copy:
        now -= latest.modified - latest.seen  # its host's clock is behind the file server's
    return Process(
        files=files,
        host=header.host,
        pid=header.pid,
        rank=header.rank or 0,
        has_rank=header.rank is not None,
        is_worker=header.is_worker,
        state=state,
        began=min(stored.header.began for stored in files),
        seen=seen,
        last_record=max((stored.last_record for stored in files if stored.last_record), default=None),
        step=max(files, key=lambda stored: stored.step_time).step,
        threads=threads,
        error=failure.error if header.error else "",
        failed_in=failure.failed_in if header.error else [],
        now=now,
        lag=_WRITE_BACK if is_remote else 0,
        is_copy=latest.is_copy,
    )


def _threads(files: list[Stored]) -> dict[str, list[OpenSpan]]:
    """Two handlers may each have stored a span."""
    spans = {
        (span.start, span.thread): span for stored in files for span in stored.spans if not span.is_ending
    }
    threads = defaultdict(list)
    for key in sorted(spans):
        threads[spans[key].thread].append(spans[key])
    return dict(threads)
