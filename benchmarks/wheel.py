"""The release wheel's size, and its speed against the local build's.

``scripts/package.sh manylinux`` or cibuildwheel leaves the wheel in wheelhouse/. Each build runs
in a process of its own, which is why gdcore is not imported here at the top.
"""

import functools
import multiprocessing
import sys
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import scipy.sparse

from benchmarks.harness import Options, duration, print_table, race, require_agreement
from benchmarks.synthetic import logistic_data

WHEELHOUSE = Path(__file__).parent.parent / "wheelhouse"
Work = Callable[[], float]


def steps(size: int) -> Work:
    import gdcore as gd

    x, gradient = np.zeros(size, np.float32), np.ones(size, np.float32)
    optimizer = gd.Optimizer(x, gd.Adam(), threads=1)

    def work() -> float:
        for _ in range(10**8 // size):
            optimizer.step(gradient)
        return float(x[0])

    return work


def epochs(X: object, y: np.ndarray, loss: str, rule: str, batch_size: int) -> Work:
    import gdcore as gd

    problem = gd.Linear(X, y, loss, l2=1e-4)
    settings = {"optimizer": getattr(gd, rule)(), "batch_size": batch_size}
    return lambda: gd.minimize(problem, **settings, epochs=10, threads=1).loss


def softmax() -> Work:
    X, _ = logistic_data(20_000, 300)
    return epochs(X, X[:, :10].argmax(axis=1), "softmax", "Adam", 128)


def sparse() -> Work:
    X = scipy.sparse.random(20_000, 50_000, 0.002, "csr", np.float32, np.random.default_rng(0))
    return epochs(X, np.arange(20_000) % 2, "logistic", "SGD", 1)


CASES: dict[str, Callable[[], Work]] = {
    "Adam, 10,000 steps of 10,000": lambda: steps(10**4),
    "SGD by rows, 10 epochs of 100,000 x 50": lambda: epochs(
        *logistic_data(100_000, 50), "logistic", "SGD", 1
    ),
    "Softmax by 128, 10 epochs of 20,000 x 300": softmax,
    "Sparse SGD, 10 epochs of 2 million non-zeros": sparse,
}


@functools.cache
def prepare(case: str) -> Work:
    return CASES[case]()


def perform(case: str) -> float:
    return prepare(case)()


def load(folder: str) -> None:
    sys.path.insert(0, folder)
    import gdcore as gd

    assert Path(gd.__file__).is_relative_to(folder), "another gdcore was loaded"


def table(workers: dict[str, ProcessPoolExecutor], options: Options) -> Iterator[list[str]]:
    def ask(name: str, case: str) -> float:
        return workers[name].submit(perform, case).result()

    for case in CASES:
        if options.only in case:
            contestants = {name: functools.partial(ask, name, case) for name in workers}
            timings = race(contestants, 3 * options.rounds)  # a small difference needs many turns
            require_agreement({name: timing.answer for name, timing in timings.items()}, 1e-4)
            local, wheel = timings["gdcore"].seconds, timings["wheel"].seconds
            yield [case, duration(local), duration(wheel), f"{wheel / local:.2f}"]


def run(options: Options) -> None:
    import gdcore as gd

    wheels = list(WHEELHOUSE.glob("gdcore-*-cp{}{}-*.whl".format(*sys.version_info)))
    if not wheels:
        print("\nThere is no wheel in wheelhouse/. `scripts/package.sh manylinux` builds one.")
        return
    wheel = max(wheels, key=lambda path: path.stat().st_mtime)
    start = functools.partial(ProcessPoolExecutor, 1, multiprocessing.get_context("spawn"), load)
    with (
        tempfile.TemporaryDirectory() as folder,
        start([str(Path(gd.__file__).parent.parent)]) as local,
        start([folder]) as released,
    ):
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(folder)
        print_table(
            f"The wheel, of {wheel.stat().st_size / 1e6:.2f} MB, on one thread",
            ["Work", "Local build", "Wheel", "Wheel's time / local"],
            table({"gdcore": local, "wheel": released}, options),
        )
