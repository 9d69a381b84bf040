"""A run's record of its epochs."""

import copy
from typing import Self

import numpy as np

from gdcore._types import Array

_OF_EVERY_RUN = ("loss", "lr", "seconds")
_NO_ROWS, _NO_EPOCHS = np.empty(0), np.empty(0, int)


class History:
    """Columns with a row for each epoch. Rows past `Progress.epochs` are spare capacity.

    A stream's has forgotten its early epochs, and so begins at a later one.
    """

    def __init__(self, columns: dict[str, Array] | None = None) -> None:
        self.columns = dict.fromkeys(_OF_EVERY_RUN, _NO_ROWS)
        for name, rows in (columns or {}).items():
            self.columns[name] = np.array(rows, float)
        epochs = self.columns.pop("epoch", _NO_ROWS)
        self._forgotten = int(epochs[0]) - 1 if len(epochs) else 0
        self._epochs = _NO_EPOCHS  # their numbers, as far as any view has needed them
        self._unclaimed = {"spare rows": True}  # a dict, whose `pop` is atomic

    def rows(self, name: str, first: int, count: int) -> Array:
        """A view to write into."""
        column, end = self.columns.get(name, _NO_ROWS), first + count - self._forgotten
        if end > len(column):
            earlier, column = column, np.empty(max(end, 2 * len(column)))
            column.fill(np.nan)
            column[: len(earlier)] = earlier
            self.columns[name] = column
        return column[end - count : end]

    def log(self, first: int, count: int) -> tuple[Array, Array, Array]:
        """Such views of the losses, the rates and the seconds."""
        losses, rates, seconds = [self.rows(name, first, count) for name in _OF_EVERY_RUN]
        return losses, rates, seconds

    def view(self, epochs: int) -> dict[str, Array]:
        """The rows up to an epoch, read-only."""
        count = epochs - self._forgotten
        if count > len(self._epochs):
            self._epochs = self._forgotten + np.arange(1, 2 * count)
        views = {"epoch": self._epochs[:count]}
        views |= {name: self.rows(name, self._forgotten, count) for name in self.columns}
        for each in views.values():
            each.flags.writeable = False
        return views

    def copy(self, epochs: int) -> dict[str, Array]:
        return {name: column.copy() for name, column in self.view(epochs).items()}

    def continued(self, epochs: int) -> Self:
        """A history to append to after so many rows.

        The first caller takes over the spare rows, so that a chain of resumes copies nothing.
        """
        if not self._unclaimed.pop("spare rows", False):
            return type(self)(self.view(epochs))
        successor = copy.copy(self)
        successor.columns, successor._unclaimed = dict(self.columns), {"spare rows": True}
        return successor
