"""What the loop adds to a user's function of 100 parameters."""

from typing import Any

import numba
import numpy as np
from numba import types

import gdcore as gd
from benchmarks.harness import Options, duration, print_table, race, require_agreement
from benchmarks.plain import NumpyAdam

SIZE, STEPS = 100, 20_000
CURVATURES = np.linspace(1, 10, SIZE)
DOUBLES = types.CPointer(types.double)


def python_bowl(x: np.ndarray) -> tuple[float, np.ndarray]:
    gradient = CURVATURES * x
    return gradient @ x / 2, gradient


@numba.cfunc(
    types.intc(
        DOUBLES,
        types.int64,
        types.CPointer(types.int64),
        types.int64,
        DOUBLES,
        DOUBLES,
        types.voidptr,
    )
)
def c_bowl(x: Any, size: int, rows: Any, count: int, value: Any, gradient: Any, data: Any) -> int:
    total = 0.0
    for i in range(size):
        gradient[i] = CURVATURES[i] * x[i]
        total += gradient[i] * x[i] / 2
    value[0] = total
    return 0


def run(options: Options) -> None:
    start = np.full(SIZE, 100.0)  # far enough that no number grows small

    def ours(function: Any) -> float:
        return gd.minimize(function, start, optimizer=gd.Adam(), epochs=STEPS).loss

    def function_alone() -> None:
        for _ in range(STEPS):
            python_bowl(start)

    def numpy_loop() -> float:
        adam = NumpyAdam(start.copy())
        for _ in range(STEPS):
            adam.step(python_bowl(adam.x)[1])
        return python_bowl(adam.x)[0]

    contestants = {
        "function": function_alone,
        "NumPy": numpy_loop,
        "gdcore": lambda: ours(python_bowl),
        "C": lambda: ours(c_bowl),
    }
    timings = race(contestants, options.rounds)
    require_agreement({name: timings[name].answer for name in ("gdcore", "NumPy", "C")}, 1e-9)
    alone, numpy, python, c = (timing.seconds / STEPS for timing in timings.values())
    print_table(
        "A step of Adam on a user's function",
        ["Work", "Time", "Ratio"],
        [
            ["the Python function alone", duration(alone), ""],
            ["a NumPy loop around it", duration(numpy), ""],
            [
                "gdcore around it",
                duration(python),
                f"adds {(python - alone) / (numpy - alone):.2f} of a NumPy step",
            ],
            ["gdcore around a C function", duration(c), f"{numpy / c:.3g}x the NumPy loop"],
        ],
    )
