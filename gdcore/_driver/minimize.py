"""`minimize` and `resume`, which check their arguments and start a `Driver`."""

from collections.abc import Callable
from typing import Literal

from gdcore import _checks, _threads
from gdcore._batches import Batching, Shuffle, checked_seed
from gdcore._data.arrays import as_finite
from gdcore._driver.carry_over import first_state, resumed_state
from gdcore._driver.result import Result, RunState
from gdcore._driver.run import Driver
from gdcore._objectives.base import BaseObjective
from gdcore._objectives.function import ObjectiveLike, as_objective
from gdcore._objectives.model import Model
from gdcore._objectives.network import Network
from gdcore._rules import FirstOrderRule
from gdcore._solvers.bounds import standard_bounds
from gdcore._solvers.history import History
from gdcore._solvers.protocol import RunContext
from gdcore._solvers.settings import Method, Settings
from gdcore._solvers.stochastic.network.training import default_epochs
from gdcore._storage.files import FilePath
from gdcore._types import Array, Data

_DEFAULT_CAP = 1000
# A function may be a long, curved valley, in which the steps needed grow with the parameters.
_FUNCTION_CAP, _CAP_PER_PARAMETER = 10_000, 20


def minimize(
    objective: ObjectiveLike,
    x0: Data = None,
    *,
    optimizer: Method = "auto",
    bounds: Data = None,
    average: bool = False,
    batch_size: int | None = None,
    n_batches: int | None = None,
    shuffle: Shuffle = True,
    drop_last: bool = False,
    reduction: Literal["mean", "sum"] = "mean",
    clip_norm: float | None = None,
    seed: int | None = 0,
    epochs: int | None = None,
    tol: float | None = None,
    validation: ObjectiveLike | None = None,
    patience: int | None = None,
    plateau: tuple[float, int] | None = None,
    max_seconds: float | None = None,
    checkpoint: FilePath | None = None,
    callback: Callable[[Result], object] | None = None,
    progress: bool = False,
    threads: int | None = None,
) -> Result:
    """Minimize an objective with any rule. An option that the method would ignore is refused.

    Parameters
    ----------
    objective : Linear, Network, Nonlinear, Objective or callable
        A bare callable is ``fun(x) -> (value, gradient)``.
    x0 : array, or nested arrays, optional
        The start, in any shape. A function or a `Nonlinear` needs one, which may be a NumPy, JAX or
        torch array or any tree of them. A function gets x in that type.
    optimizer : rule or "auto"
        "auto" needs no rate and no scaling, and stops at the optimum.
    bounds : (low, high), optional
        Each is a scalar, is like x, or is None for no limit. Equal bounds freeze a parameter.
        SciPy's ``Bounds`` and its list of pairs also serve.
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
    clip_norm : float, optional
        Scale down a step's gradient that is longer than this. It includes L2's part, and L1's step
        shrinks with it.
    seed : int or None
        The same seed gives the same bits at any thread count. None draws one.
    epochs : int, optional
        A first-order rule needs it. For the other methods it caps the steps: by default at 1,000,
        or for a function at 10,000 plus 20 for each parameter. For a `Network`, "auto" fits its
        schedule to it.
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
    problem = as_objective(objective)._prepared(x0, _threads.requested(threads))
    batching, seed = Batching(batch_size, n_batches, shuffle, drop_last), checked_seed(seed)
    bounds = None if bounds is None else standard_bounds(bounds, problem)
    settings = Settings(
        optimizer, bounds, average, batching, reduction, seed, tol, patience, plateau, clip_norm
    )
    x = problem._default_start(settings.seed) if x0 is None else None
    is_default_start = x is not None
    if x is None:
        x = as_finite("x0", problem._flat("x0", x0)).copy()
    state = first_state(settings, problem, x)
    scorer = _prepare_calls(problem, validation, settings, x)
    epochs = _epochs(epochs, problem, state)
    context = RunContext(problem, settings, state.progress, History(), epochs, is_default_start)
    return Driver(context, state, scorer, max_seconds, checkpoint, callback, progress).finish()


def resume(
    result: Result,
    objective: ObjectiveLike,
    *,
    epochs: int | None = None,
    validation: ObjectiveLike | None = None,
    max_seconds: float | None = None,
    checkpoint: FilePath | None = None,
    callback: Callable[[Result], object] | None = None,
    progress: bool = False,
    threads: int | None = None,
    **settings: object,
) -> Result:
    """Go on from a result, on the same or on new data. The result itself is left as it is.

    On the same data, the bits are those of an unbroken run.

    Parameters
    ----------
    result : Result
    objective : Linear, Network, Nonlinear, Objective or callable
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
    if "bounds" in settings:
        settings["bounds"] = standard_bounds(settings["bounds"], problem)
    changed = result._state.settings.changed(**settings)
    scorer = _prepare_calls(problem, validation, changed, problem._flat("the saved x", result.x))
    history = result._continued_history()
    state = resumed_state(result, history, changed, problem, scorer)
    epochs = _epochs(epochs, problem, state)
    context = RunContext(problem, changed, state.progress, history, epochs)
    return Driver(context, state, scorer, max_seconds, checkpoint, callback, progress).finish()


def _epochs(epochs: int | None, problem: BaseObjective, state: RunState) -> int:
    optimizer = state.settings.optimizer
    if epochs is not None:
        return _checks.integer("epochs", epochs)
    if isinstance(optimizer, FirstOrderRule):
        raise ValueError(f"{type(optimizer).__name__} needs epochs=, the number of passes")
    if optimizer == "auto" and isinstance(problem, Network):
        return default_epochs(problem, state.progress)
    if problem._calls_user:
        return _FUNCTION_CAP + _CAP_PER_PARAMETER * problem._size
    return _DEFAULT_CAP


def _aligned(
    objective: ObjectiveLike, x: Data, model: Model | None, threads: int, name: str
) -> BaseObjective:
    """An objective that can take another's x."""
    problem = as_objective(objective)._matching(model)._prepared(x, threads)
    shape = getattr(x, "shape", "nested")
    if not problem._structure and problem._shape != shape:
        raise ValueError(f"{name} takes x of shape {problem._shape}, but the run's is {shape}")
    return problem


def _prepare_calls(
    problem: BaseObjective, validation: ObjectiveLike | None, settings: Settings, x: Array
) -> BaseObjective | None:
    """Holds both objectives to the run's batches and bounds. Returns the one for validation."""
    problem._most_rows = settings.batching.most_rows(problem.n_samples or 1)
    problem._is_bounded = settings.bounds is not None
    if validation is None:
        if settings.patience:
            raise ValueError("patience needs validation=, whose loss it watches")
        return None
    if isinstance(validation, tuple | list):
        raise TypeError("validation must be an objective, such as gd.Linear(X, y, loss)")
    shaped = problem._shaped(x)
    scorer = _aligned(validation, shaped, problem._model(x), problem._threads, "validation")
    return scorer._with(_most_rows=problem._most_rows, _is_bounded=problem._is_bounded)
