"""How gdcore's time grows with the rows, and what importing it costs."""

import functools
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator

import numpy as np

import gdcore as gd
from benchmarks.harness import Options, duration, print_table, race
from benchmarks.synthetic import logistic_data

# Prints the seconds that each line takes.
IMPORTS = """
from time import perf_counter
uses = "gd.Optimizer, gd.Adam", "gd.minimize, gd.Linear"
for line in ("import numpy", "import gdcore as gd", *uses):
    start = perf_counter()
    exec(line)
    print(perf_counter() - start)
"""


def epochs(X: np.ndarray, y: np.ndarray) -> None:
    gd.minimize(gd.Linear(X, y, "logistic"), optimizer=gd.Adam(), batch_size=32, epochs=5)


def growth(options: Options) -> Iterator[list[str]]:
    if options.only in "rows":
        # Both are larger than a last-level cache.
        sizes = {f"{rows:,}": logistic_data(rows, 100) for rows in (200_000, 2_000_000)}
        contestants = {name: functools.partial(epochs, *data) for name, data in sizes.items()}
        timings = race(contestants, options.rounds, warm_up=False)
        small, large = (timing.seconds for timing in timings.values())
        yield [
            f"five epochs on {' and '.join(sizes)} rows x 100",
            f"{duration(small)} and {duration(large)} ({large / small:.3g}x)",
        ]
    if options.only in "import":
        command = [sys.executable, "-c", IMPORTS]
        with tempfile.TemporaryDirectory() as cache:  # an installed package has its bytecode
            env = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": cache}
            runs = range(options.rounds + 1)
            printed = [subprocess.check_output(command, env=env).split() for _ in runs][1:]
        numpy, *stages = np.median(np.array(printed, float), axis=0)
        names = "`import gdcore`", "then the first use of `Optimizer`", "then that of `minimize`"
        for name, seconds in zip(names, stages, strict=True):
            yield [name, f"{duration(seconds)} ({seconds / numpy:.2f} of NumPy's import)"]


def run(options: Options) -> None:
    print_table("Growth", ["Work", "Time"], growth(options))
