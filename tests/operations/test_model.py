"""Random sequences of operations, in a folder that also holds a user's files, against plain lists of rows.

For a longer run, set LOGHANDLERS_TEST_SEEDS to a number such as 1000.
"""

import csv
import gzip
import io
import itertools
import json
import os
import random
import re
import sys
from contextlib import ExitStack

import pytest

from loghandlers import LogFileError, check, merge_rows, read_rows, remove_rows
from loghandlers.cli.main import main
from loghandlers.operations import check as check_module
from loghandlers.reading.formats import format_of
from loghandlers.store.exclusive import exclusive
from tests.row_logs import held_open, row_writer

LOGS = "a.csv", "b.tsv", "c.jsonl", "d.log"
TEXTS = "plain", "a,b", 'say "hi"', "two\nlines", "é€表", "007", "a;b\tc", " x ", "id", "#1", "0,5", "x;=1"
CODES = "0", "0.0", "1", "7", "007", "4711.1", "4711.10", "12e4567", "13e4567"  # some rows have none
CONDITIONS = {  # and the codes that each removes
    "code!=0": set(CODES) - {"0", "0.0"},
    "code!='0'": set(CODES) - {"0"},
    "code=7": {"7"},
    "code=007": {"007"},
    "code='4711.1'": {"4711.1"},
    "code=12e4567": {"12e4567"},
    "code<2": {"0", "0.0", "1"},
}
ROTATED = r"\.\d{8}T\d{6}Z-\d+"


class Interrupted(Exception):
    pass


def interrupt(row):
    raise Interrupted


def essence(row):
    """A row without the cells that a format adds: empty ones, and the standard fields of JSON lines."""
    return {key: cell for key, cell in row.items() if cell and re.fullmatch(r"id|text|code|c\d+", key)}


class Folder:
    def __init__(self, path, rng):
        self.path, self.rng = path, rng
        self.rows = {name: [] for name in LOGS}  # the model
        self.foreign = {}  # the user's files
        self.set_aside = []  # bytes that some file must still hold
        self.writers = {}
        self.ids = itertools.count()

    def existing(self):
        return [name for name in LOGS if (self.path / name).exists() or self.rows[name]]

    def some_logs(self):
        names = self.existing()
        return self.rng.sample(names, self.rng.randint(min(1, len(names)), len(names)))

    def paths(self, names):
        return [self.path / name for name in names]

    def writer(self, name):
        if name not in self.writers:
            options = {"maxBytes": self.rng.choice([0, 100, 400, 2000]), "use_gzip": self.rng.random() < 0.3}
            if name == "d.log":
                options |= {"maxBytes": 1500, "backupCount": 999}
            stack = ExitStack()
            self.writers[name] = (
                stack,
                stack.enter_context(row_writer(self.alias(name), lock_timeout=0, **options)),
            )
        return self.writers[name][1]

    def log(self, name=None):
        name = name or self.rng.choice(LOGS)
        for _ in range(self.rng.randint(1, 5)):
            row = {"id": f"r{next(self.ids)}", "text": self.rng.choice(TEXTS)}
            if self.rng.random() < 0.3:
                row[f"c{self.rng.randrange(12)}"] = self.rng.choice(TEXTS)
            if self.rng.random() < 0.5:
                row["code"] = self.rng.choice(CODES)
            self.writer(name)(**row)
            self.rows[name].append(row)

    def spill(self):
        self.log(name := self.rng.choice(LOGS))
        with exclusive(self.path / name, format_of(self.path / name), 5):
            self.log(name)

    def close(self, names=None):
        for name in names or self.some_logs():
            if name in self.writers:
                self.writers.pop(name)[0].close()

    def tear(self):
        self.close([name := self.rng.choice(LOGS)])
        path = self.path / name
        if path.exists() and path.read_bytes().endswith(b"\n"):
            self.set_aside.append(
                torn := b'%b"torn%d' % (b"" if name.endswith("sv") else b"{", next(self.ids))
            )
            with open(path, "ab") as file:
                file.write(torn)

    def copy(self):
        if sources := self.some_logs():
            target = self.path / "copies" / self.rng.choice(["all.csv", "all.jsonl", "all.tsv.gz"])
            expected = [row for name in sources for row in self.rows[name]]
            assert merge_rows(map(self.alias, sources * 2), target, overwrite=True) == len(expected)
            assert list(map(essence, read_rows(target))) == expected

    def overwrite_a_source(self):
        if len(names := self.some_logs()) < 2:
            return
        target, *sources = names
        self.close([target])
        self.repair()
        # A copy to a name like d.log would take the format of its first source.
        if target != "d.log" and self.files_of(target) == self.paths([target]):
            self.set_aside.append((self.path / target).read_bytes())
            merge_rows(self.paths(names), self.path / target, overwrite=True)
            self.rows[target] = [row for name in sources for row in self.rows[name]]

    def move(self):
        self.log(target := self.rng.choice(LOGS))
        sources = self.some_logs()
        moved = [row for name in sources if name != target for row in self.rows[name]]
        assert merge_rows(map(self.alias, sources), self.alias(target), move=True) == len(moved)
        self.rows |= {name: [] for name in sources if name != target} | {target: self.rows[target] + moved}

    def interrupt_a_move(self):
        source, target = self.rng.sample(LOGS, 2)
        self.log(source)
        self.log(target)
        with pytest.raises(Interrupted):
            merge_rows(self.path / source, self.path / target, move=True, on_row=interrupt)
        count = len(self.rows[source])
        self.log(source)
        self.verify()
        self.repair()
        self.rows[target] += self.rows[source][:count]
        del self.rows[source][:count]

    def move_into_itself(self):
        name = self.rng.choice(LOGS)
        if rotated := [path for path in self.files_of(name) if path.name != name and path.suffix != ".gz"]:
            with pytest.raises(LogFileError, match="part of the source"):
                merge_rows(self.path / name, self.rng.choice(rotated), move=True)

    def remove(self):
        for name in self.some_logs():
            doomed = {row["id"] for row in self.rows[name] if self.rng.random() < 0.3}
            left = [row for row in self.rows[name] if row["id"] not in doomed]
            count = remove_rows(self.alias(name), lambda row, doomed=doomed: row["id"] in doomed)
            assert count == len(self.rows[name]) - len(left)
            self.rows[name] = left

    def remove_where(self):
        condition = self.rng.choice(list(CONDITIONS))
        for name in self.some_logs():
            codes = {row["code"] for row in self.rows[name] if "code" in row}
            if "0" in codes or (codes and condition != "code!='0'"):  # else it is refused, as a slip
                assert main(["remove", str(self.alias(name)), "--where", condition]) == 0
                self.rows[name] = [
                    row for row in self.rows[name] if row.get("code") not in CONDITIONS[condition]
                ]

    def share_with_another_program(self):
        """No command may take a file that another program has open, so its later rows arrive."""
        name, other = self.rng.sample(LOGS, 2)
        self.log(name)
        self.log(other)
        self.repair()
        path = self.path / name
        if not path.exists() or sys.platform != "linux":
            return
        row = {"id": f"r{next(self.ids)}"}
        if name.endswith("sv"):
            delimiter = "," if name == "a.csv" else "\t"
            names = path.read_text("utf-8").partition("\n")[0].split(delimiter)
            line = delimiter.join(row.get(column, "") for column in names)
        else:
            line = json.dumps(row)
        with held_open(path) as write:
            for command in (
                ["merge", path, "-o", self.path / other, "--move"],
                ["remove", path, "--where", "id!=x"],
            ):
                assert main(list(map(str, command))) == 2
            write(line)
        self.rows[name].append(row)

    def alias(self, name):
        """The log's path, or a link to it, or a path through a link to its folder."""
        links = self.path / ".links"
        if not links.exists():
            links.mkdir()
            (links / "folder").symlink_to(self.path)
            for log in LOGS:
                (links / log).symlink_to(self.path / log)
        return self.rng.choice([self.path, links, links / "folder"]) / name

    def repair(self):
        if names := self.existing():
            check(self.paths(names), repair=True)

    def add_a_users_file(self):
        self.log(name := self.rng.choice(LOGS))
        endings = [".20261225", ".2026-12-25", ".bak", "~", ".old.gz", ".1000"]
        endings += [] if name == "d.log" else [".1", ".2", ".rotate.5"]
        copy = self.rng.choice([name + self.rng.choice(endings), "config.json", f".{name}.swp", "notes.txt"])
        data = self.files_of(name)[-1].read_bytes() if copy.startswith(name) else b'{\n "lr": 0.1\n}'
        self.foreign[copy] = data
        (self.path / copy).write_bytes(data)

    def files_of(self, name):
        stem, extension = os.path.splitext(name)
        pattern = rf"{stem}{ROTATED}{extension}(\.gz)?" if name != "d.log" else r"d\.log\.\d{1,3}(\.gz)?"
        rotated = [path for path in self.path.iterdir() if re.fullmatch(pattern, path.name)]
        rotated.sort(key=lambda path: -int(path.name.split(".")[2]) if name == "d.log" else path.name)
        return rotated + [path for path in self.paths([name]) if path.exists()]

    def verify(self):
        for name in self.existing():
            assert list(map(essence, read_rows(self.path / name))) == self.rows[name], name
        if self.existing():
            assert list(map(essence, read_rows(self.path))) == [
                row for name in LOGS for row in self.rows[name]
            ]
        assert {name: (self.path / name).read_bytes() for name in self.foreign} == self.foreign

    def audit(self):
        """Read the files with `csv` and `json` alone."""
        for name in LOGS:
            rows = []
            for path in self.files_of(name):
                text = (gzip.decompress if path.suffix == ".gz" else bytes)(path.read_bytes()).decode()
                lines = io.StringIO(text, newline="")
                dialect = {"a.csv": "excel", "b.tsv": "excel-tab"}.get(name)
                rows += csv.DictReader(lines, dialect=dialect) if dialect else map(json.loads, lines)
            unguarded = [
                {key: cell.replace(";'`=", ";=") for key, cell in essence(row).items()} for row in rows
            ]
            assert unguarded == self.rows[name], name
        assert all((self.path / ".links" / name).is_symlink() for name in LOGS)
        hidden = [path.read_bytes() for path in self.path.glob(".*") if path.suffix in (".torn", ".kept")]
        assert [data for data in self.set_aside if not any(data in held for held in hidden)] == []


STEPS = [Folder.log] * 4 + [
    Folder.spill, Folder.close, Folder.tear, Folder.copy, Folder.overwrite_a_source, Folder.move,
    Folder.interrupt_a_move, Folder.move_into_itself, Folder.remove, Folder.repair, Folder.add_a_users_file,
    Folder.remove_where, Folder.share_with_another_program,
]  # fmt: skip


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(int(os.environ.get("LOGHANDLERS_TEST_SEEDS", 10))))
def test_no_row_and_no_foreign_byte_is_lost(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(check_module, "_SECOND_LOOK_SECONDS", 0)
    folder = Folder(tmp_path, random.Random(seed))
    try:
        for step in folder.rng.choices(STEPS, k=40):
            print(step.__name__)
            step(folder)
            folder.verify()
    finally:
        folder.close(LOGS)
    folder.repair()
    folder.audit()
