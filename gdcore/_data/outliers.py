"""A robust loss all but ignores its outliers, so they must not set the scores' unit."""

import numpy as np

from gdcore._types import Array

OUTLYING = 10.0  # typical distances from the centre, beyond which a y counts as if it lay there


def winsorized(y: Array) -> Array:
    distances = np.abs(y - (median := np.median(y)))
    reach = OUTLYING * np.median(distances[distances > 0]) if distances.any() else 0
    return np.asarray(y.clip(median - reach, median + reach))
