"""A file that appears whole or not at all."""

import gzip
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from loghandlers.fs.permissions import Permissions
from loghandlers.operations.merge_target import check_target
from loghandlers.reading.discover import StrPath
from loghandlers.store.paths import LogPaths, remove_leftovers, temporary_file

Write = Callable[[bytes], object]


def new_file(target: StrPath) -> AbstractContextManager[Write]:
    """Like `writing`, for a file that is no log, such as an image. It replaces any file of that name."""
    check_target(target, [])
    paths = LogPaths(target)
    Permissions().make_folder(paths.folder)
    remove_leftovers(paths)
    return writing(
        paths, Permissions().or_like(paths.data), lambda finished: paths.folder.replace(finished, paths.data)
    )


@contextmanager
def writing(paths: LogPaths, permissions: Permissions, publish: Callable[[str], None]) -> Iterator[Write]:
    """Write a temporary file, then `publish` it. A target in .gz is compressed."""
    with temporary_file(paths) as temporary:
        paths.folder.write_new(temporary, [], permissions)
        with open(temporary, "wb") as file:
            if paths.name.endswith(".gz"):
                with gzip.GzipFile("", "wb", 6, file) as packed:
                    yield packed.write
            else:
                yield file.write
            file.flush()
            os.fsync(file.fileno())
        publish(temporary)
