"""The drop-ins start wherever concurrent-log-handler does, and fill the placeholders in their path."""

import logging
import os
import tempfile
from pathlib import Path

import concurrent_log_handler
import pytest

import loghandlers
from tests import audit
from tests.children import in_child, run_program

NAMES = ("ConcurrentRotatingFileHandler", "ConcurrentTimedRotatingFileHandler")
NOBODY = 65534

both = pytest.mark.parametrize("name", NAMES)
each_package = pytest.mark.parametrize("package", [concurrent_log_handler, loghandlers])


@pytest.fixture
def closed():
    """A folder with a writable `app.log` and an open folder `locks`, in which a user can make no file."""
    with tempfile.TemporaryDirectory() as name:  # another user cannot enter `tmp_path`
        folder = Path(name)
        (folder / "app.log").touch()
        (folder / "locks").mkdir()
        for path, mode in (folder / "app.log", 0o666), (folder / "locks", 0o777), (folder, 0o555):
            path.chmod(mode)
        yield folder


def as_a_user(work):
    def run():
        if not os.geteuid():
            os.setgid(NOBODY)
            os.setuid(NOBODY)
        work()

    in_child(run)


@both
@each_package
def test_a_writable_file_in_a_closed_folder(package, name, closed, capfd):
    def work():
        handler = getattr(package, name)(closed / "app.log", lock_file_directory=str(closed / "locks"))
        for message in "ab":
            audit.logger_for(handler).info(message)
        handler.close()

    as_a_user(work)
    as_a_user(work)
    assert ((closed / "app.log").read_text(), capfd.readouterr().err) == ("a\nb\na\nb\n", "")


@pytest.mark.parametrize(
    ("package", "name"), [(concurrent_log_handler, NAMES[0]), *((loghandlers, n) for n in NAMES)]
)
@pytest.mark.parametrize("path", ["other.log", "missing/other.log.gz"])
def test_an_unused_handler_in_a_closed_folder(package, name, path, closed, capfd):
    as_a_user(lambda: getattr(package, name)(closed / path, delay=True).close())
    assert (sorted(os.listdir(closed)), capfd.readouterr().err) == (["app.log", "locks"], "")


@both
def test_each_process_has_its_own_pid_in_the_name_and_rotates_its_own_file(name, tmp_path):
    program = f"""
        import logging, multiprocessing, os, loghandlers

        def work():
            for _ in range(2):
                logging.getLogger().warning(os.getpid())

        if __name__ == "__main__":
            options = dict(maxBytes=1, backupCount=2, inherit=True)
            logging.root.addHandler(loghandlers.{name}("run/{{other}}-{{pid}}.log", **options))
            work()
            for method in multiprocessing.get_all_start_methods()[:2]:
                process = multiprocessing.get_context(method).Process(target=work)
                process.start()
                process.join()
    """
    assert run_program(tmp_path, program).stderr == ""
    files = list(tmp_path.glob("run/[!.]*"))
    assert (len(files), len({file.read_text() for file in files})) == (6, 3)
    assert all(file.name.startswith(f"{{other}}-{int(file.read_text())}.log") for file in files)


@both
@pytest.mark.parametrize(
    ("options", "written"),
    [
        ({}, "\\u0141ukasz é"),
        ({"unicode_error_policy": "ignore"}, "ukasz é"),
        ({"unicode_error_policy": "replace"}, "?ukasz é"),
    ],
)
def test_a_character_that_the_encoding_lacks_is_escaped(name, options, written, tmp_path):
    handler = getattr(loghandlers, name)(tmp_path / "app.log", encoding="cp1252", **options)
    handler.handle(logging.makeLogRecord({"msg": "Łukasz é"}))
    assert (tmp_path / "app.log").read_text(encoding="cp1252") == f"{written}\n"
