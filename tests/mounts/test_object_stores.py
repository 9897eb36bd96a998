"""An object store, as `rclone mount` presents a local folder."""

import os
import socket
import subprocess
from contextlib import contextmanager, suppress

import pytest

import loghandlers
from loghandlers.fs import mounts
from tests import audit
from tests.children import in_child, wait_until
from tests.contention import write
from tests.mounts.rigs import missing_program, why_no_fuse


@pytest.fixture
def mount(tmp_path, request):
    with mounted(tmp_path, "mount", request.param) as point:
        yield point


@contextmanager
def mounted(tmp_path, name, cache_mode):
    if reason := why_no_fuse() or missing_program("rclone", "fusermount"):
        pytest.skip(reason)
    point, bucket = tmp_path / name, tmp_path / "bucket"
    point.mkdir()
    bucket.mkdir(exist_ok=True)
    options = ["--config=", f"--cache-dir={tmp_path}/cache-{name}", f"--vfs-cache-mode={cache_mode}", "-q"]
    options += ["--vfs-write-back=100ms", "--dir-cache-time=1s"]
    with subprocess.Popen(["rclone", "mount", bucket, point, *options], stderr=subprocess.DEVNULL) as rclone:
        try:
            wait_until(lambda: os.path.ismount(point))
            yield point
        finally:
            subprocess.run(["fusermount", "-uz", point], check=False)
            rclone.kill()


@pytest.mark.slow
@pytest.mark.parametrize("mount", ["off", "writes"], indirect=True)
def test_it_is_named_once_with_the_remedy_and_no_record_is_lost(mount, tmp_path, monkeypatch, capfd):
    """Without its cache, rclone cannot append. Records that it does not take are saved at exit."""
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    in_child(write, mount, "csv", "a", range(5))
    said = capfd.readouterr().err
    assert said.count("rclone mounts an object store") == 1
    assert not any(wrong in said for wrong in ("chmod", "check the disk", "bug"))
    found = list(loghandlers.read_rows(mount)) if os.listdir(mount) else []
    found += [row for file in tmp_path.glob("loghandlers-*/*.csv") for row in audit.csv_rows(file)]
    audit.assert_exactly_once(found, {"a": 5})


@pytest.fixture
def two_hosts(tmp_path):
    with mounted(tmp_path, "a", "writes") as a, mounted(tmp_path, "b", "writes") as b:
        yield a, b


def on_host(name, folder, numbers, **variables):
    """Write as a host whose mount table names only the bucket, as on GKE."""

    def work():
        table = {str(folder): mounts.Mount("fuse.my-bucket")}
        mounts.mount_of = lambda path: mounts.find_mount(path, table)
        socket.gethostname = lambda: name
        os.environ.update(variables)
        write(folder, "csv", name, numbers)

    in_child(work)


def uploaded(tmp_path):
    """Return the rows in the bucket, by the standard library's reading."""
    with suppress(AssertionError, FileNotFoundError):  # an upload is under way
        return [row for file in (tmp_path / "bucket").glob("log*.csv") for row in audit.csv_rows(file)]
    return []


@pytest.mark.slow
def test_hosts_that_a_launcher_shows_each_get_a_shard(two_hosts, tmp_path):
    for turn in range(2):
        for name, folder in zip("ab", two_hosts, strict=True):
            on_host(name, folder, [turn], SLURM_JOB_NUM_NODES="2")
    wait_until(lambda: len(uploaded(tmp_path)) == 4)
    audit.assert_exactly_once(loghandlers.read_rows(tmp_path / "bucket/log.csv"), {"a": 2, "b": 2})


@pytest.mark.slow
def test_one_host_keeps_the_plain_name_and_a_second_gets_a_shard(two_hosts, tmp_path, capfd):
    a, b = two_hosts
    on_host("a", a, [0])
    wait_until(lambda: uploaded(tmp_path) and (b / ".log.csv.note").exists())
    on_host("b", b, [0])
    on_host("a", a, [1])
    wait_until(lambda: len(uploaded(tmp_path)) == 3)
    audit.assert_exactly_once(audit.csv_rows(tmp_path / "bucket/log.csv"), {"a": 2})
    audit.assert_exactly_once(loghandlers.read_rows(tmp_path / "bucket/log.csv"), {"a": 2, "b": 1})
    assert capfd.readouterr().err == ""
