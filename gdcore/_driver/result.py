"""`Result`, and its file."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gdcore._driver.watch import Best, Plateau
from gdcore._solvers.history import History
from gdcore._solvers.settings import Settings
from gdcore._solvers.state import Progress, check_vectors
from gdcore._storage import files, storable
from gdcore._storage.validation import require
from gdcore._types import Array


@storable("run_state", "settings progress best plateau seconds fingerprint penalty_checksum")
@dataclass
class RunState:
    settings: Settings
    progress: Progress
    best: Best
    plateau: Plateau
    seconds: float = 0.0
    fingerprint: int | None = None  # of the data
    penalty_checksum: int | None = None

    def _validate(self) -> None:
        x, best = self.progress.x, self.best.x
        require(x.ndim == 1 and x.dtype in (np.float32, np.float64), "the iterate and its type")
        check_vectors(x.size, self.plateau.x)
        require(best is None or best.shape == x.shape, "the best weights and the iterate")


@storable(
    "result",
    "x converged message epochs steps model",
    history="_history",
    loss="_loss",
    state="_state",
)
@dataclass(eq=False, repr=False)
class Result:
    """What `minimize` found, and all that `resume` needs to go on.

    Attributes
    ----------
    x : array
        The answer: the last iterate, their average, or the best epoch's.
    loss : float
        The objective at `x`, with its penalties.
    converged : bool
        Whether a stopping test on the whole objective was met.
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
    """

    x: Array
    converged: bool
    message: str
    epochs: int
    steps: int
    model: Any  # the objective decides its class, so users' type checkers cannot know it
    _history: History | dict[str, Array]  # shared with later results until it is asked for
    _loss: float | Callable[[], float]  # in mid-run, the pass over the data waits until asked for
    _state: RunState

    @property
    def loss(self) -> float:
        if callable(self._loss):
            self._loss = self._loss()
        return self._loss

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
        progress = self._state.progress
        require(self.x.size == progress.x.size, "x and the run's iterate")
        require((self.epochs, self.steps) == (progress.epochs, progress.steps), "the counts")
        require(self.history.keys() >= {"epoch", "loss", "lr", "seconds"}, "the history's names")
        shapes = {column.shape for column in self.history.values()}
        require(shapes == {(self.epochs,)}, "the history and the epochs")

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_loss": self.loss, "_history": self.history}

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
