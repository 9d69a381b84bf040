"""`summary`: a model's parameters, with their standard errors."""

import operator
from collections.abc import Iterator
from dataclasses import replace
from typing import cast

import numpy as np

from gdcore import _checks
from gdcore._diagnostics.arguments import evaluate_at
from gdcore._diagnostics.inference.linear import Estimates, require_inside
from gdcore._diagnostics.inference.nonlinear import CurveEstimates
from gdcore._diagnostics.inference.options import RESAMPLE, Errors, Options, Weights
from gdcore._diagnostics.summary_table import Summary
from gdcore._driver.result import Result
from gdcore._errors import ConvergenceWarning, warn
from gdcore._objectives.base import BaseObjective
from gdcore._objectives.linear import Linear
from gdcore._objectives.linear.model import LinearModel
from gdcore._objectives.nonlinear.model import NonlinearModel
from gdcore._objectives.protocols import BlockwiseLinear, Traced
from gdcore._objectives.second_order import require_room_for_hessian, require_smooth
from gdcore._threads import one_blas_thread
from gdcore._types import Array, Data

_NOT_AT_MINIMUM = "The fit is not at this objective's minimum"


def summary(
    objective: BaseObjective,
    result: Result,
    *,
    errors: Errors = "model",
    weights: Weights = "frequency",
    clusters: Data = None,
    level: float = 0.95,
) -> Summary:
    """The table of a fitted model: its parameters, standard errors, p-values and intervals.

    A category appears as contrasts with its first level, and softmax as contrasts with its first
    class. A column that the others determine has a row of NaN. L1, a loss with a kink and a
    coefficient on its bound are refused, since the usual errors do not hold for them. A
    `Nonlinear`'s parameter on its bound is taken as fixed, and has NaN errors.

    Parameters
    ----------
    objective : Linear or Nonlinear
        With the rows that were fitted.
    result : Result
    errors : "model" or "robust"
        "model" trusts the loss as a likelihood. "robust" is the sandwich (HC0) of the rows'
        gradients, which holds even if the variance is not the model's.
    weights : "frequency" or "variance"
        Whether a row's `sample_weight` counts its repeats, or divides its variance, as an exposure
        does for a mean cost.
    clusters : array of shape (n,), optional
        A label for each row. The errors are then robust, and allow rows of one label to depend on
        each other.
    level : float
        The coverage of the intervals.

    Returns
    -------
    Summary
        It has the arrays `names`, `coef`, `errors`, `p`, `low` and `high`, the `deviance`, and
        `to_frame`.

    Examples
    --------
    >>> problem = gd.Linear([[0.0], [1.0], [2.0], [3.0]], [1.0, 3.0, 4.0, 8.0])
    >>> table = gd.summary(problem, gd.minimize(problem))
    >>> table.names.tolist(), table.errors.round(3)
    (['x0', 'intercept'], array([0.424, 0.794]))
    """
    return summarize(objective, result, (errors, weights, clusters), level)


def summarize(
    objective: BaseObjective,
    result: Result,
    kind: tuple[Errors, Weights, Data],
    level: float,
    classes: Array | None = None,
) -> Summary:
    """`classes` names the outputs, which are otherwise numbered."""
    level = _checks.number("level", level, 0, 1, "()")
    problem, point = evaluate_at(_fitted(objective, result), result.x)
    options = Options.read(*kind, None, problem.n_samples)
    if problem._penalty.l1:
        raise ValueError(
            "an l1 penalty selects columns and shrinks the rest, so that standard errors and "
            "p-values do not hold; fit the chosen columns without l1, on other rows if you can"
        )
    require_smooth(problem, "summary", RESAMPLE)
    bounds = result._state.settings.bounds
    if not isinstance(problem, Linear):
        table = _curves_table(problem, point.x, result, options, level)
    elif (models := problem._targets.models) == 1:
        table = _table(problem, point.x, bounds, options, level, classes)
    else:  # each target is a model of its own, with a Hessian of its own
        sides = [problem._by_target(np.resize(side, point.x.size)) for side in bounds or ()]
        tables = []
        for number, x in enumerate(problem._by_target(point.x)):
            target = problem._retargeted(operator.methodcaller("target", number))._prepared(None)
            its_bounds = (sides[0][number], sides[1][number]) if sides else None
            tables.append(_table(target, x, its_bounds, options, level, None))
        table = Summary._joined(tables, np.arange(models) if classes is None else classes)
    if far := [note for note in table.notes if _NOT_AT_MINIMUM in note]:
        warn(far[0], ConvergenceWarning)
    elif not result.converged:
        note = f"The run did not report convergence: {result.message}"
        table = replace(table, notes=(*table.notes, note))
    return table


def _table(
    problem: Linear,
    x: Array,
    bounds: tuple[Array, Array] | None,
    options: Options,
    level: float,
    classes: Array | None,
) -> Summary:
    """Of one model."""
    require_room_for_hessian(problem, RESAMPLE)
    with one_blas_thread:
        estimates = Estimates(problem, x, options, leaves_out=True)
        step = estimates.step_to_minimum()
    require_inside(bounds, x, estimates.contrasts)

    loss, coef, errors = problem._targets.loss, estimates.coef, estimates.errors
    classes = np.arange(problem._targets.outputs) if classes is None else classes
    names = _names(estimates, classes)
    # Only least squares has an exact distribution.
    exact = loss._constant_curvature and not options.robust
    degrees = estimates.degrees_of_freedom if exact else np.inf
    p, reach = _test(coef, errors, level, degrees)
    dispersion = None if estimates.dispersion is None else estimates.dispersion[0]
    notes = [
        _method(dispersion, estimates.clusters, degrees),
        *_codings(problem, estimates, classes),
    ]
    if problem._penalty.strengths(problem._n_coefs)[0].any():
        notes.append(_penalty_note(problem._penalty.l2, options))
    if step is not None:
        farthest = np.arctan2(np.abs(step), errors).argmax()  # an error may be 0
        notes.append(
            f"{_NOT_AT_MINIMUM}: {names[farthest]!r} would move by "
            f"{step[farthest]:.3g}, so the table does not hold. Fit to convergence, and give "
            "summary the same rows, weights and offsets."
        )
    left_out = np.ones((len(estimates.contrasts.outputs), len(estimates.contrasts.columns)), bool)
    left_out[:, estimates.kept] = False
    coef, errors, p = (np.where(left_out.ravel(), np.nan, each) for each in (coef, errors, p))
    return Summary(
        names=np.array(names),
        coef=coef,
        errors=errors,
        p=p,
        low=coef - reach,
        high=coef + reach,
        deviance=estimates.deviance,
        level=level,
        notes=tuple(notes),
        _subject=f"Loss {loss!r}, {estimates.observations:,.10g} observations",
    )


def _curves_table(
    objective: BaseObjective, x: Array, result: Result, options: Options, level: float
) -> Summary:
    """Of a `Traced` model, with a run of rows for each of its fits."""
    problem = cast(Traced, objective)
    loss, limits, names = problem._loss, result._state.settings.limits(objective), problem._names()
    is_held = problem._by_fit((x <= limits[0]) | (x >= limits[1])) if limits else None
    with one_blas_thread:
        estimates = CurveEstimates(objective, x, options, is_held)
    coef, errors, fits = estimates.coef, estimates.errors, problem._fits
    exact = loss and loss._constant_curvature and not options.robust
    degrees = estimates.degrees_of_freedom if exact else np.full(fits, np.inf)
    are_alike = (degrees == degrees[0]).all()  # a quantile is dear to find
    p, reach = _test(coef, errors, level, degrees[0] if are_alike else degrees[:, None])
    dispersion = None if estimates.dispersion is None else estimates.dispersion[0]
    notes = ["In fit 0: " * (fits > 1) + _method(dispersion, estimates.clusters, degrees[0])]
    if problem._penalty.l2:
        notes.append(_penalty_note(problem._penalty.l2, options))
    for label, marks in (
        ("On a bound, and taken as fixed", estimates.is_held),
        ("Not determined, being unused or made up for by others", estimates.is_undetermined),
    ):
        if listed := np.array(names)[marks.any(axis=0)].tolist():
            where = f", in {np.count_nonzero(marks.any(axis=1)):,} of the fits" * (fits > 1)
            notes.append(f"{label}{where}: {', '.join(listed)}.")
    flags = result.targets_converged
    if (estimates.is_far & (True if flags is None or not flags.any() else flags)).any():
        notes.append(
            f"{_NOT_AT_MINIMUM}, so the table does not hold. Fit to convergence, and give summary "
            "the same rows and weights."
        )
    prefixes = np.char.add(np.arange(fits).astype(str), ": ") if fits > 1 else np.array([""])
    return Summary(
        names=np.char.add(prefixes[:, None], names).ravel(),
        coef=coef.ravel(),
        errors=errors.ravel(),
        p=p.ravel(),
        low=(coef - reach).ravel(),
        high=(coef + reach).ravel(),
        deviance=float(np.nansum(estimates.deviance)),
        level=level,
        notes=tuple(notes),
        _subject=f"{f'Loss {loss!r}' if loss else 'Likelihood'}, "
        f"{estimates.observations.max():,.10g} observations",
    )


def _fitted(objective: BaseObjective, result: Result) -> BaseObjective:
    """The objective, coded as the result's model was."""
    if not isinstance(objective, BlockwiseLinear | Traced):
        raise TypeError(
            f"summary takes a Linear or a Nonlinear, not {objective!r}; for others, use covariance"
        )
    kind = NonlinearModel if isinstance(objective, Traced) else LinearModel
    if not isinstance(result, Result) or not isinstance(result.model, kind):
        name = kind.__name__.removesuffix("Model")
        raise TypeError(f"result must be what minimize returned for a {name}")
    if objective._loss not in (None, result.model._schema.loss):
        raise ValueError(
            f"result was fitted with the loss {result.model._schema.loss!r}, "
            f"but the objective has {objective._loss!r}"
        )
    return objective._matching(result.model)


def _names(estimates: Estimates, classes: Array) -> list[str]:
    contrasts = estimates.contrasts
    columns = [contrasts.column_names[j] for j in contrasts.columns]
    if len(contrasts.places) == 1:
        return columns
    return [f"{classes[k]}: {column}" for k in contrasts.outputs for column in columns]


def _test(coef: Array, errors: Array, level: float, degrees: Data) -> tuple[Array, Array]:
    """Two-sided p-values, and half of each interval. Infinite `degrees` give the normal's."""
    from scipy.special import ndtr, ndtri, stdtr, stdtrit

    with np.errstate(divide="ignore", invalid="ignore"):
        tail = -np.abs(coef) / errors
    if np.all(degrees == np.inf):
        return 2 * ndtr(tail), -ndtri((1 - level) / 2) * errors
    return 2 * stdtr(degrees, tail), -stdtrit(degrees, (1 - level) / 2) * errors


def _method(dispersion: float | None, clusters: int | None, degrees: float) -> str:
    if dispersion is not None:
        kind = f"Model-based errors, with a dispersion of {dispersion:.6g}"
    else:
        kind = f"Robust errors, from {clusters:,} clusters" if clusters else "Robust errors (HC0)"
    if degrees < np.inf:
        return f"{kind}; t tests with {degrees:,.10g} degrees of freedom."
    return f"{kind}; z tests."


def _codings(problem: BlockwiseLinear, estimates: Estimates, classes: Array) -> Iterator[str]:
    contrasts = estimates.contrasts
    if problem._targets.loss._multiclass:
        yield f"Base class: {classes[0]}."
    for label, columns in (
        ("Base levels", contrasts.base_levels),
        (
            "Levels without rows, which cannot be identified and are left out",
            contrasts.empty_levels,
        ),
        (
            "Not identified, being constant or determined by other columns, which take their part",
            np.delete(contrasts.columns, estimates.kept).tolist(),
        ),
    ):
        if columns:
            yield f"{label}: {', '.join(contrasts.column_names[j] for j in columns)}."


def _penalty_note(l2: float, options: Options) -> str:
    meaning = (
        "are the spread of the shrunken estimates, and leave out that bias"
        if options.robust
        else "are those of a posterior, with the penalty as its prior"
    )
    return (
        f"The penalty l2={l2:.6g} shrinks the coefficients towards zero. The errors {meaning}, "
        "so p-values and intervals lack their usual coverage."
    )
