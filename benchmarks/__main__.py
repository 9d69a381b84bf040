"""Run the benchmarks, and print their tables as Markdown. Use an otherwise idle machine."""

import argparse
import importlib
import platform
from pathlib import Path

import gdcore as gd
from benchmarks.harness import Options
from gdcore._binding import core

FOLDER = Path(__file__).parent


def main() -> None:
    # A suite is a module with a `run(options)`. Only those asked for import their peers.
    suites = sorted(
        path.stem for path in FOLDER.glob("[a-z]*.py") if "\ndef run(" in path.read_text("utf-8")
    )
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(suites)}; by default all")
    parser.add_argument(
        "--data",
        type=Path,
        default=FOLDER.parent.parent / "shared" / "data",
        help="the folder of real data sets",
    )
    parser.add_argument("--output", type=Path, default=Path(), help="the folder for pictures")
    parser.add_argument("--rounds", type=int, default=5, help="turns for each contestant")
    parser.add_argument("--only", default="", help="run only the rows whose name holds this text")
    arguments = vars(parser.parse_args())
    chosen = arguments.pop("suites") or suites
    if unknown := set(chosen) - set(suites):
        parser.error(f"there is no suite {min(unknown)!r}")
    print(
        f"gdcore {gd.__version__}, {core.instruction_set()}, {core.default_threads()} threads, "
        f"Python {platform.python_version()}, {platform.machine()}"
    )
    for name in chosen:
        importlib.import_module(f"benchmarks.{name}").run(Options(**arguments))


if __name__ == "__main__":  # some suites start processes, which may import this file
    main()
