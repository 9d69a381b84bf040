"""`minimize` and `resume`, which check their arguments and start a `Run`."""

import copy
from collections.abc import Callable
from typing import Any, Literal, cast

import numpy as np

from gdcore import _threads
from gdcore._batches import Shuffle
from gdcore._data.arrays import as_finite
from gdcore._driver.result import Result, RunState
from gdcore._driver.run import Controls, Run
from gdcore._driver.watch import Best, Plateau
from gdcore._errors import warn
from gdcore._methods.network.training import default_epochs
from gdcore._methods.protocol import History, Progress
from gdcore._methods.settings import Method, Settings
from gdcore._objectives.base import BaseObjective
from gdcore._objectives.function import as_objective
from gdcore._objectives.network import Network
from gdcore._objectives.protocols import Layered
from gdcore._rules import FirstOrderRule
from gdcore._storage.files import FilePath, encode

_DEFAULT_CAP = 1000


def minimize(
    objective: Any,
    x0: Any = None,
    *,
    optimizer: Method = "auto",
    bounds: tuple[Any, Any] | None = None,
    average: bool = False,
    batch_size: int | None = None,
    n_batches: int | None = None,
    shuffle: Shuffle = True,
    drop_last: bool = False,
    reduction: Literal["mean", "sum"] = "mean",
    seed: int | None = 0,
    epochs: int | None = None,
    tol: float | None = None,
    validation: Any = None,
    patience: int | None = None,
    plateau: tuple[float, int] | None = None,
    max_seconds: float | None = None,
    checkpoint: FilePath | None = None,
    callback: Callable[[Result], Any] | None = None,
    progress: bool = False,
    threads: int | None = None,
) -> Result:
    """Minimize an objective with any rule. An option that the method would ignore is refused.

    Parameters
    ----------
    objective : Linear, Network, Objective or callable
        A bare callable is ``fun(x) -> (value, gradient)``.
    x0 : array, optional
        The start, in any shape. A function needs one.
    optimizer : rule or "auto"
        "auto" needs no rate and no scaling, and stops at the optimum.
    bounds : (low, high), optional
        Scalars, arrays like x, or None for no limit. Equal bounds freeze a parameter.
    average : bool
        Answer with the mean of the iterates after each step.
    batch_size : int, optional
        Rows in a batch: 1 is SGD, and the default is all of them.
    n_batches : int, optional
        Instead of `batch_size`, so many batches whose sizes differ by at most one.
    shuffle : bool or "blocks"
        Partition the rows afresh each epoch. "blocks" keeps neighbours close, for data on disk.
    drop_last : bool
        Leave out a last batch that falls short of `batch_size`.
    reduction : "mean" or "sum"
        "sum" multiplies a batch's gradient, penalties included, by its size.
    seed : int or None
        The same seed gives the same bits at any thread count. None draws one.
    epochs : int, optional
        A first-order rule needs it. For `Newton` and "auto" it caps the outer iterations, at
        1,000 by default. For a `Network`, "auto" fits its schedule to it.
    tol : float, optional
        Stop when converged to this relative tolerance, and warn if that never happens.
    validation : objective, optional
        Scored after each epoch, without its penalty.
    patience : int, optional
        Stop after so many epochs without a lower validation loss. However the run ends, the
        answer is then the best epoch's.
    plateau : (factor, epochs), optional
        Multiply the rate by `factor` after `epochs` without a gain in the validation loss or,
        lacking one, the training loss.
    max_seconds : float, optional
        Stop after this time, even within an epoch.
    checkpoint : path, optional
        Save the result there after each epoch, at an interrupt and at the end.
    callback : callable, optional
        Gets the result so far after each epoch. Returning True stops the run.
    progress : bool
        Show a progress bar.
    threads : int, optional
        The most threads to use.

    Returns
    -------
    Result

    Raises
    ------
    DivergenceError
        If the loss is not finite, or far above its start. Like a ``KeyboardInterrupt``, it
        carries the last good state as ``.result``.

    Examples
    --------
    >>> def bowl(x):
    ...     return np.sum((x - 3) ** 2), 2 * (x - 3)
    >>> result = gd.minimize(bowl, np.zeros(2), optimizer=gd.SGD(0.1), epochs=500, tol=1e-9)
    >>> result.x.round(6), result.converged
    (array([3., 3.]), True)
    """
    settings = Settings.of(
        optimizer=optimizer,
        bounds=bounds,
        average=average,
        batch_size=batch_size,
        n_batches=n_batches,
        shuffle=shuffle,
        drop_last=drop_last,
        reduction=reduction,
        seed=seed,
        tol=tol,
        patience=patience,
        plateau=plateau,
    )
    problem = as_objective(objective)._prepared(x0, _threads.requested(threads))
    x = problem._default_start(settings.seed) if x0 is None else None
    if x is None:
        x = as_finite("x0", problem._flat("x0", x0)).copy()
    start = Progress(x, problem._unit_weight or problem._mean_weight)
    state = RunState(settings, start, Best(), Plateau())
    controls = Controls(
        _epochs(epochs, problem, state),
        _validation(validation, problem, state),
        max_seconds,
        checkpoint,
        callback,
        progress,
    )
    return _run(problem, state, History(), controls)


def resume(
    result: Result,
    objective: Any,
    *,
    epochs: int | None = None,
    validation: Any = None,
    max_seconds: float | None = None,
    checkpoint: FilePath | None = None,
    callback: Callable[[Result], Any] | None = None,
    progress: bool = False,
    threads: int | None = None,
    **settings: Any,
) -> Result:
    """Go on from a result, on the same or on new data. The result itself is left as it is.

    On the same data, the bits are those of an unbroken run.

    Parameters
    ----------
    result : Result
    objective : Linear, Network, Objective or callable
        A table is coded as the first one was.
    epochs : int, optional
        How many more to run. An epoch that was cut short is finished as the first of them.
    validation, max_seconds, checkpoint, callback, progress, threads
        As for `minimize`. They belong to one call, and are not kept.
    **settings
        Any other keyword of `minimize`, to replace the run's own. The rule's state is kept
        unless the kind of rule changes, and so is the count of steps that a schedule reads.

    Returns
    -------
    Result

    Examples
    --------
    >>> problem = gd.Linear([[0.0], [1.0], [2.0]], [1.0, 3.0, 5.0])
    >>> first = gd.minimize(problem, optimizer=gd.Adam(0.1), batch_size=1, epochs=3)
    >>> gd.resume(first, problem, epochs=2).steps
    15
    """
    if not isinstance(result, Result):
        raise TypeError(f"result must come from minimize or load, not {type(result).__name__}")
    if unknown := settings.keys() - result._state.settings.options().keys():
        raise TypeError(f"resume() got an unexpected keyword argument {min(unknown)!r}")
    problem = _aligned(objective, result.x, result.model, _threads.requested(threads), "objective")
    state = copy.deepcopy(result._state)
    state.progress.x = problem._flat("the saved x", state.progress.x.reshape(problem._shape))
    _change_settings(state, state.settings.changed(**settings))
    if problem._fingerprint() != state.fingerprint and state.settings.optimizer == "auto":
        warn(
            '"auto" finds the optimum of this objective alone, and so forgets the earlier data; '
            "to learn from a stream, pass a first-order rule such as optimizer=gd.Adam()"
        )
        state.progress.memory = {}
    controls = Controls(
        _epochs(epochs, problem, state),
        _validation(validation, problem, state),
        max_seconds,
        checkpoint,
        callback,
        progress,
    )
    return _run(problem, state, History(result.history), controls)


def _run(problem: BaseObjective, state: RunState, history: History, controls: Controls) -> Result:
    state.fingerprint = problem._fingerprint()
    if limits := state.settings.limits(problem):
        state.progress.x = np.clip(state.progress.x, *limits)
    return Run(problem, state, history, controls).finish()


def _epochs(epochs: int | None, problem: BaseObjective, state: RunState) -> int:
    optimizer = state.settings.optimizer
    if epochs is not None:
        return epochs
    if isinstance(optimizer, FirstOrderRule):
        raise ValueError(f"{type(optimizer).__name__} needs epochs=, the number of passes")
    if optimizer == "auto" and isinstance(problem, Layered):
        return default_epochs(cast(Network, problem), state.progress)
    return _DEFAULT_CAP


def _aligned(objective: Any, x: Any, model: Any, threads: int, name: str) -> BaseObjective:
    """An objective that can take another's x."""
    problem = as_objective(objective)._matching(model)._prepared(x, threads)
    if problem._shape != x.shape:
        raise ValueError(f"{name} takes x of shape {problem._shape}, but the run's is {x.shape}")
    return problem


def _validation(validation: Any, problem: BaseObjective, state: RunState) -> BaseObjective | None:
    x, best = state.progress.x, state.best
    if validation is None:
        if state.settings.patience:
            raise ValueError("patience needs validation=, whose loss it watches")
        return None
    if isinstance(validation, tuple | list):
        raise TypeError("validation must be an objective, such as gd.Linear(X, y, loss)")
    shaped = x.reshape(problem._shape)
    scorer = _aligned(validation, shaped, problem._model(x), problem._threads, "validation")
    if best.x is None:
        best.epoch = state.progress.epochs
    else:  # the validation data may have changed
        best.loss = scorer._value(best.x, penalized=False)
    return scorer


def _change_settings(state: RunState, new: Settings) -> None:
    old, progress = state.settings, state.progress
    if new.kind != old.kind:
        progress.memory = {}
    if new.kind != old.kind or _stored_rate(new) != _stored_rate(old):
        progress.memory.pop("horizon", None)
        progress.lr_factor, state.plateau = 1.0, Plateau()
    if not new.patience:
        state.best = Best()
    state.settings = new


def _stored_rate(settings: Settings) -> Any:
    """Functions of the user's are all alike in this form, so one passed again is no change."""
    return encode(getattr(settings.optimizer, "lr", None), {})
