"""Random awkward problems against the oracle. `differential.py` runs any range of seeds."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import gdcore as gd
from tests.solvers.linear import differential
from tests.solvers.linear.awkward import Problem
from tests.solvers.linear.long_double import needs_long_double

CASES, GROUP = 300, 100
MOST_UNCERTIFIED = 2  # in a group
WRONG = ("false claim", "exception", "bad answer")
HARD_CASES = sorted(Path(__file__).with_name("hard_cases").glob("*.json"))
UNFACTORED = Path(__file__).with_name("hard_cases") / "unfactored"
UNFACTORED_CASES = sorted(UNFACTORED.glob("*.json"))


@needs_long_double
@pytest.mark.parametrize("first", range(0, CASES, GROUP))
def test_no_claim_is_false_and_no_well_posed_problem_is_given_up(first):
    verdicts = list(differential.judge_all("awkward", range(first, first + GROUP)))
    assert not [str(verdict) for verdict in verdicts if verdict.failed]
    assert sum(verdict.kind == differential.UNCERTIFIED for verdict in verdicts) <= MOST_UNCERTIFIED


@needs_long_double
@pytest.mark.parametrize(
    ("family", "count"),
    [
        ("cancelling", 40),
        ("awkward-unfactored", 40),
        ("cancelling-unfactored", 40),
        ("levels", 5),
        ("text", 10),
        ("starts", 200),
    ],
)
def test_no_claim_is_false_where_a_certificate_is_hard_to_come_by(family, count):
    verdicts = list(differential.judge_all(family, range(count)))
    assert not [str(verdict) for verdict in verdicts if verdict.kind in WRONG]
    assert sum(verdict.failed for verdict in verdicts) <= count // 10


@needs_long_double
@pytest.mark.parametrize("path", HARD_CASES, ids=lambda path: path.stem)
def test_a_rare_kind_of_problem(path):
    verdict = differential.judge(Problem.read(path))
    # There, two columns are the same but for one saturated row, and a warning will do.
    may_give_up = path.stem == "only_a_bound_decides_a_score"
    assert not verdict.failed or (may_give_up and verdict.kind == "gave up"), str(verdict)


@needs_long_double
@pytest.mark.parametrize("path", UNFACTORED_CASES, ids=lambda path: path.stem)
def test_large_coefficients_that_cancel_bring_no_false_claim_without_a_hessian(path):
    verdict = differential.judge_without_a_hessian(Problem.read(path))
    # That fit is one of many, and its terms are too large for its scores. A warning will do.
    may_give_up = path.stem == "an_outlier_in_y_does_not_excuse_an_exact_fits_error"
    is_right = verdict.kind in differential.RIGHT
    assert is_right or (may_give_up and verdict.kind == "gave up"), str(verdict)


@needs_long_double
def test_a_softmax_is_certified_without_a_hessian_in_any_order_of_its_rows(rng, tmp_path):
    """The order changes the gradient's rounding, part of which pulls on all the classes alike."""
    problem = Problem.read(UNFACTORED / "the_gradients_rounding_outweighs_l2.json")
    for _ in range(40):
        verdict = differential.judge_without_a_hessian(problem, cache=tmp_path / "optimum")
        assert verdict.kind == "converged", str(verdict)
        order = rng.permutation(len(problem.y))
        problem = replace(problem, X=problem.X[order], y=problem.y[order])


def test_bounds_that_hold_a_far_column_away_from_zero_do_not_overflow_the_start():
    far = np.array([0.0, 1, 0, 1, 1])
    y = np.array([4.0, 3, 1, 3, 0])
    bounds = np.array([0.25, -np.inf]), np.array([0.25, np.inf])
    result = gd.minimize(gd.Linear((far + 3e5)[:, None], y, loss="poisson"), bounds=bounds)
    intercept = np.log(y.sum() / np.exp(0.25 * far).sum()) - 0.25 * 3e5
    assert result.converged
    assert result.x == pytest.approx([0.25, intercept], abs=1e-3)
