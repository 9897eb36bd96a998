import logging
import multiprocessing
from argparse import Namespace

import pytest

import loghandlers
from tests.audit import csv_rows, trace_events
from tests.children import run_program
from tests.status.jobs import shown


@pytest.fixture
def start(request):
    name = f"start {id(request)}"
    yield lambda *args, **options: loghandlers.start_run(*args, name=name, **options)
    for logger in logging.getLogger(name), logging.getLogger(f"{name}.params"):
        for handler in logger.handlers:
            handler.close()


def column(path, name):
    return [row[name] for row in csv_rows(path)]


def test_the_three_files(tmp_path, start):
    params = Namespace(lr=0.1, hf_token="s", internal="s", data={"url": "pg://me:s@db"})
    with start(tmp_path, params, exclude=["internal"], context=["host"]) as log, log.span("step"):
        log.info({"step": 1, "loss": 0.5, "internal": "s"})
    assert list(csv_rows(tmp_path / "metrics.csv")[0]) == ["time", "rank", "host", "step", "loss"]
    [row] = csv_rows(tmp_path / "params.csv")
    assert row == {"time": row["time"], "lr": "0.1", "data.url": "pg://***@db"}
    assert [event["ph"] for event in trace_events(tmp_path / "trace.json")] == ["i", "X"]
    assert (shown(tmp_path, "state"), log.logger.handlers) == ([("finished",)], [])


def test_a_second_call_replaces_the_first(tmp_path, start):
    for folder, lr in ("a", 1), ("b", 2), ("b", 2), ("b", 3):
        start(tmp_path / folder, {"lr": lr}).info({"step": 0, "loss": lr})
    assert [column(tmp_path / run / "metrics.csv", "loss") for run in "ab"] == [["1"], ["2", "2", "3"]]
    assert [column(tmp_path / run / "params.csv", "lr") for run in "ab"] == [["1"], ["2", "3"]]
    assert shown(tmp_path, "run", "state") == [("a", "finished"), ("b", "running")]


def test_the_end_of_a_replaced_run_leaves_the_next_alone(tmp_path, start):
    with start(tmp_path / "a"):
        log = start(tmp_path / "b")
    log.info({"step": 1})
    assert column(tmp_path / "b/metrics.csv", "step") == ["1"]


def test_an_exception_fails_the_run_even_if_the_loop_goes_on(tmp_path, start):
    with pytest.raises(MemoryError), start(tmp_path / "a") as log, log.span("forward", step=3):
        raise MemoryError("out of memory")
    with pytest.raises(SystemExit), start(tmp_path / "b"):
        raise SystemExit(0)
    assert shown(tmp_path, "state", "spans", "error") == [
        ("failed", ["forward"], "MemoryError: out of memory"),
        ("finished", [], None),
    ]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"params": 3}, "params must be a mapping"),
        ({"flush_intervall": 1}, "start_run has no option 'flush_intervall'; did you mean"),
        ({"maxBytes": "much"}, "maxBytes"),
    ],
)
def test_a_bad_call_leaves_the_previous_run_going(tmp_path, start, arguments, cause):
    log = start(tmp_path / "a")
    with pytest.raises((TypeError, ValueError), match=cause):
        start(tmp_path / "b", **arguments)
    log.info({"step": 1})
    assert column(tmp_path / "a/metrics.csv", "step") == ["1"]


def test_only_rank_0_logs_the_hyperparameters(tmp_path, start, monkeypatch):
    monkeypatch.setenv("RANK", "1")
    start(tmp_path, {"lr": 1}).info({"step": 1})
    assert column(tmp_path / "metrics.csv", "rank") == ["1"]
    assert not (tmp_path / "params.csv").exists()


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_trials_in_a_pool_whose_parent_has_a_run(tmp_path, method):
    program = f"""
        import multiprocessing, loghandlers
        log = loghandlers.start_run("main", {{"seed": 1}})

        def trial(lr):
            with loghandlers.start_run(f"sweep/{{lr}}", {{"lr": lr}}) as log:
                log.info({{"step": 0, "loss": lr}})

        if __name__ == "__main__":
            with multiprocessing.get_context({method!r}).Pool(2) as pool:
                pool.map(trial, range(4))
            log.info({{"step": 0, "loss": 9}})
    """
    assert run_program(tmp_path, program).stderr == ""
    assert [column(tmp_path / f"sweep/{lr}/metrics.csv", "loss") for lr in "0123"] == [[lr] for lr in "0123"]
    assert (column(tmp_path / "main/metrics.csv", "loss"), column(tmp_path / "main/params.csv", "seed")) == (
        ["9"],
        ["1"],
    )
    assert shown(tmp_path, "state") == [("finished",)] * 5


def test_a_sweep_is_compared(tmp_path, start):
    pytest.importorskip("pyarrow")
    for folder, lr in ("a", 0.3), ("b", 0.2), ("b", 0.1), ("b", 0.1):
        with start(tmp_path / folder, {"lr": lr}) as log:
            for step in range(3):
                log.info({"step": step, "loss": lr + 2 - step})
    runs = loghandlers.compare(tmp_path)
    assert list(runs["lr"]) == [0.1, 0.1, 0.2, 0.3]
    assert list(runs["best_loss"]) == pytest.approx([0.1, 0.1, 0.2, 0.3])
