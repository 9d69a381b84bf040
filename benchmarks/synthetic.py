"""Made-up data, for speeds that depend on the shape alone."""

import numpy as np


def logistic_data(rows: int, columns: int) -> tuple[np.ndarray, np.ndarray]:
    """Standard normal float32 features, and labels drawn from a logistic model of them."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, columns), np.float32)
    scores = X @ rng.standard_normal(columns, np.float32) / np.sqrt(columns)
    return X, (scores > rng.logistic(size=rows)).astype(np.float32)
