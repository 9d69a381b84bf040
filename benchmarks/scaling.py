"""How gdcore's time grows with threads and rows, and what importing it costs."""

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
from gdcore._binding import core

# Prints the seconds that each line takes.
IMPORTS = """
from time import perf_counter
uses = "gd.Optimizer, gd.Adam", "gd.minimize, gd.Linear"
for line in ("import numpy", "import gdcore as gd", *uses):
    start = perf_counter()
    exec(line)
    print(perf_counter() - start)
"""
# They straddle the size at which threads begin to be used.
STEPS = (
    (16_384, "float32"),
    (32_768, "float32"),
    (16_384, "float64"),
    (65_536, "float32"),
    (10**6, "float32"),
)


def full_batch(problem: gd.Linear, threads: int) -> None:
    gd.minimize(problem, optimizer=gd.Adam(), epochs=20, threads=threads)


def epochs(X: np.ndarray, y: np.ndarray) -> None:
    gd.minimize(gd.Linear(X, y, "logistic"), optimizer=gd.Adam(), batch_size=32, epochs=5)


def threads(options: Options) -> Iterator[list[str]]:
    counts = sorted({1, core.default_threads()})
    X, y = logistic_data(400_000, 100)
    works = {
        "full batch, 400,000 x 100, 20 epochs": (
            1,
            functools.partial(full_batch, gd.Linear(X, y, "logistic")),
        )
    }
    for size, dtype in STEPS:
        ones = np.ones(size, dtype)
        steppers = {n: gd.Optimizer(ones.copy(), gd.Adam(), threads=n) for n in counts}
        works[f"Adam step, {size:,} in {dtype}"] = (
            3 * 10**7 // size,
            lambda n, each=steppers, g=ones: each[n].step(g),
        )
    for name, (calls, work) in works.items():
        if options.only in name:
            timings = race(
                {str(n): functools.partial(work, n) for n in counts}, options.rounds, calls
            )
            one, many = timings["1"].seconds, timings[str(counts[-1])].seconds
            yield [name, duration(one), duration(many), f"{one / many:.2f}x"]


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
    header = ["Work", "1 thread", f"{core.default_threads()} threads", "Gain"]
    print_table("Threads", header, threads(options))
    print_table("Growth", ["Work", "Time"], growth(options))
