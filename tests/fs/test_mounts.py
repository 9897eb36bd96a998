import os
import re
from pathlib import Path
from types import SimpleNamespace

import pytest

from loghandlers.fs import caches, mounts
from loghandlers.fs.folders import folder_at

LOCAL, SHARED_FLOCK, SOFT_ONLY = (False, True), (True, True), (True, False)  # `is_shared` and `flock_holds`


def line(point, kind, options="rw", optional="shared:1 "):
    return f"36 25 0:32 / {point} rw,relatime {optional}- {kind} source {options}\n"


def folder_in(table, path):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(mounts, "mount_of", lambda folder: mounts.find_mount(folder, mounts.parse_table(table)))
        return folder_at(path)


def traits(path, table=None):
    folder = folder_at(path) if table is None else folder_in(table, path)
    return folder.is_shared, folder.flock_holds


@pytest.mark.parametrize(
    ("kind", "options", "expected"),
    [
        ("ext4", "rw", LOCAL),
        ("xfs", "rw,noquota", LOCAL),
        ("tmpfs", "rw", LOCAL),
        ("overlay", "rw,lowerdir=/a:/b", LOCAL),
        ("nfs4", "rw,vers=4.2,local_lock=none", SHARED_FLOCK),
        ("nfs", "rw,vers=3,local_lock=posix", SHARED_FLOCK),
        ("nfs", "rw,vers=3,local_lock=flock", SOFT_ONLY),
        ("nfs", "rw,vers=3,nolock,local_lock=all", SOFT_ONLY),
        ("nfs", "rw,vers=3", SOFT_ONLY),
        ("lustre", "rw,flock,lazystatfs", SHARED_FLOCK),
        ("lustre", "rw,localflock", SOFT_ONLY),
        ("lustre", "rw,noflock", SOFT_ONLY),
        ("gpfs", "rw", SOFT_ONLY),
        ("cifs", "rw", SOFT_ONLY),
        ("virtiofs", "rw", SOFT_ONLY),
        ("fuse.glusterfs", "rw,allow_other", SHARED_FLOCK),
        ("ceph", "rw", SHARED_FLOCK),
        ("fuse.ceph-fuse", "rw", SHARED_FLOCK),
        ("fuse", "rw", SOFT_ONLY),
        ("never-heard-of", "rw,flock", SOFT_ONLY),
    ],
)
def test_flock_is_trusted_only_where_the_mount_proves_it(kind, options, expected):
    assert traits("/data/run", line("/", "ext4") + line("/data", kind, options)) == expected


@pytest.mark.parametrize(
    ("folder", "table", "expected"),
    [
        ("/", line("/", "ext4") + line("/data", "gpfs"), LOCAL),
        ("/data", line("/", "ext4") + line("/data", "gpfs"), SOFT_ONLY),
        ("/data", line("/data", "gpfs") + line("/", "ext4"), SOFT_ONLY),
        ("/database", line("/", "ext4") + line("/data", "gpfs"), LOCAL),
        ("/data/tmp/x", line("/data", "gpfs") + line("/data/tmp", "tmpfs"), LOCAL),
        ("/data", line("/data", "autofs") + line("/data", "lustre", "flock"), SHARED_FLOCK),
        ("/my data/x", line("/", "ext4") + line(r"/my\040data", "gpfs"), SOFT_ONLY),
        ("/a - b/x", line("/", "ext4") + line(r"/a\040-\040b", "gpfs"), SOFT_ONLY),
        ("/a\x0cb/x", line("/", "ext4") + line("/a\x0cb", "gpfs"), SOFT_ONLY),
        ("/data", line("/", "ext4") + line("/data", "gpfs", optional=""), SOFT_ONLY),
        ("/data", line("/", "ext4") + line("/data", "gpfs", optional="shared:1 master:2 "), SOFT_ONLY),
        ("/data", "nonsense\n\n" + line("/", "ext4"), LOCAL),
        ("/data", "", SOFT_ONLY),
    ],
)
def test_the_innermost_and_latest_mount_counts(folder, table, expected):
    assert traits(folder, table) == expected


def test_without_a_mount_table_only_the_systems_own_disk_is_local(monkeypatch):
    if not os.path.isdir("/proc/self"):
        pytest.skip("there is no /proc to stand for another disk")

    def missing(*_):
        raise FileNotFoundError

    with monkeypatch.context() as patch:
        patch.setattr(mounts, "_look_up", missing)
        found = traits("/not/made/yet"), traits("/proc/not/made/yet")
    assert found == (LOCAL, SOFT_ONLY)


def test_refreshing_a_name_creates_nothing(tmp_path):
    caches.refresh_name(str(tmp_path / "missing"))
    assert os.listdir(tmp_path) == []


def test_an_unknown_file_system_gets_the_most_careful_class():
    assert type(folder_in(line("/data", "never-heard-of"), "/data")).__name__ == "UnknownFolder"


@pytest.mark.parametrize(
    "entry",
    ["fuse.s3fs s3fs", "fuse.gcsfuse bucket", "fuse gcsfuse", "fuse mountpoint-s3", "fuse.rclone remote:"],
)
def test_an_object_store_is_recognised_by_its_name(entry):
    assert folder_in(f"36 25 0:32 / /data rw - {entry} rw\n", "/data/run").is_object_store


def test_only_the_folder_classes_open_a_file_or_know_a_cache():
    """A bare descriptor may show what a client has cached, which once cost a rotated file."""
    package = Path(mounts.__file__).parent.parent
    sources = (path for path in package.rglob("*.py") if path.relative_to(package).parts[0] != "fs")
    low_level = re.compile(r"Descriptor\(|fs\.caches|fs\.mounts")
    assert [path.name for path in sources if low_level.search(path.read_text(encoding="utf-8"))] == []


@pytest.mark.parametrize(
    ("folder", "is_local"),
    [
        (r"C:\runs", True),
        (r"\\?\C:\runs", True),
        (r"\\host\share\runs", False),
        (r"\\?\UNC\host\share", False),
    ],
)
def test_on_windows_only_a_drive_letter_is_local(folder, is_local, monkeypatch):
    monkeypatch.setattr(mounts, "os", SimpleNamespace(name="nt"))
    assert mounts._seems_local(folder) == is_local
