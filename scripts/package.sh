#!/usr/bin/env bash
# Builds a manylinux wheel from the sdist into wheelhouse/, and tries each way to install.
# Needs micromamba and cc.
source "$(dirname "$0")/common.sh"

# The compiler and the C library of cibuildwheel's image, without its container.
step_manylinux() {
    from_conda manylinux-gcc gcc_impl_linux-64=14 sysroot_linux-64=2.28 patchelf
    local toolchain=$WORK/manylinux-gcc size
    # Debian's Python adds the host's libraries to every link, so these must come first. It also
    # keeps a header of its own among the host's.
    local libraries=$toolchain/x86_64-conda-linux-gnu/sysroot/usr/lib64
    copy_sources package
    cd package
    CC="$toolchain/bin/x86_64-conda-linux-gnu-gcc -L$libraries -idirafter /usr/include" \
        GDCORE_THREADS=openmp tool uv build --python "$PYTHON" . >build.log 2>&1 ||
        fail "$(tail -n 40 build.log)"
    PATH=$toolchain/bin:$PATH AUDITWHEEL_LD_LIBRARY_PATH=$toolchain/lib \
        tool auditwheel repair --plat manylinux_2_28_x86_64 --only-plat --strip dist/*.whl
    tool twine check --strict wheelhouse/*.whl dist/*.tar.gz
    size=$(stat -c %s wheelhouse/*.whl)
    echo "the wheel has $size bytes"
    ((size < 3000000)) || fail "the wheel must stay under 3 MB"
    mkdir -p "$ROOT/wheelhouse"
    cp wheelhouse/*.whl "$ROOT/wheelhouse"
}

step_wheel() { try_as_a_user "$WORK"/package/wheelhouse/*.whl; }

step_sdist() { try_as_a_user "$WORK"/package/dist/*.tar.gz; }

step_git() { try_as_a_user "git+file://$ROOT"; } # the last commit

# The wheel carries a libgomp of its own, and so do the other two. $PYTHON must have them.
step_neighbours() {
    rm -rf neighbours
    tool uv pip install -q --python "$PYTHON" --no-deps --target neighbours package/wheelhouse/*.whl
    local order
    for order in "gdcore torch sklearn" "sklearn torch gdcore" "torch gdcore sklearn"; do
        # shellcheck disable=SC2086
        PYTHONPATH=$WORK/neighbours timeout 120 "$PYTHON" "$ROOT/scripts/neighbours.py" $order
    done
}

try_as_a_user() {
    local flags linking
    rm -rf user
    "$PYTHON" -m venv user
    cd user
    bin/pip install -q --no-compile --no-cache-dir "$1"
    contains "$(bin/python -m gdcore)" "(OpenMP)"
    contains "$(bin/python -c '
import gdcore as gd
problem = gd.Linear([[0], [1], [2]], [1, 3, 5])
print(gd.minimize(problem, optimizer=gd.Nesterov(0.1), epochs=300).model.predict([[10]]).round(3))
')" "[21.]"
    for linking in --libs "--libs --static"; do
        # shellcheck disable=SC2086
        read -ra flags < <(bin/python -m gdcore --cflags $linking)
        cc "$ROOT/examples/c/train.c" "${flags[@]}" -o train
        contains "$(env -i ./train)" "minimum: 1.00 1.00"
        [[ $(ldd train) != *libpython* ]] || fail "the C program needs Python"
    done
}

run_steps "manylinux wheel neighbours sdist git" "$@"
