"""Optimizers' paths over a contour map."""

from collections.abc import Mapping
from typing import Any, cast

import numpy as np
from matplotlib.axes import Axes

from gdcore._data.arrays import as_finite
from gdcore._driver.minimize import minimize
from gdcore._driver.result import Result
from gdcore._errors import DivergenceError
from gdcore._objectives.base import BaseObjective
from gdcore._objectives.function import ObjectiveLike, as_objective
from gdcore._objectives.linear import DistributedLinear
from gdcore._rules import FirstOrderRule
from gdcore._solvers.bounds import standard_bounds
from gdcore._solvers.protocol import Trail
from gdcore._solvers.settings import Method, Settings
from gdcore._types import Array, Data
from gdcore.plot._axes import LABELS, axes_for, show_legend

_GRID = 120
_CONTOURS = 16
_MARGIN = 0.15
_MOST_MARKED = 200  # points of a path, beyond which their dots would hide it


def paths(
    objective: ObjectiveLike,
    runs: Mapping[str, Method | Data],
    x0: Data = None,
    *,
    batch_size: int | Mapping[str, int | None] | None = None,
    limits: tuple[tuple[float, float], tuple[float, float]] | None = None,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """Paths over the contour map of an objective with two parameters.

    Parameters
    ----------
    objective : callable, Objective, Linear or Nonlinear
    runs : dict
        From a label to an optimizer, which `minimize` runs from `x0`, or to an array of shape
        (n, 2) of points that were visited. A run that diverges is drawn as far as it was good.
    x0 : array of two numbers, optional
    batch_size : int, or a dict from labels to them, optional
        A run that the dict leaves out takes all the rows. Every step is drawn, except that an
        average of the iterates, or a run on Dask, is drawn at each epoch's end.
    limits : ((left, right), (bottom, top)), optional
        By default the map holds all the paths that did not diverge.
    ax : matplotlib Axes, optional
    **options
        For `minimize`, such as `epochs`.

    Examples
    --------
    >>> valley = lambda x: (x @ (x * [1, 20]), 2 * x * [1, 20])
    >>> ax = gd.plot.paths(valley, {"descent": gd.SGD(0.04)}, [-3.0, 1.0], epochs=20)
    >>> ax.lines[0].get_xydata()[:2]
    array([[-3.  ,  1.  ],
           [-2.76, -0.6 ]])
    """
    if not isinstance(runs, Mapping) or not runs:
        raise ValueError("runs must be a dict from labels to optimizers or to arrays of points")
    problem = as_objective(objective)._prepared(np.zeros(2) if x0 is None else x0)
    if problem._size != 2:
        raise ValueError(f"a map needs an objective with 2 parameters, not {problem._size}")
    sizes = _batch_sizes(batch_size, runs)
    trails = dict(
        _visited(label, run, objective, x0, options | {"batch_size": sizes.get(label)})
        for label, run in runs.items()
    )
    sound = [trail for label, trail in trails.items() if label in runs] or [*trails.values()]
    corners = _frame(np.concatenate(sound)) if limits is None else limits
    if (corners := as_finite("limits", corners)).shape != (2, 2):
        raise ValueError("limits must be ((left, right), (bottom, top))")
    across, up = (np.linspace(low, high, _GRID) for low, high in corners)
    with np.errstate(all="ignore"):
        heights = np.array([[problem._value(np.array([a, b])) for a in across] for b in up])
    heights = np.ma.masked_invalid(heights)
    ax = axes_for(ax)
    if heights.count():
        # Levels that enclose the areas of evenly spaced rings suit a function of any range.
        shares = np.linspace(0, 1, _CONTOURS + 2)[1:-1] ** 2
        levels = np.unique(np.quantile(heights.compressed(), shares))
        ax.contour(across, up, heights, levels, colors="0.8", linewidths=0.8, linestyles="solid")
    for label, trail in trails.items():
        style = ".-" if len(trail) <= _MOST_MARKED else "-"
        (line,) = ax.plot(*trail.T, style, markersize=4, linewidth=1, label=label)
        LABELS[line] = str(label)
    ax.set(xlim=corners[0], ylim=corners[1], xlabel="x[0]", ylabel="x[1]")
    show_legend(ax)
    return ax


def _batch_sizes(
    batch_size: int | Mapping[str, int | None] | None, runs: Mapping[str, object]
) -> Mapping[str, int | None]:
    if not isinstance(batch_size, Mapping):
        return dict.fromkeys(runs, batch_size)
    for label in batch_size:
        if label not in runs:
            raise ValueError(f"batch_size names {label!r}, which is not among the runs {[*runs]}")
    return batch_size


def _visited(
    label: str, run: Data, objective: ObjectiveLike, x0: Data, options: dict[str, Any]
) -> tuple[str, Array]:
    """The label, which is changed only if the run diverged, and the points of one run."""
    if np.ndim(run):
        points = as_finite(f"runs[{label!r}]", run)
        if points.shape[1:] != (2,):
            raise ValueError(f"runs[{label!r}] must have shape (n, 2), not {points.shape}")
        return label, points
    problem = as_objective(objective)._prepared(x0)
    start = problem._default_start(0) if x0 is None else None
    trail = Trail([problem._flat("x0", x0) if start is None else start])
    by_step = _shows_each_step(run, problem, options)

    def after_epoch(result: Result) -> None:
        trail.append(problem._flat("x", result.x))

    try:
        result = minimize(
            objective, x0, optimizer=run, callback=trail if by_step else after_epoch, **options
        )
    except DivergenceError as error:
        label, result = f"{label} (diverged)", cast(Result, error.result)
    points = np.array(trail[: result.steps + 1] if by_step else trail, float)
    if limits := Settings(bounds=standard_bounds(options.get("bounds"), problem)).limits(problem):
        points[0] = np.clip(points[0], *limits)  # as the run has moved its start
    return label, points


def _shows_each_step(run: Method, problem: BaseObjective, options: dict[str, Any]) -> bool:
    """Whether there are steps within an epoch, of one iterate that is also the answer."""
    if not isinstance(run, FirstOrderRule) or isinstance(problem, DistributedLinear):
        return False
    splits = options["batch_size"] is not None or options.get("n_batches") is not None
    return splits and not (options.get("average") or run._traits.averages)


def _frame(points: Array) -> Array:
    low, high = points.min(axis=0), points.max(axis=0)
    span = np.where(high > low, high - low, (high - low).max() or 1.0)
    return np.column_stack([low - _MARGIN * span, high + _MARGIN * span])
