import logging
import os

import pytest
from pythonjsonlogger.json import JsonFormatter

from loghandlers import CSVRowHandler, as_extra, read_rows
from tests.audit import csv_rows, logger_for


@pytest.fixture
def path(tmp_path):
    return tmp_path / "new folder" / "m.csv"


def test_late_columns_keep_every_value_under_its_own_name(path):
    a, b = logger_for(CSVRowHandler(path)), logger_for(CSVRowHandler(path))
    a.info("", extra={"step": 0, "loss": 0.5})
    b.info("", extra={"step": 1, "val_acc": 0.9})
    a.info("", extra={"step": 2, "loss": 0.25})
    assert path.read_text() == "step,loss,val_acc\n0,0.5,\n1,,0.9\n2,0.25,\n"


def test_a_rerun_is_aligned_with_the_header_that_it_meets(path):
    logger_for(CSVRowHandler(path)).info("", extra={"step": 1, "loss": 2, "acc": 3})
    logger_for(CSVRowHandler(path, missing="NA")).info("", extra={"lr": 0.1, "step": 2})
    assert path.read_text() == "step,loss,acc,lr\n1,2,3,NA\n2,NA,NA,0.1\n"


def test_a_resumed_run_appends(path):
    for steps in range(10), range(10, 20):
        handler = CSVRowHandler(path)
        for step in steps:
            logger_for(handler).info("", extra={"step": step})
        handler.close()
    assert [row["step"] for row in csv_rows(path)] == [str(step) for step in range(20)]


def test_the_file_appears_with_the_first_row(path, log_to):
    log = log_to(CSVRowHandler(path, columns=["a"], context=["level"], static_fields={"run": 1}))
    log.info("no row")
    with log.span("a span is no row", a=1):
        pass
    assert os.listdir(path.parent) == [".status"]
    log.info(extra={"b": 2})
    assert path.read_text() == "a,level,run,b\n,INFO,1,2\n"


def test_delay_false_writes_the_header_at_once_and_only_once(path):
    CSVRowHandler(path, columns=["a", "b"], delay=False)
    handler = CSVRowHandler(path, columns=["a", "b"], delay=False, maxBytes=1)
    assert path.read_text() == "a,b\n"
    logger_for(handler).info("", extra={"b": 1})
    assert path.read_text() == "a,b\n,1\n"


def test_with_message_in_the_context_every_record_is_a_row(path, log_to):
    log_to(CSVRowHandler(path, context=["message"])).info("%d%%", 5)
    assert path.read_text() == "message\n5%\n"


def test_new_columns_can_be_ignored_but_not_silently(path, log_to, capsys):
    log = log_to(CSVRowHandler(path, columns=["a"], new_columns="ignore"))
    log.info(extra={"a": 1, "b": 2})
    log.info(extra={"a": 3, "b": 4})
    assert path.read_text() == "a\n1\n3\n"
    assert capsys.readouterr().err.count("'b'") == 1


def test_later_sources_win_a_clash(path, log_to):
    static = dict.fromkeys(["static", "level", "bound", "mapping", "extra"], "static")
    log = log_to(CSVRowHandler(path, static_fields=static, context=["level"], exclude=["secret", "a.secret"]))
    log = log.bind(bound="bound", mapping="bound", extra="bound")
    log.info(
        {"mapping": "mapping", "extra": "mapping"}, extra={"extra": "extra", "secret": 1, "a": {"secret": 1}}
    )
    assert csv_rows(path) == [{key: key for key in static} | {"level": "INFO"}]


def test_formats_apply_where_they_fit(path, log_to, capsys):
    log = log_to(CSVRowHandler(path, formats={"a": ".2f", "b": "human", "c": ",d"}))
    log.info(extra={"a": 1 / 3, "b": -2500, "c": 1234})
    log.info(extra={"a": "text", "b": None, "c": 1.5})
    assert path.read_text() == 'a,b,c\n0.33,-2.5K,"1,234"\ntext,,1.5\n'
    assert "'.2f' does not fit a str in column 'a'" in capsys.readouterr().err


def test_cells(path, log_to):
    row = {"zero": 0, "no": False, "nan": float("nan"), "none": None, "list": [1, float("inf")], "empty": {}}
    log_to(CSVRowHandler(path)).info(extra=row | {"formula": "=1+1", "number": "-5", 7: "key"})
    expected = ["0", "False", "nan", "", '[1,"Infinity"]', "{}", "'=1+1", "-5", "key"]
    assert list(csv_rows(path)[0].values()) == expected


@pytest.mark.parametrize(
    "key", ["name", "args", "module", "message", "msg", "getMessage", "_private", "self"]
)
def test_any_key_is_a_column(key, path, log_to):
    log = log_to(CSVRowHandler(path))
    log.info(extra={key: 1})
    log.logger.info("step", extra=as_extra({key: 2}))
    log.bind(**{key: 3}).info("step")
    log.logger.info({key: 4})
    assert path.read_text() == f"{key}\n1\n2\n3\n4\n"


def test_a_json_formatter_decides_the_fields(path, log_to):
    class Hooked(JsonFormatter):
        def process_log_record(self, fields):
            return {**fields, "hooked": True}

    handler = CSVRowHandler(path, context=["rank"])
    handler.setFormatter(Hooked("%(levelname)s", rename_fields={"name": "model"}, static_fields={"run": 7}))
    log = log_to(handler)
    log.info("no row, whatever the formatter would add")
    log.info(extra={"name": "llama", "opt": {"lr": 0.1}})
    assert path.read_text() == "rank,levelname,run,model,opt.lr,hooked\n0,INFO,7,llama,0.1,True\n"


def test_another_formatter_shapes_only_the_message(path, log_to):
    handler = CSVRowHandler(path, context=["message"])
    handler.setFormatter(logging.Formatter("%(levelname)s: %(message)s"))
    log_to(handler).info("hi", extra={"a": 1})
    assert path.read_text() == "message,a\nINFO: hi,1\n"


def test_pandas_and_duckdb_see_numbers_as_numbers(path, log_to):
    pandas, duckdb = pytest.importorskip("pandas"), pytest.importorskip("duckdb")
    log = log_to(CSVRowHandler(path, context=["time"]))
    for step in range(50):
        late = {"acc": -step / 100} if step > 40 else {}
        loss = float("nan") if step == 3 else 1e-5 * step
        log.info(extra={"step": step, "loss": loss, "note": 'say "hi",\nthen go', **late})

    frame = pandas.read_csv(path)
    assert [frame[column].dtype.kind for column in ("step", "loss", "acc")] == ["i", "f", "f"]
    assert (len(frame), frame["acc"].count(), set(frame["note"])) == (50, 9, {'say "hi",\nthen go'})
    table = duckdb.read_csv(str(path))
    assert list(map(str, table.types)) == [
        "TIMESTAMP WITH TIME ZONE",
        "BIGINT",
        "DOUBLE",
        "VARCHAR",
        "DOUBLE",
    ]
    assert table.aggregate("count(*), sum(step), min(acc)").fetchall() == [(50, 1225, -0.49)]


def test_two_keys_that_differ_in_case_are_two_columns(path, capsys):
    logger = logger_for(CSVRowHandler(path))
    for row in {"t": 1}, {"T": 2}, {"t": 3}:
        logger.info("", extra=row)
    assert path.read_text() == "t,T\n1,\n,2\n3,\n"
    assert "'T' differs from the column 't' only in letter case" in capsys.readouterr().err


def test_a_key_in_the_wrong_case_can_be_read_and_holds_up_no_later_run(path):
    for row in {"f1": 1}, {"F1": 2}:
        logger_for(CSVRowHandler(path)).info("", extra=row)
    assert path.read_text() == "f1\n1\n"
    assert list(read_rows(path)) == [{"f1": "1"}, {"f1": "", "F1": "2"}]
    logger_for(CSVRowHandler(path)).info("", extra={"f1": 3})
    assert path.read_text() == "f1,F1\n1,\n,2\n3,\n"


@pytest.mark.parametrize("start", ["", "a\n1\n"])
def test_a_writer_that_ignores_new_columns_keeps_those_of_anothers_spill(path, start):
    spilling = CSVRowHandler(path, lock="soft", lock_timeout=0)
    path.write_text(start)
    marker = path.with_name("m.csv.lock")
    marker.write_text("1\nanother host\n")
    logger_for(spilling).info("", extra={"a": 2, "late": 7})
    marker.unlink()
    logger_for(CSVRowHandler(path, columns=["a"], new_columns="ignore")).info("", extra={"a": 3, "noise": 0})
    assert csv_rows(path)[-2:] == [{"a": "2", "late": "7"}, {"a": "3", "late": ""}]


def test_a_flood_of_one_warning_does_not_silence_another(path, capsys):
    logger = logger_for(CSVRowHandler(path, columns=["a"], new_columns="ignore"))
    logger.info("", extra={"a": 1, **{f"key{n}": n for n in range(200)}})
    logger.info("", extra={"a": "x" * (17 << 20)})
    *flood, last = capsys.readouterr().err.splitlines()
    assert len(flood) == 20
    assert flood[-1].endswith("(no more of this kind will be printed)")
    assert "a record was dropped" in last


def test_two_values_for_one_column_are_said(path, capsys):
    logger_for(CSVRowHandler(path)).info("", extra={"opt": {"lr": 1}, "opt.lr": 2})
    assert csv_rows(path) == [{"opt.lr": "2"}]
    assert "two values of a row have the column 'opt.lr'" in capsys.readouterr().err
