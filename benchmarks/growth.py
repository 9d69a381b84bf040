"""Time and memory at a usual size and at ten times that, for levels, folds, targets and hashes."""

import time
import tracemalloc
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

import gdcore as gd
from benchmarks.harness import Options, duration, print_table
from gdcore.estimators import GDClassifier, GDRegressor

Job = Callable[[], object]


def users(prefix: str, count: int) -> pd.DataFrame:
    return pd.DataFrame({"user": pd.Categorical([f"{prefix}{i}" for i in range(count)])})


def stream_of_levels(count: int) -> Job:
    chunks = [users(f"u{start}-", 2000) for start in range(0, count, 2000)]
    y = np.random.default_rng(0).normal(size=2000)

    def learn() -> None:
        model = GDRegressor()
        for chunk in chunks:
            model.partial_fit(chunk, y)

    return learn


def unseen_levels(count: int) -> Job:
    y, later = np.random.default_rng(0).normal(size=count), users("b", count)
    model = GDRegressor(unseen="average").partial_fit(users("a", count), y)
    return lambda: model.predict(later)


def folds(count: int) -> Job:
    X = np.random.default_rng(0).normal(size=(20_000, 3))
    return lambda: gd.path(gd.Linear(X[:, :2], X[:, 2]), strengths=5, cv=count)


def targets(count: int) -> Job:
    X, y = np.split(np.random.default_rng(0).normal(size=(300, 10 + count)), [10], axis=1)
    problem = gd.Linear(X, y)
    result = gd.minimize(problem)
    return lambda: gd.summary(problem, result)


def hashed(width: int) -> Job:
    """2,000 rows of 20 words, from 5,000."""
    rng = np.random.default_rng(0)
    words, places = rng.zipf(1.3, (2000, 20)) % 5000, rng.choice(width, 5000, replace=False)
    X = csr_array((np.ones(words.size), places[words].ravel(), 20 * np.arange(2001)), (2000, width))
    y = np.random.default_rng(1).normal(size=5000)[words].sum(axis=1)
    return lambda: GDClassifier(l2="cv").fit(X, y + rng.logistic(size=2000) > np.median(y))


JOBS: dict[str, tuple[Callable[[int], Job], int]] = {
    "New levels, learned in chunks of 2,000": (stream_of_levels, 20_000),
    "New levels, predicted after as many known ones": (unseen_levels, 20_000),
    "Folds of a path on 20,000 rows": (folds, 50),
    "Targets in a summary": (targets, 20),
    'Hashed columns under `l2="cv"`': (hashed, 2**17),
}


def cost(job: Job) -> str:
    """The peak is of NumPy's and Python's memory, in a run of its own."""
    job()
    began = time.perf_counter()
    job()
    seconds = time.perf_counter() - began
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{duration(seconds)}, {peak / 1e6:.3g} MB"


def rows(options: Options) -> Iterator[list[str]]:
    for name, (make, size) in JOBS.items():
        if options.only in name:
            yield [name, f"{size:,}", cost(make(size)), cost(make(10 * size))]


def run(options: Options) -> None:
    print_table("Growth", ["Of", "Usual size", "At that", "At ten times that"], rows(options))
