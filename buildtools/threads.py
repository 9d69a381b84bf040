"""Chooses the library that provides threads."""

import os
import warnings
from pathlib import Path
from typing import Any

from setuptools.errors import CompileError, LinkError, PlatformError

from buildtools.flags import Flags
from buildtools.sources import PLATFORM


def source(kind: str) -> Path:
    return PLATFORM / f"threads_{kind}.c"


def choose(compiler: Any, flags: Flags, folder: Path) -> str:
    """The kind that GDCORE_THREADS demands, or else the first that builds."""
    demanded = os.environ.get("GDCORE_THREADS")
    if demanded and demanded not in flags.threads:
        raise PlatformError(f"GDCORE_THREADS is {demanded!r}, not one of {list(flags.threads)}")
    for kind in [demanded] if demanded else flags.threads:
        if _builds(compiler, kind, flags.threads[kind], folder):
            return kind
        if not demanded:
            warnings.warn(f"gdcore is being built without {kind} threads", stacklevel=1)
    raise PlatformError(f"the compiler cannot build with {kind} threads; its errors are above")


def _builds(compiler: Any, kind: str, flags: list[str], folder: Path) -> bool:
    sources = ["buildtools/probe.c", str(source(kind)), str(PLATFORM / "clock.c")]
    try:
        objects = compiler.compile(
            sources, output_dir=str(folder), include_dirs=[str(PLATFORM)], extra_postargs=flags
        )
        compiler.link_executable(
            objects, "probe", output_dir=str(folder), extra_postargs=to_link(flags)
        )
    except (CompileError, LinkError):
        return False
    return True


def to_link(flags: list[str]) -> list[str]:
    """MSVC's object files name their own libraries, and its linker takes no compiler flag."""
    return [flag for flag in flags if flag.startswith("-")]
