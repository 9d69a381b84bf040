"""L-BFGS, with an estimate of the Hessian as its starting point."""

from collections.abc import Callable, Sequence

import numpy as np

from gdcore._types import Array

Pair = tuple[Array, Array]  # a step, and the change that it made in the gradient


def two_loop(
    gradient: Array,
    pairs: Sequence[Pair],
    solve: Callable[[Array], Array],
    rescale: bool,
) -> Array:
    """The L-BFGS step (Nocedal and Wright, algorithm 7.4).

    `rescale` fits the size of `solve`'s matrix to the latest pair.
    """
    from scipy.linalg.blas import daxpy

    def add(factor: float, vector: Array) -> Array:
        return np.reshape(daxpy(vector.ravel(), step.ravel(), a=factor), step.shape)

    step = -gradient
    used = []
    for moved, change in reversed(pairs):
        curvature = np.vdot(moved, change)
        if curvature > 0:
            weight = np.vdot(moved, step) / curvature
            step = add(-weight, change)
            used.append((moved, change, curvature, weight))
    step = solve(step)
    if rescale and used:
        _, change, curvature, _ = used[0]
        step *= curvature / np.vdot(change, solve(change))
    for moved, change, curvature, weight in reversed(used):
        step = add(weight - np.vdot(change, step) / curvature, moved)
    return step
