"""What one file's pids and tids stand for. They mean nothing outside that file."""

from typing import Any, NamedTuple

from loghandlers.formats.trace.events import Event

Id = int | float | str | None

GLOBAL_TRACK = "global"  # for events with no pid, such as Horovod's cycle markers


class SourceLane(NamedTuple):
    """A lane of a trace that is read. Unlike its pid and tid, this is the same in all files of a log."""

    track: str
    namesake: int | str  # tells apart the tracks of one file that have the same name
    owner: Id  # tells apart lanes of the same name: the writer if the file names one, else the tid
    name: str  # empty if it has none


def ids_of(event: Event) -> tuple[Id, Id]:
    pid, tid = event.get("pid"), event.get("tid")
    nested = (list, dict)
    return str(pid) if isinstance(pid, nested) else pid, str(tid) if isinstance(tid, nested) else tid


def given_name(metadata: Event) -> str | None:
    """The name that a `process_name` or `thread_name` event gives."""
    args = metadata.get("args")
    return str(args["name"]) if isinstance(args, dict) and "name" in args else None


def default_track(pid: Id) -> str:
    if pid is None or pid == "":
        return GLOBAL_TRACK
    return pid if isinstance(pid, str) else f"pid {pid}"


class Tracks:
    """Collects a file's metadata events, which may come anywhere in it."""

    def __init__(self) -> None:
        self._tracks: dict[Id, tuple[str, int | str]] = {}
        self._lanes: dict[tuple[Id, Id], tuple[Id, str]] = {}
        self._details: dict[Id, dict[str, Any]] = {}
        self._lane_details: dict[tuple[Id, Id], dict[str, Any]] = {}
        self._ids: dict[SourceLane, tuple[Id, Id]] = {}
        self._pids: dict[str, dict[int | str, Id]] = {}  # by name and namesake

    def add(self, metadata: Event) -> None:
        kind, name = metadata.get("name"), given_name(metadata)
        pid, tid = ids_of(metadata)
        writer = str(metadata["args"].get("writer", "")) if name is not None else ""
        if kind == "process_name" and name is not None:
            self._name_track(pid, name, writer)
        elif kind == "thread_name" and name is not None:
            self._lanes[pid, tid] = writer or tid, name
        elif isinstance(kind, str) and kind not in ("process_name", "thread_name") and "args" in metadata:
            if kind.startswith("thread_"):
                self._lane_details.setdefault((pid, tid), {})[kind] = metadata["args"]
            else:
                self._details.setdefault(pid, {})[kind] = metadata["args"]

    def names(self) -> set[str]:
        return set(self._pids)

    def lane(self, pid: Id, tid: Id) -> SourceLane:
        if pid not in self._tracks:
            self._name_track(pid, default_track(pid))
        unnamed = tid, tid if isinstance(tid, str) else ""
        lane = SourceLane(*self._tracks[pid], *self._lanes.get((pid, tid), unnamed))
        if self._lane_details:
            self._ids[lane] = pid, tid
        return lane

    def details(self, lane: SourceLane, implied: bool = True) -> dict[str, Any]:
        """The args of the other metadata events for a lane's track, by their names.

        Without `implied`, a sort index that only repeats the pid is left out.
        """
        if lane.namesake not in (namesakes := self._pids.get(lane.track, {})):
            return {}
        pid = namesakes[lane.namesake]
        found = self._details.get(pid, {})
        return {kind: args for kind, args in found.items() if implied or args != {"sort_index": pid}}

    def lane_details(self, lane: SourceLane) -> dict[str, Any]:
        """Return the args of a lane's own metadata events, such as `thread_sort_index`, by their names."""
        return self._lane_details.get(self._ids[lane], {}) if lane in self._ids else {}

    def _name_track(self, pid: Id, name: str, writer: str = "") -> None:
        if pid not in self._tracks or self._tracks[pid][0] != name:
            namesakes = self._pids.setdefault(name, {})
            namesake = writer or len(namesakes)
            namesakes[namesake] = pid
            self._tracks[pid] = name, namesake
