"""Start a network file system with two clients, and run the tests in scenarios/ on it.

    python -m tests.mounts.rigs nfs4.2 -k missing_file

The first argument is a key of MOUNTS, and the rest are pytest's. One start serves all of those tests.
Those marked for the mount run. With LOGHANDLERS_SWEEP=all, all that apply to it do.
"""

import functools
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

from tests.children import ROOT

TOOLS = ROOT / "tests/tools"
LEASE_SECONDS = 10  # the shortest that Linux's NFS server allows
MOUNTS = {
    "nfs4.2": ["nfs-pair", "vers=4.2", "--"],
    "gluster": ["cluster-pair", "gluster"],
    "ceph": ["cluster-pair", "ceph"],
    "smb": ["nfs-pair", "cifs", "--"],
    "nfs3": ["nfs-pair", "vers=3", "--"],
    "nfs4.1": ["nfs-pair", "vers=4.1", "--"],
    "nfs3-nolock": ["nfs-pair", "vers=3", "vers=3,nolock", "--"],  # only node B has `nolock`
}
SERVERS = {"gluster": ["glusterd"], "ceph": ["ceph-mon", "ceph-osd", "ceph-mds", "ceph-fuse"]}
FULL_SWEEP = os.environ.get("LOGHANDLERS_SWEEP") == "all"


def missing_program(*programs):
    return next((f"{name} is not installed" for name in programs if not shutil.which(name)), None)


def why_no_fuse():
    if platform.system() != "Linux" or os.geteuid() or not os.access("/dev/fuse", os.W_OK):
        return "mounting needs Linux, root and /dev/fuse"
    if reason := missing_program("unshare"):
        return reason
    if subprocess.run(["unshare", "--mount", "--net", "--uts", "true"], capture_output=True).returncode:
        return "this container may not create namespaces"
    return None


def why_not(mount):
    """Return the reason why this machine cannot run `mount`, or None."""
    if mount in SERVERS:
        return why_no_fuse() or missing_program("ip", *SERVERS[mount])
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        return "User-Mode Linux needs Linux on x86-64"
    return missing_program("apt-get", "dpkg", "setpriv", "nsenter") or _why_no_boot()


@functools.cache
def _why_no_boot():
    """User-Mode Linux does not boot on every processor. A failure after this trial is a test's failure."""
    trial = subprocess.run([TOOLS / "nfs-pair", "--", "true"], capture_output=True, text=True)
    if trial.returncode:
        return f"nfs-pair ended with status {trial.returncode}:\n{trial.stderr}"
    return None


def run_python(mount, *arguments, **options):
    """Run Python with `mount` mounted. The options are those of `subprocess.run`."""
    tool, *settings = MOUNTS[mount]
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    environment = {
        **os.environ,
        "LOGHANDLERS_MOUNT": mount,
        "NFS_PAIR_LEASE": str(LEASE_SECONDS),
        "PYTHONPATH": os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(ROOT)])),
        # Imports are slow in the guest.
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "PYTHONDONTWRITEBYTECODE": "",
        "PYTHONPYCACHEPREFIX": str(cache / "nfs-pair/bytecode"),
    }
    command = [TOOLS / tool, *settings, sys.executable, *arguments]
    return subprocess.run(command, cwd=ROOT, env=environment, **options)


def run_scenarios(mount, *arguments, **options):
    pytest = ["-mpytest", "-ppytest_timeout", "-pno:cacheprovider", "--timeout=1200", "--tb=short", "-rfE"]
    show_hangs = "-ofaulthandler_timeout=300"  # A process that a mount holds does not answer to the timeout.
    return run_python(mount, *pytest, show_hangs, "tests/mounts/scenarios", *arguments, **options)


if __name__ == "__main__":
    sys.exit(run_scenarios(*sys.argv[1:]).returncode)
