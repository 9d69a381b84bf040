"""What `tol` means for a first-order rule. Both tests look at the whole objective."""

import numpy as np

from gdcore._batches import Partition
from gdcore._binding.loop import Loop
from gdcore._methods.protocol import Progress, Verdict
from gdcore._methods.settings import Settings
from gdcore._objectives.base import BaseObjective
from gdcore._types import Array

_WINDOW = 5


class Tolerance:
    """Converged is a gradient that has fallen to `tol` times its size at the start.

    Noise or a kink keeps the gradient from vanishing. There, it is also a loss that varied over
    the last few epochs by at most `tol` times the lesser of its size and its fall so far. The
    fall is what keeps a run that merely crawls from passing.
    """

    def __init__(
        self,
        objective: BaseObjective,
        settings: Settings,
        progress: Progress,
        loop: Loop,
        partition: Partition,
    ) -> None:
        self._objective, self._loop, self._memory = objective, loop, progress.memory
        self._tol = settings.tol or 0.0
        self._may_settle = not (partition.whole and objective._smooth)
        if "first_gradient" not in self._memory:
            # A model's usual start, so that neither a warm nor a wild x0 changes the test.
            start = objective._default_start(settings.seed)
            if start is None:
                start = progress.x
            elif limits := settings.limits(objective):
                start = np.clip(start, *limits)
            self._memory["first_gradient"] = loop.stationarity(start, objective._evaluate(start)[1])
        self._threshold = self._tol * self._memory["first_gradient"]
        self.compiled = not (self._may_settle or settings.average)
        if self.compiled and np.isfinite(self._threshold):
            loop.stop_at_stationarity(self._threshold)
        self.stationary = Verdict(True, f"the gradient fell to tol={self._tol:g} of its first size")

    def test(self, x: Array) -> Verdict | None:
        loss, gradient = self._objective._evaluate(x)
        if self._loop.stationarity(x, gradient) <= self._threshold < np.inf:
            return self.stationary
        if not self._may_settle:
            return None
        recent = self._memory["recent"] = [*self._memory.get("recent", []), loss][-_WINDOW:]
        fall = self._loop.cursor["start"] - loss
        if (
            len(recent) == _WINDOW
            and fall > 0
            and np.ptp(recent) <= self._tol * min(fall, abs(loss))
        ):
            return Verdict(True, f"the loss settled within tol={self._tol:g} for {_WINDOW} epochs")
        return None
