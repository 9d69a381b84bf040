"""One thing that a user stores, and what they do with it after an upgrade."""

import io
import pickle
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

EXACT, SINGLE = 1e-8, 1e-4  # tolerances for the rounding of float64 and of float32
NOISY = 0.1  # and for that of 8 or 16 bits, which is random, and may be drawn otherwise later


class Case(NamedTuple):
    write: Callable[[], bytes]
    use: Callable[[bytes], list]  # gives arrays, for a later release to give again
    tolerance: float = EXACT  # as a share of each array's norm


class PortablePickler(pickle.Pickler):
    """Keeps the private modules of NumPy and pandas, which move between releases, out of a file."""

    def reducer_override(self, value):
        if type(value) is np.ndarray:
            return np.ndarray, ((0,), "b"), value.__reduce__()[2]
        if isinstance(value, np.generic):
            return type(value), (value.item(),)
        if isinstance(value, pd.DataFrame):
            return pd.DataFrame, ({name: column.values for name, column in value.items()},)
        if isinstance(value, pd.Categorical):
            return pd.Categorical, (value.tolist(),)
        return NotImplemented


def dumps(value):
    PortablePickler(file := io.BytesIO(), protocol=4).dump(value)
    return file.getvalue()


def pickled(make, use, tolerance=EXACT):
    return Case(lambda: dumps(make()), lambda stored: use(pickle.loads(stored)), tolerance)


def noise(*shape):
    """Numbers between -1 and 1, which have the same bits on every system."""
    index = np.arange(1, np.prod(shape) + 1)
    return (index * index % 1009 * index % 1009 / 504 - 1).reshape(shape)


def gradients(size):
    """Those before a save and those after it, which are small, so that the old moments show."""
    both = noise(6, size)
    return both[:3] + 0.5, both[3:] / 8
