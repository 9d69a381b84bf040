"""A regularization path's coefficients and validation losses."""

from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from gdcore import _checks
from gdcore._path.result import Path
from gdcore._types import Array
from gdcore.plot._axes import LABELS, axes_for, show_legend

_NAMED_COEFS = 10  # as many as there are colours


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
    ax, order = axes_for(ax), np.argsort(-path.strengths, kind="stable")
    strengths = path.strengths[order]
    if shows_coefs:
        _draw_coefs(ax, path, order)
    else:
        means, errors = (each[order] for each in path._validation_summary())
        (line,) = ax.plot(strengths, means, ".-")
        ax.fill_between(strengths, means - errors, means + errors, fc=line.get_color(), alpha=0.2)
    for name, index, style in (("best", path.best, "--"), ("best_1se", path.best_1se, ":")):
        if index is not None:
            LABELS[ax.axvline(path.strengths[index], color="0.3", ls=style, label=name)] = name
    if strengths.all():
        ax.set_xscale("log")
    elif strengths.any():  # a logarithmic axis has no place for zero
        ax.set_xscale("symlog", linthresh=strengths[strengths > 0].min())
    ax.set(xlabel="strength λ", ylabel="coefficient" if shows_coefs else "validation loss")
    if any(line in LABELS for line in ax.lines):
        show_legend(ax)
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
        LABELS[line] = label
