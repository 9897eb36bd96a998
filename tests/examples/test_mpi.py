import shutil
import sys

import pytest

from tests.audit import csv_rows
from tests.examples.running import EXAMPLES, needs, run

OPEN_MPI = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_oob_tcp_if_include": "lo",  # with these three, its traffic stays on this machine
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_btl_vader_single_copy_mechanism": "none",  # containers forbid the faster ones
    "HWLOC_COMPONENTS": "-gl",  # or it looks for GPUs by connecting to ten X displays
}


@pytest.mark.slow
@needs("mpi4py")
@pytest.mark.skipif(not shutil.which("mpirun"), reason="mpirun is not on PATH")
def test_each_rank_has_its_shard(tmp_path):
    run(tmp_path, "mpirun", "-n", "3", sys.executable, EXAMPLES / "mpi_ranks.py", **OPEN_MPI)
    shards = sorted(tmp_path.glob("run/shards/*.csv"))
    assert len(shards) == 3
    rows = []
    for rank, shard in enumerate(shards):
        own = csv_rows(shard)
        assert shard.name.endswith(f"-{rank}.csv")
        # The seed is the rank as MPI itself tells it.
        assert [(row["rank"], row["seed"], row["step"]) for row in own] == [
            (str(rank), str(rank), str(step)) for step in range(1, 11)
        ]
        rows += own
    assert len({row["job"] for row in rows}) == 1

    command = sys.executable, "-m", "loghandlers"
    run(tmp_path, *command, "merge", "run/shards", "-o", "run/estimates.csv", "--move")
    assert csv_rows(tmp_path / "run/estimates.csv") == rows


@pytest.mark.skipif(not shutil.which("bash"), reason="bash is not on PATH")
def test_the_slurm_script_parses_and_says_that_it_was_not_run(tmp_path):
    run(tmp_path, "bash", "-n", EXAMPLES / "slurm_array.sh")
    assert "NOT RUN" in (EXAMPLES / "slurm_array.sh").read_text()
