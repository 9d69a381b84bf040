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
    gcc -O1 -g -fsanitize=thread -pthread -I"$platform" "$ROOT/tests/c/teams.c" \
        "$platform"/{team,limits,pace,clock,threads_posix}.c -o teams
    TSAN_OPTIONS=die_after_fork=0 ./teams
}

run_steps "races release build test" "$@"
