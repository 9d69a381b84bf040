"""``python -m gdcore`` tells what this build does on this machine."""

import argparse

from gdcore import __version__
from gdcore._binding import core


def main() -> None:
    argparse.ArgumentParser(prog="python -m gdcore", description=__doc__).parse_args()
    print(f"gdcore {__version__}")
    available = ", ".join(core.instruction_sets())
    print(f"instruction set: {core.instruction_set()} (available: {available})")
    print(f"threads: {core.default_threads()} ({core.threading()})")


if __name__ == "__main__":
    main()
