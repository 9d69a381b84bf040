"""``optimizer="auto"`` on real tables' raw columns, against the fastest peer for each."""

import statistics
import time
import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import snapml
from matplotlib.figure import Figure
from sklearn.linear_model import LogisticRegression, PoissonRegressor

import gdcore as gd
from benchmarks import tables
from benchmarks.contest import GAP, HEADER, Contest, Peer, glum_peer
from benchmarks.harness import Options, print_table
from gdcore._binding import core

LARGE = {
    "Adult": (tables.adult, "logistic"),
    "bike": (tables.bike, "poisson"),
    "wine": (tables.wine, "softmax"),
    "a9a": (tables.a9a, "logistic"),
    "w8a": (tables.w8a, "logistic"),
}
SMALL = {
    "breast cancer": (tables.breast_cancer, "logistic"),
    "ANES": (tables.anes, "softmax"),
    "red wine": (tables.red_wine, "logistic"),
    "digits": (tables.digits, "softmax"),
}
TEXT = {"IMDB": (tables.imdb, "logistic")}


def peers(X: Any, loss: str) -> dict[str, Peer]:
    alpha, narrow = 1 / X.shape[0], X.shape[1] < 5000
    solvers = ["newton-cholesky", "lbfgs"] if narrow else ["newton-cg", "lbfgs"]
    found: dict[str, Peer] = {}
    if loss == "poisson":
        found |= {name: partial(PoissonRegressor, alpha=alpha, solver=name) for name in solvers}
    else:
        for name in [*solvers, "newton-cg", "sag"]:
            found[name] = partial(LogisticRegression, solver=name, random_state=0)
    if loss != "softmax":
        for name in ["irls-ls", "lbfgs"] if narrow else ["lbfgs"]:
            found[f"glum, {name}"] = glum_peer(loss, X.shape[0], name)
    if loss == "logistic":
        found |= penalizing_the_intercept()
    return found


def penalizing_the_intercept() -> dict[str, Peer]:
    """They penalize it less, the larger its column is."""
    found: dict[str, Peer] = {}
    for dual in (True, False):
        for scaling in (1, 10):
            form = f"{'dual' if dual else 'primal'}, intercept scaling {scaling}"
            shared = {"dual": dual, "intercept_scaling": scaling, "random_state": 0}
            found[f"liblinear, {form}"] = partial(LogisticRegression, solver="liblinear", **shared)
            found[f"Snap ML, {form}"] = partial(
                snapml.LogisticRegression,
                fit_intercept=True,
                n_jobs=core.default_threads(),
                **shared,
            )
    return found


def compare(
    problems: dict[str, Any], options: Options, contests: dict[str, Contest]
) -> Iterator[list[str]]:
    ratios = []
    for name, (load, loss) in problems.items():
        if options.only in (title := f"{name}, {loss}"):
            X, y = load(options.data)
            contests[name] = Contest(X, y, loss, peers(X, loss))
            ratio, row = contests[name].run(title, options.rounds)
            ratios.append(ratio)
            yield row
    if len(ratios) > 1:
        yield ["geometric mean", "", "", f"{statistics.geometric_mean(ratios):.3g}x", ""]


def our_curve(contest: Contest) -> list[tuple[float, float]]:
    """Fits that are cut ever later, up to the first that reaches the gap."""
    curve, epochs = [], 1
    while not curve or curve[-1][1] > GAP:
        with warnings.catch_warnings(action="ignore", category=gd.ConvergenceWarning):
            start = time.perf_counter()
            x = contest.ours(epochs=epochs)
        curve.append((time.perf_counter() - start, contest.gap(x)))
        epochs += 1 + epochs // 4
    return curve


def plot(contests: dict[str, Contest], options: Options) -> None:
    figure = Figure(figsize=(11, 6.5), layout="constrained")
    colours: dict[str, str] = {"gdcore": "black"}
    lines = {}
    for place, (title, contest) in enumerate(contests.items(), 1):
        axes = figure.add_subplot(2, 3, place, title=title, xscale="log", yscale="log")
        families = {"gdcore": our_curve(contest)}
        for name, curve in contest.curves.items():
            families.setdefault(name.split(",")[0], []).extend(curve)
        for family, curve in families.items():
            seconds, gaps = np.array(sorted(curve)).T
            colour = colours.setdefault(family, f"C{len(colours) - 1}")
            best_so_far = np.minimum.accumulate(gaps).clip(1e-9, 1)
            (lines[family],) = axes.plot(seconds, best_so_far, ".-", color=colour)
        axes.axhline(GAP, color="grey", linestyle=":")
        axes.set(xlabel="seconds for the whole call", ylabel="gap", ylim=(5e-10, 2))
    figure.legend(lines.values(), lines.keys(), loc="outside upper center", ncols=len(lines))
    figure.savefig(options.output / "auto-gap.png", dpi=110)


def run(options: Options) -> None:
    contests: dict[str, Contest] = {}
    for title, problems in {"tables": LARGE | SMALL, "text": TEXT}.items():
        rows = compare(problems, options, contests)
        print_table(f'"auto" on {title}, to a gap of {GAP:g}', HEADER, rows)
    if not options.only:
        plot({name: contests[name] for name in LARGE | TEXT}, options)
