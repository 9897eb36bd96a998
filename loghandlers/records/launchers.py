"""Find this process's host, rank, job and attempt, from `torch.distributed` and the launchers' variables."""

import os
import socket
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

# In each tuple the first that is set wins. A launcher comes before the scheduler that it may run in.
_PROCESS_RANKS = (
    "HOROVOD_RANK", "OMPI_COMM_WORLD_RANK", "MV2_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK",
    "JSM_NAMESPACE_RANK", "PALS_RANKID", "SLURM_PROCID",
)  # fmt: skip
_HOST_RANKS = ("TPU_WORKER_ID", "JOB_COMPLETION_INDEX")
_JOBS = ("SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "JOB_ID", "TORCHELASTIC_RUN_ID", "PMIX_NAMESPACE")
_ARRAY_INDEXES = {"LSB_JOBID": "LSB_JOBINDEX", "JOB_ID": "SGE_TASK_ID"}  # their array tasks share one id

VARIABLES = (
    "RANK", *_PROCESS_RANKS, *_HOST_RANKS, "LOCAL_RANK", "NODE_RANK", "LOCAL_WORLD_SIZE", "WORLD_SIZE",
    "SLURM_NTASKS", *_JOBS, *_ARRAY_INDEXES.values(), "SGE_ROOT",
    "SLURM_RESTART_COUNT", "TORCHELASTIC_RESTART_COUNT", "TORCHELASTIC_MAX_RESTARTS",
)  # fmt: skip
_KEYS = [os.fsencode(name) if os.name == "posix" else name for name in VARIABLES]


class ProcessInfo(NamedTuple):
    host: str
    rank: int  # 0 outside a launcher
    job: str | None
    has_rank: bool
    attempt: int = 0  # grows with each restart of the job


class _GroupRank(NamedTuple):
    """The rank in the last `torch.distributed` group. It outlives the group, until the variables differ."""

    rank: int
    variables_rank: int | None


_last_group: _GroupRank | None = None
_stated_rank: int | None = None


def state_rank(rank: int) -> None:
    """Take this process's rank from a framework that has no `torch.distributed` group, as on TPUs."""
    global _stated_rank
    _stated_rank = rank


class ProcessInfoCache:
    """Returns the current ProcessInfo. A program may get its rank at any time, so each call checks."""

    def __init__(self) -> None:
        # The last result comes after what it depends on: the environment's newest key, its size, the values
        # of its VARIABLES, and the group's rank. No environment has this first size.
        self._cached: tuple[object, int, list[tuple[object, object]], int | None, ProcessInfo]
        self._cached = None, -1, [], None, ProcessInfo("", 0, None, False)

    def __reduce__(self) -> tuple[Callable[..., "ProcessInfoCache"], tuple[_GroupRank | None]]:
        """Pass the rank on to a spawned child, such as a DataLoader worker, which has no group."""
        self()
        return _cache_in_child, (_last_group,)

    def __call__(self) -> ProcessInfo:
        if "torch.distributed" not in sys.modules or (group := _group_rank()) is None:
            group = _stated_rank
        try:
            # Looking up each unset variable would cost microseconds. But the dict behind os.environ keeps
            # its keys in order of insertion, so none was added while the newest key is the same object.
            raw: dict[object, object] = os.environ._data  # type: ignore[attr-defined]
            newest = next(raw.__reversed__(), None)
        except (AttributeError, RuntimeError):  # os.environ was replaced, or another thread is changing it
            return _read(group)
        old_newest, old_size, old_variables, old_group, info = self._cached
        if old_newest is newest and old_size == len(raw) and old_group == group:
            for key, value in old_variables:
                if raw.get(key) is not value:
                    break
            else:
                return info
        self._cached = new = newest, len(raw), _variables_in(raw), group, _read(group)
        return new[-1]


def _variables_in(raw: dict[object, object]) -> list[tuple[object, object]]:
    return [(key, value) for key in _KEYS if (value := raw.get(key)) is not None]


def _cache_in_child(parents_group: _GroupRank | None) -> ProcessInfoCache:
    global _last_group
    _last_group = _last_group or parents_group
    return ProcessInfoCache()


def _group_rank() -> int | None:
    """Return the rank in the default group, if any. This starts no collective, and is safe after a fork."""
    try:
        world: Any = sys.modules["torch.distributed"].group.WORLD
    except (AttributeError, KeyError):  # torch is still being imported, or was built without it
        return None
    rank = None if world is None else world.rank()
    return rank if type(rank) is int else None  # a program's tests may have mocked torch


def _read(group: int | None) -> ProcessInfo:
    global _last_group
    rank = _variables_rank()
    if group is not None:
        _last_group = _GroupRank(group, rank)
    if (last := _last_group) and last.variables_rank == rank:
        rank = last.rank
    return ProcessInfo(socket.gethostname(), rank or 0, _job(), rank is not None, _attempt())


def _variables_rank() -> int | None:
    local = _number("LOCAL_RANK")
    if local is None or _number("RANK") is not None:
        return _number("RANK", *_PROCESS_RANKS, *_HOST_RANKS)
    task = _number(*_PROCESS_RANKS)
    if task is not None and not _is_inherited(task, local):
        return task
    # Lightning's launcher sets no LOCAL_WORLD_SIZE. An upper bound keeps the ranks distinct.
    per_node = _number("LOCAL_WORLD_SIZE") or _number("WORLD_SIZE") or 1000
    return (_number("NODE_RANK", *_PROCESS_RANKS, *_HOST_RANKS) or 0) * per_node + local


def _is_inherited(task: int, local: int) -> bool:
    """Tell whether this process shares the rank `task` with others that the same task has started."""
    if task < (_number("NODE_RANK") or 0) + local:  # too small to be a global rank
        return True
    tasks = _number("SLURM_NTASKS") or 0
    return task == _number("SLURM_PROCID") and 0 < tasks < (_number("WORLD_SIZE") or 0)


def _job() -> str | None:
    for name in _JOBS:
        job = os.environ.get(name)
        if name == "JOB_ID" and os.environ.keys().isdisjoint(["SGE_ROOT", "SGE_TASK_ID"]):
            continue  # many programs other than Grid Engine use this name
        if job and job != "none":  # torchrun's default
            index = _number(_ARRAY_INDEXES[name]) if name in _ARRAY_INDEXES else None
            return f"{job}.{index}" if index else job
    return None


def _attempt() -> int:
    """Return a number that grows with each restart, although torchrun counts from 0 after each requeue."""
    per_requeue = (_number("TORCHELASTIC_MAX_RESTARTS") or 0) + 1
    return (_number("SLURM_RESTART_COUNT") or 0) * per_requeue + (_number("TORCHELASTIC_RESTART_COUNT") or 0)


def _number(*names: str) -> int | None:
    """Return the value of the first of these variables that holds a whole number."""
    values = (os.environ.get(name, "").strip() for name in names)
    return next((int(value) for value in values if value.isdecimal()), None)
