"""Names for this host and process, and whether another process has exited."""

import math
import os
import socket
import sys
import time
import zlib
from functools import cache
from pathlib import Path

if sys.platform == "win32":
    import _winapi

STALE_SECONDS = 300.0  # after which an owner that we cannot see is taken for dead
TAG = r"[0-9a-f]{8}-\d+"

_FIRST_PID_NAMESPACE = 0xEFFFFFFC
_NO_SUCH_PROCESS = 87  # Windows' ERROR_INVALID_PARAMETER


def digest(text: str) -> str:
    return f"{zlib.crc32(os.fsencode(text)):08x}"


def host() -> str:
    """This host's name and PID namespace, in filelock's notation."""
    name = socket.gethostname()
    try:
        namespace = os.stat("/proc/self/ns/pid").st_ino
    except OSError:
        return name
    return name if namespace == _FIRST_PID_NAMESPACE else f"{name}?pidns-{namespace:x}"


def is_dead(pid: int) -> bool:
    """True only if this host's process `pid` has certainly ended."""
    if not 0 < pid < 2**31:
        return False
    if sys.platform == "win32":  # where os.kill(pid, 0) would interrupt the process
        try:
            process = _winapi.OpenProcess(_winapi.SYNCHRONIZE, False, pid)
        except OSError as error:
            return error.winerror == _NO_SUCH_PROCESS
        try:
            return _winapi.WaitForSingleObject(process, 0) == _winapi.WAIT_OBJECT_0
        finally:
            _winapi.CloseHandle(process)
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return True
    except OSError:
        pass
    fields = _status_of(pid)
    return fields[:1] == [b"Z"] and fields[17] == b"1"  # It was killed, but is not yet waited for.


def age_of(pid: int) -> float:
    """Return the seconds since this host's process `pid` began, or infinity if the system does not say."""
    if sys.platform == "linux" and (fields := _status_of(pid)):
        return time.clock_gettime(time.CLOCK_BOOTTIME) - int(fields[19]) / os.sysconf("SC_CLK_TCK")
    return math.inf


def birth_of(pid: int) -> str:
    """Return when this host's process `pid` began, in the kernel's own terms, or "" if that is not known."""
    fields = _status_of(pid)
    return fields[19].decode() if len(fields) > 19 else ""


def _status_of(pid: int) -> list[bytes]:
    """Return the fields of /proc/PID/stat that follow the name, or none."""
    try:
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except OSError:
        return []


def tag(pid: int | None = None) -> str:
    """Name this process, or another one of this machine, in a form that fits a file name."""
    return f"{machine()}-{pid or os.getpid()}"


def is_here(owner: str) -> bool:
    """Whether the process with the tag `owner` belongs to this machine, since its last boot."""
    return owner.partition("-")[0] == machine()


def is_known_dead(owner: str) -> bool:
    return is_here(owner) and is_dead(int(owner.partition("-")[2]))


def machine() -> str:
    """Name the machine. Clones and sandboxes share a host name, so the kernel's boot id counts too."""
    return digest(host() + _boot_id())


@cache
def _boot_id() -> str:
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_bytes().decode().strip()
    except (FileNotFoundError, PermissionError):
        return ""
