"""Loss curves."""

from collections.abc import Iterable, Mapping
from typing import Literal

import numpy as np
from matplotlib.axes import Axes

from gdcore import _checks
from gdcore._driver import milestones
from gdcore._driver.result import Result
from gdcore._types import Array
from gdcore.plot._axes import LABELS, axes_for, show_legend

_AXIS_NAMES = {"epochs": "epoch", "steps": "steps", "seconds": "seconds"}


def losses(
    results: Result | Mapping[str, Result] | Iterable[Result],
    *,
    against: Literal["epochs", "steps", "seconds"] = "epochs",
    optimum: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Loss curves, any validation loss dashed. The axis is logarithmic if they span a decade.

    Parameters
    ----------
    results : Result, or a dict or list of them
        A dict's keys label the curves. Otherwise the optimizers' names do, numbered if they repeat.
    against : "epochs", "steps" or "seconds"
        A curve has a point for each epoch, at the count that its end had reached.
    optimum : float, optional
        Plot the training loss's distance above this, and no validation loss. A minibatch run
        knows that only at its end, which is marked; the dotted way there is its running mean.
    ax : matplotlib Axes, optional

    Examples
    --------
    >>> bowl = lambda x: (x @ x, 2 * x)
    >>> runs = [gd.minimize(bowl, [1.0], optimizer=r, epochs=50) for r in (gd.SGD(), gd.Adam())]
    >>> [line.get_label() for line in gd.plot.losses(runs).lines]
    ['SGD', 'Adam']
    """
    axis = _AXIS_NAMES[_checks.choice("against", against, tuple(_AXIS_NAMES))]
    floor = 0.0 if optimum is None else _checks.number("optimum", optimum, -np.inf, ends="()")
    curves = [(label, run, _positions(run, axis)) for label, run in _labelled(results)]
    ax = axes_for(ax)
    for label, run, positions in curves:
        history = run.history
        (line,) = ax.plot(positions, history["loss"] - floor, label=label)
        if optimum is not None and run._state.settings.batching.splits and len(positions):
            line.set_ydata(np.append(history["loss"][:-1], run.loss) - floor)
            line.set(linestyle=":", marker="o", markevery=[-1])
            ax.relim()
        LABELS[line] = label
        if optimum is None and "validation_loss" in history:
            (dashed,) = ax.plot(
                positions,
                history["validation_loss"],
                "--",
                color=line.get_color(),
                label=f"{label}, validation",
            )
            LABELS[dashed] = f"{label}, validation"
    values = np.concatenate([np.asarray(line.get_ydata()) for line in ax.lines])
    positive = values[values > 0]
    wide = positive.size and positive.max() > 10 * positive.min()
    # Above a known optimum, a value below zero is only rounding.
    if wide and (optimum is not None or not np.any(values < 0)):
        ax.set_yscale("log", nonpositive="mask")
    ax.set(xlabel=axis, ylabel="loss" if optimum is None else "loss above the optimum")
    show_legend(ax)
    return ax


def _positions(result: Result, axis: str) -> Array:
    if axis == "steps":
        return milestones.steps_at(result._state, result.history["epoch"])
    return result.history[axis]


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
