import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import gdcore as gd


def csr64(X):
    X = sparse.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


def as_function(problem):
    return gd.Objective(problem.value_and_grad, n_samples=problem.n_samples)


def with_row_gradients(values, layout=np.asarray):
    """At x = 0."""
    return gd.Linear(layout(np.ones((len(values), 1))), -np.array(values), intercept=False)


@pytest.mark.parametrize("wrap", [lambda problem: problem, as_function])
def test_row_gradients_one_to_four(wrap):
    stats = gd.gradient_stats(wrap(with_row_gradients([1, 2, 3, 4])), [0.0])
    assert (stats.variance, stats.gradient, stats.noise_scale) == (1.25, [2.5], 0.2)
    assert stats.batch_variance(2) == pytest.approx(0.41667, abs=1e-5)
    assert stats.batch_variance([1, 4]).tolist() == [1.25, 0]


def test_batch_variance_is_that_of_all_possible_batches(rng):
    problem = gd.Linear(
        rng.normal(size=(7, 3)), rng.random(7), "logistic", l2=0.3, sample_weight=rng.random(7)
    )
    x = rng.normal(size=4)
    stats = gd.gradient_stats(problem, x)
    for size in range(1, 8):
        batches = itertools.combinations(range(7), size)
        gradients = np.array([problem.value_and_grad(x, list(rows))[1] for rows in batches])
        assert stats.batch_variance(size) == pytest.approx(gradients.var(axis=0).sum(), rel=1e-12)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array, csr64])
@pytest.mark.parametrize("loss", ["squared", "hinge", "softmax"])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-12), (np.float32, 1e-5)])
@pytest.mark.parametrize("intercept", [True, False])
def test_the_kernel_against_stored_row_gradients(
    rng, isa, layout, loss, dtype, tolerance, intercept
):
    rows, classes = 45, 3 if loss == "softmax" else 1
    X = (rng.normal(size=(rows, 19)) * (rng.random((rows, 19)) < 0.3)).astype(dtype)
    X[3] = 0
    problem = gd.Linear(
        layout(X),
        rng.integers(max(classes, 2), size=rows),
        loss,
        l2=0.1,
        intercept=intercept,
        sample_weight=rng.integers(3, size=rows),
        offset=rng.normal(size=(rows, classes)),
    )
    x = rng.normal(size=classes * (19 + intercept))
    each = np.array([problem.value_and_grad(x, [row])[1] for row in range(rows)], float)
    stats = gd.gradient_stats(problem, x)
    assert stats.variance == pytest.approx(each.var(axis=0).sum(), rel=tolerance)
    assert_allclose(stats.gradient, each.mean(axis=0), atol=tolerance)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("wrap", [lambda problem: problem, as_function])
def test_a_huge_mean_does_not_cancel_the_variance(layout, wrap):
    problem = with_row_gradients(1e9 + np.array([1, 2, 3, 4]), layout)
    assert gd.gradient_stats(wrap(problem), [0.0]).variance == pytest.approx(1.25, rel=1e-6)


def test_many_blocks_give_the_same_bits_at_any_thread_count(rng):
    X, y = rng.normal(size=(30_000, 20)), rng.normal(size=30_000)
    problem, x = gd.Linear(X, y, intercept=False), np.zeros(20)
    (variance,) = {gd.gradient_stats(problem, x, threads=count).variance for count in (1, 2, 3, 8)}
    assert variance == pytest.approx((X * y[:, None]).var(axis=0).sum())


def test_rows_by_parameters_would_not_fit_in_memory():
    size = 500_000
    problem = gd.Linear(sparse.eye(size, format="csr"), np.ones(size), intercept=False)
    assert gd.gradient_stats(problem, np.zeros(size)).variance == pytest.approx(1 - 1 / size)


def test_no_signal_and_no_noise():
    assert gd.gradient_stats(with_row_gradients([-1, 1]), [0.0]).noise_scale == np.inf
    single = gd.gradient_stats(with_row_gradients([0]), [0.0])
    assert (single.noise_scale, single.batch_variance(1)) == (0, 0)


def test_refusals():
    problem = with_row_gradients([1, 2])
    with pytest.raises(ValueError, match="n_samples"):
        gd.gradient_stats(lambda x: (0.0, x), [0.0])
    with pytest.raises(ValueError, match="shape"):
        gd.gradient_stats(problem, [0.0, 0.0])
    with pytest.raises(ValueError, match="NaN"):
        gd.gradient_stats(problem, [np.nan])
    stats = gd.gradient_stats(problem, [0.0])
    for size in (0, 3, [1, 3]):
        with pytest.raises(ValueError, match="1 to 2"):
            stats.batch_variance(size)
    with pytest.raises(TypeError, match="integer"):
        stats.batch_variance(1.5)
