"""With two parameters, (low, high) and SciPy's pair for each parameter look alike."""

import re
from functools import partial

import numpy as np
import pytest
import scipy
from numpy.testing import assert_allclose
from scipy.optimize import Bounds

import gdcore as gd


def bowl(x):
    return np.sum((x - 10) ** 2), 2 * (x - 10)


@pytest.mark.parametrize("form", [list, tuple, np.array, lambda pairs: tuple(map(list, pairs))])
def test_pairs_that_would_freeze_everything_are_refused(form):
    with pytest.raises(ValueError, match="every parameter would be frozen"):
        gd.minimize(bowl, [0.0, 0.0], bounds=form([(-2, 2), (-2, 2)]))


@pytest.mark.parametrize("form", [list, tuple, np.array, lambda pairs: tuple(map(list, pairs))])
def test_two_readings_are_refused_with_the_spelling_of_each(form):
    bounds = form([(-2, 2), (-1, 3)])
    earlier = gd.minimize(bowl, [0.0, 0.0])
    for run in (partial(gd.minimize, bowl, [0.0, 0.0]), partial(gd.resume, earlier, bowl)):
        with pytest.raises(ValueError, match="ambiguous") as raised:
            run(bounds=bounds)
        spellings = re.search(r"pass (.*)\. For .* pass (.*)", str(raised.value)).groups()
        sides, pairs = (eval(each, {"np": np, "scipy": scipy}) for each in spellings)
        assert_allclose(run(bounds=sides).x, [-1, 3])
        assert_allclose(run(bounds=pairs).x, [2, 3])


@pytest.mark.parametrize(
    "bounds", [([-5, 5], [0, 10]), [[0, None], [2, None]], np.array([[-1, 0], [1, 2]])]
)
def test_coef_bounds_with_two_readings_are_refused(bounds):
    with pytest.raises(ValueError, match=r"coef_bounds is ambiguous.*np.array.*a dict"):
        gd.Linear(np.eye(2), [0, 1], coef_bounds=bounds)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "bounds",
    [
        ([0, 0], [1, 1]),  # as pairs, it would leave nothing to minimize
        (np.array([-2, 2]), np.array([-2, 2])),
        [(0, -1), (1, 2)],  # not ordered as pairs
        [(0, 1), (1, 2)],  # the same either way
    ],
)
def test_bounds_with_one_meaning_pass_in_silence(bounds):
    assert_allclose(gd.minimize(bowl, [0.0, 0.0], bounds=bounds).x, bounds[1])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("bounds", "expected"),
    [
        (Bounds([-2, -1], [2, 30]), [2, 10]),
        (Bounds(11, np.inf), [[11, 11], [11, 11]]),
        (Bounds(0, 1), 1),
        ([(0, 1)], [1]),
        ([(0, 1), (None, None), (11, None)], [1, 10, 11]),
        (np.array([(0, 1), (0, 2), (0, 3), (0, 4)]), [[1, 2], [3, 4]]),
        ([(11, None), (None, 3)], [11, 3]),  # (low, high) never has None inside
        ([(0, 5), (1, 2)], [5, 2]),  # and would have low above high
    ],
)
def test_the_forms_of_scipy(bounds, expected):
    start = np.zeros(np.shape(expected))
    assert_allclose(gd.minimize(bowl, start, bounds=bounds).x, expected)
    assert_allclose(gd.resume(gd.minimize(bowl, start), bowl, bounds=bounds).x, expected)


@pytest.mark.parametrize("bounds", [Bounds([0, 0], [1, 1]), [(0, 1)] * 4, [(1, 0)] * 3])
def test_the_forms_of_scipy_are_checked(bounds):
    with pytest.raises((TypeError, ValueError), match="bounds"):
        gd.minimize(bowl, np.zeros(3), bounds=bounds)
