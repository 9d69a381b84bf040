"""``optimizer="auto"`` on raw columns at l2 = 1/n, against the fastest peer for each problem.

The gap of a fit is (F - F*) / (F₀ - F*), where F₀ is the best model with intercepts alone and F*
comes from scikit-learn at a tight tolerance. Each time is that of the whole call. gdcore has no
settings; each peer gets the loosest tolerance that reaches the gap.
"""

import statistics
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from unittest import mock

import glum
import numpy as np
import snapml
from matplotlib.figure import Figure
from scipy import optimize
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from threadpoolctl import ThreadpoolController

import gdcore as gd
from benchmarks import fashion, tables
from benchmarks.harness import Options, duration, print_table, race, require_agreement, versus
from gdcore._binding import core

GAP = 1e-6
PROBLEMS = {
    "Adult": (tables.adult, "logistic"),
    "bike": (tables.bike, "poisson"),
    "wine": (tables.wine, "softmax"),
    "a9a": (tables.a9a, "logistic"),
    "w8a": (tables.w8a, "logistic"),
    "IMDB": (tables.imdb, "logistic"),
}
FASHION_OPTIMUM = 0.349893
Peer = Callable[[float], Any]  # from a tolerance to an estimator


def peers(X: Any, loss: str) -> dict[str, Peer]:
    """The likely winners come first, since the best time so far limits the search."""
    alpha, narrow = 1 / X.shape[0], X.shape[1] < 5000
    found: dict[str, Peer] = {}
    scikit = partial(PoissonRegressor, alpha=alpha) if loss == "poisson" else LogisticRegression
    for solver, most in {"newton-cholesky": 100, "newton-cg": 100, "lbfgs": 500, "sag": 50}.items():
        offered = loss != "poisson" or solver in ("newton-cholesky", "lbfgs")
        if offered and (narrow or solver != "newton-cholesky"):
            found[solver] = lambda tol, s=solver, m=most: scikit(solver=s, tol=tol, max_iter=m)
    if narrow and loss != "softmax":
        family = "binomial" if loss == "logistic" else loss
        found["glum"] = lambda tol: glum.GeneralizedLinearRegressor(
            family=family, alpha=alpha, l1_ratio=0, gradient_tol=tol
        )
    # These two penalize the intercept, less so the larger its column is.
    for dual in (True, False) if loss == "logistic" else ():
        for scaling in (1, 10):
            form = f"{'dual' if dual else 'primal'}, intercept scaling {scaling}"
            shared = {
                "dual": dual,
                "intercept_scaling": scaling,
                "max_iter": 100,
                "random_state": 0,
            }
            found[f"liblinear, {form}"] = lambda tol, shared=shared: LogisticRegression(
                solver="liblinear", tol=tol, **shared
            )
            found[f"Snap ML, {form}"] = lambda tol, shared=shared: snapml.LogisticRegression(
                fit_intercept=True, n_jobs=core.default_threads(), tol=tol, **shared
            )
    return found


@dataclass
class Contest:
    X: Any
    y: np.ndarray
    loss: str
    curves: dict[str, list[tuple[float, float]]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.objective = gd.Linear(self.X, self.y, self.loss, l2=1 / len(self.y))
        self.worst = gd.minimize(gd.Linear(np.zeros((len(self.y), 1)), self.y, self.loss)).loss
        exact = next(iter(peers(self.X, self.loss).values()))
        self.best = self.objective.value_and_grad(self.theirs(exact, 1e-11))[0]

    def ours(self, **options: Any) -> np.ndarray:
        problem = gd.Linear(self.X, self.y, self.loss, l2=1 / len(self.y))
        return gd.minimize(problem, **options).x

    def theirs(self, peer: Peer, tol: float) -> np.ndarray:
        model = peer(tol).fit(self.X, self.y)
        return np.append(model.coef_, model.intercept_)

    def gap(self, x: np.ndarray) -> float:
        return (self.objective.value_and_grad(x)[0] - self.best) / (self.worst - self.best)

    def trial(self, name: str, fit: Callable[[], np.ndarray]) -> tuple[float, float]:
        start = time.perf_counter()
        x = fit()
        point = time.perf_counter() - start, self.gap(x) if np.isfinite(x).all() else np.inf
        self.curves.setdefault(name, []).append(point)
        return point

    def tune(self, name: str, peer: Peer, budget: float) -> tuple[float, float] | None:
        """The time and the loosest tolerance that reaches the gap, to half a power of ten."""
        gaps = []
        for tol in 10.0 ** -np.arange(0, 11):
            seconds, gap = self.trial(name, partial(self.theirs, peer, tol))
            if gap <= GAP:
                looser = self.trial(name, partial(self.theirs, peer, 3 * tol))
                return (looser[0], 3 * tol) if looser[1] <= GAP else (seconds, tol)
            gaps.append(gap)
            if seconds > budget or (tol < 1e-5 and gaps[-3] < 1.01 * gap):
                return None
        return None

    def finalists(self) -> dict[str, Callable[[], np.ndarray]]:
        """The two fastest peers, each with BLAS on one thread and on all."""
        every, tuned = peers(self.X, self.loss), {}
        for name, peer in every.items():
            budget = 1.5 * min(tuned.values(), default=(2.0,))[0]
            if found := self.tune(name, peer, budget):
                tuned[name] = found

        def fit(name: str, limit: int | None) -> np.ndarray:
            with blas.limit(limits=limit):
                return self.theirs(every[name], tuned[name][1])

        blas = ThreadpoolController().select(user_api="blas")
        return {
            f"{name}, tol {tuned[name][1]:.0e}{note}": partial(fit, name, limit)
            for name in sorted(tuned, key=tuned.__getitem__)[:2]
            for limit, note in ((None, ""), (1, ", one BLAS thread"))
        }


def compare(options: Options, contests: dict[str, Contest]) -> Iterator[list[str]]:
    ratios = []
    for name, (load, loss) in PROBLEMS.items():
        if options.only not in name:
            continue
        contest = contests[name] = Contest(*load(options.data), loss)
        timings = race({"gdcore": contest.ours} | contest.finalists(), options.rounds)
        ours = timings["gdcore"]
        if (gap := contest.gap(ours.answer)) > GAP:
            raise AssertionError(f"gdcore leaves a gap of {gap:.1e} on {name}")
        epochs = 1
        while contest.trial("gdcore", partial(contest.ours, epochs=epochs))[1] > GAP:
            epochs += 1
        best = min(timings.keys() - {"gdcore"}, key=lambda peer: timings[peer].seconds)
        ratios.append(timings[best].seconds / ours.seconds)
        yield [f"{name}, {loss}", duration(ours.seconds), f"{gap:.0e}", versus(timings, best), best]
    if len(ratios) > 1:
        yield ["geometric mean", "", "", f"{statistics.geometric_mean(ratios):.3g}x", ""]


def plot(contests: dict[str, Contest], options: Options) -> None:
    figure = Figure(figsize=(11, 6.5), layout="constrained")
    colours: dict[str, str] = {"gdcore": "black"}
    lines = {}
    for place, (title, contest) in enumerate(contests.items(), 1):
        axes = figure.add_subplot(2, 3, place, title=title, xscale="log", yscale="log")
        families: dict[str, list[tuple[float, float]]] = {}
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


def least_squares(options: Options) -> Iterator[list[str]]:
    def tall(folder: Any) -> tables.Table:
        rng = np.random.default_rng(0)
        X = rng.normal(size=(50_000, 500)) + rng.normal(size=(50_000, 1))
        return X, X @ rng.normal(size=500) + rng.normal(size=50_000)

    loaders = {"California": tables.california, "Adult": tables.adult, "50,000 x 500": tall}
    for name, load in loaders.items():
        if options.only not in f"Ridge, {name}":
            continue
        X, y = load(options.data)
        problem = partial(gd.Linear, X, y, l2=1 / len(y))
        ridge = partial(Ridge(solver="cholesky").fit, X, y)
        timings = race(
            {"gdcore": lambda p=problem: gd.minimize(p()), "Ridge": ridge}, options.rounds
        )
        theirs = np.append(timings["Ridge"].answer.coef_, timings["Ridge"].answer.intercept_)
        gains = {
            "gdcore": y.var() / 2 - timings["gdcore"].answer.loss,
            "Ridge": y.var() / 2 - problem().value_and_grad(theirs)[0],
        }
        require_agreement(gains, GAP)
        yield [name, duration(timings["gdcore"].seconds), versus(timings, "Ridge")]


def softmax_on_fashion() -> list[str]:
    """One run each, since scikit-learn's takes minutes. It is stopped as it reaches the gap."""
    X, y = fashion.load()
    enough = FASHION_OPTIMUM + 1e-4 * (np.log(10) - FASHION_OPTIMUM)

    def stop_there(intermediate_result: optimize.OptimizeResult) -> None:
        if intermediate_result.fun <= enough:
            raise StopIteration

    def theirs() -> np.ndarray:
        with mock.patch.object(
            optimize, "minimize", partial(optimize.minimize, callback=stop_there)
        ):
            model = LogisticRegression(tol=0, max_iter=3000).fit(X, y)
        return np.append(model.coef_, model.intercept_)

    problem = partial(gd.Linear, X, y, "softmax", l2=1 / len(y))
    timings = race({"gdcore": lambda: gd.minimize(problem()).x, "lbfgs": theirs}, 1, warm_up=False)
    ours, others = (
        (problem().value_and_grad(timing.answer)[0] - FASHION_OPTIMUM)
        / (np.log(10) - FASHION_OPTIMUM)
        for timing in timings.values()
    )
    return [
        duration(timings["gdcore"].seconds),
        f"{ours:.0e}",
        versus(timings, "lbfgs"),
        f"{others:.0e}",
    ]


def run(options: Options) -> None:
    contests: dict[str, Contest] = {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the search stops most fits early
        header = ["Problem", "gdcore", "Its gap", "Fastest peer", "Its settings"]
        print_table(f'"auto" to a gap of {GAP:g}', header, compare(options, contests))
        if contests:
            plot(contests, options)
        header = ["Problem", "gdcore", "Ridge's Cholesky"]
        print_table('"auto" on the squared loss', header, least_squares(options))
        if options.only in "Fashion-MNIST":
            header = ["gdcore", "Its gap", "scikit-learn's lbfgs", "Its gap"]
            title = '"auto" on Fashion-MNIST in float32, to a gap of 1e-4'
            print_table(title, header, [softmax_on_fashion()])
