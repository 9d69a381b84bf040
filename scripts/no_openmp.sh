#!/usr/bin/env bash
# Builds with a compiler that lacks OpenMP, which gives the threads that macOS uses. Needs gcc.
source "$(dirname "$0")/common.sh"

cat >cc-without-openmp <<'END'
#!/bin/sh
case " $* " in *" -fopenmp "*) echo "unsupported option '-fopenmp'" >&2; exit 1 ;; esac
exec gcc "$@"
END
chmod +x cc-without-openmp
export CC=$WORK/cc-without-openmp

step_release() {
    local output
    output=$(GDCORE_THREADS=openmp build_wheel no-openmp "$PYTHON" 2>&1) &&
        fail "a release was built without its threads"
    contains "$output" "cannot build with openmp threads"
}

step_build() {
    build_wheel no-openmp "$PYTHON"
    contains "$(cat no-openmp/build.log)" "built without openmp"
    install_wheel no-openmp "$PYTHON"
    contains "$(no-openmp/venv/bin/python -m gdcore)" "POSIX threads, built without OpenMP"
}

step_test() {
    enter_tests
    "$WORK/no-openmp/venv/bin/python" -m pytest -q "${KERNEL_TESTS[@]}"
}

step_races() {
    local platform=$ROOT/gdcore/_kernels/platform
    local sources=("$ROOT/tests/c/teams.c" "$platform"/{team,limits,pace,clock}.c -I"$platform")
    gcc -O1 -fopenmp "${sources[@]}" "$platform/threads_openmp.c" -o teams
    ./teams
    # ThreadSanitizer cannot see into OpenMP's runtime, so it gets the team on POSIX threads.
    gcc -O1 -g -fsanitize=thread -pthread "${sources[@]}" "$platform/threads_posix.c" -o teams
    TSAN_OPTIONS=die_after_fork=0 ./teams
}

# $PYTHON needs gdcore's dependencies.
step_kernel_races() {
    build_wheel races "$PYTHON" GDCORE_SANITIZE=thread GDCORE_THREADS=posix GDCORE_MAX_ISA=baseline
    "$PYTHON" -m zipfile -e races/dist/*.whl races/site
    contains "$(nm --dynamic --undefined-only races/site/gdcore/lib/libgdcore.so)" __tsan_read4
    enter_tests
    export PYTHONPATH=$WORK/races/site OPENBLAS_NUM_THREADS=1 TSAN_OPTIONS=halt_on_error=1
    local sanitized=(timeout 600 env LD_PRELOAD="$(gcc -print-file-name=libtsan.so)" "$PYTHON")
    contains "$("${sanitized[@]}" -m gdcore)" "POSIX threads"
    "${sanitized[@]}" -m tests.kernels.held_back
}

run_steps "races kernel_races release build test" "$@"
