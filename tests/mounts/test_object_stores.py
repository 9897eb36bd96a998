"""An object store, as `rclone mount` presents a local folder."""

import os
import subprocess

import pytest

import loghandlers
from tests import audit
from tests.children import in_child, wait_until
from tests.contention import write
from tests.mounts.rigs import missing_program, why_no_fuse


@pytest.fixture
def mount(tmp_path, request):
    if reason := why_no_fuse() or missing_program("rclone", "fusermount"):
        pytest.skip(reason)
    point, bucket = tmp_path / "mount", tmp_path / "bucket"
    point.mkdir()
    bucket.mkdir()
    options = ["--config=", f"--cache-dir={tmp_path}/cache", f"--vfs-cache-mode={request.param}", "-q"]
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
