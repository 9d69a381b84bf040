"""How near ``lr="auto"`` comes to the best rate of a grid, and that it never diverges."""

import functools
import math
import statistics
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.optimize
import scipy.sparse

import gdcore as gd
from benchmarks import tables
from benchmarks.harness import Options, print_table, race

LOSSES = {
    "adult": "logistic",
    "california": "squared",
    "bike": "poisson",
    "wine": "softmax",
    "a9a": "logistic",
    "w8a": "logistic",
    "imdb": "logistic",
}
RULES = (gd.SGD, gd.Momentum, gd.Nesterov, gd.RMSprop, gd.Adam, gd.AdamW, gd.Adagrad)
# For each batch size, the epochs after which the gap is taken. The grid picks anew for each.
LENGTHS = {1: (1, 5), 64: (1, 5, 20), None: (20, 100)}
GRID = 2.0 ** np.arange(-22, 22)
FLOOR = 1e-12  # gaps below this are rounding


class Case:
    """A table at l2 = 1/n."""

    def __init__(self, X: Any, y: Any, loss: str) -> None:
        # Adaptive rules under L2 touch every column at every step, which is slow for single rows.
        self.batches = [batch for batch in LENGTHS if batch != 1 or X.shape[1] < 10_000]
        self.problem = gd.Linear(X, y, loss, l2=1 / len(y))
        self.start = gd.minimize(self.problem, optimizer=gd.SGD(), epochs=0)
        self.constant = gd.Linear(np.zeros((len(y), 0)), y, loss)

    def losses(self, rule: Any, lr: Any, batch: int | None) -> list[float]:
        """After each of the batch size's `LENGTHS`, or infinity once diverged."""
        result, found = self.start, []
        try:
            for epochs in LENGTHS[batch]:
                result = gd.resume(
                    result,
                    self.problem,
                    optimizer=rule(lr),
                    batch_size=batch,
                    epochs=epochs - result.epochs,
                )
                found.append(result.loss)
        except gd.DivergenceError:
            found += [math.inf] * (len(LENGTHS[batch]) - len(found))
        return found

    def best_of_grid(self, rule: Any, batch: int | None) -> Any:
        """Every fourth rate, then all those around the best of these."""
        found = {i: self.losses(rule, GRID[i], batch) for i in range(0, len(GRID), 4)}
        for best in 4 * np.argmin(list(found.values()), axis=0):
            for i in set(range(max(best - 3, 0), best + 4)) - found.keys():
                found[i] = self.losses(rule, GRID[i], batch)
        return np.min(list(found.values()), axis=0)

    @functools.cached_property
    def range(self) -> tuple[float, float]:
        """The least loss, and that of the best constant model."""
        return least(self.problem), least(self.constant)


def least(problem: Any) -> float:
    start = gd.minimize(problem, optimizer=gd.SGD(), epochs=0).x
    settings = {"ftol": 0, "gtol": 0, "maxiter": 2000, "maxcor": 30}
    found = scipy.optimize.minimize(
        problem.value_and_grad, start, jac=True, method="L-BFGS-B", options=settings
    )
    return float(found.fun)


def standardized(X: Any) -> Any:
    """The sparse tables are binary or TF-IDF, and stay as they are."""
    return X if scipy.sparse.issparse(X) else (X - X.mean(axis=0)) / X.std(axis=0)


def ratios(case: Case, batch: int | None) -> Any:
    """For each rule and length."""
    lowest, constant = case.range
    floor = FLOOR * (constant - lowest)
    return np.concatenate(
        [
            np.maximum(np.subtract(case.losses(rule, "auto", batch), lowest), floor)
            / np.maximum(case.best_of_grid(rule, batch) - lowest, floor)
            for rule in RULES
        ]
    )


def ratio_rows(cases: list[Case]) -> Iterator[list[object]]:
    for batch in LENGTHS:
        found = np.concatenate([ratios(case, batch) for case in cases if batch in case.batches])
        mean = statistics.geometric_mean(found)
        yield [batch or "all", len(found), sum(found <= 2), f"{mean:.2g}", f"{found.max():.2g}"]


def raw_row(name: str, case: Case) -> list[object]:
    ends = [case.losses(rule, "auto", batch)[-1] for rule in RULES for batch in case.batches]
    return [name, len(ends), sum(not end < case.start.loss for end in ends)]


def cost_row(name: str, case: Case, rounds: int) -> list[object]:
    def fit(lr: Any, batch: int | None) -> Any:
        epochs = LENGTHS[batch][-1]
        return lambda: gd.minimize(
            case.problem, optimizer=gd.SGD(lr), batch_size=batch, epochs=epochs
        )

    races = [race({lr: fit(lr, batch) for lr in ("auto", 1e-6)}, rounds) for batch in LENGTHS]
    return [name, *(f"{each['auto'].seconds / each[1e-6].seconds:.2g}x" for each in races)]


def run(options: Options) -> None:
    names = [name for name in LOSSES if options.only in name]
    data = {name: getattr(tables, name)(options.data) for name in names}
    scaled = {name: Case(standardized(X), y, LOSSES[name]) for name, (X, y) in data.items()}
    print_table(
        'lr="auto" on raw columns',
        ["Table", "Runs", "Diverged, or ended no lower than the start"],
        (raw_row(name, Case(*data[name], LOSSES[name])) for name in names),
    )
    print_table(
        'The gap of lr="auto" over that of the best power of 2, on standardized columns',
        ["Batch", "Cases", "Within 2x", "Geometric mean", "Worst"],
        ratio_rows(list(scaled.values())),
    )
    print_table(
        'The time of SGD with lr="auto" over that with a given rate',
        ["Table", *(f"Batch {b or 'all'}, {epochs[-1]} epochs" for b, epochs in LENGTHS.items())],
        (cost_row(name, scaled[name], options.rounds) for name in names),
    )
