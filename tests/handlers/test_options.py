import logging.config
import os
import socket
import stat
import threading
from types import SimpleNamespace

import pytest
from pythonjsonlogger.json import JsonFormatter

from loghandlers import (
    ConcurrentRotatingFileHandler,
    CSVRowHandler,
    JSONLinesHandler,
    RotatingTimelineHandler,
    TraceEventHandler,
)
from loghandlers.handlers import validate
from tests import audit
from tests.children import run_program

WRONG_FOR_ALL = [
    ({"maxbytes": 1}, "no option 'maxbytes'; did you mean 'maxBytes'"),
    ({"zzz": 1}, "no option 'zzz'; its options are .*fsync"),
    ({"maxBytes": "10 pages"}, 'maxBytes must be a number of bytes, or a size such as "10MB"'),
    ({"backupCount": "2.5"}, "backupCount must be a whole number"),
    ({"maxBytes": -1}, "maxBytes must be 0 or more"),
    ({"backupCount": True}, "backupCount must be a whole number"),
    ({"mode": "w"}, "mode='w' is refused: .* erase"),
    ({"lock": "hard"}, "lock must be one of 'auto', 'flock', 'soft'"),
    ({"lock_timeout": float("nan")}, "lock_timeout must be a finite number"),
    ({"flush_interval": "1s"}, "flush_interval must be a number of seconds"),
    ({"fsync": "maybe"}, "fsync must be True or False"),
    ({"lock_timeout": "inf"}, "lock_timeout must be a finite number"),
    ({"exclude": "['token']"}, "exclude must be a list, or text with commas"),
    ({"ranks": 0}, "ranks must be a list"),
    ({"owner": "root"}, r"owner must be \[user, group\]"),
    ({"level": "INFO"}, "no option 'level'; call setLevel"),
    ({"static_fields": [1]}, "static_fields must be a mapping"),
    ({"ranks": ["first"]}, "each of ranks must be a whole number"),
    ({"chmod": 644}, "chmod=644 is 0o1204.*0o644"),
    ({"umask": 77}, 'umask=77 is 0o115.*0o77 or "077"'),
    ({"umask": 27}, "umask=27 is 0o33"),
    ({"chmod": 440}, "chmod=440 is 0o670"),
    ({"owner": [-1, 0]}, "each of owner must be 0 or more"),
    ({"owner": "99999999999:0"}, "each of owner must be a name or an id below"),
    ({"redact": ["card ("]}, "each of redact must be a regular expression, and 'card \\(' is none"),
    ({"redact": r"\d*"}, "each of redact must need some text"),
    ({"redact": [4111]}, "each of redact must be text"),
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
        ("trace", {"counters": True}, "counters must be a list"),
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
        ("$NO_SUCH_FOLDER/m.csv", "NO_SUCH_FOLDER is empty or not set"),
        ("run/m-${NO_SUCH_NAME}.csv", "NO_SUCH_NAME is empty or not set"),
        ("~no-such-user/m.csv", "~no-such-user is no home folder"),
        ("./~/m.csv", "~ is no home folder"),
    ],
)
def test_a_wrong_path(handler, path, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a file").touch()
    with pytest.raises((TypeError, ValueError), match=f"(filename|directory).*{message}"):
        handler(path)
    assert os.listdir() == ["a file"]


@pytest.mark.parametrize("kind", audit.KINDS)
def test_options_as_text_mean_what_their_values_do(kind, tmp_path):
    values = {"backupCount": 5, "use_gzip": True, "fsync": False, "lock_timeout": 2.5, "maxBytes": 10**7}
    texts = {"backupCount": "5", "use_gzip": "true", "fsync": "No", "lock_timeout": "2.5", "maxBytes": "10MB"}
    if kind != "timeline":
        values |= {"when": "h", "interval": 2, "utc": True}
        texts |= {"when": "h", "interval": "2", "utc": "1"}
    one, other = (audit.make_handler(kind, tmp_path, **options)._store for options in (values, texts))
    assert repr(one).split("<")[0] == repr(other).split("<")[0]  # up to a policy that has only its address
    assert one == other


@pytest.mark.parametrize(
    ("text", "size"),
    [("512", 512), ("1e6", 10**6), ("10 mb", 10**7), ("2G", 2 * 10**9), ("1.5KiB", 1536), ("3Mi", 3 << 20)],
)
def test_a_size_may_have_a_unit(text, size):
    assert validate.size("maxBytes", text) == size


@pytest.mark.parametrize("zero", ["0", "0MB", None])
def test_a_size_of_nothing_never_rotates(zero, tmp_path):
    handler = JSONLinesHandler(tmp_path / "log.jsonl", maxBytes=zero, backupCount="2")
    for _ in range(3):
        audit.logger_for(handler).info("")
    assert len(audit.json_rows(tmp_path / "log.jsonl")) == 3


def test_lists_and_mappings_as_text(tmp_path):
    options = {"context": "rank, level", "exclude": '["a"]', "ranks": "0,2", "static_fields": '{"run": 7}'}
    audit.logger_for(audit.make_handler("csv", tmp_path, **options)).info("", extra={"a": 1, "b": 2})
    assert audit.all_rows("csv", tmp_path) == [{"rank": "0", "level": "INFO", "run": "7", "b": "2"}]


@pytest.mark.parametrize(
    "path", ["$LOGDIR/m.{rank}.csv", "${LOGDIR}/m.0.csv", "~/{{a}}/m.0.csv", "$TILDE/m.0.csv"]
)
def test_variables_and_the_home_folder_are_expanded(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, value in ("HOME", tmp_path / "home"), ("LOGDIR", tmp_path / "home/{a}"), ("TILDE", "~/{a}"):
        monkeypatch.setenv(name, str(value))
    audit.logger_for(CSVRowHandler(path, spill_directory="$LOGDIR")).info("", extra={"a": 1})
    assert (os.listdir(), (tmp_path / "home/{a}/m.0.csv").read_text()) == (["home"], "a\n1\n")


def test_a_dollar_that_names_no_variable_stays_but_not_in_silence(tmp_path, capsys):
    (tmp_path / "$kept").mkdir()
    for name in "$kept/m.csv", "US$/m.csv":
        assert CSVRowHandler(tmp_path / name).baseFilename == str(tmp_path / name)
    assert capsys.readouterr().err == ""
    assert CSVRowHandler(tmp_path / "in$usd/m.csv").baseFilename == str(tmp_path / "in$usd/m.csv")
    assert "$usd stays in the name" in capsys.readouterr().err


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
    handler.close()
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


@pytest.mark.parametrize("kind", [CSVRowHandler, JSONLinesHandler, TraceEventHandler])
def test_a_name_that_promises_gzip_is_refused(kind, tmp_path):
    with pytest.raises(ValueError, match=r"would not be compressed; .* use_gzip=True"):
        kind(tmp_path / "log.gz")


def test_basic_config_sets_a_formatter_only_if_asked(tmp_path):
    program = """
        import logging, sys, loghandlers
        handlers = [loghandlers.JSONLinesHandler("log.jsonl"), loghandlers.TraceEventHandler("log.json")]
        logging.basicConfig(handlers=handlers)
        logging.warning("step", extra={"n": 1})
        logging.basicConfig(handlers=handlers[1:], format="%(levelname)s %(message)s", force=True)
        logging.warning("step")
    """
    run_program(tmp_path, program)
    assert [(row["message"], row["n"]) for row in audit.all_rows("jsonl", tmp_path)] == [("step", 1)]
    assert [event["name"] for event in audit.trace_events(tmp_path / "log.json")] == ["step", "WARNING step"]


@pytest.mark.parametrize("kind", audit.KINDS)
@pytest.mark.parametrize("formatter", [None, JsonFormatter()])
@pytest.mark.parametrize("holder", [dict, SimpleNamespace])
def test_exclude_reaches_into_nested_values(kind, formatter, holder, tmp_path):
    handler = audit.make_handler(kind, tmp_path, exclude=["config.api.token"])
    handler.setFormatter(formatter)
    audit.logger_for(handler).info("", extra={"config": {"api": holder(token="secret", url="kept")}})
    handler.close()
    text = str(audit.all_rows(kind, tmp_path))
    assert ("kept" in text, "secret" in text) == (True, False)


@pytest.mark.skipif(not hasattr(os, "geteuid") or os.geteuid(), reason="only root can give files away")
@pytest.mark.parametrize("kind", audit.KINDS)
def test_owner_holds_for_every_file(kind, tmp_path):
    import grp
    import pwd

    user = pwd.getpwnam("nobody")
    owner = [user.pw_name, grp.getgrgid(user.pw_gid).gr_name]
    handler = audit.make_handler(kind, tmp_path, owner=owner, maxBytes=1, use_gzip=True)
    for n in range(3):
        audit.logger_for(handler).info("", extra={f"key{n}": n})
    handler.close()
    files = [path.stat() for path in tmp_path.rglob("*") if path.is_file()]
    assert len(files) > 3
    assert {(file.st_uid, file.st_gid) for file in files} == {(user.pw_uid, user.pw_gid)}


@pytest.mark.skipif(not hasattr(os, "geteuid") or os.geteuid(), reason="only root can give files away")
@pytest.mark.parametrize("handler", [JSONLinesHandler, ConcurrentRotatingFileHandler])
@pytest.mark.parametrize("owner", [[54321, 54322], "54321:54322"])
def test_an_owner_needs_no_name(handler, owner, tmp_path):
    handler = handler(tmp_path / "run/app.log", owner=owner, maxBytes=1, backupCount=2, use_gzip=True)
    for _ in range(3):
        audit.logger_for(handler).info("hi")
    handler.close()
    assert (tmp_path / "run/app.log.2.gz").exists()
    assert {(path.stat().st_uid, path.stat().st_gid) for path in tmp_path.rglob("*")} == {(54321, 54322)}


@pytest.mark.parametrize("mask", [0, 0o2, 0o7, 0o22, 0o27, 0o37, 0o66, 0o77, 0o177])
def test_usual_masks_are_taken_as_numbers_and_as_text(mask):
    assert validate.file_mode("umask", mask) == validate.file_mode("umask", f"{mask:o}") == mask


def test_a_timeline_is_published_at_ten_mebibytes_by_default(tmp_path):
    handler = audit.make_handler("timeline", tmp_path)
    event = {"ph": "X", "ts": 1_798_200_000_000_000, "dur": 1}
    for _ in range(11):
        audit.logger_for(handler).info("", extra={"trace_event": event, "text": "x" * 1_040_000})
    handler.close()
    assert [len(audit.trace_events(file)) for file in audit.data_files("timeline", tmp_path)] == [10, 1]
