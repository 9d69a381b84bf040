"""A run's record of its epochs."""

import copy
from typing import Self

import numpy as np

from gdcore._types import Array


class History:
    """Columns with a row for each epoch. Rows past `Progress.epochs` are spare capacity.

    A stream's has forgotten its early epochs, and so begins at a later one.
    """

    def __init__(self, columns: dict[str, Array] | None = None) -> None:
        self.columns = {name: np.empty(0) for name in ("loss", "lr", "seconds")}
        self.columns |= {k: np.array(v, float) for k, v in (columns or {}).items() if k != "epoch"}
        numbers = (columns or {}).get("epoch", np.zeros(0))
        self._forgotten = int(numbers[0]) - 1 if len(numbers) else 0
        self._epochs = self._forgotten + np.arange(1, len(self.columns["loss"]) + 1)
        self._unclaimed = {"spare rows": True}  # a dict, whose `pop` is atomic

    def rows(self, name: str, first: int, count: int) -> Array:
        """A view to write into."""
        first -= self._forgotten
        if first + count > len(self._epochs):
            capacity = max(first + count, 2 * len(self._epochs))
            unwritten = np.full(capacity, np.nan)
            self.columns = {
                key: np.concatenate([column, unwritten[len(column) :]])
                for key, column in self.columns.items()
            }
            self._epochs = self._forgotten + np.arange(1, capacity + 1)
        if name not in self.columns:
            self.columns[name] = np.full(len(self._epochs), np.nan)
        return self.columns[name][first : first + count]

    def view(self, epochs: int) -> dict[str, Array]:
        """The rows up to an epoch, read-only."""
        count = epochs - self._forgotten
        views = {k: v[:count] for k, v in ({"epoch": self._epochs} | self.columns).items()}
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
