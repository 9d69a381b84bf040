"""A path on Dask's blocks is the one-machine path."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gdcore as gd
from tests.dask.spread import ROWS, sorted_rows, twins


@pytest.mark.parametrize(
    ("loss", "columns", "l1_ratio"),
    [("squared", 600, 1), ("squared", 4, 0), ("logistic", 4, 0.5), ("softmax", 4, 0)],
)
def test_the_path_and_its_folds_are_the_same(loss, columns, l1_ratio, rng):
    X, y = sorted_rows(loss, rng, columns)
    weights = rng.random(ROWS) * (np.arange(ROWS) != 70)
    found, expected = (
        gd.path(each, l1_ratio=l1_ratio, strengths=3, min_ratio=0.1, cv=2)
        for each in twins(X, y, loss, sample_weight=weights)
    )
    assert_allclose(found.strengths, expected.strengths, 1e-6)
    assert_allclose(found.coefs, expected.coefs, atol=1e-5)
    assert_allclose(found.validation_losses, expected.validation_losses, 1e-5)


def test_a_fold_may_leave_out_whole_blocks(rng):
    cv = [(np.arange(ROWS // 2), np.arange(ROWS - 5, ROWS))]
    found, expected = (
        gd.path(each, strengths=[0.1, 0.01], cv=cv).validation_losses
        for each in twins(*sorted_rows("squared", rng), "squared")
    )
    assert_allclose(found, expected, 1e-8)
