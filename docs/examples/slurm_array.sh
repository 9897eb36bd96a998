#!/bin/bash
# NOT RUN: the tests have no Slurm, and check only this script's syntax.
#
# Eight runs of mpi_ranks.py, on four ranks each, that end in one table.
# Submit it from this folder, on a shared file system:  sbatch slurm_array.sh
#SBATCH --array=0-7
#SBATCH --ntasks=4
#SBATCH --time=5
set -euo pipefail

# Each task of the array has a SLURM_JOB_ID of its own, which is its {job}.
srun python mpi_ranks.py "$SLURM_ARRAY_TASK_ID"

# A move appends, exactly once, so tasks that end together need not take turns.
loghandlers merge "run/shards/$SLURM_JOB_ID-*.csv" -o run/estimates.csv --move
