"""Made-up data, for speeds that depend on the shape alone."""

import numpy as np
from scipy import sparse


def logistic_data(rows: int, columns: int) -> tuple[np.ndarray, np.ndarray]:
    """Standard normal float32 features, and labels drawn from a logistic model of them."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, columns), np.float32)
    scores = X @ rng.standard_normal(columns, np.float32) / np.sqrt(columns)
    return X, (scores > rng.logistic(size=rows)).astype(np.float32)


def classes(rows: int, columns: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, columns), np.float32)
    scores = X @ rng.standard_normal((columns, count), np.float32) / np.sqrt(columns)
    return X, (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)


def words(rows: int, columns: int, entries: int) -> tuple[sparse.csr_array, np.ndarray]:
    rng, stretch = np.random.default_rng(0), columns // entries
    indices = rng.integers(stretch, size=(rows, entries)) + stretch * np.arange(entries)
    starts = entries * np.arange(rows + 1, dtype=np.int32)
    values = np.full(indices.size, entries**-0.5, np.float32)
    X = sparse.csr_array((values, indices.ravel().astype(np.int32), starts), (rows, columns))
    return X, X @ rng.standard_normal(columns) > rng.logistic(size=rows)


def skewed_words(rows: int, columns: int, entries: int) -> tuple[sparse.csr_array, np.ndarray]:
    """Column j is drawn with a chance of about 1/j, as words are by Zipf's law."""
    rng = np.random.default_rng(0)
    indices = (columns ** rng.random(rows * entries, np.float32)).astype(np.int32) - 1
    starts = entries * np.arange(rows + 1, dtype=np.int32)
    values = np.full(indices.size, entries**-0.5, np.float32)
    X = sparse.csr_array((values, indices, starts), (rows, columns))
    X.sum_duplicates()
    return X, X @ rng.standard_normal(columns) > rng.logistic(size=rows)
