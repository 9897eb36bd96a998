"""Making a folder that another host makes too. The faults are those that GlusterFS shows then."""

import errno
import os
import stat

import pytest

from tests import audit


def refuse_as_stale(call, path):
    raise OSError(errno.ESTALE, "Stale file handle")


def refuse_as_existing(call, path):
    raise OSError(errno.EEXIST, "File exists")


def refuse_as_missing(call, path):
    raise OSError(errno.ENOENT, "No such file or directory")


def drop_afterwards(call, path):
    result = call(path)
    os.rmdir(path)
    return result


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        ("mkdir", refuse_as_stale),
        ("mkdir", refuse_as_existing),
        ("mkdir", drop_afterwards),
        ("lstat", refuse_as_missing),
        ("lstat", drop_afterwards),
    ],
)
def test_a_handler_starts_in_a_folder_that_comes_and_goes(tmp_path, monkeypatch, name, fault):
    folder, original, faults = tmp_path / "run", getattr(os, name), [fault]

    def call(path, *args, **keywords):
        is_due = faults and os.fspath(path) == str(folder) and (name == "mkdir" or folder.exists())
        return faults.pop()(original, path) if is_due else original(path, *args, **keywords)

    monkeypatch.setattr(os, name, call)
    handler = audit.make_handler("csv", folder, chmod="640")
    audit.logger_for(handler).info("step", extra={"writer": 0, "n": 0})
    handler.close()
    assert not faults
    assert stat.S_IMODE(folder.stat().st_mode) == 0o750
    audit.assert_exactly_once(audit.all_rows("csv", folder), {0: 1})
