"""RotatingTimelineHandler."""

import math
import os
import threading
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Unpack

from loghandlers.formats.trace.writer import TimelineFormat
from loghandlers.handlers import validate
from loghandlers.handlers.options import CommonOptions, StrPath, lists_options, refuse_unknown, store_options
from loghandlers.handlers.spawn import Inheritance
from loghandlers.handlers.template import Template
from loghandlers.handlers.trace import EventHandler
from loghandlers.records.launchers import ProcessInfo
from loghandlers.store.policy import Policy
from loghandlers.store.rotation.backups import TimelineBackups
from loghandlers.store.writer import Writer

if TYPE_CHECKING:
    from loghandlers.following.thread import Following

_DEFAULT_MAX_BYTES = 10 << 20


@lists_options(CommonOptions)
class RotatingTimelineHandler(EventHandler):
    """Writes trace events in smdebug's layout: one open file for each node, published into hourly folders.

    directory: the timeline's folder.
    max_age: publish the open file after this many seconds; 0 for never.
    node: processes with one node share one open file; by default the host's name.
    suffix: the end of each file's name.
    follow: the path of a growing trace to copy in, in the background.
    counters: row keys to draw as counters too.
    """

    _following: "Following | None"

    def __init__(
        self,
        directory: StrPath,
        *,
        max_age: float = 60,
        node: str | None = None,
        suffix: str = "pythontimeline.json",
        follow: StrPath | None = None,
        counters: Sequence[str] | None = None,
        **options: Unpack[CommonOptions],
    ) -> None:
        refuse_unknown(RotatingTimelineHandler, options, CommonOptions)
        path = Template.for_path("directory", directory)
        self._node = Template("node", "{host}" if node is None else _file_name("node", node))
        self._suffix = _file_name("suffix", suffix)
        path.names |= self._node.names
        path.label = TimelineBackups.open_path(path.label, self._node.label.replace("_", "-"), suffix)
        self._follow = None if follow is None else _source_to_follow(follow)
        max_age = validate.seconds("max_age", max_age)
        store = store_options({"maxBytes": _DEFAULT_MAX_BYTES, **options})
        policy = replace(store.policy or Policy(), max_age=max_age or math.inf)
        super().__init__(path, store._replace(policy=policy, max_age=max_age), options, counters)
        self._format = TimelineFormat(self._reporter)
        self._start_following()

    def close(self) -> None:
        """Also publish the open file, unless this is a child's copy and the parent shares that file."""
        following, self._following = self._following, None
        if following:
            following.stop()
        self._status.close()  # first, since that may add a dead process's spans
        shares_with_parent = self._inheritance is not None and self._path.names <= {"host", "job"}
        if not shares_with_parent:
            if self._inheritance is None and os.path.exists(self.baseFilename):  # perhaps only children wrote
                super()._writer_for(threading.current_thread().name)
            for writer in list(self._writers.values()):
                writer.close(publish=True)
        self._only_writer = None
        super().close()

    def _close_shard(self, writer: Writer) -> None:
        writer.close(publish=True)

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_following": None}

    def _reset_process_state(self, inheritance: Inheritance | None) -> None:
        self._following = None
        if inheritance:  # a child leaves the following to its parent
            self._follow = None
        super()._reset_process_state(inheritance)

    def _writer_for(self, thread: str | None) -> Writer:
        if self._follow and not self._following:  # closed by a later dictConfig, but still in use
            self._start_following()
        return super()._writer_for(thread)

    def _start_following(self) -> None:
        if not self._follow:
            return
        from loghandlers.following.thread import Following

        with self.lock or nullcontext():
            if not self._following and self._takes_this_rank():
                writer = super()._writer_for(threading.current_thread().name)
                self._following = Following(self._follow, writer, self._store)
                with suppress(RuntimeError):  # the interpreter is ending
                    self._following.start()

    def _path_for(self, process: ProcessInfo, thread: str | None) -> str:
        node = self._node.fill(process, thread).replace("_", "-")  # smdebug splits names at "_"
        return TimelineBackups.open_path(self._path.fill(process, thread), node, self._suffix)


def _source_to_follow(value: object) -> str:
    source = Template.for_path("follow", value)
    if not source.is_fixed or os.path.isdir(source.fixed_start):
        raise ValueError(f"follow={value!r} must name one trace file, with no placeholders")
    return source.fixed_start


def _file_name(option: str, value: object) -> str:
    name = validate.text(option, value)
    if not name or name.startswith(".") or name.endswith(".gz") or any(mark in name for mark in "/\\\0"):
        raise ValueError(f"{option}={name!r} must be part of a file name: no slash, leading dot or .gz")
    return name
