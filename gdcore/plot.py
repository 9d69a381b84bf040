"""Pictures of runs, paths and gradients. This needs matplotlib: ``pip install "gdcore[plot]"``.

Each function draws on `ax`, or on a new figure, and returns the axes.
"""

from collections.abc import Iterable, Mapping
from typing import Any, Literal
from weakref import WeakKeyDictionary

import numpy as np

from gdcore import _checks
from gdcore._data.arrays import as_finite
from gdcore._diagnostics.gradient_stats import gradient_stats
from gdcore._driver.minimize import minimize
from gdcore._driver.result import Result
from gdcore._errors import DivergenceError
from gdcore._objectives.base import BaseObjective
from gdcore._objectives.function import ObjectiveLike, as_objective
from gdcore._path.result import Path
from gdcore._solvers.bounds import standard_bounds
from gdcore._solvers.settings import Method, Settings
from gdcore._types import Array, Data

try:
    from matplotlib import pyplot
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.collections import LineCollection
except ModuleNotFoundError as error:
    raise ImportError('gdcore.plot needs matplotlib: pip install "gdcore[plot]"') from error

__all__ = ["batch_variance", "losses", "path", "paths"]

_GRID = 120
_CONTOURS = 16
_MARGIN = 0.15
_NAMED_COEFS = 10  # as many as there are colours
# The labels of the curves drawn here, so that a later call on the same axes keeps them as text.
_LABELS: WeakKeyDictionary[Artist, str] = WeakKeyDictionary()


def losses(
    results: Result | Mapping[str, Result] | Iterable[Result],
    *,
    against: Literal["epochs", "seconds"] = "epochs",
    optimum: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Loss curves, any validation loss dashed. The axis is logarithmic if they span a decade.

    Parameters
    ----------
    results : Result, or a dict or list of them
        A dict's keys label the curves. Otherwise the optimizers' names do, numbered if they repeat.
    against : "epochs" or "seconds"
    optimum : float, optional
        Plot the training loss's distance above this, and no validation loss.
    ax : matplotlib Axes, optional

    Examples
    --------
    >>> bowl = lambda x: (x @ x, 2 * x)
    >>> runs = [gd.minimize(bowl, [1.0], optimizer=r, epochs=50) for r in (gd.SGD(), gd.Adam())]
    >>> [line.get_label() for line in gd.plot.losses(runs).lines]
    ['SGD', 'Adam']
    """
    column = {"epochs": "epoch", "seconds": "seconds"}[
        _checks.choice("against", against, ("epochs", "seconds"))
    ]
    floor = 0.0 if optimum is None else _checks.number("optimum", optimum, -np.inf, ends="()")
    labelled = _labelled(results)
    ax = _axes(ax)
    for label, result in labelled:
        history = result.history
        (line,) = ax.plot(history[column], history["loss"] - floor, label=label)
        _LABELS[line] = label
        if optimum is None and "validation_loss" in history:
            (dashed,) = ax.plot(
                history[column],
                history["validation_loss"],
                "--",
                color=line.get_color(),
                label=f"{label}, validation",
            )
            _LABELS[dashed] = f"{label}, validation"
    values = np.concatenate([np.asarray(line.get_ydata()) for line in ax.lines])
    positive = values[values > 0]
    wide = positive.size and positive.max() > 10 * positive.min()
    # Above a known optimum, a value below zero is only rounding.
    if wide and (optimum is not None or not np.any(values < 0)):
        ax.set_yscale("log", nonpositive="mask")
    ax.set(xlabel=column, ylabel="loss" if optimum is None else "loss above the optimum")
    _legend(ax)
    return ax


def path(
    path: Path, *, show: Literal["coefs", "validation"] = "coefs", ax: Axes | None = None
) -> Axes:
    """A regularization path against its strengths. Upright lines mark `best` and `best_1se`.

    Parameters
    ----------
    path : Path
    show : "coefs" or "validation"
        Each coefficient that is ever in use, with the first ten to enter named; or the folds'
        mean validation loss, within a band of one standard error.
    ax : matplotlib Axes, optional

    Examples
    --------
    >>> fits = gd.path(gd.Linear([[0.0, 1.0], [1.0, 1.0], [2.0, 1.0]], [1.0, 3.0, 5.0]))
    >>> [line.get_label() for line in gd.plot.path(fits).lines]
    ['column 0']
    """
    if not isinstance(path, Path):
        raise TypeError(
            f"plot.path draws what gd.path returns, not {type(path).__name__}; "
            "plot.paths draws optimizers on a contour map"
        )
    shows_coefs = _checks.choice("show", show, ("coefs", "validation")) == "coefs"
    if not shows_coefs and path.validation_losses is None:
        raise ValueError('show="validation" needs a path that was made with cv=')
    ax, order = _axes(ax), np.argsort(-path.strengths, kind="stable")
    strengths = path.strengths[order]
    if shows_coefs:
        _draw_coefs(ax, path, order)
    else:
        means, errors = (each[order] for each in path._validation_summary())
        (line,) = ax.plot(strengths, means, ".-")
        ax.fill_between(strengths, means - errors, means + errors, fc=line.get_color(), alpha=0.2)
    for name, index, style in (("best", path.best, "--"), ("best_1se", path.best_1se, ":")):
        if index is not None:
            _LABELS[ax.axvline(path.strengths[index], color="0.3", ls=style, label=name)] = name
    if strengths.all():
        ax.set_xscale("log")
    elif strengths.any():  # a logarithmic axis has no place for zero
        ax.set_xscale("symlog", linthresh=strengths[strengths > 0].min())
    ax.set(xlabel="strength λ", ylabel="coefficient" if shows_coefs else "validation loss")
    if any(line in _LABELS for line in ax.lines):
        _legend(ax)
    return ax


def _draw_coefs(ax: Axes, path: Path, order: Array) -> None:
    """`order` is that of decreasing strength. Of those that enter together, the largest leads."""
    schema, strengths = path._schema, path.strengths[order]
    coefs = path.coefs.reshape(len(order), schema.outputs * schema.width)
    used = np.flatnonzero(coefs.any(axis=0))
    curves = coefs[:, used][order].T
    ranking = np.lexsort((-np.abs(curves).max(axis=1), (curves != 0).argmax(axis=1)))
    others = [np.column_stack([strengths, curves[i]]) for i in ranking[_NAMED_COEFS:]]
    ax.add_collection(LineCollection(others, colors="0.75", linewidths=0.6))
    names = schema.columns.coded_names if schema.columns else None
    for i in ranking[:_NAMED_COEFS]:
        output, column = divmod(int(used[i]), schema.width)
        label = str(names[column]) if names else f"column {column}"
        if schema.outputs > 1:
            label = f"{label}, {'class' if schema.loss._multiclass else 'target'} {output}"
        (line,) = ax.plot(strengths, curves[i], label=label)
        _LABELS[line] = label


def paths(
    objective: ObjectiveLike,
    runs: Mapping[str, Method | Data],
    x0: Data = None,
    *,
    limits: tuple[tuple[float, float], tuple[float, float]] | None = None,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """Paths over the contour map of an objective with two parameters.

    Parameters
    ----------
    objective : callable, Objective or Linear
    runs : dict
        From a label to an optimizer, which `minimize` runs from `x0`, or to an array of shape
        (n, 2) of points that were visited. A run that diverges is drawn as far as it was good.
    x0 : array of two numbers, optional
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
    trails = dict(_trail(label, run, objective, x0, options) for label, run in runs.items())
    sound = [trail for label, trail in trails.items() if label in runs] or [*trails.values()]
    corners = _frame(np.concatenate(sound)) if limits is None else limits
    if (corners := as_finite("limits", corners)).shape != (2, 2):
        raise ValueError("limits must be ((left, right), (bottom, top))")
    across, up = (np.linspace(low, high, _GRID) for low, high in corners)
    with np.errstate(all="ignore"):
        heights = np.array([[problem._value(np.array([a, b])) for a in across] for b in up])
    heights = np.ma.masked_invalid(heights)
    ax = _axes(ax)
    if heights.count():
        # Levels that enclose the areas of evenly spaced rings suit a function of any range.
        shares = np.linspace(0, 1, _CONTOURS + 2)[1:-1] ** 2
        levels = np.unique(np.quantile(heights.compressed(), shares))
        ax.contour(across, up, heights, levels, colors="0.8", linewidths=0.8, linestyles="solid")
    for label, trail in trails.items():
        (line,) = ax.plot(*trail.T, ".-", markersize=4, linewidth=1, label=label)
        _LABELS[line] = str(label)
    ax.set(xlim=corners[0], ylim=corners[1], xlabel="x[0]", ylabel="x[1]")
    _legend(ax)
    return ax


def batch_variance(
    objective: BaseObjective,
    x: Data,
    batch_sizes: Iterable[int] | None = None,
    *,
    draws: int = 100,
    seed: int = 0,
    ax: Axes | None = None,
) -> Axes:
    """The variance of a batch's gradient at x against its size: measured, and by the formula.

    A level line marks ‖∇F‖². Batches to the left of where it crosses are mostly noise.

    Parameters
    ----------
    objective : Linear, Network, or Objective with n_samples
    x : array
    batch_sizes : iterable of int, optional
        By default the powers of 2 below the number of rows.
    draws : int
        The random batches that are measured at each size.
    seed : int
    ax : matplotlib Axes, optional

    Examples
    --------
    >>> problem = gd.Linear(np.arange(20.0)[:, None], np.ones(20))
    >>> ax = gd.plot.batch_variance(problem, [0.0, 0.0])
    >>> ax.lines[1].get_xdata()
    array([ 1,  2,  4,  8, 16])
    """
    stats = gradient_stats(objective, x)
    rows, draws = stats.n_samples, _checks.integer("draws", draws, 1)
    if not stats.variance:
        raise ValueError("every row has the same gradient at x, so there is no variance to plot")
    if batch_sizes is None:
        batch_sizes = 2 ** np.arange((rows - 1).bit_length())
    sizes = np.array([_checks.integer("a batch size", size, 1, rows) for size in batch_sizes])
    if not sizes.size:
        raise ValueError("batch_sizes is empty")
    rng = np.random.default_rng(_checks.integer("seed", seed))

    def squared_error(size: int) -> float:
        gradient = objective.value_and_grad(x, rng.choice(rows, size, replace=False))[1]
        return float(np.square(gradient - stats.gradient, dtype=np.float64).sum())

    # A batch of all the rows has no variance, and so no place on these axes.
    measured = [np.mean([squared_error(b) for _ in range(draws)]) if b < rows else 0 for b in sizes]
    curve = np.unique(np.geomspace(sizes.min(), sizes.max(), 200).round().astype(int))
    ax = _axes(ax)
    ax.plot(curve, stats.batch_variance(curve), label="σ²/B · (n − B)/(n − 1)")
    ax.plot(sizes, np.array(measured), "o", label="measured")
    ax.set_xscale("log")
    ax.set_yscale("log", nonpositive="mask")
    # At a minimum the line would lie far below, and flatten all else.
    if stats.noise_scale < 100 * rows:
        ax.axhline(stats.variance / stats.noise_scale, color="0.5", linestyle=":", label="‖∇F‖²")
    ax.set(xlabel="batch size B", ylabel="variance of the gradient")
    _legend(ax)
    return ax


def _axes(ax: Axes | None) -> Axes:
    return pyplot.subplots(layout="constrained")[1] if ax is None else ax


def _legend(ax: Axes) -> None:
    """Show labels as typed: matplotlib reads "$" as mathematics, and hides one that starts "_"."""
    others = [each for each in ax.get_legend_handles_labels()[0] if each not in _LABELS]
    handles = [*others, *(line for line in ax.lines if line in _LABELS)]
    legend = ax.legend(handles, [""] * len(handles))
    for handle, text in zip(handles, legend.get_texts(), strict=True):
        if handle in _LABELS:
            text.set(text=_LABELS[handle], parse_math=False, usetex=False)
        else:
            text.set_text(handle.get_label())


def _labelled(
    results: Result | Mapping[str, Result] | Iterable[Result],
) -> list[tuple[str, Result]]:
    if isinstance(results, Mapping):
        pairs = [(str(label), result) for label, result in results.items()]
    else:
        pairs = [("", each) for each in ([results] if isinstance(results, Result) else results)]
    if not pairs or not all(isinstance(result, Result) for _, result in pairs):
        raise TypeError("results must be a Result, or a dict or list of at least one")
    names = [label or _optimizer_name(result) for label, result in pairs]
    return [
        (f"{name} {names[: i + 1].count(name)}" if names.count(name) > 1 else name, pairs[i][1])
        for i, name in enumerate(names)
    ]


def _optimizer_name(result: Result) -> str:
    optimizer = result._state.settings.optimizer
    return optimizer if isinstance(optimizer, str) else type(optimizer).__name__


def _trail(
    label: str, run: Data, objective: ObjectiveLike, x0: Data, options: dict[str, Any]
) -> tuple[str, Array]:
    """The label, which is changed only if the run diverged, and the points of one run."""
    if np.ndim(run):
        points = as_finite(f"runs[{label!r}]", run)
        if points.shape[1:] != (2,):
            raise ValueError(f"runs[{label!r}] must have shape (n, 2), not {points.shape}")
        return label, points
    problem = as_objective(objective)._prepared(x0)
    visited = [problem._default_start(0) if x0 is None else problem._flat("x0", x0)]

    def visit(result: Result) -> None:
        visited.append(problem._flat("x", result.x))

    try:
        minimize(objective, x0, optimizer=run, callback=visit, **options)
    except DivergenceError:
        label = f"{label} (diverged)"
    points = np.array(visited, float)
    if limits := Settings(bounds=standard_bounds(options.get("bounds"), problem)).limits(problem):
        points[0] = np.clip(points[0], *limits)  # as the run has moved its start
    return label, points


def _frame(points: Array) -> Array:
    low, high = points.min(axis=0), points.max(axis=0)
    span = np.where(high > low, high - low, (high - low).max() or 1.0)
    return np.column_stack([low - _MARGIN * span, high + _MARGIN * span])
