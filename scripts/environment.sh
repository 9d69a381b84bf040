#!/usr/bin/env bash
# Moves to the checkout's root, and leaves gdcore installed in .venv, editable and ready to test.
# It builds again only after a change to something that is compiled.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

changed_since() {
    find gdcore buildtools setup.py pyproject.toml -newer "$1" \
        \( -name '*.pyx' -o -name '*.pxd' -o -name '*.[ch]' -o -name '*.in' -o -name '*.toml' \
        -o -name setup.py -o -path 'buildtools/*.py' \)
}

if [[ ! -e .venv/installed || ! -d gdcore/lib || -n $(changed_since .venv/installed) ]]; then
    echo "Building gdcore and installing it in .venv, which takes a few minutes." >&2
    [[ -e .venv/bin/pip ]] || "${PYTHON:-python3}" -m venv .venv
    .venv/bin/pip install -q --no-compile -e ".[test]"
    touch .venv/installed
fi
