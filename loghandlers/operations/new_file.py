"""A file that appears whole or not at all."""

import errno
import gzip
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from loghandlers.operations.logs import StrPath
from loghandlers.store import files, owners
from loghandlers.store.paths import LogPaths, refuse_url
from loghandlers.store.permissions import Permissions


@contextmanager
def new_file(target: StrPath, overwrite: bool) -> Iterator[Callable[[bytes], object]]:
    """Gives the function to write with. A name that ends in .gz is compressed."""
    refuse_url("target", target)
    paths = LogPaths(target)
    remedy = "it exists; name another target, or ask for `overwrite`, which discards what it holds"
    taken = FileExistsError(errno.EEXIST, remedy, os.fspath(target))
    if os.path.exists(paths.data) and not os.path.isfile(paths.data):
        raise ValueError(f"the target {os.fspath(target)} is not a regular file; name one")
    if os.path.exists(paths.data) and not overwrite:
        raise taken
    Permissions().make_folder(paths.folder)
    owners.clear_litter(paths)
    scratch = owners.scratch_path(paths)
    try:
        with open(scratch, "wb") as file:
            if paths.name.endswith(".gz"):
                with gzip.GzipFile("", "wb", 6, file) as packed:
                    yield packed.write
            else:
                yield file.write
            file.flush()
            os.fsync(file.fileno())
        if overwrite:
            os.replace(scratch, paths.data)
        elif not files.take_name(scratch, paths.data):
            raise taken
    finally:
        files.discard(scratch)
