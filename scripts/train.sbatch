#!/usr/bin/env bash
# Usage, from the repository's root: sbatch [SBATCH_OPTION]... scripts/train.sbatch JOB.toml --out DIR [OPTION]...
#
# Trains through as many time limits as it takes. Copy it, and add your site's partition, account and modules.

# A task for each GPU.
#SBATCH --job-name=shoal
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=8
#SBATCH --gres=gpu:8
#SBATCH --exclusive
#SBATCH --time=4:00:00

# Warn this script alone, six minutes before the limit: the launcher's grace is five.
#SBATCH --signal=B:USR1@360

# A requeued job adds to its output, and one that loses a node keeps the others.
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --no-kill

# With exec the warning reaches the launcher, and not a shell that would die of it.
exec scripts/launch --requeue "$@"
