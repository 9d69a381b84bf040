"""Tells what this build does on this machine, or how to compile against its C library."""

import argparse

from gdcore import __version__, _c_library
from gdcore._binding import core


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m gdcore", description=__doc__)
    for option, meaning in {
        "--cflags": "print the compiler's flags",
        "--libs": "print the linker's flags",
        "--static": "with --libs, link the static library",
        "--cmake-dir": "print the folder of gdcoreConfig.cmake",
        "--pkgconfig-dir": "print the folder of gdcore.pc",
    }.items():
        parser.add_argument(option, action="store_true", help=meaning)
    wanted = parser.parse_args()
    if wanted.static and not wanted.libs:
        parser.error("--static needs --libs")
    words: list[object] = []
    if wanted.cflags:
        words += _c_library.compile_flags()
    if wanted.libs:
        words += _c_library.link_flags(wanted.static)
    if wanted.cmake_dir:
        words.append(_c_library.CMAKE)
    if wanted.pkgconfig_dir:
        words.append(_c_library.PKGCONFIG)
    print(*words or [_report()])


def _report() -> str:
    available = ", ".join(core.instruction_sets())
    return (
        f"gdcore {__version__}\n"
        f"instruction set: {core.instruction_set()} (available: {available})\n"
        f"threads: {core.default_threads()} ({core.threading()})"
    )


if __name__ == "__main__":
    main()
