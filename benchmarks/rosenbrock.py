"""``optimizer="auto"`` on Rosenbrock's function in Python, against SciPy's L-BFGS-B."""

from collections.abc import Callable

import numpy as np
from scipy import optimize

import gdcore as gd
from benchmarks.harness import (
    THREAD_LIMITS,
    Options,
    duration,
    fastest_threads,
    print_table,
    race,
    versus,
)

SIZE = 100
SOLVED = 1e-10  # the minimum is 0
LBFGSB = {"ftol": 1e-15, "gtol": 1e-12, "maxcor": 20}

Function = Callable[[np.ndarray], tuple[float, np.ndarray]]


def rosenbrock(x: np.ndarray) -> tuple[float, np.ndarray]:
    head = x[:-1]
    valley, miss = x[1:] - head**2, head - 1
    gradient = np.zeros_like(x)
    gradient[:-1] = 2 * miss - 400 * head * valley
    gradient[1:] += 200 * valley
    return 100 * (valley @ valley) + miss @ miss, gradient


def start() -> np.ndarray:
    return np.resize([-1.2, 1.0], SIZE)


def ours(function: Function = rosenbrock) -> float:
    return gd.minimize(function, start()).loss


def theirs(function: Function = rosenbrock) -> float:
    return optimize.minimize(function, start(), jac=True, method="L-BFGS-B", options=LBFGSB).fun


def evaluations(solve: Callable[[Function], float]) -> int:
    points = []
    solve(lambda x: points.append(x) or rosenbrock(x))
    return len(points)


def run(options: Options) -> None:
    solvers = {"gdcore": ours, "L-BFGS-B": theirs}
    threads = fastest_threads(theirs, race(solvers, 1)["L-BFGS-B"].seconds)
    timings = race(solvers, options.rounds, 3, limits={"L-BFGS-B": THREAD_LIMITS[threads]})
    for name, timing in timings.items():
        if not timing.answer <= SOLVED:
            raise AssertionError(f"{name} stopped at {timing.answer:.1e}")
    seconds, peer = duration(timings["gdcore"].seconds), versus(timings, "L-BFGS-B")
    print_table(
        f"Rosenbrock's function of {SIZE} parameters, in Python",
        ["gdcore", "Its evaluations", "L-BFGS-B", "Its evaluations", "Its settings"],
        [[seconds, evaluations(ours), peer, evaluations(theirs), threads]],
    )
