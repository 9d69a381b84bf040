"""What each of the linear solver's estimates of the Hessian earns, against the diagonal alone."""

import warnings
from collections.abc import Iterator
from functools import partial
from unittest import mock

import numpy as np

import gdcore as gd
from benchmarks import tables
from benchmarks.harness import Options, duration, print_table, race, versus
from gdcore._solvers.linear import rows

CAP = 2000  # steps


def wide(folder: object) -> tables.Table:
    """Correlated columns, twenty times as many as the rows."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 20)) @ rng.normal(size=(20, 4000)) + rng.normal(size=(200, 4000))
    return X, (X[:, 0] > rng.logistic(size=200)).astype(float)


# The estimate, the table that it serves, the loss, and the most entries that a Hessian may have.
CASES = (
    ("the Hessian", "Adult", tables.adult, "logistic", rows.MOST_ENTRIES),
    ("the Hessian", "wine", tables.wine, "softmax", rows.MOST_ENTRIES),
    ("one for each class", "digits", tables.digits, "softmax", 10 * 65**2),
    ("in the rows' space", "200 x 4,000", wide, "logistic", rows.MOST_ENTRIES),
)


def fit(problem: gd.Linear, most_entries: int) -> gd.Result:
    with mock.patch.object(rows, "MOST_ENTRIES", most_entries), warnings.catch_warnings():
        warnings.simplefilter("ignore", gd.ConvergenceWarning)  # the table tells
        return gd.minimize(problem, optimizer=gd.LBFGS(10), epochs=CAP)


def table(options: Options) -> Iterator[list[str]]:
    for estimate, name, load, loss, most_entries in CASES:
        X, y = load(options.data)
        problem = gd.Linear(X, y, loss, l2=1 / len(y))
        contestants = {
            "gdcore": partial(fit, problem, most_entries),
            "diagonal": partial(fit, problem, 0),
        }
        timings = race(contestants, options.rounds)
        ours, plain = (
            f"{each.answer.epochs}" + ("" if each.answer.converged else ", not converged")
            for each in timings.values()
        )
        seconds = duration(timings["gdcore"].seconds)
        yield [estimate, name, seconds, ours, versus(timings, "diagonal"), plain]


def run(options: Options) -> None:
    header = ["Estimate", "Table", "Time", "Steps", "With the diagonal", "Steps"]
    print_table("What each preconditioner earns", header, table(options))
