"""The records that wait in a log's batches, for a reader that takes no lock."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from loghandlers.formats.base import Entry
from loghandlers.fs import files, processes
from loghandlers.fs.copies import Copies
from loghandlers.fs.streams import Content, stream_of
from loghandlers.store.backlog.format1 import STAGES, Spill, list_spills
from loghandlers.store.batch_files import BatchName, BatchReader, list_batches
from loghandlers.store.checkpoints import Checkpoint
from loghandlers.store.journal import Checkpoints
from loghandlers.store.paths import LogPaths, batches_beside
from loghandlers.store.progress import Progress, read_progress


class BacklogView:
    """Copies of the batches that have waiting records now. They need no descriptor, and outlast a replay."""

    def __init__(self, paths: LogPaths, elsewhere: Iterable[str], copies: Copies) -> None:
        self._paths = paths
        self._copies = copies
        folders = [paths.default_spills, *elsewhere]
        spills, batches = (
            list_spills(paths.folder, folders),
            list_batches(paths.folder, map(batches_beside, folders)),
        )
        progress = read_progress(paths) if batches else Progress()
        self._spills = {spill: content for spill in spills if (content := self._copy_spill(spill))}
        self._batches: dict[BatchName, Content] = {}
        self.has_dead_batches = any(spill.stage != "busy" for spill in spills)
        for batch in batches:
            self._add(batch, progress)

    def __bool__(self) -> bool:
        return bool(self._spills or self._batches)

    def checkpoints(
        self, ledger: Checkpoints | None, journal: Checkpoints | None
    ) -> tuple[dict[str, Checkpoint], object]:
        """Return the checkpoints, and a value that changes whenever one of our records is replayed.

        Read the journal, then the ledger, and then call this. A batch that is all in the log is forgotten.
        """
        sources, coming = dict(ledger.sources if ledger else {}), journal.sources if journal else {}
        progress = read_progress(self._paths) if self._batches else Progress()
        for batch, content in list(self._batches.items()):
            sources[batch.name] = checkpoint = progress.checkpoints.get(batch.name, Checkpoint())
            if progress.is_finished(batch, self._paths) or (checkpoint.position or 0) >= content.size:
                del self._batches[batch]
        for spill in list(self._spills):
            if not any(self._paths.disk_of(spill.folder).exists(path) for path in _paths_of(spill)):
                del self._spills[spill]
        names = [*(spill.source for spill in self._spills), *(batch.name for batch in self._batches)]
        is_under_way = any(coming.get(name, sources.get(name)) != sources.get(name) for name in names)
        return sources, ({name: sources.get(name) for name in names}, is_under_way and journal)

    def entries(self, sources: dict[str, Checkpoint]) -> Iterator[tuple[dict[str, Any], Iterator[Entry]]]:
        """Yield each batch's header, and the entries after its checkpoint."""
        waiting = [(spill.source, spill.path(), content) for spill, content in self._spills.items()]
        waiting += [(batch.name, batch.path, content) for batch, content in self._batches.items()]
        for source, path, content in waiting:
            checkpoint = sources.get(source, Checkpoint())
            reader = BatchReader(stream_of(content), path, checkpoint.position)
            if reader.header:
                yield reader.header, islice(reader, checkpoint.skip, None)

    def _add(self, batch: BatchName, progress: Progress) -> None:
        disk = self._paths.disk_of(batch.folder)
        try:
            if not progress.owns(batch, self._paths, disk):
                return
            self.has_dead_batches |= processes.is_known_dead(batch.owner) or progress.is_finished(
                batch, self._paths
            )
            with disk.open(batch.path) as file:
                if file.size() > (progress.checkpoints.get(batch.name, Checkpoint()).position or 0):
                    self._batches[batch] = self._copies.add(file.content())
        except OSError as error:
            if error.errno not in files.GONE:
                raise

    def _copy_spill(self, spill: Spill) -> Content | None:
        for path in _paths_of(spill):
            try:
                with self._paths.disk_of(spill.folder).open(path) as file:
                    return self._copies.add(file.content())
            except OSError as error:
                if error.errno not in files.GONE:
                    raise
        return None


def _paths_of(spill: Spill) -> list[str]:
    """List the names to try, each several times, since the file may be renamed meanwhile."""
    return [spill.path(stage) for stage in (spill.stage, *STAGES * 3)]
