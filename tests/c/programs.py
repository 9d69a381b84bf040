"""Builds and runs C programs against the installed library, as a user would."""

import functools
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import gdcore as gd

HERE = Path(__file__).parent
EXAMPLES = HERE.parent.parent / "examples"
COMPILER = shlex.split(os.environ.get("CC", "cc"))
STRICT = ["-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Werror"]


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"needs {program}")


needs_compiler = pytest.mark.skipif(
    sys.platform == "win32" or not shutil.which(COMPILER[0]), reason="needs a Unix C compiler"
)


def run(*command, **options):
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, timeout=300, **options
    )
    assert done.returncode == 0, f"{command} failed:\n{done.stdout}{done.stderr}"
    return done.stdout


@functools.cache
def ask(*options):
    """What ``python -m gdcore`` prints, for the gdcore under test."""
    return run(sys.executable, "-m", "gdcore", *options, cwd=Path(gd.__path__[0]).parent).strip()


def build(source, folder, flags=None):
    program = folder / source.stem
    flags = flags or ask("--cflags", "--libs").split()
    given = shlex.split(os.environ.get("CFLAGS", ""))
    run(*COMPILER, *STRICT, *given, source, *flags, "-o", program)
    return program
