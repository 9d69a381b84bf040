#!/usr/bin/env bash
# Runs a gcc build on LLVM's OpenMP runtime, which conda may put in the place of GNU's.
# Needs micromamba, and a $PYTHON that has gdcore and what its tests need.
source "$(dirname "$0")/common.sh"

step_fork() {
    from_conda llvm-openmp llvm-openmp
    mkdir -p as-libgomp
    ln -sf "$WORK/llvm-openmp/lib/libomp.so" as-libgomp/libgomp.so.1
    export LD_LIBRARY_PATH=$WORK/as-libgomp
    cd "$ROOT"
    contains "$("$PYTHON" -c 'import gdcore; print(open("/proc/self/maps").read())')" libomp.so
    "$PYTHON" -m pytest -q tests/test_process.py -k forked
}

run_steps "fork" "$@"
