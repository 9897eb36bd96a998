"""Names the rank that died first, or that the others wait for."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import groupby

from loghandlers.status.processes import Process
from loghandlers.status.stored import OpenSpan

# A span is overdue once it has been open for this many microseconds, and this many times its longest so far.
_LEAST_OVERDUE = 10_000_000
_TIMES_LONGEST = 3
_SEEN_WITHIN = 1_000_000  # microseconds; a process stores the time of one record a second

# Spans in which a rank waits for the others, and errors that it gets when one of them is gone.
_COLLECTIVE = re.compile(
    r"reduce|gather|scatter|broadcast|bcast|all.?to.?all|barrier|backward|sync(?<!async)|recv|nccl|collective|"
    r"(?<![a-z])(?:comm|wait)(?![a-z])",
    re.IGNORECASE,
)
_LOST_PEER = re.compile(r"gloo|nccl|by peer|Dist\w+Error|Broken(?:Barrier|Pipe)|EOFError", re.IGNORECASE)


def verdict(processes: list[Process]) -> str | None:
    """One line on what is wrong with a run, or None if nothing is."""
    mains = [process for process in processes if not process.is_worker]
    workers = [process for process in processes if process.is_worker]
    ranks = [process for process in mains if process.has_rank] or mains  # without their launcher
    names = _Names(ranks, workers)
    if mains and all(process.state == "finished" for process in mains):
        return None
    return (
        _death(ranks, names) or _hang(ranks, names) or _death(mains + workers, names) or _hang(workers, names)
    )


def main_spans(process: Process) -> list[OpenSpan]:
    """The open spans of a thread that is overdue, or else of the main thread, or else the oldest."""

    def importance(spans: list[OpenSpan]) -> tuple[bool, bool, int]:
        return _is_overdue(process, spans), spans[0].thread == "MainThread", -spans[0].start

    return max(process.threads.values(), key=importance, default=[])


def span_names(process: Process) -> list[str]:
    """The spans that a process is in or has died in, from the outermost in."""
    return process.failed_in or [span.name for span in main_spans(process)]


def duration_text(microseconds: float) -> str:
    seconds = max(microseconds, 0) / 1e6
    for unit, size in ("days", 86400), ("h", 3600), ("min", 60):
        if seconds >= 2 * size:
            return f"{seconds // size:.0f} {unit}"
    return f"{seconds:.0f} s"


def ranges_text(numbers: Iterable[int]) -> str:
    """Fold numbers into a text such as `0-6, 8-511`."""
    runs = groupby(enumerate(sorted(set(numbers))), key=lambda pair: pair[1] - pair[0])
    ranges = ([number for _, number in run] for _, run in runs)
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in ranges)


class _Names:
    """Names processes in a sentence: by their ranks where those differ, and else by their pids."""

    def __init__(self, ranks: list[Process], workers: list[Process]) -> None:
        self._has_distinct_ranks = len({process.rank for process in ranks}) == len(ranks)
        self._workers = workers

    def of(self, processes: list[Process]) -> str:
        first = processes[0]
        if len(processes) == 1 and first.is_worker:
            return f"worker {first.pid} of rank {first.rank}"
        if self._has_distinct_ranks and not first.is_worker:
            return f"rank{'s' * (len(processes) > 1)} {ranges_text(process.rank for process in processes)}"
        return f"pid {first.pid} on {first.host}" if len(processes) == 1 else f"{len(processes)} processes"

    def worker_of(self, process: Process) -> str:
        """A sentence on the process's worker that has been in a span for longest, if there is one."""
        own = (
            worker for worker in self._workers if (worker.rank, worker.host) == (process.rank, process.host)
        )
        stopped = [worker for worker in own if worker.threads and (worker.has_ended or _is_stalled(worker))]
        if process.is_worker or not stopped:
            return ""
        worker = min(stopped, key=lambda worker: main_spans(worker)[-1].start)
        return f" Its worker {worker.pid} {'died' if worker.has_ended else 'is'} {_place(worker)}."


def _death(processes: list[Process], names: _Names) -> str | None:
    dead = [process for process in processes if process.state in ("failed", "killed")]
    if not dead:
        return None
    first = _first_to_die(dead)
    alike = [process for process in dead if situation(process) == situation(first)]
    others = [process for process in processes if situation(process) != situation(first)]
    # A kill leaves no time. Of several killed processes we know only which was the first to fall silent.
    is_certain = first.state == "failed" or all(process.state != "killed" for process in others)
    heading = "Died" if not others else "Died first" if is_certain else "Stopped first"
    error = f": {first.error.rstrip('.')}" if first.error else ""
    sentence = f"{heading}: {names.of(alike)}, {first.state} {_place(first)}{error}."
    return sentence + names.worker_of(first) + _waiting(others, names)


def _first_to_die(dead: list[Process]) -> Process:
    """A rank that fails by itself makes its launcher kill the rest. One that waited is another's victim."""
    suspects = [process for process in dead if not _waits(process)]
    if failed := [process for process in suspects if process.error]:
        return min(failed, key=lambda process: min(s.header.ended for s in process.files if s.header.error))
    suspects = suspects or [process for process in dead if not process.error] or dead
    earliest = min(process.seen for process in suspects)
    return min((process for process in suspects if process.seen <= earliest + _SEEN_WITHIN), key=_reach)


def _hang(processes: list[Process], names: _Names) -> str | None:
    if not any(_is_overdue(process, main_spans(process)) for process in processes):
        return None
    live = [process for process in processes if not process.has_ended]
    working = [process for process in live if not _waits(process)]
    if working:
        suspects = [process for process in working if _is_stalled(process)]
        if not suspects:  # the others wait for a rank that is making progress, as in an evaluation
            return None
        first = min(
            suspects, key=lambda process: (not _is_overdue(process, main_spans(process)), _reach(process))
        )
    elif finished := [process for process in processes if process.state == "finished"]:
        return f"Stuck: {names.of(finished)} finished without the others.{_waiting(live, names)}"
    else:  # their collectives do not match, so the odd one out is at fault
        suspects, counts = live, Counter(map(situation, live))
        first = min(live, key=lambda one: (counts[situation(one)], _has_been_there(one), _reach(one)))
    alike = [process for process in suspects if situation(process) == situation(first)]
    others = [process for process in live if situation(process) != situation(first)]
    sentence = f"Stuck: {names.of(alike)}, {_place(first)}, for {duration_text(_time_in_place(first))}."
    if first.state == "unknown":
        sentence += " It may have died."
    return sentence + names.worker_of(first) + _waiting(others, names)


def _waiting(processes: list[Process], names: _Names) -> str:
    """A sentence on the span in which most of these processes wait, if any do."""
    held = [
        process for process in processes if span_names(process) and (_waits(process) or _is_stalled(process))
    ]
    if not held:
        return ""
    ((span, _),) = Counter(span_names(process)[-1] for process in held).most_common(1)
    held = [process for process in held if span_names(process)[-1] == span]
    verb = "waited" if held[0].has_ended else "wait" if len(held) > 1 else "waits"
    return f" {names.of(held)[0].upper()}{names.of(held)[1:]} {verb} in {span}."


def _is_overdue(process: Process, spans: list[OpenSpan]) -> bool:
    """Whether the innermost span has been open far longer than ever before.

    One that is open for the first time is judged by the span around it, and only while nothing is logged.
    """
    known = [span.longest for span in spans if span.longest is not None]
    if not known or process.has_ended or process.is_copy:
        return False
    since = spans[-1].start if spans[-1].longest is not None else process.seen
    return process.now - since > max(_LEAST_OVERDUE, _TIMES_LONGEST * known[-1]) + process.lag


def _is_stalled(process: Process) -> bool:
    """Whether a process is overdue, or has long been silent in a place whose usual time is unknown."""
    spans = main_spans(process)
    is_silent = process.now - process.seen > _LEAST_OVERDUE + process.lag
    return _is_overdue(process, spans) or (is_silent and all(span.longest is None for span in spans))


def _waits(process: Process) -> bool:
    if process.error:
        return bool(_LOST_PEER.search(process.error))
    return any(map(_COLLECTIVE.search, span_names(process)[-1:]))


def _has_been_there(process: Process) -> bool:
    """Whether it has come through each of its open spans before."""
    return all(span.longest is not None for span in main_spans(process))


def _reach(process: Process) -> tuple[float, list[int], int]:
    """How far a process has come: its step, and then its place within a step."""
    return process.step or 0, [span.order for span in main_spans(process)], process.seen


def situation(process: Process) -> tuple[object, ...]:
    """Return what processes share if they are to be named together."""
    return process.state, process.is_worker, process.step, process.error, *span_names(process)


def _place(process: Process) -> str:
    names = span_names(process)
    where = f"in {names[-1]}" if names else "outside any span"
    return where if process.step is None else f"{where} at step {process.step}"


def _time_in_place(process: Process) -> int:
    spans = main_spans(process)
    return process.now - (spans[-1].start if spans else process.seen)
