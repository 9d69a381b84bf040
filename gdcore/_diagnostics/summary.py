"""`summary`: a model's parameters, with their standard errors."""

from dataclasses import replace
from typing import cast

import numpy as np

from gdcore import _checks
from gdcore._diagnostics.arguments import evaluate_at
from gdcore._diagnostics.inference.linear import LinearEstimates
from gdcore._diagnostics.inference.nonlinear import CurveEstimates
from gdcore._diagnostics.inference.options import RESAMPLE, Errors, Options, Weights
from gdcore._diagnostics.summary_table import Summary, labelled
from gdcore._driver.result import Result
from gdcore._errors import ConvergenceWarning, warn
from gdcore._objectives.base import BaseObjective
from gdcore._objectives.linear import Linear
from gdcore._objectives.linear.model import LinearModel
from gdcore._objectives.nonlinear import Nonlinear
from gdcore._objectives.nonlinear.model import NonlinearModel
from gdcore._objectives.second_order import require_room_for_hessian, require_smooth
from gdcore._threads import one_blas_thread
from gdcore._types import Array, Data

_NOT_AT_MINIMUM = "The fit is not at this objective's minimum"
_WITHOUT_ROWS = "Levels without rows, which cannot be identified and are left out"
_LEFT_OUT = "Not identified, being constant or determined by other columns, which take their part"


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
    prepared, point = evaluate_at(_fitted(objective, result), result.x)
    problem = cast(Linear | Nonlinear, prepared)
    options = replace(Options.read(*kind, None, problem.n_samples), level=level)
    if problem._penalty.l1:
        raise ValueError(
            "an l1 penalty selects columns and shrinks the rest, so that standard errors and "
            "p-values do not hold; fit the chosen columns without l1, on other rows if you can"
        )
    require_smooth(problem, "summary", RESAMPLE)
    low, high = result._state.settings.limits(problem) or (-np.inf, np.inf)
    x, is_held = point.x, (point.x <= low) | (point.x >= high)
    with one_blas_thread:
        if isinstance(problem, Nonlinear):
            table = _curves_table(problem, x, problem._by_fit(is_held), options, result)
        elif problem._targets.models == 1:
            table = _linear_table(problem, x, is_held, options, classes)
        else:  # each target is a model of its own, with a Hessian of its own
            by_target = zip(problem._by_target(x), problem._by_target(is_held), strict=True)
            tables = [
                _linear_table(problem._target(number), own, its_held, options, None)
                for number, (own, its_held) in enumerate(by_target)
            ]
            table = Summary._joined(tables, classes)
    if far := [note for note in table.notes if _NOT_AT_MINIMUM in note]:
        warn(far[0], ConvergenceWarning)
    elif not result.converged:
        note = f"The run did not report convergence: {result.message}"
        table = replace(table, notes=(*table.notes, note))
    return table


def _fitted(objective: BaseObjective, result: Result) -> Linear | Nonlinear:
    """The objective, coded as the result's model was."""
    if not isinstance(objective, Linear | Nonlinear):
        raise TypeError(
            f"summary takes a Linear or a Nonlinear, not {objective!r}; for others, use covariance"
        )
    kind = NonlinearModel if isinstance(objective, Nonlinear) else LinearModel
    if not isinstance(result, Result) or not isinstance(result.model, kind):
        name = kind.__name__.removesuffix("Model")
        raise TypeError(f"result must be what minimize returned for a {name}")
    if objective._loss not in (None, result.model._schema.loss):
        raise ValueError(
            f"result was fitted with the loss {result.model._schema.loss!r}, "
            f"but the objective has {objective._loss!r}"
        )
    return objective._matching(result.model)


def _linear_table(
    problem: Linear, x: Array, is_held: Array, options: Options, classes: Array | None
) -> Summary:
    """Of one model."""
    require_room_for_hessian(problem, RESAMPLE)
    estimates = LinearEstimates(problem, x, options, leaves_out=True)
    contrasts, names = estimates.contrasts, np.array(estimates.contrasts.column_names)
    contrasts.require_inside(is_held)
    classes = np.arange(problem._targets.outputs) if classes is None else classes
    is_left_out = ~np.isin(contrasts.columns, estimates.kept)
    notes = [f"Base class: {classes[0]}."] if problem._loss._multiclass else []
    for label, columns in (
        ("Base levels", contrasts.base_levels),
        (_WITHOUT_ROWS, contrasts.empty_levels),
        (_LEFT_OUT, contrasts.columns[is_left_out].tolist()),
    ):
        if columns:
            notes.append(f"{label}: {', '.join(names[columns])}.")
    names = names[contrasts.columns]
    names = labelled(classes[1:], names) if problem._loss._multiclass else names
    step = estimates.step * estimates.is_far
    numbers = np.array([estimates.coef, estimates.errors, step])[:, contrasts.entries]
    numbers[:2, np.resize(is_left_out, len(names))] = np.nan
    return _table(problem, estimates, names, numbers, notes, options)


def _curves_table(
    problem: Nonlinear, x: Array, is_held: Array, options: Options, result: Result
) -> Summary:
    """It has a run of rows for each fit."""
    estimates = CurveEstimates(problem, x, options, is_held)
    names, fits, notes = np.array(problem._names()), problem._fits, []
    for label, marks in (
        ("On a bound, and taken as fixed", is_held),
        ("Not determined, being unused or made up for by others", estimates.is_undetermined),
    ):
        if marks.any():
            where = f", in {np.count_nonzero(marks.any(axis=1)):,} of the fits" * (fits > 1)
            notes.append(f"{label}{where}: {', '.join(names[marks.any(axis=0)])}.")
    flags = result.targets_converged  # the run has said which fits are at no minimum
    is_far = estimates.is_far & (True if flags is None or not flags.any() else flags)
    step = np.where(is_far[:, None], estimates.step, 0)
    numbers = np.array([estimates.coef, estimates.errors, step])
    names = labelled(np.arange(fits), names) if fits > 1 else names
    return _table(problem, estimates, names, numbers, notes, options)


def _table(
    problem: BaseObjective,
    estimates: LinearEstimates | CurveEstimates,
    names: Array,
    numbers: Array,
    notes: list[str],
    options: Options,
) -> Summary:
    """`numbers` has the coefficients, their errors, and the step to a minimum that is far away."""
    (coef, errors, step), loss, penalty = numbers, problem._loss, problem._penalty
    # Only least squares has an exact distribution.
    is_exact = loss and loss._constant_curvature and not options.robust
    degrees = np.array(estimates.degrees_of_freedom if is_exact else np.inf)
    p, reach = _test(coef, errors, options.level, degrees)
    is_one_of_many = np.size(estimates.observations) > 1
    notes = ["In fit 0: " * is_one_of_many + _method(estimates, degrees.flat[0]), *notes]
    if penalty.strengths(problem._n_coefs)[0].any():
        notes.append(_penalty_note(penalty.l2, options))
    if step.any():
        farthest = np.nanargmax(np.arctan2(np.abs(step), errors))  # an error may be 0
        notes.append(
            f"{_NOT_AT_MINIMUM}: {str(names[farthest])!r} would move by "
            f"{step.flat[farthest]:.3g}, so the table does not hold. Fit to convergence, and give "
            "summary the same rows, weights and offsets."
        )
    subject = f"Loss {loss!r}" if loss else "Likelihood"
    subject += f", {np.max(estimates.observations):,.10g} observations"
    coef, errors, p, low, high = map(np.ravel, (coef, errors, p, coef - reach, coef + reach))
    deviance, level = estimates.deviance, options.level
    return Summary(names, coef, errors, p, low, high, deviance, level, tuple(notes), subject)


def _test(coef: Array, errors: Array, level: float, degrees: Array) -> tuple[Array, Array]:
    """Two-sided p-values, and half of each interval. Infinite `degrees` give the normal's."""
    from scipy.special import ndtr, ndtri, stdtr, stdtrit

    with np.errstate(divide="ignore", invalid="ignore"):
        tail = -np.abs(coef) / errors
    if np.all(degrees == np.inf):
        return 2 * ndtr(tail), -ndtri((1 - level) / 2) * errors
    distinct, which = np.unique(degrees, return_inverse=True)  # a quantile is dear to find
    quantiles = stdtrit(distinct, (1 - level) / 2)[which].reshape(degrees.shape)
    return 2 * stdtr(degrees, tail), -quantiles * errors


def _method(estimates: LinearEstimates | CurveEstimates, degrees: float) -> str:
    if estimates.dispersion is not None:
        kind = f"Model-based errors, with a dispersion of {estimates.dispersion[0]:.6g}"
    elif estimates.clusters:
        kind = f"Robust errors, from {estimates.clusters:,} clusters"
    else:
        kind = "Robust errors (HC0)"
    if degrees < np.inf:
        return f"{kind}; t tests with {degrees:,.10g} degrees of freedom."
    return f"{kind}; z tests."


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
