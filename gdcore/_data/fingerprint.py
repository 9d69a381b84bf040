"""A cheap checksum of a data set, which other data is almost sure to change."""

import zlib

import numpy as np

from gdcore._data.targets import Targets
from gdcore._types import Matrix

_PLACES, _RUN = 8, 512  # runs of neighbours at a few places: on disk, each place costs a seek


def fingerprint(X: Matrix, targets: Targets) -> int:
    checksum: int = X.shape[0] % 2**32
    for array in (X if isinstance(X, np.ndarray) else X.data, targets.y):
        flat = array.reshape(-1).data
        for start in range(0, len(flat), max(len(flat) // _PLACES, _RUN)):
            checksum = zlib.crc32(flat[start : start + _RUN], checksum)
    return checksum
