"""With two parameters, (low, high) and SciPy's pair for each parameter look alike."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gdcore as gd


def bowl(x):
    return np.sum((x - 10) ** 2), 2 * (x - 10)


@pytest.mark.parametrize("form", [list, tuple, np.array, lambda pairs: tuple(map(list, pairs))])
def test_pairs_that_would_freeze_everything_are_refused(form):
    with pytest.raises(ValueError, match="every parameter would be frozen"):
        gd.minimize(bowl, [0.0, 0.0], bounds=form([(-2, 2), (-2, 2)]))


@pytest.mark.parametrize("form", [list, tuple, np.array])
def test_other_pairs_are_read_as_low_and_high_with_one_warning(form):
    with pytest.warns(UserWarning, match="ambiguous") as caught:
        result = gd.minimize(bowl, [0.0, 0.0], bounds=form([(-2, 2), (-1, 3)]))
    assert [each.filename for each in caught] == [__file__]
    assert_allclose(gd.resume(result, bowl).x, [-1, 3])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "bounds",
    [
        ([-2, 2], [-1, 3]),
        (np.array([-2, 2]), np.array([-2, 2])),
        [(0, -1), (1, 2)],  # not ordered as pairs
        [(0, 1), (1, 2)],  # the same either way
    ],
)
def test_bounds_with_one_meaning_pass_in_silence(bounds):
    assert_allclose(gd.minimize(bowl, [0.0, 0.0], bounds=bounds).x, bounds[1])
