import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import gdcore as gd
from tests import network_reference, reference

TOLERANCE = {np.float32: 2e-5, np.float64: 1e-12}


def pair(rng, loss="softmax", rows=45, width=11, density=1.0, dtype=np.float64, **options):
    """The same objective in gdcore and in NumPy, and a point."""
    X = (rng.normal(size=(rows, width)) * (rng.random((rows, width)) < density)).astype(dtype)
    y = reference.targets(loss, rows, rng).astype(dtype)
    options = {"hidden": (13, 7)} | options
    plain = network_reference.Network(X, y, loss, **options)
    ours = gd.Network(X if density == 1 else sparse.csr_array(X), y, loss, **options)
    return ours, plain, rng.normal(scale=0.3, size=plain.size).astype(dtype)


def assert_same(ours, plain, x, rows=None):
    value, gradient = ours.value_and_grad(x, rows)
    expected = plain.value_and_grad(x, slice(None) if rows is None else rows)
    tolerance = TOLERANCE[x.dtype.type]
    assert gradient.dtype == x.dtype
    assert value == pytest.approx(expected[0], rel=tolerance)
    assert_allclose(gradient, expected[1], rtol=0, atol=tolerance * np.abs(expected[1]).max())


def batches(rows, epochs, **batching):
    return [b for epoch in range(epochs) for b in gd.minibatches(rows, epoch=epoch, **batching)]


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("activation", network_reference.ACTIVATIONS)
@pytest.mark.parametrize("loss", reference.LOSSES, ids=repr)
def test_value_and_gradient(rng, isa, loss, activation, dtype):
    extras = {
        "sample_weight": rng.random(45),
        "offset": rng.normal(size=(45, 3) if loss == "softmax" else 45),
    }
    ours, plain, x = pair(rng, loss, dtype=dtype, activation=activation, l2=0.1, **extras)
    assert_same(ours, plain, x)
    assert_same(ours, plain, x, rng.integers(0, 45, 300))


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("density", [1.0, 0.3, 0.02])
def test_every_remainder_of_the_blocks(rng, isa, density, dtype):
    for size in [*range(1, 36), 97, 130, 700]:
        hidden = [(), (size % 101 + 1,), (5, size % 101, 3), (9, 2, size % 101, 4)][size % 4]
        ours, plain, x = pair(
            rng, "squared", size + 2, 140 - size % 101, density, dtype, hidden=hidden
        )
        assert_same(ours, plain, x)


@pytest.mark.parametrize("activation", network_reference.ACTIVATIONS)
def test_gradient_matches_finite_differences(rng, activation):
    ours, _, x = pair(rng, activation=activation, l2=0.1)
    steps = 1e-6 * np.eye(len(x))
    slopes = [(ours.value_and_grad(x + h)[0] - ours.value_and_grad(x - h)[0]) / 2e-6 for h in steps]
    assert_allclose(ours.value_and_grad(x)[1], slopes, atol=1e-8)


@pytest.mark.parametrize("density", [1.0, 0.02])
@pytest.mark.parametrize("batch_size", [1, 37, 290, None])
@pytest.mark.parametrize("rule", reference.RULES.values(), ids=reference.RULES)
def test_steps_of_every_rule(rng, rule, batch_size, density):
    rows = 40 if batch_size == 1 else 300
    ours, plain, x = pair(rng, rows=rows, width=70, density=density, l2=0.01)
    result = gd.minimize(ours, x, optimizer=rule, batch_size=batch_size, epochs=2)
    expected = plain.fit(x, rule, batches(rows, 2, batch_size=batch_size))
    assert_allclose(result.x, expected[-1], atol=1e-11)


def test_average_sum_and_uneven_batches(rng, isa):
    ours, plain, x = pair(rng, rows=513)
    rule, options = gd.Momentum(1e-4), {"n_batches": 2}
    result = gd.minimize(
        ours, x, optimizer=rule, average=True, reduction="sum", epochs=3, **options
    )
    expected = plain.fit(x, rule, batches(513, 3, **options), "sum")
    assert_allclose(result.x, expected.mean(axis=0), atol=1e-12)


def test_bounds_freeze_a_layer(rng):
    ours, _, x = pair(rng)
    frozen = np.arange(len(x)) < 11 * 13
    bounds = np.where(frozen, x, -np.inf), np.where(frozen, x, np.inf)
    result = gd.minimize(ours, x, optimizer=gd.AdamW(), bounds=bounds, batch_size=8, epochs=1)
    assert_array_equal(result.x[frozen], x[frozen])
    assert (result.x != x)[~frozen].mean() > 0.9


@pytest.mark.parametrize("activation", network_reference.ACTIVATIONS)
def test_a_hundred_steps_match_torch(rng, activation):
    torch = pytest.importorskip("torch")
    ours, plain, x = pair(rng, rows=160, activation=activation)
    layers = [[torch.tensor(a, requires_grad=True) for a in layer] for layer in plain.layers(x)]
    optimizer = torch.optim.Adam(itertools.chain(*layers), lr=1e-2)
    activate = {"relu": torch.relu, "tanh": torch.tanh, "logistic": torch.sigmoid}[activation]
    for rows in batches(160, 10, batch_size=16):
        optimizer.zero_grad()
        z = torch.nn.functional.linear(torch.tensor(plain.X[rows]), *layers[0])
        for layer in layers[1:]:
            z = torch.nn.functional.linear(activate(z), *layer)
        torch.nn.functional.cross_entropy(z, torch.tensor(plain.y[rows]).long()).backward()
        optimizer.step()

    result = gd.minimize(ours, x, optimizer=gd.Adam(1e-2), batch_size=16, epochs=10)
    assert result.steps == 100
    for (W, b), coef, intercept in zip(
        layers, result.model.coefs, result.model.intercepts, strict=True
    ):
        assert_allclose(coef, W.detach().numpy(), rtol=0, atol=1e-9)
        assert_allclose(intercept, b.detach().numpy(), rtol=0, atol=1e-9)


def shared_network(rng, density=1.0, dtype=np.float32):
    """Wide enough for threads to share its layers."""
    X = sparse.random(700, 310, density, "csr", dtype, rng)
    X = X.toarray() if density == 1 else X
    return gd.Network(X, rng.integers(0, 4, 700), "softmax", hidden=(151, 130), dropout=0.2)


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("density", [1.0, 0.02])
@pytest.mark.parametrize("batch_size", [50, 256, None])
def test_threads_do_not_change_the_bits(rng, batch_size, density, dtype):
    network = shared_network(rng, density, dtype)
    first, *others = (
        gd.minimize(network, optimizer=gd.Adam(), batch_size=batch_size, epochs=1, threads=threads)
        for threads in (1, 2, 3, 8)
    )
    for other in others:
        assert_array_equal(other.x, first.x)
        assert_array_equal(other.history["loss"], first.history["loss"])


@pytest.mark.parametrize("batch_size", [50, None])
def test_resuming_with_dropout_keeps_the_bits(rng, tmp_path, batch_size):
    network = shared_network(rng)
    options = {"optimizer": gd.Adam(), "batch_size": batch_size, "seed": 5, "threads": 1}
    gd.minimize(network, epochs=2, checkpoint=tmp_path / "fit.npz", **options)
    resumed = gd.resume(gd.load(tmp_path / "fit.npz"), network, epochs=2, threads=1)
    assert_array_equal(resumed.x, gd.minimize(network, epochs=4, **options).x)


def dropout_factors(rows, dropout, epochs=1, **options):
    """What multiplied each of 400 units, for each row, in the last epoch.

    Row i alone has column i, and the loss's slope is 1, so a weight's step tells the factor.
    """
    network = gd.Network(np.eye(rows), np.full(rows, -1.0), "absolute", hidden=400, dropout=dropout)
    x, first = np.r_[np.ones(400 * rows + 400), np.zeros(401)], slice(400 * rows)
    low, high = x.copy(), x.copy()
    low[first] = 0
    options |= {"optimizer": gd.SGD(1e-3), "reduction": "sum", "bounds": (low, high)}
    before, after = (gd.minimize(network, x, epochs=k, **options).x for k in (epochs - 1, epochs))
    return ((before - after)[first] / 1e-3).reshape(400, rows).round(6)


def test_dropout_is_an_independent_draw_for_each_unit_row_epoch_and_seed():
    factors = dropout_factors(300, 0.2, batch_size=30)
    assert set(factors.ravel()) == {0, 1.25}
    assert factors.mean() == pytest.approx(1, abs=0.005)
    for table in (factors, factors.T):
        assert np.abs(np.corrcoef(table) - np.eye(len(table))).max() < 0.35
    for other in ({"epochs": 2}, {"seed": 1}):
        again = dropout_factors(300, 0.2, batch_size=30, **other)
        assert abs(np.corrcoef(factors.ravel(), again.ravel())[0, 1]) < 0.015
    assert_array_equal(dropout_factors(300, 0.2, batch_size=280), factors)


def test_only_steps_drop_units(rng):
    X, y = rng.normal(size=(30, 4)), rng.normal(size=30)
    network = gd.Network(X, y, hidden=9, dropout=0.5)
    result = gd.minimize(network, optimizer=gd.SGD(0), batch_size=10, epochs=1, validation=network)
    whole = np.mean((result.model.predict(X) - y) ** 2) / 2
    assert result.loss == pytest.approx(whole)
    assert result.history["validation_loss"][0] == pytest.approx(whole)
    assert result.history["loss"][0] != pytest.approx(whole)


def test_the_start_follows_the_seed(rng):
    network = gd.Network(rng.normal(size=(5, 200)), np.zeros(5), hidden=100)
    first, again, other = (
        gd.minimize(network, optimizer=gd.SGD(), epochs=0, seed=seed) for seed in (1, 1, 2)
    )
    assert_array_equal(first.x, again.x)
    assert not np.array_equal(first.x, other.x)
    assert first.model.coefs[0].var() == pytest.approx(2 / 300, rel=0.03)
    assert abs(first.model.coefs[0].mean()) < 2e-3
    assert not np.concatenate(first.model.intercepts).any()


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("width", [2, 200])
def test_weights_are_repeated_rows_and_a_weightless_row_may_be_wild(rng, form, width):
    X, y, weights = np.zeros((4, width)), rng.normal(size=4), [5, 1, 1, 0]
    X[:, :2] = rng.normal(size=(4, 2))
    X[3, :2] = y[3] = 1e308
    weighted = gd.Network(form(X), y, hidden=(6, 3), sample_weight=weights)
    repeated = gd.Network(X.repeat(weights, axis=0), y.repeat(weights), hidden=(6, 3))
    x = 3 * rng.normal(size=weighted._size)
    for found, expected in zip(weighted.value_and_grad(x), repeated.value_and_grad(x), strict=True):
        assert_allclose(found, expected)


@pytest.mark.parametrize("activation", network_reference.ACTIVATIONS)
@pytest.mark.parametrize("loss", ["squared", "logistic", "softmax", "poisson"])
def test_the_saved_model_predicts_what_was_trained(rng, tmp_path, loss, activation):
    ours, plain, x = pair(rng, loss, activation=activation)
    result = gd.minimize(ours, x, optimizer=gd.Adam(), epochs=2)
    result.save(tmp_path / "fit.npz")
    model = gd.load(tmp_path / "fit.npz").model
    for X in (plain.X, sparse.csr_array(plain.X)):
        losses = reference.LOSSES[loss](model.decision_function(X), plain.y)[0]
        assert losses.mean() == pytest.approx(result.loss)
    assert model.predict(plain.X).shape == (45,)
    assert len(model.predict(plain.X[:0])) == 0


def test_a_table_is_coded_as_in_training(rng):
    table = pd.DataFrame({"size": rng.random(30), "colour": pd.Categorical(list("rgb") * 10)})
    model = gd.minimize(gd.Network(table, table["size"]), optimizer=gd.SGD(), epochs=1).model
    assert model.coefs[0].shape == (100, 4)
    assert_allclose(model.predict(table[["colour", "size"]][:2]), model.predict(table)[:2])


@pytest.mark.parametrize("density", [1.0, 0.3, 0.02])
@pytest.mark.parametrize("hidden", [(), (13, 7)])
def test_gradient_variance(rng, hidden, density):
    ours, plain, x = pair(
        rng, rows=600, width=70, density=density, hidden=hidden, sample_weight=rng.random(600)
    )
    rows = np.array([plain.value_and_grad(x, [row])[1] for row in range(600)])
    assert gd.gradient_stats(ours, x).variance == pytest.approx(rows.var(axis=0).sum(), rel=1e-10)


def test_a_large_rate_diverges(rng):
    ours, _, _ = pair(rng, "squared")
    with pytest.raises(gd.DivergenceError) as caught:
        gd.minimize(ours, optimizer=gd.SGD(1e3), batch_size=4, epochs=5)
    assert np.isfinite(caught.value.result.x).all()


def test_a_smooth_network_can_meet_tol(rng):
    ours, _, _ = pair(rng, "squared", hidden=(3,), activation="tanh", l2=0.3)
    result = gd.minimize(ours, optimizer=gd.Nesterov(0.1), epochs=5000, tol=1e-6)
    assert result.converged
    assert np.abs(ours.value_and_grad(result.x)[1]).max() < 1e-5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"hidden": (5, 0)}, "hidden must be at least 1"),
        ({"hidden": 2.5}, "hidden must be an integer"),
        ({"hidden": "10"}, "hidden must be an integer"),
        ({"hidden": None}, "hidden must be an integer"),
        ({"hidden": (), "dropout": 0.1}, "dropout needs a hidden layer"),
        ({"hidden": (2**40, 2**40)}, "more memory than there is"),
        ({"activation": "gelu"}, "activation must be one of"),
        ({"dropout": 1}, "dropout must lie in"),
        ({"l2": -1}, "l2 must lie in"),
    ],
)
def test_bad_settings_are_refused(options, message):
    with pytest.raises((ValueError, TypeError, MemoryError), match=message):
        gd.Network([[1.0]], [1.0], **options)


def test_misuse_is_refused():
    with pytest.raises(ValueError, match="no columns"):
        gd.Network(np.empty((3, 0)), np.zeros(3))
    X, y = sparse.eye(3, format="csr"), np.zeros(3)
    with pytest.raises(ValueError, match="lazy=True needs a Linear"):
        gd.minimize(gd.Network(X, y), optimizer=gd.Adam(lazy=True), epochs=1)
    with pytest.raises(ValueError, match='"relu" has a kink'):
        gd.minimize(gd.Network(X, y), optimizer=gd.Newton())
    with pytest.raises(ValueError, match="would ignore dropout"):
        gd.minimize(gd.Network(X, y, activation="tanh", dropout=0.1), optimizer=gd.Newton())
    result = gd.minimize(gd.Network(X, y, hidden=(3, 3)), optimizer=gd.Adam(), epochs=1)
    with pytest.raises(ValueError, match="but the model has hidden"):
        gd.resume(result, gd.Network(X, y, hidden=(3, 3), activation="tanh"), epochs=1)


@pytest.mark.parametrize("threads", [1, 3])
def test_a_large_network_starts_at_the_seeds_numbers_in_order(threads):
    network = gd.Network(np.ones((1, 700), np.float32), [1], hidden=(1500, 90))
    result = gd.minimize(network, optimizer=gd.SGD(), epochs=0, seed=5, threads=threads)
    source = np.random.PCG64(5)
    for coef in result.model.coefs:
        uniform = source.random_raw(coef.shape).view(np.int64) / 2**63
        assert_array_equal(coef, np.float32(uniform * np.sqrt(6 / sum(coef.shape))))
    assert not np.concatenate(result.model.intercepts).any()
    assert not np.shares_memory(result.x, result.model.coefs[0])
