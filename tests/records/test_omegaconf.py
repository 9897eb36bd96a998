"""OmegaConf's containers, which compute their values and offer their keys as attributes."""

import pytest

import loghandlers
from tests.audit import csv_rows, logger_for

OmegaConf = pytest.importorskip("omegaconf").OmegaConf


def logged(tmp_path, extra, **options):
    handler = loghandlers.CSVRowHandler(tmp_path / "rows.csv", **options)
    logger_for(handler).info("row", extra=extra)
    handler.close()
    return csv_rows(tmp_path / "rows.csv")


def test_nodes_serve_as_options(tmp_path):
    options = OmegaConf.create(
        {"columns": ["loss"], "formats": {"loss": ".1f"}, "static_fields": {"run": {"of": "${columns}"}}}
    )
    assert logged(tmp_path, {"loss": 0.25}, **options) == [{"loss": "0.2", "run.of": '["loss"]'}]


def test_a_node_with_shape_and_dtype_is_no_array(tmp_path):
    node = OmegaConf.create({"shape": [2, 3], "dtype": "bf16"})
    assert logged(tmp_path, {"input": node}) == [{"input.shape": "[2,3]", "input.dtype": "bf16"}]


@pytest.mark.parametrize("unreadable", ["???", "${nowhere}"])
def test_an_unreadable_value_costs_only_itself(tmp_path, capsys, unreadable):
    node = OmegaConf.create({"lr": 0.1, "seed": unreadable})
    extra = {**loghandlers.as_extra(node), "cfg": node}
    assert logged(tmp_path, extra) == [{"lr": "0.1", "seed": "", "cfg.lr": "0.1", "cfg.seed": ""}]
    assert "'cfg' could not be converted" in capsys.readouterr().err
