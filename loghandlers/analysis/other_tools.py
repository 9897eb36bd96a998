"""Reshape the tables of other tools that keep a run's or a metric's name outside the rows."""

import os
from collections import defaultdict
from dataclasses import replace

import numpy as np
import pandas as pd

from loghandlers.analysis.sources import DVCLIVE_METRICS
from loghandlers.analysis.table import Table, joined


def in_plain_form(table: Table) -> Table:
    """Return a table in which each column is one metric, of any run."""
    return _with_dvclive_names(_from_wandb_chart(table))


def _from_wandb_chart(table: Table) -> Table:
    """Give each run its own rows. W&B exports a chart with columns such as `a - loss` and `a - loss__MIN`."""
    runs = defaultdict(list)
    for name in table.columns:
        if " - " in name and f"{name}__MIN" in table.columns:
            runs[name.rpartition(" - ")[0]].append(name)
    if not runs:
        return table
    shared = [name for name in table.columns if name.rpartition(" - ")[0] not in runs]
    parts = defaultdict(list)
    for number, (run, names) in enumerate(runs.items()):
        columns = {name.removeprefix(f"{run} - "): table.columns[name] for name in (*shared, *names)}
        rows = np.unique(np.concatenate([table.columns[name].index for name in names]))
        for name, column in (columns | {"run": pd.Series(run, rows)}).items():
            own = column[column.index.isin(rows)]
            parts[name].append(own.set_axis(own.index + number * len(table)))
    columns = {name: joined(some) for name, some in parts.items()}
    return replace(table, log_of_row=np.tile(table.log_of_row, len(runs)), columns=columns)


def _with_dvclive_names(table: Table) -> Table:
    """Restore the names of metrics. DVCLive writes `val/loss` as the column `loss` of val/loss.tsv."""
    columns = dict(table.columns)
    for log, path in enumerate(table.logs):
        _, found, name = os.path.abspath(path).rpartition(os.path.join(os.sep, DVCLIVE_METRICS, ""))
        name = name.removesuffix(".tsv").replace(os.sep, "/")
        if found and "/" in name and (short := name.rpartition("/")[2]) in columns:
            is_own = table.log_of_row[columns[short].index] == log
            columns[name], columns[short] = columns[short][is_own], columns[short][~is_own]
    return replace(table, columns=columns)
