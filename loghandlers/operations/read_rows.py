"""Iterate over the rows of CSV and JSON-lines logs."""

from collections import deque
from collections.abc import Iterator, Mapping

from loghandlers.operations.cell_types import Converter, typed_rows
from loghandlers.operations.logs import Sources, format_of
from loghandlers.operations.tables import Row, batches_of, find_tables
from loghandlers.store.snapshot import Snapshot

_OPEN_AT_ONCE = 64  # logs; there may be more of them than a process can have open files


def read_rows(path: Sources, *, types: Mapping[str, Converter] | None = None) -> Iterator[Row]:
    """Iterate over the rows that a file, a folder or a glob holds now: rotated, open and spilled, in order.

    Cells of CSV are text. `types` maps a column to its converter, such as `float`, and makes an
    empty cell None. Raises LogFileError for input that cannot be read.
    """
    logs = deque(find_tables(path))
    snapshots = deque(Snapshot(logs.popleft()) for _ in range(min(len(logs), _OPEN_AT_ONCE)))
    return _rows(snapshots, logs, types)


def _rows(
    snapshots: deque[Snapshot], logs: deque[str], types: Mapping[str, Converter] | None
) -> Iterator[Row]:
    while snapshots or logs:
        with snapshots.popleft() if snapshots else Snapshot(logs.popleft()) as snapshot:
            format = format_of(snapshot.paths.data)
            for batch in batches_of(snapshot, format):
                if types:
                    yield from typed_rows(batch, types, format.settings.get("missing", ""))
                else:
                    for _, row in batch.dicts():
                        yield row
