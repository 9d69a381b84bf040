"""gd_solve against liblinear and libLBFGS. Needs gcc or clang, liblinear-dev and liblbfgs-dev."""

import ctypes
import tempfile
import time
from collections.abc import Callable, Iterator
from ctypes import byref, c_double, c_int, c_void_p
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from benchmarks import tables
from benchmarks.c_compiler import build
from benchmarks.harness import Options, duration, print_table, race, versus

Vector = NDArray[np.float64]

GAP = 1e-6
TOLERANCES = [factor * 10.0**-power for power in range(2, 11) for factor in (1, 0.3)]
STARTS = {"rosenbrock": [-1.2, 1], "powell": [3.0, -1, 0, 1], "wood": [-3.0, -1]}
GOAL = 1e-12  # for each parameter
MEMORIES = (3, 4, 6, 10)


class Descent(ctypes.Structure):
    _fields_ = (
        ("evaluate", c_void_p),
        ("goal", c_double),
        ("value", c_double),
        ("evaluations", c_int),
    )


class Logistic:
    """C = 1 and no intercept, since liblinear would penalize one."""

    def __init__(self, library: ctypes.CDLL, X: object, y: Vector) -> None:
        self.library, self.y, self.csr = library, y, sparse.csr_array(X)
        self.arrays = [each.ctypes for each in (self.csr.data, self.csr.indices, self.csr.indptr)]
        self.given = [X.ctypes, None, None] if isinstance(X, np.ndarray) else self.arrays
        library.liblinear_problem.restype = c_void_p
        self.nodes = c_void_p(library.liblinear_problem(*self.csr.shape, *self.arrays, y.ctypes))
        self.least = self.loss(self.liblinear(TOLERANCES[-1]))

    def close(self) -> None:
        self.library.liblinear_free(self.nodes)

    def loss(self, x: Vector) -> float:
        scores = self.csr @ x
        return float(np.sum(np.logaddexp(0, scores) - self.y * scores) + x @ x / 2)

    def is_solved(self, x: Vector) -> bool:
        return self.loss(x) - self.least <= GAP * self.least

    def gdcore(self, threads: int) -> Vector:
        rows, columns = self.csr.shape
        x, l2 = np.zeros(columns), c_double(1 / rows)
        if self.library.gdcore_logistic(
            rows, columns, *self.given, self.y.ctypes, l2, threads, x.ctypes
        ):
            raise AssertionError("gd_solve did not reach the optimum")
        return x

    def liblinear(self, eps: float, dual: bool = False) -> Vector:
        x = np.zeros(self.csr.shape[1])
        self.library.liblinear_logistic(self.nodes, dual, c_double(1), c_double(eps), x.ctypes)
        return x

    def loosest(self, tolerances: list[float], dual: bool) -> Callable[[], Vector]:
        fits = (partial(self.liblinear, eps, dual) for eps in tolerances)
        return next(fit for fit in fits if self.is_solved(fit()))


def logistic_rows(library: ctypes.CDLL, options: Options) -> Iterator[list[str]]:
    for name, load in (("Adult, raw", tables.adult), ("a9a", tables.a9a)):
        if options.only not in name:
            continue
        fit = Logistic(library, *load(options.data))
        peers = {"primal": fit.loosest(TOLERANCES, dual=False)}
        if name == "a9a":  # on raw columns the dual solver runs out of iterations
            peers["dual"] = fit.loosest([3, 1, 0.3, 0.1, 0.03, *TOLERANCES], dual=True)
        ours = {"gdcore": partial(fit.gdcore, 1), "all threads": partial(fit.gdcore, 0)}
        timings = race(ours | peers, options.rounds)
        if not all(fit.is_solved(timing.answer) for timing in timings.values()):
            raise AssertionError(f"a contestant missed the gap on {name}")
        best = min(peers, key=lambda peer: timings[peer].seconds)
        times = [duration(timings[each].seconds) for each in ours]
        yield [name, *times, f"{versus(timings, best)}, {best}"]
        fit.close()


def descend(solver: Callable[..., None], function: c_void_p, start: Vector, memory: int) -> Descent:
    run = Descent(function, GOAL * len(start), np.inf)
    solver(byref(run), start.ctypes, len(start), memory)
    return run


def fastest_memory(solve: Callable[[int], Descent], calls: int) -> int:
    """Among those with which it reaches the goal."""
    times = {}
    for memory in MEMORIES:
        start = time.perf_counter()
        runs = [solve(memory) for _ in range(calls)]
        if runs[0].value <= runs[0].goal:
            times[memory] = time.perf_counter() - start
    return min(times, key=times.__getitem__)


def function_row(library: ctypes.CDLL, name: str, size: int, rounds: int) -> list[str]:
    problem = ctypes.cast(library[name], c_void_p), np.resize(STARTS[name], size)
    ours = partial(descend, library.gdcore_descend, *problem)
    theirs = partial(descend, library.lbfgs_descend, *problem)
    calls = max(20_000 // size, 1)
    our_best, their_best = fastest_memory(ours, calls), fastest_memory(theirs, calls)
    contestants = {
        "gdcore": partial(ours, 0),
        "default": partial(theirs, 0),
        "best": partial(theirs, their_best),
        "our best": partial(ours, our_best),
    }
    timings = race(contestants, rounds, calls, warm_up=False)
    if any(timing.answer.value > timing.answer.goal for timing in timings.values()):
        raise AssertionError(f"a contestant missed the goal on {name}")
    tuned = timings["our best"].seconds
    return [
        duration(timings["gdcore"].seconds),
        versus(timings, "default"),
        f"{versus(timings, 'best')}, m = {their_best}",
        f"{duration(tuned)} ({timings['best'].seconds / tuned:.3g}x), m = {our_best}",
        " and ".join(str(timings[each].answer.evaluations) for each in ("gdcore", "default")),
    ]


def function_rows(library: ctypes.CDLL, options: Options) -> Iterator[list[str]]:
    for name in STARTS:
        for size in (100, 100_000):
            if options.only in (label := f"{name.title()}, {size:,}"):
                yield [label, *function_row(library, name, size, options.rounds)]


def run(options: Options) -> None:
    with tempfile.TemporaryDirectory() as folder:
        flags = "-shared", "-fPIC", "-llinear", "-llbfgs"
        library = ctypes.CDLL(str(build(__file__, Path(folder), *flags)))
        header = ["Data", "gd_solve", "On all threads", "liblinear"]
        print_table("Logistic regression from C", header, logistic_rows(library, options))
        header = ["Function, n", "gd_solve", "libLBFGS", "libLBFGS at its best m"]
        header += ["gd_solve at its best m", "Evaluations"]
        print_table("Functions from C", header, function_rows(library, options))
