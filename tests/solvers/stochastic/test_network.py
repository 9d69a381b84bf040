import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_breast_cancer, load_digits

import gdcore as gd
from gdcore._solvers.stochastic.first_order import FirstOrder
from tests import reference


def wavy(rng, rows=600):
    X = rng.uniform(-2, 2, (rows, 3))
    return X, np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2]


def fit(X, y, loss="squared", epochs=10, **options):
    return gd.minimize(gd.Network(X, y, loss, hidden=(20, 9), **options), epochs=epochs)


@pytest.mark.parametrize("density", [1.0, 0.02])
@pytest.mark.parametrize("hidden", [(), (6, 5)])
@pytest.mark.parametrize("loss", reference.LOSSES, ids=repr)
def test_standardizing_is_a_change_of_variables(rng, loss, hidden, density):
    X = sparse.random(90, 70, density, "csr", random_state=rng).multiply(rng.uniform(1, 50, 70))
    network = gd.Network(
        X,
        reference.targets(loss, 90, rng),
        loss,
        hidden=hidden,
        l2=0.1,
        sample_weight=rng.random(90),
        offset=rng.normal(size=(90, 3) if loss == "softmax" else 90),
    )
    inner = network._standardized()
    point, direction = rng.normal(scale=0.1, size=(2, network._size))
    value, gradient = inner._evaluate(point)
    x = inner.fold(point)
    expected, slopes = network.value_and_grad(x)
    assert value * inner.loss_unit == pytest.approx(expected)
    assert gradient @ direction * inner.loss_unit == pytest.approx(
        slopes @ (inner.fold(point + direction) - x)
    )
    assert_allclose(inner.fold(inner.unfold(x)), x)


@pytest.mark.parametrize("loss", ["squared", "absolute", gd.losses.Quantile(0.3)], ids=repr)
def test_units_do_not_matter(rng, loss):
    X, y = wavy(rng)
    raw = X * [1e-6, 1, 1e8] + [0, 1e5, -3e8]
    plain, scaled = fit(X, y, loss), fit(raw, 1e7 * y + 1e9, loss)
    assert_allclose((scaled.model.predict(raw) - 1e9) / 1e7, plain.model.predict(X), atol=1e-5)
    assert_allclose(scaled.history["loss"] / scaled.loss, plain.history["loss"] / plain.loss, 1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("activation", ["relu", "tanh", "logistic"])
def test_defaults_learn_a_curve(rng, activation, dtype):
    X, y = wavy(rng, 6000)
    X = (X * 100 + 2000).astype(dtype)
    model = gd.minimize(gd.Network(X[:5000], y[:5000], activation=activation)).model
    unexplained = np.mean((model.predict(X[5000:]) - y[5000:]) ** 2) / y.var()
    assert unexplained < {"relu": 0.01, "tanh": 0.05, "logistic": 0.25}[activation]


@pytest.mark.parametrize(
    ("load", "loss"), [(load_digits, "softmax"), (load_breast_cancer, "logistic")]
)
def test_defaults_classify_raw_tables(load, loss):
    X, y = load(return_X_y=True)
    model = gd.minimize(gd.Network(X[::2], y[::2], loss)).model
    assert np.mean(model.predict(X[1::2]) == y[1::2]) > 0.94


@pytest.mark.parametrize(("loss", "rows"), [("logistic", 2500), ("squared", 200)])
def test_defaults_do_not_fit_noise(rng, loss, rows):
    X = rng.normal(size=(rows + 10_000, 15)).astype(np.float32)
    y = 0.4 * X[:, :5].sum(axis=1) + rng.logistic(size=len(X))
    y = y > 3.3 if loss == "logistic" else y
    losses = []
    for kind, options in ((gd.Linear, {}), (gd.Network, {"hidden": (32, 32)})):
        x = gd.minimize(kind(X[:rows], y[:rows], loss, **options), threads=1).x
        losses.append(kind(X[rows:], y[rows:], loss, **options).value_and_grad(x)[0])
    assert losses[1] < 1.05 * losses[0]


def test_a_run_that_ends_among_its_pilots_has_their_weights(rng, monkeypatch):
    table = wavy(rng)
    network, advance, calls = gd.Network(*table, hidden=8), FirstOrder.advance, []

    def interrupt_third_pilot(runner, epochs, clock):
        calls.append(epochs)
        if len(calls) == 3:
            advance(runner, 7, clock)
            raise KeyboardInterrupt
        return advance(runner, epochs, clock)

    monkeypatch.setattr(FirstOrder, "advance", interrupt_third_pilot)
    with pytest.raises(KeyboardInterrupt) as interrupt:
        gd.minimize(network)
    part = interrupt.value.result
    assert part.epochs == 0
    assert part.loss < 1.05 * gd.minimize(gd.Linear(*table)).loss
    assert_array_equal(gd.resume(part, network).x, gd.minimize(network).x)


def test_defaults_fit_large_counts_with_exposure(rng):
    X, y = wavy(rng, 2000)
    exposure = rng.uniform(1, 1e3, 2000)
    mean, offset = 1e4 * np.exp(y / 4) * exposure, np.log(exposure)
    model = gd.minimize(gd.Network(X, rng.poisson(mean), "poisson", offset=offset)).model
    assert np.median(np.abs(model.predict(X, offset) / mean - 1)) < 0.05


def test_l2_is_the_penalty_in_the_users_units(rng):
    X = rng.normal(size=(500, 3)) * [0.3, 1, 4] + 5
    y = 20 * X @ [3, 1, 0.2] + rng.normal(size=500)
    result = gd.minimize(gd.Network(X, y, hidden=(), l2=0.5))
    assert result.loss == pytest.approx(gd.minimize(gd.Linear(X, y, l2=0.5)).loss, rel=0.01)
    assert result.history["loss"][-1] == pytest.approx(result.loss, rel=0.01)


@pytest.mark.parametrize("density", [0.3, 0.02])
def test_sparse_equals_dense(rng, density):
    X, y = sparse.random(300, 80, density, "csr", random_state=rng), rng.normal(size=300)
    assert_allclose(fit(X, y, l2=0.01).x, fit(X.toarray(), y, l2=0.01).x, atol=1e-7)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_constants_and_weightless_rows_do_no_harm(rng, dtype):
    X = wavy(rng, 50)[0]
    y = np.sin(2 * X[:, 0]) + X[:, 2]
    X[:, 1], X[0], y[0] = 0.1, 1e37, 1e37
    weights = np.arange(50) > 0
    result = fit(X.astype(dtype), y, epochs=None, sample_weight=weights)
    assert result.loss < 0.2 * y[1:].var()
    assert not result.model.coefs[0][:, 1].any()
    model = fit(X[1:].astype(dtype), np.full(49, 7e5), epochs=None).model
    assert_allclose(model.predict(X[1:]), 7e5, rtol=1e-2)
    assert fit(X[1:2].astype(dtype), [3.0], epochs=None).loss < 1e-6


def test_threads_do_not_change_the_bits(rng):
    X = rng.normal(size=(400, 200)).astype(np.float32)
    network = gd.Network(X, X[:, 0] ** 2, hidden=(120, 70), dropout=0.1, l2=1e-3)
    first, *others = (gd.minimize(network, epochs=2, threads=k).x for k in (1, 2, 3))
    for other in others:
        assert_array_equal(other, first)


@pytest.mark.parametrize(
    "stop", [{"callback": lambda result: result.epochs == 7}, {"max_seconds": 0.005}]
)
def test_resuming_finishes_the_cycle_with_the_same_bits(rng, tmp_path, stop):
    network = gd.Network(*wavy(rng), dropout=0.1, l2=1e-3)
    whole = gd.minimize(network, threads=1)
    part = gd.minimize(network, checkpoint=tmp_path / "fit.npz", threads=1, **stop)
    assert part.steps < whole.steps
    resumed = gd.resume(gd.load(tmp_path / "fit.npz"), network, threads=1)
    assert_array_equal(resumed.x, whole.x)
    assert_array_equal(resumed.history["loss"], whole.history["loss"])
    assert (resumed.epochs, resumed.steps) == (whole.epochs, whole.steps)


def test_the_rate_rises_and_falls_over_the_epochs_of_each_call(rng):
    network = gd.Network(*wavy(rng))
    first = gd.minimize(network, epochs=60)
    second = gd.resume(first, network, epochs=80)
    assert second.loss < first.loss
    for rates in np.split(second.history["lr"], [60]):
        assert rates[-1] < 1e-3 * rates.max()
        assert rates[0] < rates.max() / 2


def test_a_fit_goes_on_under_another_rule_and_back(rng):
    X, y = wavy(rng)
    network = gd.Network(10 * X + 3, 50 * y - 7)
    first = gd.minimize(network, epochs=20)
    paused = gd.resume(first, network, optimizer=gd.SGD(0), epochs=1)
    assert_array_equal(paused.x, first.x)
    assert_allclose(gd.resume(paused, network, optimizer="auto", epochs=0).x, first.x)
    assert_allclose(gd.minimize(network, first.x, epochs=0).x, first.x)


def test_patience_keeps_the_best_epoch(rng):
    X, y = rng.normal(size=(200, 20)), 100 * rng.normal(size=200)
    held_out = gd.Network(X[100:], y[100:])
    result = gd.minimize(gd.Network(X[:100], y[:100]), validation=held_out, patience=5)
    losses = result.history["validation_loss"]
    assert result.epochs == losses.argmin() + 6
    assert held_out.value_and_grad(result.x)[0] == pytest.approx(losses.min())


def test_tol_stops_a_run_or_warns(rng):
    network = gd.Network(*wavy(rng))
    assert gd.minimize(network, tol=0.05).converged
    with pytest.warns(gd.ConvergenceWarning):
        assert not gd.minimize(network, tol=1e-12, epochs=3).converged


def test_bounds_are_refused(rng):
    with pytest.raises(ValueError, match="no bounds for a Network"):
        gd.minimize(gd.Network(*wavy(rng)), bounds=(-1, 1))
