# shellcheck shell=bash
# Shared by the checks in this folder, which run on x86-64 Linux. Each check is a list of steps: it
# runs those named on its command line, or else all of them, and stops at the first failure.
# Environments and builds are kept outside the checkout, in $GDCORE_WORK.
set -euo pipefail

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
WORK=${GDCORE_WORK:-${XDG_CACHE_HOME:-$HOME/.cache}/gdcore-checks}
PYTHON=${PYTHON:-python3}
mkdir -p "$WORK"
cd "$WORK"

# run_steps "all the steps" [chosen...]
run_steps() {
    local all=$1 step start
    shift
    # shellcheck disable=SC2086
    (($#)) || set -- $all
    for step; do
        declare -F "step_$step" >/dev/null || fail "there is no step '$step'; the usual ones are: $all"
        echo "== $(basename "$0") $step"
        start=$SECONDS
        ("step_$step")
        echo "== passed in $((SECONDS - start)) s"
    done
}

fail() {
    echo "$(basename "$0"): $*" >&2
    exit 1
}

# need PROGRAM DEBIAN_PACKAGE
need() {
    command -v "$1" >/dev/null || fail "this step needs $1, from $2"
}

# contains TEXT PART
contains() {
    [[ $1 == *"$2"* ]] || fail "expected '$2' in: $1"
}

# tool PROGRAM ARGUMENTS...: runs a packaging tool, from an environment of its own.
tool() {
    if [[ ! -e $WORK/tools/bin/$1 ]]; then
        "$PYTHON" -m venv "$WORK/tools"
        "$WORK/tools/bin/pip" install -q --no-compile auditwheel cibuildwheel twine uv
    fi
    "$WORK/tools/bin/$1" "${@:2}"
}

# from_conda NAME PACKAGES...: installs into $WORK/NAME, unless that has been done.
from_conda() {
    [[ ! -e $WORK/$1/installed ]] || return 0
    need micromamba conda-forge
    micromamba create -q -y -p "$WORK/$1" -c conda-forge "${@:2}"
    touch "$WORK/$1/installed"
}

# copy_sources FOLDER [PATHSPEC...]: the working tree, without what git ignores.
copy_sources() {
    rm -rf "$1"
    mkdir -p "$1"
    git -C "$ROOT" ls-files -z --cached --others --exclude-standard -- "${@:2}" |
        tar -C "$ROOT" --null --ignore-failed-read -T - -c | tar -C "$1" -x
}

# build_wheel NAME PYTHON: builds $WORK/NAME/dist/*.whl, with the compiler that CC names.
build_wheel() {
    copy_sources "$WORK/$1"
    (cd "$WORK/$1" && tool uv build --wheel --python "$2" . >build.log 2>&1) ||
        fail "the build failed: $(tail -n 40 "$WORK/$1/build.log")"
}

# install_wheel NAME PYTHON [OPTIONS...]: into $WORK/NAME/venv, with all that the tests need.
install_wheel() {
    local wheels=("$WORK/$1"/dist/*.whl)
    tool uv venv -q --clear --python "$2" "$WORK/$1/venv"
    tool uv pip install -q --python "$WORK/$1/venv" "${wheels[0]}[test]" "${@:3}"
}

# Moves to a copy of the tests that has no gdcore/ beside it to hide the installed one.
enter_tests() {
    copy_sources "$WORK/tests" . ':!gdcore'
    cd "$WORK/tests"
}

# The builds that are slow to run take only the tests of compiled code. $TESTS replaces either list.
# shellcheck disable=SC2034
{
    read -ra ALL_TESTS <<<"${TESTS:-tests}"
    read -ra KERNEL_TESTS <<<"${TESTS:-$(echo tests/{c,objectives,optimizer,test_batches.py,test_penalty.py,data/test_sparse.py})}"
}
