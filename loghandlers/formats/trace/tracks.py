"""What one file's pids and tids stand for. They mean nothing outside that file."""

from typing import Any, NamedTuple

from loghandlers.formats.trace.decoding import Event

Id = int | float | str | None

GLOBAL_TRACK = "global"  # for events with no pid, such as Horovod's cycle markers


class Lane(NamedTuple):
    """A lane, in terms that hold across the parts of a log."""

    track: str
    twin: int | str  # tells apart the tracks of one file that have the same name
    owner: (
        Id  # likewise for lanes: the tid, or for our handlers, which count ids anew in each file, the writer
    )
    name: str  # empty if it has none


def ids_of(event: Event) -> tuple[Id, Id]:
    pid, tid = event.get("pid"), event.get("tid")
    return str(pid) if isinstance(pid, list | dict) else pid, str(tid) if isinstance(
        tid, list | dict
    ) else tid


def given_name(metadata: Event) -> str | None:
    """The name that a `process_name` or `thread_name` event gives."""
    args = metadata.get("args")
    return str(args["name"]) if isinstance(args, dict) and "name" in args else None


def default_track(pid: Id) -> str:
    if pid is None or pid == "":
        return GLOBAL_TRACK
    return pid if isinstance(pid, str) else f"pid {pid}"


class Tracks:
    """Gathers a file's metadata events, which may come anywhere in it."""

    def __init__(self) -> None:
        self._tracks: dict[Id, tuple[str, int | str]] = {}
        self._lanes: dict[tuple[Id, Id], tuple[Id, str]] = {}
        self._details: dict[Id, dict[str, Any]] = {}
        self._pids: dict[str, dict[int | str, Id]] = {}  # by name and twin

    def note(self, metadata: Event) -> None:
        kind, name = metadata.get("name"), given_name(metadata)
        pid, tid = ids_of(metadata)
        writer = str(metadata["args"].get("writer", "")) if name is not None else ""
        if kind == "process_name" and name is not None:
            self._name_track(pid, name, writer)
        elif kind == "thread_name" and name is not None:
            self._lanes[pid, tid] = writer or tid, name
        elif kind in ("process_sort_index", "process_labels") and "args" in metadata:
            self._details.setdefault(pid, {})[kind] = metadata["args"]

    def names(self) -> set[str]:
        return set(self._pids)

    def lane(self, pid: Id, tid: Id) -> Lane:
        if pid not in self._tracks:
            self._name_track(pid, default_track(pid))
        unnamed = tid, tid if isinstance(tid, str) else ""
        return Lane(*self._tracks[pid], *self._lanes.get((pid, tid), unnamed))

    def details(self, lane: Lane) -> dict[str, Any]:
        """The args of the other metadata events for a lane's track, by their names."""
        twins = self._pids.get(lane.track, {})
        return self._details.get(twins[lane.twin], {}) if lane.twin in twins else {}

    def _name_track(self, pid: Id, name: str, writer: str = "") -> None:
        if pid not in self._tracks or self._tracks[pid][0] != name:
            twins = self._pids.setdefault(name, {})
            twin = writer or len(twins)
            twins[twin] = pid
            self._tracks[pid] = name, twin
