"""What a solver may expect of `Linear`, wherever the rows are."""

import operator

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gdcore as gd
from gdcore._objectives.linear import DistributedLinear
from tests.dask.spread import ROWS, UNEVEN, sorted_rows, twins


def weighted_mean_of_y(block):
    targets = block.linear._targets
    return block.share * np.average(targets.y, weights=targets.weights)


def count_calls(block):
    block.cache["calls"] = block.cache.get("calls", 0) + 1
    return block.cache["calls"]


def test_a_linear_of_dask_collections_is_a_linear(rng):
    far, near = twins(*sorted_rows("squared", rng))
    assert isinstance(far, DistributedLinear)
    assert not isinstance(near, DistributedLinear)
    assert isinstance(far, gd.Linear)


def test_blocks_are_merged_in_order_and_by_their_shares(rng):
    (X, y), weights = sorted_rows("squared", rng), rng.random(ROWS)
    far, near = twins(X, y, sparse=True, sample_weight=weights)
    sizes = far._reduce_blocks(lambda block: [block.linear.n_samples], operator.add, 1)
    assert sizes == [size for size in UNEVEN if size]
    assert far._data_shape == (ROWS, np.count_nonzero(X), 5, True)
    assert near._data_shape == (ROWS, X.size, 5, False)
    for objective in far, near:
        mean = objective._reduce_blocks(weighted_mean_of_y, operator.add, 1)
        assert_allclose(mean, np.average(y, weights=weights))


@pytest.mark.parametrize("place", [0, 1], ids=["dask", "local"])
def test_a_cache_belongs_to_one_fit_and_outlives_a_validation_pass(place, rng):
    objective = twins(*sorted_rows("squared", rng))[place]
    fit = objective._prepared(None)
    assert fit._reduce_blocks(count_calls, max, 1) == 1
    objective.value_and_grad(np.zeros(6))
    assert fit._reduce_blocks(count_calls, min, 1) == 2
    assert objective._prepared(None)._reduce_blocks(count_calls, max, 1) == 1
