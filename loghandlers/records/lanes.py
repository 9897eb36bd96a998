"""Choose the lane of a trace event. Spans that overlap without nesting must not share a lane."""

import itertools
import logging
import os
from threading import current_thread, get_ident

from loghandlers.formats.trace.writer import Lane
from loghandlers.records.launchers import ProcessInfoCache
from loghandlers.records.origins import ORIGIN, origin, sender_of

_MOST_NAMED_THREADS = 64  # after which a new thread takes over the lane of one that has ended
_MOST_CACHED = 4096


class Lanes:
    """Chooses lanes from the record and not from the calling thread, so they are right behind a queue too."""

    def __init__(self) -> None:
        self._writer = os.urandom(4).hex()
        self._process = ProcessInfoCache()
        self._cache: dict[tuple[object, ...], Lane] = {}
        self._names: dict[tuple[object, object, object], str] = {}  # by process, thread id and thread name
        self._latest: dict[tuple[object, object], str] = {}  # by process and thread id
        self._taken: dict[tuple[object, str], object] = {}

    def lane_of(self, record: logging.LogRecord, track: str | None, task: str | None) -> Lane:
        """Return the record's lane. `task` names an asyncio task or a generator within its thread."""
        key = record.process, record.thread, record.threadName, track, task, record.__dict__.get(ORIGIN)
        lane = self._cache.get(key)
        if lane is None:
            if len(self._cache) >= _MOST_CACHED:
                self._cache.clear()
            lane = self._cache[key] = self._new_lane(record, track, task)
        return lane

    def own_lane(self, track: str | None, task: str | None) -> Lane:
        """Return the lane of a record that this thread would log now."""
        key = origin(), get_ident(), current_thread().name, track, task
        lane = self._cache.get(key)
        if lane is None:
            record = logging.LogRecord("", logging.INFO, "", 0, "", (), None)
            record.__dict__[ORIGIN] = key[0]
            lane = self._cache[key] = self.lane_of(record, track, task)
        return lane

    def _new_lane(self, record: logging.LogRecord, track: str | None, task: str | None) -> Lane:
        info = sender_of(record, self._process)
        who = [f"rank {info.rank}"] if info.has_rank else []
        if record.processName and (record.processName != "MainProcess" or not who):
            who.append(record.processName)
        process = f"{' '.join(who)} ({info.host}, pid {record.process})".lstrip()
        name = self._thread_name(record) + (f" {task}" if task else "")
        if track is None:
            return Lane(process, False, name, self._writer)
        return Lane(track, True, f"{name} of {process}", self._writer)

    def _thread_name(self, record: logging.LogRecord) -> str:
        """Return a name that no other live thread has. Only a thread that has ended gives up its id."""
        thread = record.process, record.thread
        name = self._names.get((*thread, record.threadName))
        if name is not None:
            return name
        if len(self._names) >= _MOST_NAMED_THREADS and thread in self._latest:
            return self._latest[thread]
        wanted = record.threadName or "thread"
        candidates = itertools.chain([wanted], (f"{wanted} #{number}" for number in itertools.count(2)))
        name = next(
            name for name in candidates if self._taken.setdefault((record.process, name), thread) == thread
        )
        self._names[(*thread, record.threadName)] = self._latest[thread] = name
        return name
