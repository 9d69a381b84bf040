"""A diagonal estimate of the inverse Hessian, learnt from the steps of a quasi-Newton method."""

import numpy as np

from gdcore._objectives.differences import Point
from gdcore._types import Array


def first_diagonal(point: Point) -> Array:
    """Equal entries, for a step that changes no parameter by over a tenth, the tiniest aside."""
    sizes = np.abs(point.x, dtype=np.float64)
    sizes = np.maximum(sizes, 1e-3 * sizes.max()) if sizes.any() else sizes + 1
    return np.full(sizes.size, 0.1 / np.abs(point.gradient / sizes).max())


def other_diagonals(point: Point, changes: Array) -> tuple[Array, Array]:
    """Two fresh guesses, to try before stopping: a parameter whose entry is far too small
    never moves, so its entry is never corrected.

    `changes` is the largest change of each gradient entry in recent secant pairs. Its square
    is a lower bound on the curvature, which makes the first guess as bold as the evidence
    allows. The second takes each parameter's size as its unit, for a step of at most 0.1%.
    """
    sizes = np.abs(point.x, dtype=np.float64)
    sizes[sizes < 1e-100] = max(sizes.max(), 1e-100) if sizes.any() else 1.0
    relative = sizes**2 * (1e-3 / np.abs(point.gradient * sizes).max())
    bold = changes**-2.0
    return np.where(bold < np.inf, bold, relative), relative


def secant_pair(before: Point, after: Point) -> tuple[Array, Array] | None:
    """The changes in x and in the gradient, scaled to a dot product of 1, if that is positive."""
    move, change = after.x.astype(np.float64) - before.x, after.gradient - before.gradient
    curvature = move @ change
    return (move / curvature**0.5, change / curvature**0.5) if 0 < curvature < np.inf else None


def update_diagonal(diagonal: Array, move: Array, change: Array) -> Array:
    """Match the estimate's overall size to a secant pair, then take its BFGS update's diagonal."""
    hessian = (change * change @ diagonal) / diagonal
    share = hessian * move * move
    updated = 1 / (hessian * np.maximum(1 - share / share.sum(), 1e-8) + change * change)
    return updated if np.all((updated > 0) & (updated < np.inf)) else diagonal
