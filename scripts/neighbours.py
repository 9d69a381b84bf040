"""Imports the packages named, in that order, then lets each use its threads in turn."""

import importlib
import sys

import numpy as np


def main() -> None:
    packages = {name: importlib.import_module(name) for name in sys.argv[1:]}
    gd, torch = packages["gdcore"], packages["torch"]
    from sklearn.cluster import KMeans
    from threadpoolctl import threadpool_limits

    from gdcore._binding import core

    X = np.random.default_rng(0).normal(size=(20_000, 100))
    problem = gd.Linear(X, X[:, 0] > 0, "logistic")

    def fit(threads: int) -> np.ndarray:
        return gd.minimize(problem, optimizer=gd.Adam(0.1), epochs=10, threads=threads).x

    alone = fit(1)
    torch.set_num_threads(2)
    for _ in range(3):
        np.testing.assert_array_equal(fit(3), alone)
        np.testing.assert_allclose(torch.from_numpy(X).exp().sum().item(), np.exp(X).sum())
        assert KMeans(4, n_init=1, max_iter=5, random_state=0).fit(X).inertia_ > 0
    assert torch.get_num_threads() == 2
    with threadpool_limits(1, user_api="openmp"):
        assert core.default_threads() == 1
    print(*packages, "run threaded together")


main()
