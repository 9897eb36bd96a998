"""A refresh gives what a fresh reading gives, and reads only what is new."""

import random
import shutil

import pytest

from loghandlers import remove_rows
from loghandlers.analysis.live import sweep as sweep_module
from loghandlers.analysis.live.sweep import LiveSweep
from loghandlers.analysis.runs import load_runs
from loghandlers.formats.options import ReadOptions
from loghandlers.fs.files import Descriptor
from tests.row_logs import row_writer, write_rows


def described(runs):
    return [
        (run.name, run.settings, {name: run.curve(name).to_csv() for name in run.metrics}, run.is_diverged)
        for run in runs
    ]


def assert_is_current(sweep):
    assert described(sweep.refresh()) == described(load_runs(sweep.paths, ReadOptions()))


def steps(start, stop, **more):
    return [{"step": step, "loss": 1 / (1 + step), **more} for step in range(start, stop)]


@pytest.fixture
def sweep(tmp_path):
    return LiveSweep([str(tmp_path)], ReadOptions())


@pytest.mark.parametrize("seed", range(6))
def test_a_job_is_followed_through_resumes_new_trials_new_columns_and_rotation(tmp_path, sweep, seed):
    chance = random.Random(seed)
    path, ranks = tmp_path / "a" / chance.choice(["m.csv", "m.jsonl"]), chance.choice([1, 2, 3])
    step, lr, more = 0, 0.1, {}
    with row_writer(path, maxBytes=chance.choice([0, 4000])) as log:
        for event in [
            "start",
            *chance.choices(["on", "resume", "trial", "column", "run"], [12, 1, 1, 1, 1], k=14),
        ]:
            if event == "resume":
                step, ranks = step // 2, max(ranks - 1, 1)
            elif event == "trial":
                step, lr = 0, lr / 2
            elif event == "column":
                more = {"acc": 0}
            elif event == "run":
                write_rows(tmp_path / f"b{step}-{lr}" / "m.csv", steps(0, 3))
            for _ in range(60 if event in ("start", "trial") else chance.randint(1, 4)):
                step += 1
                for rank in range(ranks):
                    log(
                        step=step,
                        rank=rank,
                        lr=lr,
                        loss=chance.random(),
                        **dict.fromkeys(more, chance.random()),
                    )
                    if event == "on" and chance.random() < 0.1:
                        assert_is_current(sweep)
                if step % 5 == 0:
                    log(step=step, rank=0, lr=lr, val_loss=chance.random())
            assert_is_current(sweep)


@pytest.mark.parametrize("name", ["m.csv", "m.jsonl"])
def test_rows_that_plainly_go_on_are_read_alone_and_not_modelled_again(tmp_path, sweep, monkeypatch, name):
    def rows(start, stop):
        return [row | {"rank": rank} for row in steps(start, stop) for rank in (0, 1)]

    write_rows(tmp_path / "params.csv", [{"lr": 0.1}])
    write_rows(tmp_path / name, rows(0, 3000))
    sweep.refresh()
    write_rows(tmp_path / name, rows(3000, 3005))
    sizes, read = [], Descriptor.read
    monkeypatch.setattr(sweep_module, "runs_in", None)
    monkeypatch.setattr(Descriptor, "read", lambda *given: sizes.append(len(data := read(*given))) or data)
    [run] = sweep.refresh()
    assert list(run.curve("loss").index) == [*range(3005)]
    assert 0 < sum(sizes) < (tmp_path / name).stat().st_size / 8
    assert sweep.has_changed
    sweep.refresh()
    assert not sweep.has_changed


def test_a_metric_that_is_named_by_its_file_grows_too(tmp_path, sweep):
    for start, stop in (0, 40), (40, 42), (42, 44):
        write_rows(tmp_path / "dvclive/plots/metrics/train/loss.tsv", steps(start, stop), delimiter="\t")
        assert_is_current(sweep)


def test_rows_that_have_gone_are_forgotten(tmp_path, sweep):
    path = tmp_path / "a" / "m.csv"
    write_rows(path, steps(0, 50))
    sweep.refresh()
    shutil.rmtree(path.parent)
    write_rows(path, steps(100, 200))
    assert_is_current(sweep)
    remove_rows(path, lambda row: int(row["step"]) > 150)
    assert_is_current(sweep)
    path.write_text("step,loss\n" + "".join(f"{step},{step}\n" for step in range(2000)))
    assert_is_current(sweep)


def test_another_program_may_stop_anywhere_in_a_row(tmp_path, sweep):
    text = "step,loss,acc\n" + "".join(f"{step},0.{step}5,0.125\n" for step in range(1, 4))
    with open(tmp_path / "m.csv", "w") as file:
        for letter in text:
            print(letter, end="", file=file, flush=True)
            assert_is_current(sweep)


def test_rows_that_wait_in_a_batch_count_once(tmp_path, sweep):
    write_rows(tmp_path / "m.csv", steps(0, 5))
    with row_writer(tmp_path / "m.csv", flush_interval=1000) as log:
        for row in steps(5, 9):
            log(**row)
        assert_is_current(sweep)
    assert_is_current(sweep)
    assert len(sweep.refresh()[0].placed.rows) == 9


def test_a_folder_that_cannot_be_read_hides_no_other(tmp_path, sweep):
    for run in "ab":
        write_rows(tmp_path / run / "m.csv", steps(0, 3))
    (tmp_path / "b" / "m.csv").write_text("step,loss\n1,2,3\n2,3\n")
    for _ in range(3):
        assert [run.name for run in sweep.refresh()] == ["a"]
        assert "the row has 3 cells" in sweep.problems[0]
    (tmp_path / "b" / "m.csv").write_text("step,loss\n1,2\n2,3\n")
    assert_is_current(sweep)
    assert sweep.problems == []
