"""Load the events of traces as typed columns."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from loghandlers.analysis.cells import column_of, typed_json
from loghandlers.analysis.summary.spans import read_lanes
from loghandlers.analysis.table import Column, Table
from loghandlers.formats.options import ReadOptions
from loghandlers.reading.types import Converter
from loghandlers.records.cells import leaves
from loghandlers.report import Reporter

_FIELDS = ("name", "phase", "track", "lane", "rank", "start", "duration")


def load_events(logs: Sequence[str], options: ReadOptions, types: Mapping[str, Converter]) -> Table:
    """Read a row for each event, ordered by log and start. A begin and its end make one row."""
    reporter, events = Reporter(), []
    for origin, some in read_lanes(logs, options):
        if origin.metadata.base_ns is None:
            reporter.warn_once(f"{logs[origin.log]}: it has no time origin, so its times count from 1970")
        place = origin.lane.track, origin.lane.name, origin.rank
        events += [(origin.log, place, event) for event in some]
    events.sort(key=lambda item: (item[0], item[2]["ts"]))

    cells: dict[str, dict[int, Any]] = defaultdict(dict, {name: {} for name in _FIELDS})  # by column and row
    for row, (_, place, event) in enumerate(events):
        seconds = event["dur"] / 1e9 if event["ph"] == "X" else None
        fields = str(event.get("name", "")), event["ph"], *place, event["ts"], seconds
        for name, cell in (*zip(_FIELDS, fields, strict=True), *leaves(event.get("args", {}), "args.")):
            if cell is not None and cell != "":
                cells[name][row] = cell
    columns = {name: _column(name, some, types.get(name)) for name, some in cells.items()}
    if "start" not in types:
        columns["start"] = pd.to_datetime(columns["start"], unit="ns", utc=True)
    for name, dtype in ("name", str), ("phase", str), ("track", str), ("lane", str), ("rank", int):
        if columns[name].empty:
            columns[name] = columns[name].astype(dtype)
    return Table(logs, np.array([log for log, _, _ in events], np.int32), columns, {})


def _column(name: str, cells: dict[int, Any], converter: Converter | None) -> Column:
    values = list(cells.values())
    column = pd.Series(map(converter, values)) if converter else column_of([(0, typed_json(name, values))])
    return column.set_axis(pd.Index(list(cells), dtype=np.int64))
