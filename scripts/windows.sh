#!/usr/bin/env bash
# Cross-compiles the release's Windows wheel, for $PYTHON's version, and its C archive into
# wheelhouse/. Then it runs them on Windows's own Python, under Wine. Needs micromamba and wine.
source "$(dirname "$0")/common.sh"
MINGW=$WORK/mingw/bin/x86_64-w64-mingw32
export WINEPREFIX=$WORK/wine WINEDEBUG=-all
# Wine's own C runtime lacks functions that NumPy calls. Nothing here needs .NET or a browser.
export WINEDLLOVERRIDES="ucrtbase=n,b;mscoree,mshtml="

step_fetch() {
    from_conda mingw gcc_impl_win-64=15
    local python
    python=$(python_for win-64)
    rm -f "$python/DLLs/_wmi.pyd" # it crashes Wine 8, and Python can do without it
    # This is quicker from outside Wine. pip later checks that the packages fit.
    tool uv pip install -q --python "$PYTHON" --python-platform windows --only-binary :all: \
        --target "$python/Lib/site-packages" -r "$ROOT/pyproject.toml" --extra test pip
    rm -rf "$python"/Lib/site-packages/*polars* # its binary does not load under Wine 8
}

step_build() {
    local python tag imports
    from_conda mingw gcc_impl_win-64=15
    python=$(python_for win-64)
    tag=$("$PYTHON" -c 'import sysconfig; print(sysconfig.get_config_var("py_version_nodot"))')
    build_wheel windows "$PYTHON" CC="$CCACHE $MINGW-gcc" AR="$MINGW-ar" GDCORE_THREADS=posix \
        CFLAGS="-DNDEBUG -fwrapv -DMS_WIN64 -I$python/include" \
        LDSHARED="$MINGW-gcc -shared -s $python/python$tag.dll" \
        _PYTHON_HOST_PLATFORM=win-amd64 SETUPTOOLS_EXT_SUFFIX=".cp$tag-win_amd64.pyd"
    imports=$("$MINGW-objdump" -p windows/build/lib*/gdcore/{lib/*.dll,_binding/*.pyd} | grep 'DLL Name')
    if grep -Ev "KERNEL32|api-ms-win-crt|python$tag" <<<"$imports"; then
        fail "the wheel needs those DLLs, which Windows lacks"
    fi
}

step_publish() {
    tool twine check --strict windows/dist/*.whl
    publish windows/dist/*.whl
}

step_install() {
    need wine wine
    wine winecfg -v win10
    windows_python -m pip install -q --no-index --no-compile --force-reinstall --no-deps windows/dist/*.whl
    windows_python -m pip check
    contains "$(windows_python -m gdcore)" "POSIX threads"
}

# The C example, against the archive. With the DLL, it needs no other file beside it.
step_example() {
    need wine wine
    unpack_archive windows/dist/*.whl windows/c
    cd windows/c
    cp lib/gdcore.dll .
    "$MINGW-gcc" "$ROOT/examples/c/train.c" -Iinclude lib/gdcore.lib -o shared.exe
    "$MINGW-gcc" "$ROOT/examples/c/train.c" -Iinclude lib/gdcore_static.lib -pthread -static -o static.exe
    "$MINGW-gcc" "$ROOT/tests/c/misuse.c" -Iinclude lib/gdcore.lib -o misuse.exe
    contains "$(wine shared.exe)" "$C_EXAMPLE_SOLVED"
    contains "$(wine static.exe)" "$C_EXAMPLE_SOLVED"
    wine misuse.exe
}

# These set the C library's answers beside Python's, so they try both.
step_quick() {
    enter_tests
    windows_python -m pytest -q tests/c tests/test_process.py::test_a_thread_may_exit_after_its_fit
}

# Wine 8's allocator slows down as a process ages, so each folder gets a new one.
step_test() {
    local folder failed=()
    "$PYTHON" -c 'import sys; sys.exit(sys.version_info < (3, 13))' ||
        fail "set PYTHON to 3.13 or later; under Wine, an older one hangs in Dask's clock"
    enter_tests
    if [[ -n ${TESTS:-} ]]; then
        windows_python -m pytest -q "${ALL_TESTS[@]}"
        return
    fi
    windows_python -m pytest -q tests/test_*.py || failed+=(tests)
    for folder in tests/[a-z]*/; do
        [[ $folder != tests/torch/ ]] || continue # torch is not installed
        windows_python -m pytest -q "$folder" || failed+=("$folder")
    done
    ((${#failed[@]} == 0)) || fail "tests failed in ${failed[*]}"
}

# Under Wine, Python cannot start unless its streams are pipes or a terminal.
windows_python() {
    local python
    python=$(python_for win-64)
    : | env -u PYTHONPATH WINEPATH="$python/Library/bin" wine "$python/python.exe" "$@" 2>&1 | cat
}

run_steps "fetch build publish install example test" "$@"
