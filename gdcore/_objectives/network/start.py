"""A network's first weights, by Glorot's uniform rule."""

import functools
import math

import numpy as np

from gdcore._objectives.network.architecture import Architecture
from gdcore._side_by_side import most_at_once, side_by_side
from gdcore._types import Array, DType

_STRETCH = 2**18  # weights that are drawn at a time
_DRAW_WORK = 64  # multiplications that take as long as drawing one


def first_weights(
    architecture: Architecture, size: int, dtype: DType, seed: int, threads: int
) -> Array:
    """The weight at x[i] comes from the seed's i-th number, whichever thread draws it."""
    x = np.zeros(size, dtype)

    def draw(first: int, last: int, bound: float, threads: int) -> None:
        # Unlike a Generator's distributions, these bits are the same in every release of NumPy.
        bits = np.asarray(np.random.PCG64(seed).advance(first).random_raw(last - first))
        np.multiply(bits.view(np.int64), bound / 2**63, out=x[first:last])

    runs, start = [], 0
    for coef in architecture.layers(x)[0]:
        end, bound = start + coef.size, math.sqrt(6 / sum(coef.shape))
        for first in range(start, end, _STRETCH):
            runs.append(functools.partial(draw, first, min(first + _STRETCH, end), bound))
        start = end
    side_by_side(runs, threads, most_at_once(threads, work=_DRAW_WORK * size, memory=8 * _STRETCH))
    return x
