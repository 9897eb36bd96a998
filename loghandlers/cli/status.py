"""Show whether each rank lives, which spans it is in, and which rank is stuck or died first."""

import argparse
import time
from collections import defaultdict
from collections.abc import Iterator

from loghandlers.cli.terminal import printable
from loghandlers.cli.text import aligned, cell_text, shortened
from loghandlers.errors import LogFileError
from loghandlers.formats.jsontext import dumps
from loghandlers.reading.status import find_statuses, read_status
from loghandlers.status.processes import Process
from loghandlers.status.runs import RunStatus
from loghandlers.status.verdict import duration_text, main_spans, ranges_text, situation, span_names

EXAMPLES = """\
loghandlers status run
loghandlers status sweep --format jsonl
"""

_HEADER = ["run", "rank", "host", "state", "step", "last record", "in"]
_MOST_UNFOLDED = 16  # processes of one run
_MOST_THREADS = 3  # of one process, beside the one on its own line
_WIDEST_ERROR = 100


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", metavar="PATH", nargs="+", help="a run, a folder of runs, a log or a glob")
    parser.add_argument("--format", choices=("text", "jsonl"), default="text", help="jsonl: a line a process")


def run(args: argparse.Namespace) -> int:
    if args.format == "jsonl":
        for record in read_status(args.paths):
            print(printable(dumps(record)))
    else:
        print(report(args.paths))
    return 0


def report(paths: list[str]) -> str:
    """The table of processes, and below it each run's verdict."""
    runs = find_statuses(paths)
    if not runs:
        raise LogFileError(
            "no status is stored there; a handler stores it with its first record", " ".join(paths)
        )
    lines = [line for name, status in runs.items() for line in _lines(name, status)]
    verdicts = {name: status.verdict for name, status in runs.items()}
    below = [
        shortened(f"{name}: {verdict}" if len(runs) > 1 else verdict, 10 * _WIDEST_ERROR)
        for name, verdict in verdicts.items()
        if verdict
    ]
    return "\n".join([aligned([_HEADER, *lines], "<><<><<"), *([""] if below else []), *below])


def _lines(run: str, status: RunStatus) -> Iterator[list[str]]:
    """Yield a line for each process, or in a large run for each group of like ones."""
    folds = len(status.processes) > _MOST_UNFOLDED
    groups: dict[object, list[Process]] = defaultdict(list)
    for process in status.processes:
        groups[situation(process) if folds else id(process)].append(process)
    for group in groups.values():
        last = max(group, key=lambda process: process.seen)
        hosts = {process.host for process in group}
        host = shortened(last.host) if len(hosts) == 1 else f"{len(hosts)} hosts"
        when = f"{duration_text(time.time() * 1e6 - last.last_record)} ago" if last.last_record else ""
        yield [shortened(run), _ranks(group), host, last.state, cell_text(last.step), when, _place(last)]
        for text in _other_threads(last) if len(group) == 1 else ():
            yield [""] * (len(_HEADER) - 1) + [text]


def _ranks(group: list[Process]) -> str:
    ranks = {process.rank for process in group}
    if group[0].is_worker:
        return f"{ranges_text(ranks)} ({'worker' if len(group) == 1 else f'{len(group)} workers'})"
    return ranges_text(ranks) + (f" ({len(group)} processes)" if len(group) > len(ranks) else "")


def _place(process: Process) -> str:
    parts = [" > ".join(map(shortened, span_names(process)))]
    if process.state == "unknown":
        parts.append(f"last seen {duration_text(process.now - process.seen)} ago")
    elif process.state == "running" and (spans := main_spans(process)):
        parts.append(duration_text(process.now - spans[-1].start))
    parts.append(shortened(process.error, _WIDEST_ERROR))
    return ", ".join(filter(None, parts))


def _other_threads(process: Process) -> Iterator[str]:
    shown = [] if process.failed_in else main_spans(process)
    others = [(thread, spans) for thread, spans in process.threads.items() if spans is not shown]
    for thread, spans in others[:_MOST_THREADS]:
        age = "" if process.has_ended else f", {duration_text(process.now - spans[-1].start)}"
        yield f"{' > '.join(shortened(span.name) for span in spans)}{age} ({shortened(thread)})"
    if len(others) > _MOST_THREADS:
        yield f"and {len(others) - _MOST_THREADS} more threads and tasks"
