"""Linear classifiers on text at ``l2 = 1/n``, against liblinear's dual solvers: the whole call.

The gap of a fit is (F - F*) / (F₀ - F*), where F₀ is the loss of the best intercepts, and F* that
of a fit far tighter than any here. With several classes, each F is the sum over them.
"""

import math
import time
import warnings
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

import gdcore as gd
from benchmarks import tables
from benchmarks.harness import Options, duration, print_table, race, versus
from gdcore.estimators import GDClassifier

HEADER = ["Problem", "Gap", "gdcore", "Its gap", "With tol", "liblinear", "Its gap", "Its settings"]
GAPS = {"logistic": 1e-6, "hinge": 1e-3, "squared_hinge": 1e-6}
# liblinear penalizes the intercept, and so misses the optimum unless its column is large enough.
SCALINGS = (1, 3, 10)
TOLS = (10, 3, 1, 0.5, 0.3, 0.2, 0.1, 0.05, 0.03, 0.02, 0.01, 0.005, 0.003, 0.001)
TOPICS, SHORT = 50, 0.1  # seconds; a shorter call is repeated


def sms(folder: Path) -> tables.Table:
    """SMS messages (Almeida and Gómez Hidalgo) as TF-IDF of words and bigrams: is one spam?"""
    lines = (folder / "text/SMSSpamCollection.txt").read_text("utf-8").splitlines()
    labels, messages = zip(*(line.split("\t", 1) for line in lines), strict=True)
    X = TfidfVectorizer(ngram_range=(1, 2)).fit_transform(messages)
    return X.sorted_indices(), np.equal(labels, "spam").astype(np.float64)


@cache
def imdb(folder: Path) -> tables.Table:
    return tables.imdb(folder)


def topics(folder: Path) -> tables.Table:
    """A fifth of IMDB's reviews, each labelled by the likest of 50 others in its rarer words."""
    X = imdb(folder)[0]
    rare = X[:, np.bincount(X.indices) < X.shape[0] / 20]
    likeness = rare[::5] @ rare[1 :: X.shape[0] // TOPICS].T
    return X[::5], np.asarray(likeness.argmax(axis=1), np.float64).ravel()


class Task:
    def __init__(self, X: Any, y: np.ndarray, loss: str) -> None:
        self.X, self.y, self.loss, self.goal = X, y, loss, GAPS[loss]
        classes = np.unique(y)
        targets = [y == each for each in classes[len(classes) == 2 :]]
        self._problems = [gd.Linear(X, each, loss, l2=1 / len(y)) for each in targets]
        self._least = self._value(self.ours(tol=1e-5 if loss == "hinge" else 1e-11))
        blank = np.zeros((len(y), 1))
        self._baseline = sum(gd.minimize(gd.Linear(blank, each, loss)).loss for each in targets)

    def ours(self, tol: float | None = None) -> Any:
        return GDClassifier(self.loss, l2=1 / len(self.y), tol=tol).fit(self.X, self.y)

    def gap(self, model: Any) -> float:
        gap = (self._value(model) - self._least) / (self._baseline - self._least)
        if gap < -self.goal / 100:
            raise AssertionError(f"the reference is no optimum: a fit has a gap of {gap:.1e}")
        return gap

    def _value(self, model: Any) -> float:
        points = np.column_stack([model.coef_, model.intercept_])
        return sum(p.value_and_grad(x)[0] for p, x in zip(self._problems, points, strict=True))

    def peer(self) -> Any:
        """At the loosest tolerance that reaches the gap, with the scaling that is then fastest."""
        make: Callable[..., Any] = partial(LinearSVC, loss=self.loss)
        if self.loss == "logistic":
            make = partial(LogisticRegression, solver="liblinear")
        best, least_seconds = None, math.inf
        for scaling in SCALINGS:
            for tol in TOLS:
                model = make(dual=True, tol=tol, intercept_scaling=scaling, random_state=0)
                start = time.perf_counter()
                model.fit(self.X, self.y)
                seconds = time.perf_counter() - start
                if seconds > least_seconds:
                    break
                if self.gap(model) <= self.goal:
                    best, least_seconds = model, seconds
                    break
        if best is None:
            raise AssertionError("liblinear does not reach the gap")
        return best

    def row(self, title: str, rounds: int) -> list[str]:
        peer, start = self.peer(), time.perf_counter()
        self.ours()
        calls = math.ceil(SHORT / (time.perf_counter() - start))
        contestants = {
            "gdcore": self.ours,
            "with tol": partial(self.ours, self.goal),
            "liblinear": partial(clone(peer).fit, self.X, self.y),
        }
        timings = race(contestants, rounds, calls, warm_up=False)
        gaps = {name: self.gap(timing.answer) for name, timing in timings.items()}
        if max(gaps.values()) > self.goal:
            raise AssertionError(f"on {title}, the gaps are {gaps}")
        return [
            title,
            f"{self.goal:.0e}",
            duration(timings["gdcore"].seconds),
            f"{gaps['gdcore']:.0e}",
            duration(timings["with tol"].seconds),
            versus(timings, "liblinear"),
            f"{gaps['liblinear']:.0e}",
            f"tol {peer.tol:g}, intercept scaling {peer.intercept_scaling}",
        ]


def table(options: Options) -> Iterator[list[str]]:
    # With many classes, gdcore's logistic model is softmax, which liblinear lacks. Its squared
    # hinge then takes over ten seconds a fit at the larger scalings, too long for the search.
    works = {"IMDB": (imdb, [*GAPS]), "SMS": (sms, [*GAPS]), "50 topics": (topics, ["hinge"])}
    for name, (load, losses) in works.items():
        for loss in losses:
            if options.only in (title := f"{name}, {loss}"):
                yield Task(*load(options.data), loss).row(title, options.rounds)


def run(options: Options) -> None:
    with warnings.catch_warnings(action="ignore"):  # the search stops most fits early
        print_table("Classifiers of text", HEADER, table(options))
