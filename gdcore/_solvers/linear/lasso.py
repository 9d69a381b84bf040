"""Steps under an L1 penalty. They land on exact zeros."""

from collections.abc import Sequence

import numpy as np

from gdcore._binding.surveys import descend_coordinates
from gdcore._solvers.linear.metrics import (
    DAMPING,
    Diagonal,
    Hessian,
    cholesky,
    cholesky_solve,
)
from gdcore._solvers.linear.problem import Point, Problem
from gdcore._solvers.linear.two_loop import Pair, two_loop
from gdcore._types import Array

LEAST_COLUMNS = 100  # that a Hessian covers beyond those in use


def orthant_step(problem: Problem, point: Point, metric: Diagonal, pairs: Sequence[Pair]) -> Array:
    """L-BFGS on the coefficients that are free to move, stopping each at zero."""
    gradient = problem.least_gradient(point)
    theta, penalized = point.theta, problem.penalized > 0
    sign = np.where(theta != 0, np.sign(theta), -np.sign(gradient)) * penalized
    free = (sign != 0) | ~penalized
    pairs = [Pair.of(pair.moved * free, pair.change * free) for pair in pairs]
    step = two_loop(gradient, pairs, lambda g: metric.solve(g, free), rescale=True)
    for _ in range(30):
        stopped = np.where((theta + step) * sign < 0, -theta, step)
        stopped[:, -1] += np.einsum("kj,kj->k", step - stopped, metric.centre)
        if np.vdot(stopped, gradient) < 0:
            break
        step *= 0.5
    return stopped


def working_columns(problem: Problem, point: Point) -> Array:
    """The columns in use, and as many again of those nearest to it. No column stands for all."""
    if not problem.l1 or problem.shape[1] <= 2 * LEAST_COLUMNS:
        return np.arange(0)
    used = np.count_nonzero(point.theta, axis=0) > 0
    used[-1] = True
    count = int(np.count_nonzero(used))
    excess = np.abs(point.gradient).max(axis=0) - problem.l1
    wanted = np.count_nonzero(~used & (excess > 0))
    count += max(LEAST_COLUMNS, min(count, 2 * int(wanted)))
    if count >= problem.shape[1]:
        return np.arange(0)
    pull = np.where(problem.live, excess / np.sqrt(problem.spread), -np.inf)
    pull[used] = np.inf
    return np.sort(np.argpartition(-pull, count)[:count])


def proximal_step(problem: Problem, point: Point, metric: Hessian, pairs: Sequence[Pair]) -> Array:
    """The step to the minimum of the quadratic model plus the L1 term."""

    def covered(table: Array) -> Array:
        return table[:, metric.columns].reshape(-1)

    (matrix,), (scale,) = metric.blocks, metric.scale
    inverse = np.sqrt(covered(metric.diagonal))
    for moved, change, _ in pairs:
        moved, change = covered(moved) * inverse, covered(change) * scale
        image = matrix @ moved
        modelled, curvature = moved @ image, moved @ change
        if min(modelled, curvature) > DAMPING * (moved @ moved):
            both = np.array([change, image])
            matrix = matrix + both.T @ (both / [[curvature], [-modelled]])
    theta = covered(point.theta)
    bound = problem.l1 * covered(np.broadcast_to(problem.penalized, problem.shape)) * scale
    end = _minimize_model(matrix, covered(point.gradient) * scale, bound, theta * inverse)
    step = np.zeros(problem.shape)
    moved = np.where(end == 0, -theta, (end - theta * inverse) * scale)
    step[:, metric.columns] = moved.reshape(len(step), -1)
    return step


def _minimize_model(matrix: Array, gradient: Array, bound: Array, start: Array) -> Array:
    """Coordinate descent finds the zeros; Newton steps settle the other entries."""
    x, gradient = start.copy(), gradient.copy()
    total = 0.0
    for _ in range(50):
        gain = descend_coordinates(matrix, gradient, bound, x, DAMPING, 10)
        gain += _settle(matrix, gradient, bound, x)
        total += gain
        if gain <= 1e-3 * total:
            break
    return x


def _settle(matrix: Array, gradient: Array, bound: Array, x: Array) -> float:
    """Minimize in place over the non-zero entries, dropping those that reach zero."""
    gain = 0.0
    for _ in range(20):
        free = np.flatnonzero((x != 0) | (bound == 0))
        if not len(free):
            break
        part, here = matrix[np.ix_(free, free)], x[free]
        sign = np.sign(here) * (bound[free] > 0)
        slope = gradient[free] + sign * bound[free]
        newton = -cholesky_solve(cholesky(part), slope)
        reach = np.where(newton * sign < 0, -here / newton, np.inf)
        first = reach.min()
        # The first zero is always downhill, but a longer step may drop many at once.
        lengths = np.geomspace(first, 1, 12)[:, None] if 0 < first < 1 else np.ones((1, 1))
        steps = np.where(reach <= lengths, -here, lengths * newton)
        changes = steps @ slope + 0.5 * np.einsum("ij,ij->i", steps @ part, steps)
        best = changes.argmin()
        if not changes[best] < 0:
            break
        gain -= changes[best]
        x[free] += steps[best]
        gradient += steps[best] @ matrix[free]
        if first >= 1:
            break
    return gain
