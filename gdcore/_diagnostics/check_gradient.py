"""`check_gradient`: a gradient against finite differences of its function's values."""

import dataclasses
import math
from dataclasses import dataclass, field

import numpy as np

from gdcore import _checks
from gdcore._diagnostics.arguments import evaluate_at
from gdcore._objectives.base import BaseObjective
from gdcore._objectives.differences import Point, probe
from gdcore._objectives.numeric_gradient import Axis, CautiousAxis, Difference
from gdcore._types import Data

_DEFAULT_TOL = {"float64": 1e-5, "float32": 2e-2}
# A slope in noise is that of a polynomial, fitted at uneven places so that no period hides in them.
_PLACES = np.sin(np.arange(-8, 9) * 0.19)
_DEGREE = 4
_STANDARD_ERRORS = 12  # that it may be off by, which also covers the bias of the next degree
_NARROWING = 4  # from one fit to the next


@dataclass(frozen=True, eq=False)
class GradientCheck:
    """What `check_gradient` found. It is true if the gradient passed.

    Attributes
    ----------
    passed : bool
    error : float
        The largest relative disagreement of an entry, beyond the estimate's own error.
    worst : tuple of int
        That entry's index in x, or among all the numbers of a nested x.
    gradient, estimate : arrays like x
        The objective's gradient, and the one from differences, with NaN where none was taken.
    """

    passed: bool
    error: float
    worst: tuple[int, ...]
    gradient: Data = field(repr=False)
    estimate: Data = field(repr=False)

    def __bool__(self) -> bool:
        return self.passed


def check_gradient(
    objective: object,
    x: Data,
    *,
    tol: float | None = None,
    sample: int | None = None,
    seed: int = 0,
) -> GradientCheck:
    """Compare an objective's gradient at x with central differences of its value.

    Each entry is judged on its own scale, and costs at least four evaluations. Choose an x that
    is not special: at zero or at a minimum, many a wrong gradient is right.

    Parameters
    ----------
    objective : callable, Objective, Linear or Network
    x : array
    tol : float, optional
        The relative error that passes: by default 1e-5, or 0.02 in float32.
    sample : int, optional
        Check only this many entries, drawn at random with `seed`.
    seed : int

    Returns
    -------
    GradientCheck
        True if it passed, with ``error``, ``worst``, ``gradient`` and ``estimate``.

    Examples
    --------
    >>> bool(gd.check_gradient(lambda x: (x @ x, 2 * x), [1.0, 2.0]))
    True
    >>> check = gd.check_gradient(lambda x: (x @ x, x * [2, 1]), [1.0, 2.0])
    >>> check.passed, check.worst, round(check.error, 6)
    (False, (1,), 0.5)
    """
    problem, point = evaluate_at(objective, x)
    tol = _DEFAULT_TOL[problem._dtype.name] if tol is None else _checks.positive("tol", tol)
    entries = np.arange(problem._size)
    if sample is not None:
        shuffled = np.random.default_rng(_checks.integer("seed", seed)).permutation(entries)
        entries = shuffled[: _checks.integer("sample", sample, 1)]
    if problem._penalty.l1:  # The gradient leaves L1 out, so the values must too.
        problem._penalty = dataclasses.replace(problem._penalty, l1=0.0)
        point = probe(problem, point.x)
    estimate, errors = np.full(problem._size, np.nan), np.full(problem._size, np.nan)
    for index in entries.tolist():
        given = point.gradient[index]
        with np.errstate(all="ignore"):  # a step may well leave the domain
            found = _estimate(problem, point, index, tol)
        excess = abs(given - found.slope) - found.uncertainty
        errors[index] = excess / max(abs(given), abs(found.slope)) if excess > 0 else 0.0
        estimate[index] = found.slope
    worst = np.nanargmax(errors)
    return GradientCheck(
        bool(errors[worst] <= tol),
        float(errors[worst]),
        tuple(int(i) for i in np.unravel_index(worst, problem._shape)),
        problem._shaped(point.gradient),
        problem._shaped(estimate),
    )


def _estimate(problem: BaseObjective, point: Point, index: int, tol: float) -> Difference:
    """The slope along one entry: from differences if they settle the matter, and else from fits."""
    given, quick = point.gradient[index], []
    for kind in (CautiousAxis, Axis):  # short steps may take a function's rounding for its slope
        axis = kind(problem._value, point.x, point.loss, index)
        found = axis.slope(clear=tol / 100)
        if abs(given - found.slope) <= tol * abs(given) and found.uncertainty <= abs(given):
            return found
        if not np.isnan(found.slope):
            quick.append(found)
    if not quick:
        raise ValueError(
            f"the objective is not finite on both sides of x along entry {index}; "
            "choose an x further inside its domain"
        )

    def most_error(estimate: Difference) -> float:
        return float(abs(given - estimate.slope) + estimate.uncertainty)

    first, last = quick[0], quick[-1]
    are_alike = 0 < abs(first.slope - last.slope) < tol / 10 * abs(last.slope)
    if are_alike and last.uncertainty < abs(given - last.slope) / 2:
        return last
    # Five points say little about the noise, so their uncertainty is both wide and unsafe.
    fits, reach = [], axis.longest
    while reach >= min(first.step, last.step):
        if fit := _fitted(problem, point, index, reach):
            fits.append(fit)
        reach /= _NARROWING
    return min(fits or quick, key=most_error)


def _fitted(problem: BaseObjective, point: Point, index: int, reach: float) -> Difference | None:
    """The slope within so far of x, with an uncertainty from the residuals, if values show one."""
    moved, places, rises = point.x.copy(), [], []
    for place in _PLACES:
        moved[index] = point.x[index] + place * reach
        places.append(float(moved[index] - point.x[index]) / reach)
        rises.append(problem._value(moved) - point.loss)
    if not (np.isfinite(rises).all() and np.any(rises)):
        return None
    powers = np.vander(places, _DEGREE + 1, increasing=True)
    coef = np.linalg.lstsq(powers, rises, rcond=None)[0]
    noise = math.hypot(*(rises - powers @ coef)) / math.sqrt(len(places) - len(coef))
    rounding = float(np.finfo(point.x.dtype).eps) * abs(point.loss)
    uncertainty = (_STANDARD_ERRORS * noise + 2 * rounding) / reach
    return Difference(reach, coef[1] / reach, uncertainty=uncertainty)
