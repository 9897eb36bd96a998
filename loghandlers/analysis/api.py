"""The public functions that need the extra `analysis`. They import it when they are called."""

import importlib.util
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from loghandlers.formats.options import ReadOptions
from loghandlers.reading.discover import Sources
from loghandlers.reading.types import Converter, check_types

if TYPE_CHECKING:
    from pandas import DataFrame

    from loghandlers.analysis.choice import Choice

Names = str | Iterable[str] | None


def read_frame(
    path: Sources,
    *,
    types: Mapping[str, Converter] | None = None,
    source: str | None = None,
    encoding: str | None = None,
    columns: Iterable[str] | None = None,
) -> "DataFrame":
    """Return the rows that `read_rows` gives as a typed pandas DataFrame; for a trace, its events.

    Whole numbers, floats, booleans and the column `time` get their types, and other cells stay text.
    For a folder of runs, the column `run` names each row's. `source` names a column to add, with each
    row's log. The other options are those of `read_rows`.
    """
    require_extra("read_frame")
    from loghandlers.analysis.frames import frame_of

    check_types(types)
    return frame_of(path, types or {}, source, ReadOptions(encoding, columns))


def read_curves(
    path: Sources,
    *,
    x: str | None = None,
    by: Names = None,
    encoding: str | None = None,
    columns: Iterable[str] | None = None,
) -> "DataFrame":
    """Return a pandas DataFrame of metrics, with one row for each step, in order.

    Values that a resume replaced are dropped, and a run's ranks are averaged. With several runs, the column
    `run` names them. `x` is the column of steps. `by` names columns whose values are kept apart, such as
    `rank`; `file` also works.
    """
    require_extra("read_curves")
    from loghandlers.analysis.frames import curves_of

    return curves_of(path, x, names_in(by), ReadOptions(encoding, columns))


def compare(
    path: Sources,
    *,
    min: str | None = None,
    max: str | None = None,
    y: Names = None,
    by: Names = None,
    where: Names = None,
    top: int | None = None,
    mean_over: Names = None,
    encoding: str | None = None,
    columns: Iterable[str] | None = None,
) -> "DataFrame":
    """Return a pandas DataFrame with a row for each run, best first, as the command `compare` prints it.

    `min` or `max` names the metric to rank by, and `y` those whose last values are shown. `where` has
    conditions such as "lr<0.1". `mean_over` joins the runs that differ only in a setting, such as "seed".
    """
    require_extra("compare")
    from loghandlers.analysis.frames import comparison_of

    choice = choice_from(where=where, top=top, mean_over=mean_over, min=min, max=max)
    return comparison_of(path, names_in(by), names_in(y), choice, ReadOptions(encoding, columns))


def require_extra(user: str, *more: str) -> None:
    """Raise an error with the command that installs the extra, unless all that `user` needs is there."""
    for package in "pandas", "pyarrow", *more:
        if importlib.util.find_spec(package) is None:
            remedy = "install it with: pip install 'loghandlers[analysis]'"
            raise ModuleNotFoundError(
                f"{user} needs {package}, from the extra `analysis`; {remedy}", name=package
            )


def names_in(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(dict.fromkeys(() if names is None else names))


def choice_from(
    *, where: Names, top: int | None, mean_over: Names, min: str | None, max: str | None
) -> "Choice":
    from loghandlers.analysis.choice import Choice  # a program that only writes loads no operation

    return Choice(names_in(where), top, names_in(mean_over), min, max)
