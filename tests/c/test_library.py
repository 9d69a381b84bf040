"""What only a process without Python can show, and the library's symbols."""

import os
import platform
import subprocess
import sys

import pytest

from gdcore import _c_library
from gdcore._binding import core
from tests.c import library as c
from tests.c.programs import HERE, build, needs, needs_compiler, run
from tests.reference import RULES

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads ELF symbols")


@needs_compiler
def test_misuse_gets_a_status_and_prints_nothing(tmp_path):
    done = subprocess.run([build(HERE / "misuse.c", tmp_path)], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


@needs_compiler
@pytest.mark.skipif(
    platform.libc_ver()[0] != "glibc" or "-fsanitize" in os.environ.get("CFLAGS", ""),
    reason="replaces glibc's allocator",
)
def test_steps_and_predictions_allocate_nothing_and_a_failed_allocation_is_a_status(tmp_path):
    program, model = build(HERE / "allocations.c", tmp_path), HERE / "models" / "linear-1.gdmodel"
    printed = run(program, model, *{rule._kernel for rule in RULES.values()})
    in_steps, with_threads, needed, reported, leaked = map(int, printed.split())
    assert in_steps == 0
    assert reported == needed > 10
    assert leaked == 0
    if "any other threads" not in core.threading():
        assert with_threads > 0  # so the count does see into other libraries


def symbols(*arguments):
    lines = run("nm", "--extern-only", "--format=posix", *arguments).splitlines()
    return {line.split()[0].partition("@")[0] for line in lines if not line.endswith(":")}


@on_linux
@needs("nm")
def test_the_shared_library_exports_only_the_header_and_what_the_binding_takes():
    exported = symbols("--dynamic", "--defined-only", _c_library.SHARED)
    assert exported == c.FUNCTIONS | {"gdk_get_services"}


@on_linux
@needs("nm")
def test_the_static_library_keeps_to_its_prefixes_and_cannot_use_python_print_or_exit():
    archive = _c_library.FOLDER / "libgdcore.a"
    defined = symbols("--defined-only", archive)
    assert {name for name in defined if not name.startswith(("gdk_", "__odr_"))} == c.FUNCTIONS
    needed = symbols("--undefined-only", archive) - defined
    assert "calloc" in needed
    assert not {name for name in needed if "Py" in name or "printf" in name}
    assert not needed & {"abort", "exit", "_exit", "puts", "fputs", "fwrite", "write"}
