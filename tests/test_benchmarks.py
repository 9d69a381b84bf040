"""The benchmarks' peers stop where they are meant to."""

from functools import partial

import numpy as np
import pytest
from scipy import optimize
from sklearn.linear_model import LogisticRegression

import gdcore as gd
from benchmarks import contest, softmax, tables


@pytest.fixture(scope="module")
def survey():
    X, y = tables.anes()
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    return X, y, gd.Linear(X, y, "softmax", l2=1 / len(y))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_scikit_learn_is_stopped_at_its_first_iterate_below_the_goal(survey):
    X, y, problem = survey
    goal = gd.minimize(problem).loss + 1e-4
    stopped = softmax.lbfgs_until(goal, X, y)
    earlier = LogisticRegression(tol=0, max_iter=stopped.n_iter_[0] - 1).fit(X, y)
    last, before = (problem.value_and_grad(contest.parameters(m))[0] for m in (stopped, earlier))
    assert last <= goal < before


def test_a_stop_that_never_acts_fails_the_suite(survey, monkeypatch):
    X, y, _ = survey
    with pytest.raises(AssertionError, match="the goal did not end"):
        softmax.lbfgs_until(0, X, y)

    minimize = optimize.minimize
    monkeypatch.setattr(optimize, "minimize", lambda *a, callback, **k: minimize(*a, **k))
    with pytest.raises(AssertionError, match="the goal did not end"):
        softmax.lbfgs_until(np.inf, X, y)


def test_a_peer_gets_its_loosest_tolerance_and_no_cap_that_binds(survey):
    X, y, _ = survey
    peer = partial(LogisticRegression, solver="lbfgs")
    race = contest.Contest(X, y, "softmax", {"lbfgs": peer})
    (trial,) = race.finalists()

    def gap(tol):
        return race.gap(contest.parameters(peer(tol=tol, max_iter=10_000).fit(X, y)))

    assert trial.iterations < trial.cap
    assert gap(trial.tol) <= contest.GAP < gap(trial.tol * 10 / 3)
