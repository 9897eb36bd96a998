"""The hidden files are a stored format. These readers know only what loghandlers/store/FORMAT.md says."""

import json
import re
import struct
import zlib

from tests.children import ROOT
from tests.faults.inject import KILL, sweep
from tests.faults.logs import TEXT, Writer, held, shown


def test_the_state_describes_the_last_write(tmp_path):
    Writer("trace", tmp_path, "a").log(2)
    described = (ROOT / "loghandlers/store/FORMAT.md").read_text(encoding="utf-8")
    layout = re.search(r"`struct`: `(\S+)`", described)[1]
    fields = struct.unpack(layout, (tmp_path / ".log.json.state").read_bytes())
    magic, version, *_, start, end, size, _, head, tail = fields
    data = (tmp_path / "log.json").read_bytes()
    assert (magic, version, size, data[end:]) == (b"lhstate", 1, len(data), b"\n]\n")
    assert (head, tail) == (data[start : start + 24], data[-24:])
    assert json.loads(data[start + 1 : end])["args"]["n"] == 1


def waiting_rows(folder):
    checkpoints, finished = {}, set()
    header, *lines = map(json.loads, (folder / ".log.csv.batches/progress-0").read_bytes().split(b"\n")[:-1])
    for name, *checkpoint in lines:
        checkpoints.update({name: checkpoint}) if checkpoint else finished.add(name)
    if (state := (folder / ".log.csv.state").read_bytes())[7] == 2:
        name, checkpoint, (offset, length, checksum, _) = json.loads(state[145:].partition(b"\n")[0])
        if zlib.crc32((folder / "log.csv").read_bytes()[offset : offset + length]) == checksum:
            checkpoints[name] = checkpoint
    for batch in sorted(folder.glob(".log.csv.batches/*.batch")):
        assert re.fullmatch(r"\d+-[0-9a-f]{8}-\d+-\d+-g0-0s\.batch", batch.name)
        position, skip, _ = checkpoints.get(batch.name, [None, 0, None])
        with batch.open("rb") as file:
            fields = json.loads(file.readline())
            assert fields.keys() == {"version", "format", "settings", "log", "path"}
            assert (fields["version"], fields["log"]) == (2, header["log"])
            file.seek(position or file.tell())
            yield from [] if batch.name in finished else list(map(json.loads, file))[skip:]


def test_batches_progress_and_state_say_what_still_waits(tmp_path):
    waiting = set()
    for step in sweep(KILL, changes_only=True):
        folder = tmp_path / str(step.number)
        log = Writer("csv", folder, "a", lock_timeout=0).log()
        with held("csv", folder):
            log.log(2)
        step.run(lambda folder: Writer("csv", folder, "b").log().count, folder)
        rows = list(waiting_rows(folder))
        assert rows in ([], [{"writer": "a", "n": n, "text": TEXT} for n in (1, 2)])
        assert bool(rows) != (b"\na,1," in (folder / "log.csv").read_bytes())
        assert shown("csv", folder)[:3] == ["a0", "a1", "a2"]
        waiting.add(len(rows))
    assert waiting == {0, 2}
