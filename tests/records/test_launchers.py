import os
import random
import sys
from unittest import mock

import pytest

from loghandlers.records import launchers
from loghandlers.records.launchers import VARIABLES, ProcessInfoCache
from tests.audit import csv_rows
from tests.children import run_program
from tests.examples.running import needs


@pytest.fixture
def info_under(monkeypatch):
    """The ProcessInfo after variables such as `A=1 B=2` were set in a process that has logged before."""

    def info(variables):
        current = ProcessInfoCache()
        current()
        for assignment in variables.split():
            monkeypatch.setenv(*assignment.split("="))
        return current()

    return info


@pytest.mark.parametrize(
    "name",
    [
        "RANK",
        "HOROVOD_RANK",
        "OMPI_COMM_WORLD_RANK",
        "MV2_COMM_WORLD_RANK",
        "PMI_RANK",
        "PMIX_RANK",
        "JSM_NAMESPACE_RANK",
        "PALS_RANKID",
        "SLURM_PROCID",
        "LOCAL_RANK",
        "TPU_WORKER_ID",
        "JOB_COMPLETION_INDEX",
    ],
)
def test_each_variable_gives_the_rank(info_under, name):
    info = info_under(f"{name}=3")
    assert (info.rank, info.has_rank) == (3, True)


@pytest.mark.parametrize(
    ("variables", "rank"),
    [
        ("", 0),
        ("RANK=1 SLURM_PROCID=2", 1),
        ("RANK=-1 SLURM_PROCID=6", 6),
        ("OMPI_COMM_WORLD_RANK=3 PMIX_RANK=4", 3),
        ("HOROVOD_RANK=3 SLURM_PROCID=0", 3),
        ("PMI_RANK=5 PALS_RANKID=1 SLURM_PROCID=1", 5),
        ("OMPI_COMM_WORLD_RANK=5 JOB_COMPLETION_INDEX=1", 5),
        ("LOCAL_RANK=2 NODE_RANK=0", 2),
        ("LOCAL_RANK=2 NODE_RANK=1 LOCAL_WORLD_SIZE=4", 6),
        ("LOCAL_RANK=2 JOB_COMPLETION_INDEX=1 LOCAL_WORLD_SIZE=4", 6),
        ("LOCAL_RANK=-1 SLURM_PROCID=2", 2),
        # One task starts the processes.
        ("SLURM_PROCID=0 LOCAL_RANK=1", 1),
        ("SLURM_PROCID=0 SLURM_NTASKS=1 LOCAL_RANK=3 NODE_RANK=0 WORLD_SIZE=4", 3),
        ("SLURM_PROCID=0 PMIX_RANK=0 LOCAL_RANK=1", 1),
        ("SLURM_PROCID=1 SLURM_NTASKS=2 LOCAL_RANK=0 LOCAL_WORLD_SIZE=4 WORLD_SIZE=8", 4),
        # Each process is a task, and the program has set LOCAL_RANK.
        ("SLURM_PROCID=5 SLURM_NTASKS=8 LOCAL_RANK=1 NODE_RANK=1 WORLD_SIZE=8", 5),
        ("SLURM_PROCID=4 LOCAL_RANK=0", 4),
        ("OMPI_COMM_WORLD_RANK=5 SLURM_PROCID=1 SLURM_NTASKS=2 LOCAL_RANK=1 WORLD_SIZE=8", 5),
    ],
)
def test_rank(info_under, variables, rank):
    assert info_under(variables).rank == rank


@pytest.mark.parametrize(
    ("variables", "job"),
    [
        ("", None),
        ("TORCHELASTIC_RUN_ID=none", None),
        ("PMIX_NAMESPACE=space", "space"),
        ("SLURM_JOB_ID=9 TORCHELASTIC_RUN_ID=id", "9"),
        ("PBS_JOBID=12[3].server PMIX_NAMESPACE=space", "12[3].server"),
        ("LSB_JOBID=4711 LSB_JOBINDEX=0", "4711"),
        ("LSB_JOBID=4711 LSB_JOBINDEX=3", "4711.3"),
        ("JOB_ID=77 SGE_TASK_ID=undefined", "77"),
        ("JOB_ID=77 SGE_TASK_ID=2", "77.2"),
        ("JOB_ID=77 SGE_ROOT=/opt/sge", "77"),
        ("JOB_ID=of-another-program", None),
    ],
)
def test_job(info_under, variables, job):
    assert info_under(variables).job == job


@pytest.mark.parametrize(
    ("variables", "attempt"),
    [("", 0), ("SLURM_RESTART_COUNT=2", 2), ("TORCHELASTIC_RESTART_COUNT=1 TORCHELASTIC_MAX_RESTARTS=3", 1)],
)
def test_attempt(info_under, variables, attempt):
    assert info_under(variables).attempt == attempt


def test_torchrun_in_a_requeued_job_repeats_no_attempt(info_under):
    variables = "TORCHELASTIC_MAX_RESTARTS=2 SLURM_RESTART_COUNT={} TORCHELASTIC_RESTART_COUNT={}"
    attempts = [
        info_under(variables.format(slurm, torch)).attempt for slurm in range(2) for torch in range(3)
    ]
    assert attempts == list(range(6))


def test_the_cache_sees_every_change_of_the_environment():
    generator, current = random.Random(0), ProcessInfoCache()
    with mock.patch.dict(os.environ):
        for _ in range(2000):
            for name in generator.choices([*VARIABLES, *["RANK", "OTHER"] * 15], k=generator.randint(0, 4)):
                if generator.random() < 0.7:
                    os.environ.pop(name, None)
                if generator.random() < 0.4:
                    os.environ[name] = str(generator.randrange(3))
            assert current() == ProcessInfoCache()()


@pytest.mark.parametrize("module", [mock.MagicMock(), object(), None], ids=["mocked", "partial", "blocked"])
def test_an_unusable_torch_leaves_the_rank_to_the_variables(info_under, monkeypatch, module):
    monkeypatch.setitem(sys.modules, "torch.distributed", module)
    assert info_under("RANK=2").rank == 2


IN_A_GROUP = """
    import logging, multiprocessing, os, sys
    import loghandlers

    log = logging.getLogger("train")

    def worker(process):
        log.info({"process": process, "when": "in a worker"})

    def run(process):
        log.info({"process": process, "when": "before"})
        dist.init_process_group("gloo", f"file://{os.getcwd()}/store", rank=process, world_size=2)
        for method in "spawn", "fork":
            child = multiprocessing.get_context(method).Process(target=worker, args=[process])
            child.start()
            child.join()
        log.info({"process": process, "when": "during"})
        dist.barrier()
        dist.destroy_process_group()
        log.info({"process": process, "when": "after"})

    if __name__ == "__main__":
        os.environ.update(GLOO_SOCKET_IFNAME="lo", SLURM_PROCID="0")
        log.setLevel("INFO")
        log.addHandler(loghandlers.CSVRowHandler("{rank}.csv", context=["rank"]))
        log.info({"process": 0, "when": "before"})
        assert "torch" not in sys.modules
        import torch.distributed as dist
        other = multiprocessing.get_context("fork").Process(target=run, args=[1])
        other.start()
        run(0)
        other.join()
"""


@pytest.mark.slow
@needs("torch")
def test_an_initialised_group_decides_the_rank(tmp_path):
    assert "loghandlers" not in run_program(tmp_path, IN_A_GROUP).stderr
    for rank in "01":
        rows = [row for row in csv_rows(tmp_path / f"{rank}.csv") if row["when"] != "before"]
        assert [tuple(row.values()) for row in rows] == [
            (rank, rank, when) for when in ("in a worker", "in a worker", "during", "after")
        ]
    assert sum(row["when"] == "before" for row in csv_rows(tmp_path / "0.csv")) == 3


def test_a_stated_rank_counts_where_there_is_no_group(monkeypatch):
    for name in "_stated_rank", "_last_group":
        monkeypatch.setattr(launchers, name, None)
    monkeypatch.setenv("TPU_WORKER_ID", "1")
    process = ProcessInfoCache()
    assert process().rank == 1
    launchers.state_rank(5)
    assert (process().rank, process().has_rank) == (5, True)
