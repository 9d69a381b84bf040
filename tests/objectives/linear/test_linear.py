import dataclasses
import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import gdcore as gd
from tests import reference
from tests.reference import LOSSES, RULES, unless_refused

TOLERANCE = {np.float32: 2e-5, np.float64: 1e-13}


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("loss", LOSSES, ids=str)
def test_value_and_gradient_match_numpy(loss, dtype, isa, rng):
    X = rng.normal(size=(75, 21)).astype(dtype)
    y = reference.targets(loss, 75, rng)
    options = {
        "l2": 0.3,
        "l1": 0.1,
        "sample_weight": rng.random(75),
        "offset": rng.normal(size=(75, 3) if loss == "softmax" else 75) / 4,
    }
    expected = reference.Linear(X, y, loss, **options)
    x = (rng.normal(size=expected.size) / 4).astype(dtype)
    for matrix in (X, scipy.sparse.csr_array(X)):
        problem = gd.Linear(matrix, y, loss, **options)
        for rows in (None, [3], rng.integers(0, 75, 40)):
            value, gradient = problem.value_and_grad(x, rows)
            wanted = expected.value_and_grad(x, slice(None) if rows is None else rows)
            assert gradient.dtype == dtype
            assert_allclose(value, wanted[0], rtol=TOLERANCE[dtype])
            assert_allclose(gradient, wanted[1], rtol=TOLERANCE[dtype], atol=TOLERANCE[dtype])


@pytest.mark.parametrize("dtype", TOLERANCE)
def test_every_width_and_number_of_classes(dtype, isa, rng):
    for width in range(1, 131):
        classes = width % 13 + 1
        loss = "softmax" if classes > 1 else "logistic"
        X = rng.normal(size=(30 + width % 9, width)).astype(dtype)
        y = reference.targets(loss, len(X), rng, classes)
        expected = reference.Linear(X, y, loss, intercept=width % 2 == 0)
        x = (rng.normal(size=expected.size) / 4).astype(dtype)
        found = gd.Linear(X, y, loss, intercept=width % 2 == 0).value_and_grad(x)
        for got, wanted in zip(found, expected.value_and_grad(x), strict=True):
            assert_allclose(got, wanted, rtol=TOLERANCE[dtype], atol=TOLERANCE[dtype])


@pytest.mark.parametrize("dtype", TOLERANCE)
def test_losses_keep_their_digits_at_extreme_scores(dtype, isa):
    rtol, limit = 8 * np.finfo(dtype).eps, 0.95 * np.log(np.finfo(dtype).max)
    one = np.ones((1, 1), dtype)
    for z in np.linspace(-limit, limit, 101).astype(dtype):
        value, slope = gd.Linear(one, [1], "logistic", intercept=False).value_and_grad([z])
        assert_allclose(value, np.logaddexp(0, -float(z)), rtol=rtol)
        assert_allclose(slope, -1 / (1 + np.exp(float(z))), rtol=rtol)
        value, _ = gd.Linear(one, [0], "poisson", intercept=False).value_and_grad([z])
        assert_allclose(value, np.exp(float(z)), rtol=rtol)
    assert gd.Linear(one, [0], "logistic").value_and_grad([1e30, 0])[0] == pytest.approx(1e30)
    assert gd.Linear(one, [0], "poisson").value_and_grad([1e4, 0])[0] == np.inf
    softmax = gd.Linear(one, [2], "softmax", intercept=False)
    assert softmax.value_and_grad([-1000, -1001, -1002])[0] == pytest.approx(2.4076059, rel=1e-6)
    assert np.isnan(softmax.value_and_grad([0, np.nan, 0])[0])


@pytest.mark.parametrize("batching", [{}, {"batch_size": 1}, {"batch_size": 40}, {"n_batches": 7}])
@pytest.mark.parametrize("name", RULES)
@unless_refused
def test_epochs_match_numpy(name, batching, isa, rng):
    X, y = rng.normal(size=(90, 5)), reference.targets("softmax", 90, rng)
    options = {"l2": 0.1, "l1": 0.01, "sample_weight": rng.random(90)}
    x, losses = reference.fit(
        reference.Linear(X, y, "softmax", **options), RULES[name], 3, **batching
    )
    problem = gd.Linear(X, y, "softmax", **options)
    result = gd.minimize(problem, optimizer=RULES[name], epochs=3, **batching)
    assert_allclose(result.x, x, rtol=0, atol=1e-12)
    assert_allclose(result.history["loss"], losses, rtol=1e-12)
    assert result.loss == problem.value_and_grad(result.x)[0]


@pytest.mark.parametrize(
    "options",
    [{"average": True}, {"reduction": "sum"}, {"bounds": (-0.05, 0.1)}, {"drop_last": True}],
    ids=str,
)
@pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("name", ["sgd", "momentum", "adam"])
def test_options_match_numpy(name, layout, options, rng):
    X = rng.normal(size=(50, 40)) * (rng.random((50, 40)) < 0.05)
    y = reference.targets("logistic", 50, rng)
    expected = reference.Linear(X, y, "logistic", l2=0.1)
    x, losses = reference.fit(expected, RULES[name], 3, batch_size=4, **options)
    problem = gd.Linear(layout(X), y, "logistic", l2=0.1)
    result = gd.minimize(problem, optimizer=RULES[name], epochs=3, batch_size=4, **options)
    assert_allclose(result.x, x, rtol=0, atol=1e-13)
    assert_allclose(result.history["loss"], losses, rtol=1e-12)


@pytest.mark.parametrize("average", [False, True])
@pytest.mark.parametrize(
    "penalty", [{}, {"l2": 0.2}, {"l1": 0.01}, {"l2": 0.2, "l1": 0.01}], ids=str
)
@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("name", RULES)
@unless_refused
def test_sparse_steps_match_numpy(name, lazy, penalty, average, rng):
    X = rng.normal(size=(60, 50)) * (rng.random((60, 50)) < 0.06)
    y, rule = reference.targets("softmax", 60, rng), dataclasses.replace(RULES[name], lazy=lazy)
    options = {"epochs": 3, "batch_size": 3, "average": average}
    x, losses = reference.fit(reference.Linear(X, y, "softmax", **penalty), rule, **options)
    problem = gd.Linear(scipy.sparse.csr_array(X), y, "softmax", **penalty)
    result = gd.minimize(problem, optimizer=rule, **options)
    assert_allclose(result.x, x, rtol=0, atol=1e-12)
    assert_allclose(result.history["loss"], losses, rtol=1e-12)
    assert_array_equal(result.x == 0, x == 0)


@pytest.mark.parametrize("decay", [0.5, 1.0, 1.5])
@pytest.mark.parametrize("l1", [0, 1e-3])
def test_sparse_sgd_survives_a_decay_that_zeroes_or_flips_the_weights(decay, l1, rng):
    X = rng.normal(size=(400, 900)) * (rng.random((400, 900)) < 0.003)
    y, rule = reference.targets("logistic", 400, rng), gd.SGD(0.5)
    for batch_size in (1, 70):
        options = {"epochs": 1, "batch_size": batch_size}
        x, _ = reference.fit(reference.Linear(X, y, "logistic", 2 * decay, l1), rule, **options)
        problem = gd.Linear(scipy.sparse.csr_array(X), y, "logistic", l2=2 * decay, l1=l1)
        assert_allclose(gd.minimize(problem, optimizer=rule, **options).x, x, rtol=0, atol=1e-13)


def test_a_column_used_once_keeps_moving_wherever_the_weights_can_be_read():
    X = np.zeros((20, 12))
    X[0, 0], X[1:, 1] = 1, np.linspace(-1, 1, 19)
    rule, paths = gd.Momentum(gd.schedules.InverseTime(0.1, decay=0.1)), []
    for matrix in (X, scipy.sparse.csr_array(X)):
        path = []
        gd.minimize(
            gd.Linear(matrix, np.ones(20), l2=0.1),
            optimizer=rule,
            batch_size=1,
            shuffle=False,
            epochs=4,
            callback=lambda result, path=path: path.append([*result.model.coef, result.loss]),
        )
        paths.append(path)
    assert_allclose(*paths, rtol=1e-11)


@pytest.mark.parametrize("name", RULES)
@unless_refused
def test_every_rule_solves_the_same_l1_problem(name):
    rule = dataclasses.replace(RULES[name], weight_decay=0, lr=0.3 if "adagrad" in name else 0.01)
    if getattr(rule, "momentum", 0):
        rule = dataclasses.replace(rule, momentum=0.9)
    steady = {"lr_decay": 0, "lambd": 0, "t0": 1e6}  # no other decay, and no average from the start
    rule = dataclasses.replace(rule, **{k: v for k, v in steady.items() if hasattr(rule, k)})
    problem = gd.Linear([[1.0, 0.1]], [1.0], l1=0.5, intercept=False)
    x = gd.minimize(problem, optimizer=rule, epochs=20_000).x
    assert x[0] == pytest.approx(0.5, abs=1e-6)
    assert x[1] == 0


def test_weights_mean_repeated_rows_and_a_zero_weight_hides_a_wild_row():
    X, y = np.array([[1.0], [2.0], [-1.0], [1e300]]), np.array([1.0, 3.0, 0.0, 1e300])
    weights = [1000, 1, 1, 0]
    rule = gd.Nesterov(0.3, momentum=0.95)
    for loss in ("squared", "poisson"):
        weighted = gd.Linear(X, y, loss, sample_weight=weights)
        repeated = gd.Linear(X.repeat(weights, axis=0), y.repeat(weights), loss)
        fits = [gd.minimize(each, optimizer=rule, epochs=3000) for each in (weighted, repeated)]
        assert_allclose(fits[0].x, fits[1].x, rtol=1e-9)
        assert np.isfinite(gd.minimize(weighted, optimizer=gd.Adam(), batch_size=1, epochs=5).loss)


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("sparse", [False, True])
def test_a_fit_does_not_copy_x(sparse, dtype, rng):
    X = rng.random((4000, 500), dtype)
    matrix, y = scipy.sparse.csr_matrix(X) if sparse else X, rng.random(4000)
    tracemalloc.start()
    gd.minimize(gd.Linear(matrix, y), optimizer=gd.Adam(), batch_size=32, epochs=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 20


@pytest.mark.parametrize(
    ("x", "rows", "message"),
    [([0], None, "x has shape"), ([0, 0], [2], "rows must lie"), ([0, 0], [0.5], "integer")],
)
def test_value_and_grad_refuses(x, rows, message):
    with pytest.raises(ValueError, match=message):
        gd.Linear([[1.0], [2.0]], [1, 2]).value_and_grad(x, rows)


@pytest.mark.parametrize("index", [np.int32, np.int64])
@pytest.mark.parametrize("loss", ["logistic", "softmax"])
def test_sparse_rows_of_every_length(loss, index, isa, rng):
    """Tiles of short rows have kernels of their own, up to 32 entries a row on average."""
    lengths = np.r_[[32] * 32, [33] * 32, [0] * 32, 1024, [0] * 31, 0:70, [1] * 31, 17]
    kept = rng.permuted(np.arange(1024) < lengths[:, None], axis=1)
    dense = rng.normal(size=kept.shape) * kept
    X = scipy.sparse.csr_array(dense)
    X.indices, X.indptr = X.indices.astype(index), X.indptr.astype(index)
    y = reference.targets(loss, len(dense), rng)
    plain, sparse = gd.Linear(dense, y, loss), gd.Linear(X, y, loss)
    x = rng.normal(size=gd.minimize(plain, optimizer=gd.SGD(0.1), epochs=0).x.size)
    for found, wanted in zip(sparse.value_and_grad(x), plain.value_and_grad(x), strict=True):
        assert_allclose(found, wanted, rtol=1e-12, atol=1e-14)
