"""Data in Dask's blocks, beside the same data in this process."""

import dask.array as da
import numpy as np
import scipy.sparse

import gdcore as gd
from tests import reference

UNEVEN = (70, 0, 1, 150, 19, 0)
ROWS = sum(UNEVEN)


def spread(array, chunks=UNEVEN, sparse=False):
    blocks = da.from_array(array, (chunks, *array.shape[1:]))
    return blocks.map_blocks(scipy.sparse.csr_array) if sparse else blocks


def sorted_rows(loss, rng, width=5):
    """Sorted by y, so that most blocks lack a class. The columns have something to tell."""
    y = np.sort(reference.targets(loss, ROWS, rng))
    X = rng.normal(size=(ROWS, width)) * (rng.random((ROWS, width)) < 0.7)
    X[:, 0] += 0.5 * y
    return X, y


def twins(X, y, loss="squared", sparse=False, **options):
    """The objective on Dask, and on one machine."""
    theirs = {k: spread(v) if isinstance(v, np.ndarray) else v for k, v in options.items()}
    return (
        gd.Linear(spread(X, sparse=sparse), spread(y), loss, **theirs),
        gd.Linear(X, y, loss, **options),
    )
