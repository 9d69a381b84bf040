"""`check_gradient`: a gradient against finite differences of its function's values."""

import dataclasses
from dataclasses import dataclass, field

import numpy as np

from gdcore import _checks
from gdcore._diagnostics.arguments import evaluate_at
from gdcore._objectives.base import BaseObjective
from gdcore._objectives.differences import Point, probe
from gdcore._objectives.numeric_gradient import Axis, CautiousAxis
from gdcore._types import Data

_DEFAULT_TOL = {"float64": 1e-5, "float32": 2e-2}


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
        errors[index], estimate[index] = _compared(problem, point, index, tol)
    worst = np.nanargmax(errors)
    return GradientCheck(
        bool(errors[worst] <= tol),
        float(errors[worst]),
        tuple(int(i) for i in np.unravel_index(worst, problem._shape)),
        problem._shaped(point.gradient),
        problem._shaped(estimate),
    )


def _compared(problem: BaseObjective, point: Point, index: int, tol: float) -> tuple[float, float]:
    """The error of one entry of the gradient, and the slope that it was compared with."""
    given, opinions = point.gradient[index], []
    for axis in (CautiousAxis, Axis):  # short steps may take a function's rounding for its slope
        with np.errstate(all="ignore"):  # a step may well leave the domain
            found = axis(problem._value, point.x, point.loss, index).slope(clear=tol / 100)
        if not np.isnan(found.slope):
            excess = abs(given - found.slope) - found.uncertainty
            error = excess / max(abs(given), abs(found.slope)) if excess > 0 else 0.0
            opinions.append((error, found.slope))
            if error <= tol:
                break
    if not opinions:
        raise ValueError(
            f"the objective is not finite on both sides of x along entry {index}; "
            "choose an x further inside its domain"
        )
    return min(opinions)
