"""How gdcore's time grows with threads and rows, and what importing it costs."""

import functools
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator

import numpy as np

import gdcore as gd
from benchmarks.harness import Options, duration, print_table, race
from benchmarks.synthetic import logistic_data
from gdcore._binding import core

IMPORT = (
    "import numpy, time; t = time.perf_counter(); import gdcore; print(time.perf_counter() - t)"
)


def full_batch(problem: gd.Linear, threads: int) -> None:
    gd.minimize(problem, optimizer=gd.Adam(), epochs=20, threads=threads)


def epochs(X: np.ndarray, y: np.ndarray) -> None:
    gd.minimize(gd.Linear(X, y, "logistic"), optimizer=gd.Adam(), batch_size=32, epochs=5)


def threads(options: Options) -> Iterator[list[str]]:
    """The sizes of the steps straddle the one at which threads begin to be used."""
    counts = sorted({1, core.default_threads()})
    X, y = logistic_data(400_000, 100)
    works = {
        "full batch, 400,000 x 100, 20 epochs": (
            1,
            functools.partial(full_batch, gd.Linear(X, y, "logistic")),
        )
    }
    for size in (4096, 8192, 16_384, 10**6):
        ones = np.ones(size, np.float32)
        steppers = {n: gd.Optimizer(ones.copy(), gd.Adam(), threads=n) for n in counts}
        works[f"Adam step, {size:,}"] = (
            10**8 // size,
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
        timings = race({k: functools.partial(epochs, *v) for k, v in sizes.items()}, options.rounds)
        small, large = (timing.seconds for timing in timings.values())
        yield [
            f"five epochs on {' and '.join(sizes)} rows x 100",
            f"{duration(small)} and {duration(large)} ({large / small:.3g}x)",
        ]
    if options.only in "import":
        command = [sys.executable, "-c", IMPORT]
        with tempfile.TemporaryDirectory() as cache:  # an installed package has its bytecode
            env = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": cache}
            runs = range(options.rounds + 1)
            times = [float(subprocess.check_output(command, env=env)) for _ in runs][1:]
        yield ["`import gdcore`, after NumPy", duration(statistics.median(times))]


def run(options: Options) -> None:
    header = ["Work", "1 thread", f"{core.default_threads()} threads", "Gain"]
    print_table("Threads", header, threads(options))
    print_table("Growth", ["Work", "Time"], growth(options))
