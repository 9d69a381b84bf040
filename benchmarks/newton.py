"""Newton's method on Adult's raw columns, against scikit-learn's newton-cholesky."""

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression

import gdcore as gd
from benchmarks import tables
from benchmarks.harness import Options, duration, print_table, race, require_agreement, versus

AGREEMENT = 1e-9  # of the two losses, relative
PEER = "newton-cholesky"


def fit_gdcore(X: Any, y: Any) -> gd.Result:
    return gd.minimize(gd.Linear(X, y, "logistic", l2=1 / len(y)), optimizer=gd.Newton())


def fit_peer(X: Any, y: Any, tol: float) -> LogisticRegression:
    return LogisticRegression(solver=PEER, tol=tol).fit(X, y)


def measure(name: str, X: Any, y: Any, rounds: int) -> list[object]:
    problem, optimum = gd.Linear(X, y, "logistic", l2=1 / len(y)), fit_gdcore(X, y).loss

    def loss(model: LogisticRegression) -> float:
        return problem.value_and_grad(np.append(model.coef_, model.intercept_))[0]

    # gdcore runs with its defaults, and the peer with the loosest tolerance that agrees.
    tol = next(
        tol
        for tol in 10.0 ** -np.arange(2, 13)
        if loss(fit_peer(X, y, tol)) <= optimum * (1 + AGREEMENT)
    )
    timings = race(
        {"gdcore": partial(fit_gdcore, X, y), PEER: partial(fit_peer, X, y, tol)}, rounds
    )
    ours, theirs = timings["gdcore"].answer, timings[PEER].answer
    require_agreement({"gdcore": ours.loss, PEER: loss(theirs)}, AGREEMENT)
    seconds = duration(timings["gdcore"].seconds)
    return [name, seconds, ours.epochs, versus(timings, PEER), theirs.n_iter_[0]]


def run(options: Options) -> None:
    X, y = tables.adult(options.data)
    layouts = {"Adult, dense": X, "Adult, CSR": sparse.csr_matrix(X)}
    print_table(
        "Newton's method: logistic regression at l2 = 1/n, the whole call",
        ["Data", "gdcore", "steps", f"scikit-learn's {PEER}", "steps"],
        (
            measure(name, X, y, options.rounds)
            for name, X in layouts.items()
            if options.only in name
        ),
    )
