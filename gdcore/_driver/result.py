"""`Result`, and its file."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from gdcore._data.nested import Structure
from gdcore._driver.watch import Best, Plateau
from gdcore._solvers.history import History
from gdcore._solvers.settings import Settings
from gdcore._solvers.state import Progress, check_vectors
from gdcore._storage import files, storable
from gdcore._storage.validation import require
from gdcore._types import Array, Data


@storable(
    "run_state",
    "settings progress best plateau seconds fingerprint penalty_checksum evaluations structure "
    "milestones",
)
@dataclass
class RunState:
    settings: Settings
    progress: Progress
    best: Best
    plateau: Plateau
    seconds: float = 0.0
    fingerprint: int | None = None  # of the data
    penalty_checksum: int | None = None
    evaluations: int = 0
    structure: Structure | None = None  # of an x that is not one NumPy array
    milestones: Array | None = None  # see milestones.py

    def _validate(self) -> None:
        x, best = self.progress.x, self.best.x
        require(x.ndim == 1 and x.dtype in (np.float32, np.float64), "the iterate and its type")
        check_vectors(x.size, self.plateau.x)
        require(best is None or best.shape == x.shape, "the best weights and the iterate")
        for bound in self.settings.bounds or ():  # each is broadcast to x
            require(bound.size and x.size % bound.size == 0, "the bounds and the iterate")
        require(not self.structure or self.structure.size == x.size, "x's parts and the iterate")
        marks = self.milestones
        if marks is not None:
            is_table = marks.size and marks.shape[1:] == (2,)
            require(is_table and (np.diff(marks[:, 0]) > 0).all(), "the epochs and their steps")


class _LikeX0:
    """`Result.x`. A nested one is kept flat, so that files and pickles hold NumPy arrays alone."""

    def __get__(self, result: "Result | None", owner: type) -> Data:
        if result is None:
            raise AttributeError("x")  # which tells `dataclass` that the field has no default
        return result._nested(vars(result)["x"])

    def __set__(self, result: "Result", x: Data) -> None:
        vars(result)["x"] = x


@storable(
    "result",
    "x converged message epochs steps model",
    history="_history",
    loss="_loss",
    gradient="_gradient",
    state="_state",
)
@dataclass(eq=False, repr=False)
class Result:
    """What `minimize` found, and all that `resume` needs to go on.

    Attributes
    ----------
    x : array, or nested arrays
        The answer, in the form of ``x0``: the last iterate, their average, or the best epoch's.
    loss : float
        The objective at `x`, with its penalties. After a linear model's default ``partial_fit``,
        it is the mean of the chunk's losses, each taken before that row was learned.
    gradient : like x
        The whole objective's gradient at `x`, with L2's part but not L1's. It is None after
        ``partial_fit``, and in a result that gdcore 0.1.0 saved.
    evaluations : int
        Calls of a function, or a model's passes over a batch or all the rows, through every
        `resume`. Those of a validation objective are not counted.
    converged : bool
        Whether a stopping test on the whole objective was met.
    targets_converged : array of bool, or None
        The same for each column of a 2-D y.
    message : str
        Why the run stopped.
    epochs, steps : int
        Whole epochs and steps so far, counted on through every `resume`.
    model : model or None
        For a built-in objective, with ``predict``, ``predict_proba`` and ``decision_function``.
    history : dict of arrays
        A row for each epoch: ``epoch`` (from 1), ``loss``, ``lr`` (of its last step), ``seconds``
        (since the start) and perhaps ``validation_loss``. ``loss`` is the mean of the rows'
        losses, each taken before its update, plus the penalty at the epoch's start.
        ``partial_fit`` keeps the last 100 rows.
    """

    x: Data
    converged: bool
    message: str
    epochs: int
    steps: int
    model: Any  # the objective decides its class, so users' type checkers cannot know it
    _history: History | dict[str, Array]  # shared with later results until it is asked for
    # In mid-run, the pass for the loss and the gradient waits until one is asked for.
    _loss: float | Callable[[], tuple[float, Array]]
    _state: RunState
    _gradient: Array | None = None

    if not TYPE_CHECKING:
        x = _LikeX0()

    @property
    def loss(self) -> float:
        if callable(self._loss):
            self._loss, gradient = self._loss()
            self._gradient = gradient.reshape(vars(self)["x"].shape)
        return self._loss

    @property
    def gradient(self) -> Data:
        _ = self.loss
        return self._nested(self._gradient)

    @property
    def evaluations(self) -> int:
        return self._state.evaluations

    @property
    def targets_converged(self) -> Array | None:
        if (fitted := self.model and self.model._fitted_targets) is None:
            return None
        state = self._state.progress.solver_state
        flags = state.targets_converged() if state else None
        return fitted & self.converged if flags is None else flags

    def _nested(self, value: Data) -> Data:
        structure = self._state.structure
        return structure.rebuild(value) if structure and isinstance(value, np.ndarray) else value

    @property
    def history(self) -> dict[str, Array]:
        if isinstance(self._history, History):
            self._history = self._history.copy(self.epochs)
        return self._history

    @history.setter
    def history(self, columns: dict[str, Array]) -> None:
        self._history = columns

    def _continued_history(self) -> History:
        history = self._history
        return history.continued(self.epochs) if isinstance(history, History) else History(history)

    def save(self, path: files.FilePath) -> None:
        """Write the result to one file, which `load` reads back.

        The file is replaced whole or not at all. It holds no pickle and no training data.
        """
        files.write(files.destination("path", path), self)

    def _validate(self) -> None:
        progress, x, gradient = self._state.progress, vars(self)["x"], self._gradient
        require(isinstance(x, np.ndarray) and x.size == progress.x.size, "x and the run's iterate")
        require(gradient is None or gradient.shape == x.shape, "x and its gradient")
        require((self.epochs, self.steps) == (progress.epochs, progress.steps), "the counts")
        require(self.history.keys() >= {"epoch", "loss", "lr", "seconds"}, "the history's names")
        shapes = {column.shape for column in self.history.values()}
        numbers = np.arange(self.epochs - self.history["epoch"].size, self.epochs) + 1
        is_latest = np.array_equal(self.history["epoch"], numbers) and (numbers > 0).all()
        has_rows = numbers.size or not self.epochs
        require(shapes == {numbers.shape} and is_latest and has_rows, "the history and the epochs")

    def __getstate__(self) -> dict[str, object]:
        _ = self.loss, self.history  # which replace whatever stood in for them
        return vars(self).copy()

    def __repr__(self) -> str:
        return (
            f"Result(loss={self.loss:.6g}, converged={self.converged}, epochs={self.epochs}, "
            f"steps={self.steps}, message={self.message!r})"
        )


def load(path: files.FilePath) -> Result:
    """Read a file that `Result.save` or ``checkpoint=`` wrote. Loading never runs code.

    Examples
    --------
    >>> import tempfile
    >>> result = gd.minimize(gd.Linear([[1.0]], [2.0]), optimizer=gd.SGD(0.1), epochs=3)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     result.save(f"{folder}/fit.npz")
    ...     gd.load(f"{folder}/fit.npz").epochs
    3
    """
    result = files.read(path)
    if not isinstance(result, Result):
        raise ValueError(f"{path} does not hold a gdcore result")
    return result
