"""The search for the power of 2 that does best in a short trial."""

import math
from collections.abc import Callable
from typing import TypeAlias

from gdcore._types import Array

_ROUNDING = 1e-7  # a relative gain that float32 could make by chance
_LARGEST_EXPONENT = 1000  # about what a float holds
_MOST_HALVINGS = 120  # of the guess, after which the start is taken for a minimum
# After a stride of 2 from the best exponent so far, the likeliest trials, in that direction.
_ONWARD = (2, 4, 6, -2, 1, 3, -1, 8, 5)

# The loss that a rate leads to. It is also told which rates may be asked for next.
Trial: TypeAlias = Callable[[float, list[float]], float]


def first_guess(loss: float, gradient: Array, normalized: bool) -> float:
    """The rate at which one step would take the loss to zero, were it linear.

    A `normalized` rule moves each parameter by about the rate, whatever its gradient.
    """
    size = abs(gradient).astype(float)
    slope = float(size.sum() if normalized else size @ size)
    guess = abs(loss) / slope if slope else 0.0
    return guess if 0 < guess < math.inf else 1.0


def best_rate(trial: Trial, guess: float, loss: float) -> tuple[float, bool]:
    """The rate, and whether it gains more than rounding could from a start at `loss`."""
    known: dict[int, float] = {}

    def outcome(best: int, stride: int = 0) -> float:
        if abs(exponent := best + stride) >= _LARGEST_EXPONENT:
            return math.inf
        if exponent not in known:
            onward = [k if stride > 0 else -k for k in _ONWARD] if stride % 2 == 0 else [-stride]
            others = [best + k for k in onward if k != stride and best + k not in known]
            value = trial(2.0**exponent, [2.0**each for each in others])
            known[exponent] = value if math.isfinite(value) else math.inf
        return known[exponent]

    top = min(round(math.log2(guess)), _LARGEST_EXPONENT) - 2
    for exponent in range(top, top - _MOST_HALVINGS, -3):
        if outcome(exponent) <= loss:
            break
    for stride in (-2, 2, -1, 1):
        while outcome(exponent, stride) < outcome(exponent):
            exponent += stride
    return 2.0**exponent, outcome(exponent) < loss - _ROUNDING * abs(loss)
