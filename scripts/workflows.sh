#!/usr/bin/env bash
# Lints the workflows and these scripts, and checks which wheels are configured. Needs micromamba.
source "$(dirname "$0")/common.sh"

step_fetch() { from_conda linters actionlint shellcheck; }

step_lint() {
    step_fetch
    cd "$ROOT"
    PATH=$WORK/linters/bin:$PATH
    actionlint
    shellcheck --external-sources --source-path=scripts scripts/{*.sh,test,demo} .ci/run
}

step_targets() {
    local target
    cd "$ROOT"
    for target in linux:x86_64:manylinux_x86_64 linux:aarch64:manylinux_aarch64 \
        macos:arm64:macosx_arm64 macos:x86_64:macosx_x86_64; do
        IFS=: read -r platform architecture tag <<<"$target"
        [[ $(tool cibuildwheel --print-build-identifiers --platform "$platform" --archs "$architecture") \
            == "$(printf "cp%s-$tag\n" 311 312 313 314 315)" ]] || fail "unexpected wheels for $tag"
    done
}

run_steps "lint targets" "$@"
