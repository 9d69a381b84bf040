"""The optimum of a `Problem`, with what is needed to judge another answer to it."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from tests.solvers.linear import active_set
from tests.solvers.linear.active_set import Basis, Uncertified
from tests.solvers.linear.long_double import EPS, REAL, centred, typical
from tests.solvers.linear.recession import Cone

PROMISE = 1e-3  # of the unit
FLOAT64_EPS = np.finfo(np.float64).eps
EXACT_FIT = 1e-9  # of y's spread: what counts as rounding where the residuals vanish


@dataclass
class Optimum:
    x: np.ndarray
    unique: bool  # whether every optimum has the same scores
    well_posed: bool  # whether a solver in float64 has no excuse for missing it


def solve(exact, start=None):
    """None if there is no finite optimum. Raises `Uncertified` rather than guess."""
    with np.errstate(all="ignore"):
        unbounded = Cone(exact).improves_for_ever()
        if unbounded and not exact.piecewise:
            return None
        x = np.zeros(exact.size, REAL) if start is None else start
        if exact.kinked:
            x, unique, stable = _with_a_kink(exact, x), False, True
        else:
            x, unique, stable = _smooth_or_saturated(exact, x)
        # The hinges reach their least loss on separable classes, but on a set without bounds.
        return Optimum(x, unique, stable and not unbounded and _can_hold(exact, x))


def _smooth_or_saturated(exact, x):
    """Where only far bounds keep the optimum finite, some rows' losses underflow on the way there.

    Then the least loss is known, but not those rows' scores.
    """
    bounded = exact.problem.bounds and not exact.piecewise
    if not (bounded and Cone(exact.without_bounds()).improves_for_ever()):
        return _smooth(exact, x, active_set.MOST_STEPS)
    with suppress(Uncertified):
        return _smooth(exact, x, 40 + 3 * exact.size)
    x, _ = active_set.minimize(
        exact, x, lambda z: 1e-6 / np.linalg.norm(exact.loss.roots(z), axis=(1, 2))[:, None]
    )
    return x, False, False


def _smooth(exact, x, most_steps):
    def accuracy(z):
        share = 1e-15 if exact.regression else 1e-12  # of a score; well below its `rounding`
        return 1e-7 * unit(exact, z) + 1e-12 * exact.scale + share * np.abs(z)

    x, basis = active_set.minimize(exact, x, accuracy, most_steps)
    if exact.problem.l1:
        return x, False, True
    if exact.piecewise:
        return x, _curvature_fixes_the_scores(exact, x), True

    # How far rounding in the gradient moves the scores, in units of what is allowed.
    z, free = exact.scores(x), active_set.is_free(exact, x)
    if len(basis.index) < len(Basis(_plain_root(exact), free).index):
        raise Uncertified("its curvature underflows")
    shifts = exact.design @ basis.solve(np.diag(exact.gradient(x, z)[1].astype(float)))
    sensitivity = (np.linalg.norm(centred(shifts), axis=2) / allowance(exact, x)).max()
    if not EPS * sensitivity < 0.02:
        raise Uncertified("rounding decides its scores")
    return x, True, FLOAT64_EPS * sensitivity < 0.01


def _plain_root(exact):
    """A Hessian's root in which every row counts alike."""
    rows = centred(exact.design).reshape(-1, exact.size)
    return rows[rows.any(axis=1)]


def _curvature_fixes_the_scores(exact, x):
    """Huber's loss and the squared hinge are straight on some rows, which may then be free to move.

    A row that is within the oracle's own accuracy of the end of its curved piece may be so too.
    """
    z, movable = exact.scores(x), exact.low < exact.high
    curved = exact.loss.curved(z, -1e-7 * unit(exact, z) - 64 * EPS * exact.terms(x))
    penalty = np.diag(exact.l2 > 0) * np.abs(exact.design).max(axis=(0, 1))
    ranks = (
        len(Basis(np.vstack([rows[:, 0], penalty]), movable).index)
        for rows in (exact.design[curved[:, 0]], exact.design)
    )
    return len(set(ranks)) == 1


def _with_a_kink(exact, x):
    """The optimum of the smoothed loss bounds the true one from below, to half the width."""
    width = 1e-6 * exact.scale
    for _ in range(6):
        x, _ = active_set.minimize(exact.smoothed(width), x, lambda z, w=width: 1e-4 * w)
        needed = loss_allowance(exact, x) / 20
        if width <= needed:
            return x
        width = needed / 2
    raise Uncertified("its smoothing does not end")


def _can_hold(exact, x):
    """Whether rounding x to the problem's type keeps well within the promise."""
    rounding = np.finfo(exact.problem.dtype).eps * exact.terms(x)
    if exact.kinked:
        return bool(4 * exact.weights[:, 0] @ rounding[:, 0] <= loss_allowance(exact, x))
    return bool((4 * rounding <= allowance(exact, x)).all())


def unit(exact, z):
    """1 under a link and for the hinges. Otherwise the residuals' robust spread, by the more
    lenient of the weighted and the plain median.
    """
    if not exact.regression:
        return 1.0
    sizes = np.abs(z - exact.y)[:, 0].astype(float)
    order = np.argsort(sizes)
    middle = max(len(sizes) // 2, np.searchsorted(np.cumsum(exact.weights[order, 0]), 0.5))
    return 1.4826 * sizes[order[middle]]


def rounding(exact, x):
    """What no solver can be asked to get right in each score: float64's rounding of its terms, the
    type's rounding of the score itself, and the last digits of an exact fit or a saturated row.
    """
    z, eps = np.abs(exact.scores(x)), np.finfo(exact.problem.dtype).eps
    exact_fit = max(EXACT_FIT, 16 * eps) * exact.scale if exact.regression else EXACT_FIT * z
    return 64 * FLOAT64_EPS * exact.terms(x) + 8 * eps * z + exact_fit


def allowance(exact, x):
    """How far each score may be from that of the optimum x."""
    return PROMISE * unit(exact, exact.scores(x)) + rounding(exact, x)


def loss_allowance(exact, x):
    """How far the objective may be above that of the optimum x."""
    z, weights, errors = exact.scores(x), exact.weights, rounding(exact, x)
    size = unit(exact, z)
    if not exact.kinked:  # these losses are in the square of the unit
        floor = np.sum(weights * errors * (np.abs(exact.loss.slopes(z)) + errors))
        return PROMISE * size**2 + floor
    if exact.regression:
        # A kink fits some rows exactly. They say nothing of the spread, even if they are most.
        misses = np.abs(z - exact.y)
        others = typical(misses[misses > 1e-5 * exact.scale])
        size = max(size, min(max(others, exact.penalty(x)), exact.scale))
    return PROMISE * size + np.sum(weights * errors)
