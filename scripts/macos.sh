#!/usr/bin/env bash
# Cross-compiles and links the kernels, the C library, the binding and the C example for macOS, with
# Zig's clang and linker and no optimization. Nothing is run. Needs micromamba.
source "$(dirname "$0")/common.sh"
ZIG=$WORK/zig/ziglang/zig

step_fetch() {
    tool uv pip install -q --python "$PYTHON" --target zig "ziglang==0.17.1"
    python_for osx-arm64 --no-deps >/dev/null
    python_for osx-64 --no-deps >/dev/null
}

step_arm64() { build_for arm64 aarch64 osx-arm64; }

step_x86_64() { build_for x86_64 x86_64 osx-64; }

# build_for APPLE'S_NAME ZIG'S_NAME CONDA'S_NAME
build_for() {
    local name=macos-$1 cc=$WORK/cc-macos-$1 headers
    headers=("$(python_for "$3" --no-deps)"/include/python3.*)
    # The last -O counts. At -O0, Zig would add a sanitizer.
    printf '#!/bin/sh\nexec "%s" cc -target %s-macos.11.0 "$@" -O0 -fno-sanitize=undefined\n' "$ZIG" "$2" >"$cc"
    chmod +x "$cc"
    build_wheel "$name" "$PYTHON" CC="$cc" AR="$ZIG ar" GDCORE_THREADS=posix CFLAGS="-DNDEBUG -I${headers[0]}" \
        LDSHARED="$cc -shared -undefined dynamic_lookup" _PYTHON_HOST_PLATFORM="macosx-11.0-$1"
    unpack_archive "$name"/dist/*.whl "$name/c"
    cd "$name/c"
    "$cc" "$ROOT/examples/c/train.c" -Iinclude lib/libgdcore.dylib -o shared
    "$cc" "$ROOT/examples/c/train.c" -Iinclude lib/libgdcore.a -o static
    grep -q @rpath/libgdcore.dylib shared || fail "the library cannot be moved"
}

run_steps "fetch arm64 x86_64" "$@"
