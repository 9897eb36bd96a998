"""A writer is killed before each of its file-system calls, or has each of them fail.

A kill before a call that only looks leaves the same files as a kill before the next change, so kills
count changes only. By default the locks, and the writers who come next, take turns.
LOGHANDLERS_SWEEP=all runs every combination, which takes hours.
"""

import itertools
import os
import shutil
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import dataclass, field
from string import digits

import pytest

from loghandlers.store import checkpoints, progress, repair
from loghandlers.store.backlog import copying
from tests import audit
from tests.audit import KINDS
from tests.faults import inject
from tests.faults.inject import EIO, ENOSPC, FULL, KILL, KILLS, SHORT, SHORT_KILL, Step, sweep
from tests.faults.logs import LOCKS, Writer, held, ids, litter, paths_of, shown, stored

EVERYTHING = os.environ.get("LOGHANDLERS_SWEEP") == "all"
pytestmark = pytest.mark.timeout(3600 if EVERYTHING else 300)


@dataclass
class Scene:
    """The log has `old` rows, and `spilled` rows wait. Then the victim logs `rows` rows."""

    kinds: tuple = KINDS
    options: dict = field(default_factory=dict)
    old: int = 2
    spilled: int = 0
    rows: int = 1
    new_columns: bool = False
    batched: bool = False
    locked_out: bool = False
    joins: bool = False  # the victim's first look at the log is swept too
    warm: bool = False  # the victim has written before, and trusts that no file was replaced
    looks_fail: bool = False  # EIO strikes `stat`, `read` and their like too


EACH_ROW = {"maxBytes": 1}
STAMPED = ("csv", "trace", "timeline")
SCENES = {
    "first write": Scene(("csv", "timeline"), old=0, joins=True),
    "write": Scene(joins=True, looks_fail=True),
    "warm write": Scene(rows=2, warm=True, looks_fail=True),
    "synced write": Scene(("trace",), {"fsync": True}, old=0),
    "batch": Scene(rows=4, batched=True),
    "rotation": Scene(options=EACH_ROW, looks_fail=True),
    "retention": Scene(("csv",), {**EACH_ROW, "backupCount": 2}, old=3),
    "compression": Scene(("jsonl", "timeline"), {**EACH_ROW, "use_gzip": True}, looks_fail=True),
    "numbered": Scene(("jsonl",), {**EACH_ROW, "backupCount": 3}, old=4, looks_fail=True),
    "numbered with gzip": Scene(("jsonl",), {**EACH_ROW, "backupCount": 3, "use_gzip": True}, old=4),
    "widening": Scene(("csv",), new_columns=True, looks_fail=True),
    "batch that rotates": Scene(("csv", "trace"), EACH_ROW, rows=2, new_columns=True, batched=True),
    "spill": Scene(("csv", "trace"), rows=2, locked_out=True),
    "spilled batch": Scene(("jsonl", "timeline"), rows=3, batched=True, locked_out=True),
    "replay": Scene(spilled=4, looks_fail=True),
    "replay into no file": Scene(("csv",), old=0, spilled=2),
    "replay that rotates": Scene(("jsonl", "timeline"), EACH_ROW, spilled=2),
    "replay that widens": Scene(("csv",), spilled=2, new_columns=True),
}


@pytest.fixture(autouse=True)
def replay_in_small_pieces(monkeypatch):
    monkeypatch.setattr(copying, "CHUNK_BYTES", 300)


class Play:
    """One run of a scene, in a folder of its own."""

    def __init__(self, scene, kind, lock, folder, cold=False):
        self.scene, self.kind, self.lock, self.folder, self.cold = scene, kind, lock, folder, cold
        self.writers_keep_their_turn = True
        self.bystander = self.writer("old").log(scene.old)
        if scene.spilled:
            with held(kind, folder, lock):
                self.log_rows(self.writer("spilled", lock_timeout=0), scene.spilled).close()
        self.sure = ids("old", scene.old) + ids("spilled", scene.spilled) + ids("warm", 2 * scene.warm)

    def writer(self, name, **options):
        return Writer(self.kind, self.folder, name, lock=self.lock, **self.scene.options, **options)

    def log_rows(self, writer, count):
        for _ in range(count):
            writer.log(**({f"{writer.name}{writer.count}": 1} if self.scene.new_columns else {}))
        return writer

    def victim(self):
        options = {"flush_interval": 3600} if self.scene.batched else {}
        victim = self.writer("victim", lock_timeout=0 if self.scene.locked_out else 5, **options)
        if self.scene.warm:
            victim.name = "warm"
            victim.warm_up()
            victim.name, victim.count = "victim", 0
        elif not (self.scene.joins or self.scene.locked_out or self.cold):
            with victim.handler._writer_for(None)._log.locked():
                pass
        return victim

    def act(self, victim):
        while victim.count < self.scene.rows:
            inject.note(self.log_rows(victim, 1).count)  # a kill from here on must not lose it
        if self.scene.batched:
            victim.handler.flush()
        return victim

    def strike(self, step, goes_on=False):
        """Run the victim. Afterwards `sure` has each record that a reader finds, and so must stay."""
        with ExitStack() as obstacle:
            if self.scene.locked_out:
                obstacle.enter_context(held(self.kind, self.folder, self.lock))

            def work(victim):
                self.act(victim)
                inject.lift()
                waiting = victim.stats.pending
                seen = shown(self.kind, self.folder) if waiting or goes_on else None
                if waiting or goes_on:
                    victim.log().handler.flush()
                return seen, waiting, victim.stats.spilled, victim.stats.dropped

            outcome = step.run(work, setup=self.victim)
        earlier, rows = self.sure, self.scene.rows
        if self.scene.spilled:
            self.allow_for_unreadable_batch(step)
        if outcome.killed:
            counts = range(max(outcome.notes, default=0), rows + 1)
        else:
            seen, waiting, spilled, dropped = outcome.value
            assert not dropped
            assert not waiting or step.fault == FULL or self.scene.locked_out, "one failure must only spill"
            assert not (waiting or spilled) or "Remedy" in outcome.stderr
            assert "bug" not in outcome.stderr
            if seen is not None:
                possible = (earlier + ids("victim", count) for count in range(rows - waiting, rows + 1))
                assert any(self.agree(seen, records) for records in possible)
            counts = [rows + (seen is not None)]
        self.settle_on([earlier + ids("victim", count) for count in counts])
        return outcome

    def allow_for_unreadable_batch(self, step):
        """Another writer's unreadable batch stops nobody. Each writer's records keep their order."""
        if step.fault == EIO and ".batch" in (step.outcome.call or ""):
            self.writers_keep_their_turn = False

    def settle_on(self, possible):
        seen = shown(self.kind, self.folder)
        agreeing = [records for records in possible if self.agree(seen, records)]
        assert agreeing, f"a reader finds {seen}, not one of {possible}"
        self.sure = agreeing[0]

    def agree(self, found, records):
        """With `backupCount`, each file has one record, and only the oldest may be gone."""
        kept = self.scene.options.get("backupCount")
        if not self.writers_keep_their_turn:
            found, records = (sorted(each, key=lambda id: id.rstrip(digits)) for each in (found, records))
        return found == records or bool(kept and len(found) >= kept and found == records[-len(found) :])

    def finish(self, by_bystander=False):
        """Let the next writer come, and judge the files."""
        writers = [self.bystander, self.writer("next")]
        for writer in writers if by_bystander else reversed(writers):
            self.sure.append(f"{writer.name}{writer.count}")
            assert not writer.log().stats.spilled
        for writer in writers:
            writer.close()
        assert self.agree(stored(self.kind, self.folder), self.sure), "records are lost or doubled"
        assert litter(self.kind, self.folder) == []
        shutil.rmtree(self.folder)


def cases(faults):
    """Kills meet each handler of a scene, and other faults one. ENOSPC and SHORT are mild cases of FULL."""
    for (row, (name, scene)), (column, fault) in itertools.product(
        enumerate(SCENES.items()), enumerate(faults)
    ):
        for (place, kind), lock in itertools.product(enumerate(scene.kinds), LOCKS):
            its_kind = fault == KILL or place == (row + column) % len(scene.kinds)
            its_lock = scene.warm or lock == LOCKS[(row // 2 + column + place) % 2]
            its_scene = fault not in (ENOSPC, SHORT) or name in (
                "write",
                "warm write",
                "numbered with gzip",
                "replay that widens",
            )
            if EVERYTHING or (its_kind and its_lock and its_scene):
                marks = [] if name in ("batch", "widening") else [pytest.mark.slow]
                yield pytest.param(scene, fault, kind, lock, id=f"{name}-{fault}-{kind}-{lock}", marks=marks)


def run_sweep(scene, fault, kind, lock, tmp_path):
    for shift in range(3 if EVERYTHING else 1):
        changes_only = fault in KILLS or not (scene.looks_fail or EVERYTHING)
        for step in sweep(fault, changes_only=changes_only, is_long=not changes_only):
            turn = (step.number + shift) % 3
            play = Play(scene, kind, lock, tmp_path / "run", cold=shift == 1)
            play.strike(step, goes_on=turn == 2)
            play.finish(by_bystander=turn == 1)


@pytest.mark.parametrize(("scene", "fault", "kind", "lock"), list(cases(KILLS)))
def test_a_kill_at_any_step_loses_and_doubles_nothing(scene, fault, kind, lock, tmp_path):
    run_sweep(scene, fault, kind, lock, tmp_path)


@pytest.mark.parametrize(("scene", "fault", "kind", "lock"), list(cases([EIO, FULL, ENOSPC, SHORT])))
def test_a_failure_of_any_call_loses_and_doubles_nothing(scene, fault, kind, lock, tmp_path):
    run_sweep(scene, fault, kind, lock, tmp_path)


THROWN_AWAY = (
    list(cases(["emptied", "deleted"]))
    if EVERYTHING
    else [case for case in cases(["emptied"]) if case.id.startswith(("w", "batch-", "replay-", "rotation"))]
)


@pytest.mark.parametrize(("scene", "fault", "kind", "lock"), THROWN_AWAY)
def test_the_file_may_be_emptied_or_deleted_at_any_step(scene, fault, kind, lock, tmp_path):
    """The records up to then are thrown away. Later ones must reach a whole file, whoever writes next."""
    folder = tmp_path / "run"

    def throw_away():
        path = paths_of(kind, folder).data
        with suppress(FileNotFoundError):
            os.truncate(path, 0) if fault == "emptied" else os.unlink(path)

    for by_bystander in False, True:
        for step in sweep(throw_away, is_long=True):
            play = Play(scene, kind, lock, folder)
            with held(kind, folder, lock) if scene.locked_out else nullcontext():
                step.run(lambda victim, play=play: play.act(victim).stats.dropped, setup=play.victim)
            writers = [play.writer("next"), play.bystander][:: -1 if by_bystander else 1]
            later = [f"{writer.name}{writer.count}" for writer in writers]
            assert [writer.log().stats.spilled for writer in writers] == [0, 0]
            for writer in writers:
                writer.close()
            for file in audit.data_files(kind, folder):
                if not audit.text_of(file):  # emptied just as it was rotated
                    file.unlink()
            found = stored(kind, folder)
            assert (found[-2:], len(set(found)), step.outcome.value) == (later, len(found), 0)
            shutil.rmtree(folder)


def recover_under_fault(play, step):
    def work(writer):
        writer.log()
        inject.lift()
        writer.handler.flush()

    killed = step.run(work, setup=lambda: play.writer("second")).killed
    play.allow_for_unreadable_batch(step)
    play.settle_on([play.sure] * killed + [[*play.sure, "second0"]])


# The scene, and the first kill: its fault, and the call that it strikes.
WRECKS = [
    ("write", "csv", SHORT_KILL, "victim"),
    ("batch", "trace", SHORT_KILL, ",\\n{"),
    ("compression", "jsonl", KILL, "unlink(log.2"),
    ("numbered", "jsonl", KILL, "rename(log.jsonl.1,"),
    ("numbered with gzip", "jsonl", SHORT_KILL, "\\x1f\\x8b"),
    ("widening", "csv", KILL, "tmp, log.csv)"),
    ("spill", "trace", SHORT_KILL, "[["),
    ("replay", "trace", SHORT_KILL, ",\\n{"),
    ("replay that widens", "csv", KILL, "b'[\"1"),
    ("rotation", "csv", KILL, "rename(log.csv,"),
    ("rotation", "timeline", KILL, "rename(node_"),
]


def first_kills(scene, kind, lock, fault, folder):
    for step in sweep(fault, changes_only=True):
        play = Play(scene, kind, lock, folder)
        killed = play.strike(step).killed
        shutil.rmtree(folder)
        if killed:
            yield step


def sweep_recovery(scene, kind, lock, first, fault, folder):
    for step in sweep(fault, changes_only=fault in KILLS or not EVERYTHING, is_long=fault not in KILLS):
        play = Play(scene, kind, lock, folder)
        play.strike(Step(first.fault, first.number, changes_only=True))
        recover_under_fault(play, step)
        play.finish(by_bystander=step.number % 2)


@pytest.mark.slow
@pytest.mark.parametrize("wreck", WRECKS, ids=lambda wreck: f"{wreck[0]}-{wreck[1]}")
def test_the_recovery_may_be_killed_or_fail_too(wreck, tmp_path):
    name, kind, first_fault, call = wreck
    scene, folder = SCENES[name], tmp_path / "run"
    for lock in LOCKS if EVERYTHING else [LOCKS[WRECKS.index(wreck) % 2]]:
        steps = (s for s in first_kills(scene, kind, lock, first_fault, folder) if call in s.outcome.call)
        first = next(steps)
        for fault in (
            (*KILLS, EIO, FULL) if EVERYTHING else (KILL, (SHORT_KILL, FULL)[WRECKS.index(wreck) % 2])
        ):
            sweep_recovery(scene, kind, lock, first, fault, folder)


@pytest.mark.skipif(not EVERYTHING, reason="it takes an hour or more; set LOGHANDLERS_SWEEP=all")
@pytest.mark.parametrize(("scene", "fault", "kind", "lock"), list(cases(KILLS))[: None if EVERYTHING else 1])
def test_any_kill_may_be_followed_by_any_other(scene, fault, kind, lock, tmp_path):
    for first in first_kills(scene, kind, lock, fault, tmp_path / "run"):
        sweep_recovery(scene, kind, lock, first, KILL, tmp_path / "run")


@pytest.mark.parametrize(
    ("name", "fault", "owner", "method", "planted"),
    [
        ("replay", KILL, progress.ProgressFile, "recover", lambda self: None),  # doubles
        ("replay", KILL, checkpoints.Write, "is_whole_in", lambda self, content: True),  # loses
        ("write", SHORT_KILL, repair.Repairer, "_replace_tail", lambda *arguments: None),  # tears
    ],
)
def test_the_checker_notices_a_planted_fault(name, fault, owner, method, planted, tmp_path, monkeypatch):
    monkeypatch.setattr(owner, method, planted)
    with pytest.raises(
        (AssertionError, ValueError), match=r"a reader finds|lost or doubled|Expecting|Invalid"
    ):
        run_sweep(SCENES[name], fault, "jsonl", "flock", tmp_path)
