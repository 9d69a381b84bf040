"""Random awkward problems against the oracle. `differential.py` runs any range of seeds."""

import numpy as np
import pytest

import gdcore as gd
from tests.solvers.linear import differential
from tests.solvers.linear.long_double import needs_long_double

CASES, GROUP = 300, 100
MOST_UNCERTIFIED = 2  # in a group


@needs_long_double
@pytest.mark.parametrize("first", range(0, CASES, GROUP))
def test_no_claim_is_false_and_no_well_posed_problem_is_given_up(first):
    verdicts = list(differential.judge_all(range(first, first + GROUP)))
    assert not [str(verdict) for verdict in verdicts if verdict.failed]
    assert sum(verdict.kind == differential.UNCERTIFIED for verdict in verdicts) <= MOST_UNCERTIFIED


@needs_long_double
@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(556, id="l2 alone holds a huge column"),
        pytest.param(2416, id="an outlier in a one-hot column separates its row"),
        pytest.param(969, id="a kink's width falls below the scores' rounding"),
        pytest.param(1256, id="float32 moves only an outlier's score, under l1"),
        pytest.param(1258, id="an exact fit of far columns"),
        pytest.param(1571, id="softmax with l1, saturated rows and far columns"),
        pytest.param(3852, id="an absent class sinks below all rounding"),
        pytest.param(83, id="the line search ends on a step that changes nothing"),
        pytest.param(5005, id="an outlier beside one-hot columns only seems to separate"),
        pytest.param(4514, id="a huge entry merges float32 columns"),
        pytest.param(1798, id="huge counts beside far columns"),
        pytest.param(2137, id="softmax with a constant column under sign bounds"),
        pytest.param(3014, id="an outlier in a far column only seems to separate"),
        pytest.param(4648, id="the loss overflows wherever the bounds allow"),
        pytest.param(3209, id="float32 counts that wide rows separate"),
        pytest.param(4211, id="a rare column separates rows of tiny weight"),
        pytest.param(7301, id="an exact quantile fit beside outliers"),
        pytest.param(7848, id="an outlier's row is saturated at once"),
        pytest.param(8523, id="l2 alone curves a rare column under Huber's loss"),
        pytest.param(9316, id="outliers in y do not loosen an exact float32 fit"),
        pytest.param(7227, id="softmax with far columns ends on steps that are only rounding"),
    ],
)
def test_a_rare_kind_of_problem(seed):
    (verdict,) = differential.judge_all([seed])
    assert not verdict.failed, str(verdict)


@needs_long_double
def test_a_score_that_only_a_bound_decides_is_right_or_warned_of():
    """Two columns are the same but for one saturated row."""
    (verdict,) = differential.judge_all([6224])
    assert verdict.kind in ("converged", "gave up"), str(verdict)


def test_bounds_that_hold_a_far_column_away_from_zero_do_not_overflow_the_start():
    far = np.array([0.0, 1, 0, 1, 1])
    y = np.array([4.0, 3, 1, 3, 0])
    bounds = np.array([0.25, -np.inf]), np.array([0.25, np.inf])
    result = gd.minimize(gd.Linear((far + 3e5)[:, None], y, loss="poisson"), bounds=bounds)
    intercept = np.log(y.sum() / np.exp(0.25 * far).sum()) - 0.25 * 3e5
    assert result.converged
    assert result.x == pytest.approx([0.25, intercept], abs=1e-3)
