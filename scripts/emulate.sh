#!/usr/bin/env bash
# Runs on other CPUs, under qemu. Needs qemu-user; Arm also needs gcc-aarch64-linux-gnu and micromamba.
source "$(dirname "$0")/common.sh"
ARM=$WORK/python-aarch64

# Tries the gdcore that $PYTHON imports in the checkout.
step_x86() {
    need qemu-x86_64 qemu-user
    local cpu wanted flags python
    cd "$ROOT"
    python=$("$PYTHON" -c 'import sys; print(sys.executable)')
    read -ra flags < <("$python" -m gdcore --cflags --libs)
    cc examples/c/train.c "${flags[@]}" -o "$WORK/train"
    # No AVX; AVX without AVX2; AVX2 whose registers the system does not save; AVX2.
    for cpu in Nehalem:baseline SandyBridge:baseline Haswell,-xsave:baseline Haswell:avx2; do
        wanted=${cpu#*:} cpu=${cpu%:*}
        contains "$(qemu-x86_64 -cpu "$cpu" "$WORK/train" 2>/dev/null)" "on $wanted"$'\nminimum: 1.00'
        echo "$cpu runs $wanted"
    done
    # A Python or a NumPy that needs a newer CPU can tell nothing about gdcore.
    if qemu-x86_64 -cpu Nehalem "$python" -c 'import numpy'; then
        contains "$(qemu-x86_64 -cpu Nehalem "$python" -X faulthandler -m gdcore)" \
            "baseline (available: baseline)"
    else
        echo "only the C library was tried: this Python or its NumPy does not run without AVX" >&2
    fi
}

step_arm_build() {
    need aarch64-linux-gnu-gcc gcc-aarch64-linux-gnu
    from_conda python-aarch64 --platform linux-aarch64 python=3.14
    from_conda python-cross python=3.14
    local headers=("$ARM"/include/python3.*) settings=("$ARM"/lib/python3.*/_sysconfigdata__linux_*.py)
    tool uv --version # installs the tools while the settings are still the host's
    # The host's Python builds with the target's headers and settings.
    mkdir -p arm-settings
    cp "${settings[0]}" arm-settings/_sysconfigdata_arm.py
    CC=aarch64-linux-gnu-gcc LDSHARED="aarch64-linux-gnu-gcc -shared" AR=aarch64-linux-gnu-ar \
        CFLAGS="-O2 -I${headers[0]}" GDCORE_THREADS=openmp _PYTHON_HOST_PLATFORM=linux-aarch64 \
        _PYTHON_SYSCONFIGDATA_PATH=$WORK/arm-settings _PYTHON_SYSCONFIGDATA_NAME=_sysconfigdata_arm \
        build_wheel arm "$WORK/python-cross/bin/python"
    local wheels=(arm/dist/*.whl)
    tool uv pip install -q --python "$WORK/python-cross/bin/python" --target arm/site --compile-bytecode \
        --python-platform aarch64-manylinux_2_28 "${wheels[0]}[sklearn]" pytest hypothesis pandas
}

step_arm_test() {
    need qemu-aarch64 qemu-user
    enter_tests
    # An emulated Python cannot start another, as the tests of whole programs do.
    CC=aarch64-linux-gnu-gcc PYTHONPATH=$WORK/arm/site \
        qemu-aarch64 -cpu cortex-a72 -L /usr/aarch64-linux-gnu "$ARM/bin/python" \
        -m pytest -q "${KERNEL_TESTS[@]}" --ignore tests/c/test_examples.py --ignore tests/c/test_library.py
}

run_steps "x86 arm_build arm_test" "$@"
