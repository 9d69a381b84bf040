"""The step of L-BFGS, with an estimate of the Hessian as its starting point."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from gdcore._types import Array


class Pair(NamedTuple):
    moved: Array  # a step
    change: Array  # in the gradient
    curvature: float

    @classmethod
    def of(cls, moved: Array, change: Array) -> "Pair":
        return cls(moved, change, float(np.vdot(moved, change)))


def two_loop(
    gradient: Array, pairs: Sequence[Pair], solve: Callable[[Array], Array], rescale: bool
) -> Array:
    """Nocedal and Wright, algorithm 7.4. `rescale` fits `solve`'s size to the latest pair."""
    from scipy.linalg.blas import daxpy

    def add(factor: float, vector: Array) -> Array:
        return np.asarray(daxpy(vector.ravel(), step.ravel(), a=factor)).reshape(step.shape)

    pairs = [pair for pair in pairs if pair.curvature > 0]
    step, weights = -gradient, []
    for moved, change, curvature in reversed(pairs):
        weights.append(np.vdot(moved, step) / curvature)
        step = add(-weights[-1], change)
    step = solve(step)
    if rescale and pairs:
        _, change, curvature = pairs[-1]
        step *= curvature / np.vdot(change, solve(change))
    for moved, change, curvature in pairs:
        step = add(weights.pop() - np.vdot(change, step) / curvature, moved)
    return step
