#!/usr/bin/env bash
# One shard of a suite. OUT must be on a file system that all nodes share.
#
#   export NANO=/path/to/nano
#   array=$(sbatch --parsable ci/slurm/array.sbatch OUT tasks --repeat 3)
#   sbatch --wait --dependency="afterany:$array" \
#       --wrap '"$NANO" report OUT/shard-* --min-pass-rate 0.8 --out OUT/merged'
#
#SBATCH --job-name=nano
#SBATCH --array=1-4
#SBATCH --cpus-per-task=4
#SBATCH --time=2:00:00
#SBATCH --output=nano-%A_%a.log
#SBATCH --open-mode=append
#SBATCH --requeue
# A minute before the time limit, so that nano writes its results.
#SBATCH --signal=B:TERM@60
set -euo pipefail

out=${1:?usage: sbatch array.sbatch OUT PATH... [FLAGS]}
shift

# With --resume, a job that is requeued or submitted again runs only what is missing.
exec "${NANO:?set NANO to the path of nano}" run "$@" \
    --shard auto --resume --out "$out/shard-$SLURM_ARRAY_TASK_ID"
