#!/usr/bin/env bash
# Runs the tests on Windows's own Python and NumPy, under Wine. MinGW stands in for the release's
# compiler, MSVC. Needs wine, gcc-mingw-w64-x86-64 and micromamba.
source "$(dirname "$0")/common.sh"
WINDOWS=$WORK/python-windows
export WINEPREFIX=$WORK/wine WINEDEBUG=-all

step_build() {
    need x86_64-w64-mingw32-gcc gcc-mingw-w64-x86-64
    from_conda python-windows --platform win-64 python=3.13
    local gcc=x86_64-w64-mingw32-gcc site=$WORK/windows/site module
    # MinGW's gcc does not align the stack for AVX.
    CC=$gcc AR=x86_64-w64-mingw32-ar LDSHARED="$gcc -shared -static $WINDOWS/python313.dll" \
        CFLAGS="-O2 -DMS_WIN64 -I$WINDOWS/include -Wa,-muse-unaligned-vector-move" \
        GDCORE_THREADS=openmp _PYTHON_HOST_PLATFORM=win-amd64 build_wheel windows "$PYTHON"
    "$PYTHON" -m zipfile --extract windows/dist/*.whl "$site"
    for module in "$site"/gdcore/_binding/*.so; do mv "$module" "${module%.cpython*}.pyd"; done
    mv "$site"/gdcore/lib/{libgdcore.so,gdcore.dll}
    tool uv pip install -q --python "$PYTHON" --python-version 3.13 --python-platform windows \
        --only-binary :all: --target "$site" -r windows/pyproject.toml --extra test
}

step_test() {
    need wine wine
    enter_tests
    wine winecfg -v win10
    rm -f "$WINDOWS/DLLs/_wmi.pyd" # it crashes Wine 8, and Python can do without it
    # Wine's own C runtime lacks functions that NumPy calls.
    WINEDLLOVERRIDES=ucrtbase=n PYTHONPATH=Z:$WORK/windows/site \
        wine "$WINDOWS/python.exe" -m pytest -q "${ALL_TESTS[@]}" </dev/null 2>&1 | cat
}

run_steps "build test" "$@"
