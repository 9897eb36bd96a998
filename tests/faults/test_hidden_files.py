"""The hidden files are a stored format. These readers know only what docs/files.md says."""

import json
import re
import struct
import zlib

from tests.children import ROOT
from tests.faults.inject import KILL, sweep
from tests.faults.logs import TEXT, Writer, held, shown


def test_the_state_describes_the_last_write(tmp_path):
    Writer("trace", tmp_path, "a").log(2)
    layout = re.search(r"`struct`: `(\S+)`", (ROOT / "docs/files.md").read_text(encoding="utf-8"))[1]
    fields = struct.unpack(layout, (tmp_path / ".log.json.state").read_bytes())
    magic, version, *_, start, end, size, _, head, tail = fields
    data = (tmp_path / "log.json").read_bytes()
    assert (magic, version, size, data[end:]) == (b"lhstate", 1, len(data), b"\n]\n")
    assert (head, tail) == (data[start : start + 24], data[-24:])
    assert json.loads(data[start + 1 : end])["args"]["n"] == 1


def waiting_rows(folder):
    sources = {}
    for name in "ledger", "journal":
        path = folder / f".log.csv.{name}"
        if path.exists() and path.read_bytes().endswith(b"\n"):
            document = json.loads(path.read_bytes())
            offset, length, checksum, _ = document["write"]
            if zlib.crc32((folder / "log.csv").read_bytes()[offset : offset + length]) == checksum:
                sources = document["sources"]
    for spill in sorted(folder.glob(".log.csv.spill/.*")):
        assert re.fullmatch(r"\.\d+-[0-9a-f]{8}-\d+-\d+\.(rest|busy|fold)", spill.name)
        position, skip, _ = sources.get(f"spill:{spill.stem}", [None, 0, None])
        with spill.open("rb") as file:
            assert json.loads(file.readline()).keys() == {"version", "format", "settings"}
            file.seek(position or file.tell())
            yield from list(map(json.loads, file))[skip:]


def test_spills_ledger_and_journal_say_what_still_waits(tmp_path):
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
