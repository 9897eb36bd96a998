import errno
import gzip
import os

import pytest

from tests.faults.inject import EIO, ENOSPC, FULL, KILL, SHORT, SHORT_KILL, Step, note, sweep


def save(folder):
    with open(folder / "new", "w") as file:
        file.write("12345678")
    note("written")
    os.rename(folder / "new", folder / "done")
    return "saved"


def results(tmp_path, fault):
    for step in sweep(fault, changes_only=True):
        folder = tmp_path / str(step.number)
        folder.mkdir()
        outcome = step.run(save, folder, may_raise=True)
        yield outcome, {file.name: file.read_text() for file in folder.iterdir()}


def test_a_sweep_kills_before_each_call_and_ends_with_a_whole_run(tmp_path):
    assert [(run.killed, run.notes, run.value, files) for run, files in results(tmp_path, KILL)] == [
        (True, [], None, {}),
        (True, [], None, {"new": ""}),
        (True, ["written"], None, {"new": "12345678"}),
        (False, ["written"], "saved", {"done": "12345678"}),
    ]


@pytest.mark.parametrize(
    ("fault", "code", "files"),
    [
        (SHORT_KILL, None, {"new": "1234"}),
        (SHORT, None, {"done": "12345678"}),
        (ENOSPC, errno.ENOSPC, {}),
        (EIO, errno.EIO, {}),
    ],
)
def test_the_first_fault_of_each_kind(tmp_path, fault, code, files):
    outcome, found = next(results(tmp_path, fault))
    assert (outcome.error and outcome.error.errno, found) == (code, files)


def test_a_full_disk_takes_half_a_write_and_stays_full(tmp_path):
    outcome = Step(FULL, 2).run(save, tmp_path, may_raise=True)
    assert outcome.error.errno == errno.ENOSPC
    assert (tmp_path / "new").read_text() == "1234"


def test_calls_inside_the_standard_library_are_counted(tmp_path):
    def pack():
        with gzip.open(tmp_path / "a.gz", "wb") as file:
            file.write(b"text")

    assert Step(SHORT_KILL, 1).run(pack).killed


def test_an_exception_fails_the_test_unless_it_is_expected(tmp_path):
    with pytest.raises(AssertionError, match="Input/output error"):
        Step(EIO, 1).run(save, tmp_path)
