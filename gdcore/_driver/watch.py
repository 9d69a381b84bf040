"""What a run learns from its losses, epoch by epoch: the best weights, and plateaus."""

import math
from dataclasses import dataclass

from gdcore._storage import storable
from gdcore._types import Array

_NOTICEABLE = 1e-4  # a smaller relative gain does not end a plateau


@storable("best_epoch", "x loss epoch watched_since")
@dataclass
class Best:
    """The epoch with the lowest validation loss."""

    x: Array | None = None
    loss: float = math.inf
    epoch: int = 0
    watched_since: int = 0  # the epoch at which this validation data was first given

    def offer(self, x: Array, loss: float, epoch: int) -> None:
        if loss < self.loss:
            self.x, self.loss, self.epoch = x.copy(), loss, epoch

    def epochs_without_gain(self, epoch: int) -> int:
        return epoch - max(self.epoch, self.watched_since)


@storable("plateau", "lowest length x")
@dataclass
class Plateau:
    """The epochs since the loss last fell noticeably."""

    lowest: float | None = None
    length: int = 0
    x: Array | None = None  # of the lowest loss, if that is a validation loss

    def reached(self, loss: float, x: Array | None, epochs: int) -> bool:
        """Take one more epoch's loss, and tell whether it makes `epochs` without a gain."""
        if self.lowest is None or loss < self.lowest - _NOTICEABLE * abs(self.lowest):
            self.lowest, self.length, self.x = loss, 0, None if x is None else x.copy()
            return False
        self.length = (self.length + 1) % epochs
        return self.length == 0
