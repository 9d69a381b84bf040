import itertools

import numpy as np
import pytest
from scipy import sparse
from scipy.special import softmax

import gdcore as gd
from gdcore._binding.core import PassKind, RowPasses
from gdcore._objectives.linear.variables import linear_hessian as hessian
from tests import reference

SMOOTH = [loss for loss in reference.LOSSES if gd.losses._resolve(loss)._smooth]
LAYOUTS = ["dense", "csr32", "csr64"]


def laid_out(X, layout):
    if layout == "dense":
        return X
    X = sparse.csr_array(X)
    if layout == "csr64":
        X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


def differences(gradient, x, step=1e-6):
    return np.array(
        [(gradient(x + e) - gradient(x - e)) / (2 * step) for e in step * np.eye(len(x))]
    )


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("layout", ["dense", "csr32"])
@pytest.mark.parametrize("loss", SMOOTH, ids=str)
def test_hessian_is_the_derivative_of_the_gradient(loss, layout, intercept, rng):
    X = rng.normal(size=(70, 5)) * (rng.random((70, 5)) < 0.6)
    y = reference.targets(loss, 70, rng)
    options = {
        "l2": 0.3,
        "intercept": intercept,
        "sample_weight": rng.integers(0, 4, 70),
        "offset": rng.normal(size=(70, 3) if loss == "softmax" else 70),
    }
    plain = reference.Linear(X, y, loss, **options)
    x = 0.3 * rng.normal(size=plain.size)
    found = hessian(gd.Linear(laid_out(X, layout), y, loss, **options), x)
    expected = differences(lambda x: plain.value_and_grad(x)[1], x)
    np.testing.assert_allclose(found, expected, atol=1e-7)
    assert (found == found.T).all()


def test_hessian_keeps_negative_curvature(rng):
    X, y = rng.normal(size=(50, 3)), rng.gamma(2.0, 1.0, 50)
    linear, x = gd.Linear(X, y, gd.losses.Tweedie(3)), np.array([0.1, 0.2, 0.3, 2.5])
    found = hessian(linear, x)
    np.testing.assert_allclose(
        found, differences(lambda x: linear.value_and_grad(x)[1], x), atol=1e-8
    )
    assert np.linalg.eigvalsh(found)[0] < 0


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("columns", "filled"), [(1, 1), (7, 0.5), (8, 1), (24, 0.9), (130, 0.03)])
def test_passes_agree_with_numpy(columns, filled, layout, dtype, isa, rng):
    X = (rng.normal(size=(1500, columns)) * (rng.random((1500, columns)) < filled)).astype(dtype)
    y = reference.targets("softmax", 1500, rng)
    linear = gd.Linear(laid_out(X, layout), y, "softmax")
    passes = RowPasses(linear._X, linear._targets.astype(np.float64), 1 / 1500, 2)

    x = rng.normal(size=3 * (columns + 1))
    sums = passes.answer(kind=PassKind.GRADIENT, x=x)
    value, expected = reference.Linear(X, y, "softmax").value_and_grad(x)
    assert sums[0] == pytest.approx(value, rel=1e-13)
    np.testing.assert_allclose(sums[-x.size :], expected, atol=1e-14)

    shift = np.zeros(columns + 1)
    shift[:-1:50] = 0.1
    A = np.c_[X, np.ones(1500)] - shift
    np.testing.assert_allclose(passes.moments(shift), np.mean([A, A**2], axis=1), atol=1e-14)
    p = softmax(X @ x[:-3].reshape(3, -1).T + x[-3:], axis=1)
    own = (p * (1 - p)).T / 1500
    diagonal = passes.answer(kind=PassKind.DIAGONAL, x=x, shift=shift).reshape(3, 2, -1)
    np.testing.assert_allclose(diagonal, np.stack([own @ A, own @ A**2], axis=1), atol=1e-14)

    covered = np.arange(0, columns, 2)
    B = A[:, [*covered, -1]]
    expected = np.triu([B.T * factors @ B for factors in own])
    request = {"kind": PassKind.HESSIAN, "x": x, "shift": shift, "columns": covered}
    np.testing.assert_allclose(passes.answer(**request), expected.ravel(), atol=1e-14)
    sampled = passes.answer(sampled=0.5, scale=1 / np.mean(A**2, axis=0), **request)
    assert 0 < np.abs(sampled - expected.ravel()).max() < 0.15 * expected.max()


@pytest.mark.parametrize("loss", ["logistic", "poisson", "squared"])
@pytest.mark.parametrize("columns", [1, 3, 4, 8, 11, 16, 23, 37])
def test_a_hessian_is_that_of_its_own_point_whatever_came_before(columns, loss, isa, rng):
    X, y = rng.normal(size=(9000, columns)), reference.targets(loss, 9000, rng)
    passes = RowPasses(X, gd.Linear(X, y, loss)._targets, 1 / 9000, 2)
    shift = np.append(rng.normal(size=columns), 0)
    A = np.c_[X, np.ones(9000)] - shift
    points = 0.2 * rng.normal(size=(3, columns + 1))
    points[0, :-1] = 0
    for x, other in itertools.product(points, points):
        z = X @ x[:-1] + x[-1]
        curvature = {"logistic": 0.25 / np.cosh(z / 2) ** 2, "poisson": np.exp(z), "squared": 1}
        passes.answer(kind=PassKind.GRADIENT, x=other)
        found = passes.answer(kind=PassKind.HESSIAN, x=x, shift=shift)
        expected = np.triu(A.T * curvature[loss] @ A) / 9000
        np.testing.assert_allclose(found, expected.ravel(), atol=1e-12)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_gradient_counts_each_column_once_at_any_width(dtype, isa, rng):
    for columns in range(1, 290):
        X, y = rng.integers(-3, 4, (64, columns)), rng.integers(-3, 4, 64)
        linear = gd.Linear(X.astype(dtype), y, intercept=False)
        np.testing.assert_array_equal(linear.value_and_grad(np.zeros(columns))[1], -y @ X / 64)


@pytest.mark.parametrize(
    "loss", ["hinge", "absolute", gd.losses.Quantile(0.8), gd.losses.Huber(0.7)], ids=str
)
def test_a_smoothed_loss_bounds_the_true_one(loss, isa, rng):
    """The true loss less the slack is a tangent, and so lies below that loss everywhere."""
    X, y = rng.normal(size=(200, 2)), reference.targets(loss, 200, rng)
    linear, plain = gd.Linear(X, y, loss), reference.Linear(X, y, loss)
    passes, x = RowPasses(X, linear._targets, 1 / 200, 1), rng.normal(size=3)

    def smoothed(x):
        return passes.answer(kind=PassKind.GRADIENT, x=x, smoothing=0.1)

    (_, true, slack), gradient = smoothed(x)[:3], smoothed(x)[-3:]
    assert true == pytest.approx(plain.value_and_grad(x)[0])
    np.testing.assert_allclose(gradient, differences(lambda x: smoothed(x)[0], x), atol=1e-8)
    assert slack > 0
    for step in rng.normal(size=(200, 3)) * 10 ** rng.uniform(-3, 1, (200, 1)):
        assert true - slack + gradient @ step <= plain.value_and_grad(x + step)[0]
