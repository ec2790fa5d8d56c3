#!/bin/bash
# A job that leaves a profile even when it is cancelled or runs out of time, on a cluster
# without Rankfold's epilog:
#
#   sbatch --ntasks=512 --time=1:00:00 job.sbatch ./app ARGUMENTS
#
# Slurm signals this script two minutes before the time limit, which leaves time to fold.
# After scancel there is only KillWait, 30 s unless the site has changed it.
#SBATCH --signal=B:USR1@120

srun rankfold-run "$@" &
step=$!
trap 'kill "$step" 2>/dev/null' USR1 TERM
# A signal ends a wait early, so wait until the step is gone.
while wait "$step"; status=$?; kill -0 "$step" 2>/dev/null; do :; done

timeout 100 rankfold-merge --job "$SLURM_JOB_ID"
exit "$status"
