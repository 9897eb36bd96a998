import logging.config
import os
import socket
import stat
import threading

import pytest

from loghandlers import CSVRowHandler, JSONLinesHandler, RotatingTimelineHandler, TraceEventHandler
from tests import audit

WRONG_FOR_ALL = [
    ({"maxbytes": 1}, "no option 'maxbytes'; did you mean 'maxBytes'"),
    ({"zzz": 1}, "no option 'zzz'; its options are .*fsync"),
    ({"maxBytes": "10MB"}, "maxBytes must be a whole number"),
    ({"maxBytes": -1}, "maxBytes must be 0 or more"),
    ({"backupCount": True}, "backupCount must be a whole number"),
    ({"mode": "w"}, "mode='w' is refused: .* erase"),
    ({"lock": "hard"}, "lock must be one of 'auto', 'flock', 'soft'"),
    ({"lock_timeout": float("nan")}, "lock_timeout must be a finite number"),
    ({"flush_interval": "1s"}, "flush_interval must be a number of seconds"),
    ({"fsync": "no"}, "fsync must be True or False"),
    ({"context": "rank"}, r"context must be a list, such as \['rank'\]"),
    ({"static_fields": [1]}, "static_fields must be a mapping"),
    ({"ranks": ["0"]}, "each of ranks must be a whole number"),
    ({"chmod": 664}, "chmod=664 is 0o1230.*0o664"),
    ({"owner": ["no such user", "x"]}, "owner=.* name an existing user"),
    ({"spill_directory": "s3://bucket"}, "spill_directory=.* is a URL"),
    (
        {"lock_file_directory": os.path.join(os.devnull, "x")},
        "lock_file_directory: the folder .* is unusable",
    ),
]


@pytest.mark.parametrize("kind", audit.KINDS)
@pytest.mark.parametrize(("options", "message"), WRONG_FOR_ALL)
def test_a_wrong_option_is_named_with_its_remedy(kind, options, message, tmp_path):
    with pytest.raises((TypeError, ValueError), match=message):
        audit.make_handler(kind, tmp_path, **options)


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("csv", {"formats": {"a": "%.2f"}}, r"formats\['a'\]='%.2f' is no format spec"),
        ("csv", {"columns": ["a", "a"]}, "columns has 'a' twice"),
        ("csv", {"new_columns": "drop"}, "new_columns must be one of"),
        ("csv", {"delimiter": "::"}, "delimiter must be one character"),
        ("csv", {"encoding": "utf-9"}, "encoding='utf-9' is not a text encoding"),
        ("csv", {"when": "weekly"}, "when must be one of"),
        ("csv", {"when": "midnight", "atTime": 750}, "atTime must be .* quoted text"),
        ("jsonl", {"interval": 6}, "interval does nothing without `when`"),
        ("trace", {"counters": "loss"}, "counters must be a list"),
        ("timeline", {"when": "H"}, "no option 'when'; it rotates by `max_age`"),
        ("timeline", {"suffix": "a/b.json"}, "suffix=.* part of a file name"),
        ("timeline", {"max_age": -1}, "max_age must be"),
    ],
)
def test_a_wrong_option_of_one_handler(kind, options, message, tmp_path):
    with pytest.raises((TypeError, ValueError), match=message):
        audit.make_handler(kind, tmp_path, **options)


@pytest.mark.parametrize(
    "handler", [CSVRowHandler, JSONLinesHandler, TraceEventHandler, RotatingTimelineHandler]
)
@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("s3://b/m.csv", "is a URL"),
        ("m.{node}.csv", r"\{node\} is not a placeholder. Use \{host\}"),
        ("m.{}.csv", "is not a placeholder"),
        ("m.{rank.csv", "for braces"),
        ("a file/deeper/m.csv", "is unusable"),
        ("a file/m.{rank}.csv", "is unusable"),
        (None, "must be a path"),
    ],
)
def test_a_wrong_path(handler, path, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a file").touch()
    with pytest.raises((TypeError, ValueError), match=f"(filename|directory).*{message}"):
        handler(path)
    assert os.listdir() == ["a file"]


def test_a_folder_is_no_filename(tmp_path):
    with pytest.raises(ValueError, match="is a folder; name a file in it"):
        CSVRowHandler(tmp_path)


@pytest.mark.parametrize("key", ["class", "()"])
def test_options_as_dictconfig_passes_them(key, tmp_path):
    entry = {key: "loghandlers.CSVRowHandler", "filename": str(tmp_path / "m.csv"), "level": "INFO"}
    entry |= {"columns": ["ext://os.name"], "static_fields": {"a": {"b": ["ext://os.name"]}}, "chmod": "600"}
    configurator = logging.config.DictConfigurator({"handlers": {"rows": entry}})
    handler = configurator.configure_handler(configurator.config["handlers"]["rows"])
    audit.logger_for(handler).info("", extra={"c": 1})
    assert audit.csv_rows(tmp_path / "m.csv") == [{os.name: "", "a.b": f'["{os.name}"]', "c": "1"}]


def test_placeholders_are_filled_at_each_record_and_never_add_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    log = audit.logger_for(JSONLinesHandler("{job}/{{{host}}}-{pid}-{rank:02}-{thread}.log"))
    monkeypatch.chdir("/")
    log.info("outside a job")
    monkeypatch.setenv("SLURM_PROCID", "3")
    monkeypatch.setenv("SLURM_JOB_ID", "..")
    thread = threading.Thread(target=log.info, args=["in a job"], name="../up")
    thread.start()
    thread.join()
    start = f"{{{socket.gethostname()}}}-{os.getpid()}"
    found = {str(path.relative_to(tmp_path)) for path in tmp_path.rglob("[!.]*.log")}
    assert found == {f"none/{start}-00-MainThread.log", f"_./{start}-03-_._up.log"}


@pytest.mark.parametrize("kind", audit.KINDS)
def test_ranks(kind, tmp_path, monkeypatch):
    log = audit.logger_for(audit.make_handler(kind, tmp_path, ranks=[0, 2], context=["rank"]))
    log.info("no rank is rank 0", extra={"a": 1})
    for rank in "1", "2":
        monkeypatch.setenv("RANK", rank)
        log.info("step", extra={"a": 1})
    assert [int(row["rank"]) for row in audit.all_rows(kind, tmp_path)] == [0, 2]


@pytest.mark.parametrize("kind", audit.KINDS)
@pytest.mark.parametrize("options", [{"chmod": 0o666}, {"umask": 0}])
def test_every_file_gets_the_mode_and_the_mask_is_never_touched(kind, options, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "umask", lambda mask: pytest.fail("the process's mask was changed"))
    handler = audit.make_handler(kind, tmp_path / "run", maxBytes=400, use_gzip=True, **options)
    for n in range(30):
        audit.logger_for(handler).info("", extra={f"key{n // 10}": "x" * 30})
    made = list(tmp_path.rglob("*"))
    assert any(path.suffix == ".gz" for path in made)
    assert {(path.is_dir(), stat.S_IMODE(path.stat().st_mode)) for path in made} == {
        (True, 0o777),
        (False, 0o666),
    }


def test_a_symbolic_link_stays_one_through_widening(tmp_path):
    (tmp_path / "latest.csv").symlink_to(tmp_path / "real.csv")
    log = audit.logger_for(CSVRowHandler(tmp_path / "latest.csv"))
    log.info("", extra={"a": 1})
    log.info("", extra={"b": 2})
    assert (tmp_path / "latest.csv").is_symlink()
    assert (tmp_path / "real.csv").read_text() == "a,b\n1,\n,2\n"
