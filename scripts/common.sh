# shellcheck shell=bash disable=SC2034
# What the scripts share. Source it; it changes to the top of the checkout.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
cache=${XDG_CACHE_HOME:-$HOME/.cache}/rankfold-dev
venv=$cache/venv
target=$(realpath -m "${CARGO_TARGET_DIR:-target}")

fail() {
    echo "$(basename "$0"): $*" >&2
    exit 1
}

# Lets Open MPI 4 and 5 run as root, and with more ranks than cores. Other MPIs need no leave.
allow_any_open_mpi_job() {
    export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
    export OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
}
