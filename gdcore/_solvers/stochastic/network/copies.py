"""Finds the rows that are copies or near copies of each other, as after oversampling.

A pilot that trained on a held-out row's copy would reward learning the noise by heart.
"""

import math

import numpy as np

from gdcore._types import Array, Matrix

_DIRECTIONS = 8  # of the random projection in which rows are compared
_PROBES = 256  # rows that tell whether copies are common
_COMMON = 0.05  # the share of rows with a copy, below which they do no harm
_NEIGHBOURS = 32  # the most near copies of a row
_GAP = 5.0  # near copies are so many times nearer than the next row
_ROUGH = 2.0  # a quick search may overstate distances by this share, which hides no such gap
_LEAST_DIRECTIONS = 3  # with fewer, such gaps come about by chance
_ROOM = 100  # times as many possible rows as distinct ones, for a repeat to be no accident


def groups_of_copies(X: Matrix, scale: Array, y: Array, rows: Array) -> Array:
    """For each of the `rows`, a number from 0 up. Copies share theirs, unless they are few.

    `scale` standardizes the columns, and y is in standard units too, or holds classes.
    """
    from scipy.spatial import KDTree

    # Not by BLAS, nor a Generator's distributions: the groups must be the same everywhere.
    bits = np.asarray(np.random.PCG64(0).random_raw((_DIRECTIONS, len(scale)))).view(np.int64)
    directions = bits / 2**63 * scale
    dense = isinstance(X, np.ndarray)
    points = (np.einsum("ij,kj->ik", X, directions) if dense else X @ directions.T)[rows]
    _, firsts, groups = np.unique(points[:, 0].round(9), return_index=True, return_inverse=True)
    probes = firsts[:: len(firsts) // _PROBES + 1]
    if not _has_room(X[rows[probes]], len(firsts)):
        return np.arange(len(rows))
    if np.count_nonzero(scale) >= _LEAST_DIRECTIONS and len(firsts) > 2 * _NEIGHBOURS:
        tree = KDTree(points[firsts], balanced_tree=False)

        def leaders(some: Array, error: float = 0.0) -> tuple[Array, Array]:
            """For each point, the first of its near copies, and their number."""
            distances, found = map(np.asarray, tree.query(some, _NEIGHBOURS + 1, error))
            gaps = distances[:, 1:] > _GAP * distances[:, :-1]
            counts = _NEIGHBOURS - gaps[:, ::-1].argmax(axis=1)
            is_copy = np.arange(_NEIGHBOURS + 1) < counts[:, None]
            return np.where(is_copy, found, len(firsts)).min(axis=1), counts - 1

        copied = (np.count_nonzero(leaders(points[probes], error)[1]) for error in (_ROUGH, 0.0))
        if all(count > 2 * _COMMON * len(probes) for count in copied):
            groups = leaders(points[firsts])[0][groups]
    distinct, numbers = np.unique(groups, return_inverse=True)
    copies = len(rows) - len(distinct)
    # Rows that agree in X but not in y are separate observations.
    differing = np.count_nonzero(np.abs(y[rows] - y[rows[firsts[groups]]]) > 0.1)
    are_common = copies > _COMMON * len(rows) and differing < 0.1 * copies
    return numbers if are_common else np.arange(len(rows))


def _has_room(sample: Matrix, distinct: int) -> bool:
    """Whether the columns' values allow far more rows than there are. If not, later rows will
    repeat these too."""
    if isinstance(sample, np.ndarray):
        values = 1 + np.count_nonzero(np.diff(np.sort(sample, axis=0), axis=0), axis=0)
    else:
        entries = np.unique(np.column_stack([sample.indices, sample.data]), axis=0)
        values = 1 + np.unique(entries[:, 0], return_counts=True)[1]
    return bool(np.log(values).sum() > math.log(_ROOM * distinct))
