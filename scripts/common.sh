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
