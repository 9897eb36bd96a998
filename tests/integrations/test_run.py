import json
import logging
from argparse import Namespace

import pytest

from loghandlers import CSVRowHandler
from loghandlers.cli.main import main
from loghandlers.integrations import run as run_module
from loghandlers.integrations.run import RunLog
from loghandlers.report import Reporter
from tests.audit import csv_rows
from tests.children import run_program


@pytest.fixture
def run_in(request, monkeypatch):
    """Make a RunLog with a CSV file for its metrics, and perhaps one for its hyperparameters."""
    monkeypatch.setattr(run_module, "_reporter", Reporter())

    def run_in(folder, *, params_file=False, level="INFO"):
        logger = logging.getLogger(f"run {id(request)} {folder}")
        logger.setLevel(level)
        logger.handlers = [CSVRowHandler(folder / "metrics.csv")]
        logger.getChild("params").handlers = [CSVRowHandler(folder / "params.csv")] if params_file else []
        return RunLog(logger.name)

    return run_in


def test_hyperparameters_with_a_file_stay_out_of_the_metrics_and_have_no_secrets(tmp_path, run_in):
    run = run_in(tmp_path, params_file=True)
    secrets = {"HF_TOKEN": "s", "wandb": Namespace(apiKey="s", project="p"), "aws_secret_access_key": "s"}
    kept = {"max_tokens": 5, "tokenizer": "bpe", "name": "n", "data": ["pg://me:s@db/x", {"password": "s"}]}
    run.params(secrets | kept)
    run.metrics({"loss": 1}, 0)
    assert csv_rows(tmp_path / "metrics.csv") == [{"step": "0", "loss": "1"}]
    [row] = csv_rows(tmp_path / "params.csv")
    assert json.loads(row.pop("data")) == ["pg://***@db/x", {}]
    assert row == {"wandb.project": "p", "max_tokens": "5", "tokenizer": "bpe", "name": "n"}


def test_hyperparameters_with_no_file_take_one_column_which_compare_reads(tmp_path, run_in, capsys):
    pytest.importorskip("pyarrow")
    for name, rate in ("a", 0.2), ("b", 0.1):
        run = run_in(tmp_path / name)
        run.params({"opt": {"lr": rate}, **{f"option{n}": n for n in range(100)}})
        run.metrics({"loss": rate}, 1)
    assert list(csv_rows(tmp_path / "a/metrics.csv")[0]) == ["step", "params", "loss"]
    assert main(["compare", str(tmp_path), "--format", "csv"]) == 0
    lines = [line.split(",")[:4] for line in capsys.readouterr().out.splitlines()]
    assert lines == [
        ["run", "state", "opt.lr", "best_loss"],
        ["b", "running", "0.1", "0.1"],
        ["a", "running", "0.2", "0.2"],
    ]


def test_a_run_that_resumes_in_a_new_folder_logs_its_hyperparameters_there(tmp_path, run_in):
    for _ in range(2):
        run_in(tmp_path, params_file=True).params({"lr": 1}, if_changed=True)
    assert csv_rows(tmp_path / "params.csv") == [{"lr": "1"}]


def test_rows_that_go_nowhere_are_reported_once(tmp_path, run_in, capsys):
    for run, cause in (RunLog("unconfigured"), "no handler of"), (run_in(tmp_path, level="WARNING"), "INFO"):
        run.params({"lr": 1})
        run.metrics({"loss": 1}, 0)
        [warning] = capsys.readouterr().err.splitlines()
        assert cause in warning


def test_only_the_adapters_import_a_framework(tmp_path):
    program = """
        import importlib, pkgutil, sys, loghandlers
        sys.modules.update(dict.fromkeys(["lightning", "torch", "transformers"]))
        for module in pkgutil.walk_packages(loghandlers.__path__, "loghandlers."):
            try:
                module.name.endswith("__main__") or importlib.import_module(module.name)
            except ImportError as error:
                if error.name.startswith(("lightning", "torch", "transformers")):
                    print(module.name.rpartition(".")[2])
    """
    assert run_program(tmp_path, program).stdout.split() == ["huggingface", "lightning"]
