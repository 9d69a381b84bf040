"""`Nonlinear` under the first-order rules, against the same model with a gradient by hand."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gdcore as gd

RNG = np.random.default_rng(0)
T = RNG.uniform(0, 3, 203)
Y = 2 * np.exp(-1.3 * T) + RNG.normal(0, 0.05, 203)
W = RNG.uniform(0, 2, 203)
START = np.array([1.0, 1.0])


def decay(p, t):
    return p[0] * np.exp(-p[1] * t)


def row_gradients(p, rows=slice(None)):
    t, weights = T[rows], W[rows] / W.mean()
    miss = decay(p, t) - Y[rows]
    return weights * miss**2 / 2, weights * miss * [np.exp(-p[1] * t), -t * decay(p, t)]


def by_hand(p, rows):
    values, gradients = row_gradients(p, rows)
    return values.mean(), gradients.mean(axis=1)


PROBLEM = gd.Nonlinear(decay, T, Y, sample_weight=W)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "options",
    [
        {"optimizer": gd.SGD(gd.schedules.Cosine(0.3)), "batch_size": 1},
        {"optimizer": gd.Adam(0.05), "batch_size": 32, "bounds": (0, 1.2)},
        {"optimizer": gd.Nesterov(0.1), "n_batches": 3, "average": True},
        {"optimizer": gd.Prodigy(d0=0.01), "batch_size": 50, "shuffle": "blocks"},
        {"optimizer": gd.RMSprop(0.02)},
    ],
    ids=lambda options: type(options["optimizer"]).__name__,
)
def test_a_rule_takes_the_steps_of_a_gradient_by_hand(options, dtype, isa):
    found = gd.minimize(PROBLEM, START.astype(dtype), epochs=3, **options)
    expected = gd.minimize(gd.Objective(by_hand, n_samples=203), START, epochs=3, **options)
    tolerance = 1e-10 if dtype is np.float64 else 1e-4
    assert found.x.dtype == dtype
    assert_allclose(found.x, expected.x, tolerance)
    assert_allclose(found.history["loss"], expected.history["loss"], tolerance)


@pytest.mark.parametrize("loss", ["squared", "logistic", "softmax", "poisson", "hinge", "absolute"])
def test_a_linear_model_is_linears(loss, rng):
    X, outputs = rng.normal(size=(70, 3)), 3 if loss == "softmax" else 1
    y, coef = rng.integers(max(outputs, 2), size=70), rng.normal(size=(outputs, 3))
    traced = gd.Nonlinear(lambda p, row: p @ row, X, y, loss, l2=0.1, sample_weight=W[:70])
    linear = gd.Linear(X, y, loss, l2=0.1, intercept=False, sample_weight=W[:70])
    for rows in (None, [3, 3, 69]):
        value, gradient = traced.value_and_grad(coef, rows)
        expected = linear.value_and_grad(coef.ravel(), rows)
        assert_allclose(np.append(gradient, value), np.append(*expected[::-1]))
    models = [
        gd.minimize(problem, x, optimizer=gd.SGD(), epochs=0).model
        for problem, x in ((traced, coef), (linear, coef.ravel()))
    ]
    assert_allclose(models[0].predict(X), models[1].predict(X))
    assert_allclose(models[0].decision_function(X), models[1].decision_function(X))


@pytest.mark.parametrize("options", [{"optimizer": gd.Adam("auto"), "batch_size": 16}, {}])
def test_a_saved_run_goes_on_with_the_same_bits(options, tmp_path):
    options = options | {"validation": gd.Nonlinear(decay, T[:50], Y[:50]), "callback": id}
    whole = gd.minimize(PROBLEM, START, epochs=30, **options)
    options["callback"] = lambda result: result.epochs == 3
    gd.minimize(PROBLEM, START, epochs=30, checkpoint=tmp_path / "fit.npz", **options)
    again, saved = pickle.loads(pickle.dumps(PROBLEM)), gd.load(tmp_path / "fit.npz")
    resumed = gd.resume(saved, again, epochs=27, validation=options["validation"])
    assert_array_equal(resumed.x, whole.x)
    assert_array_equal(resumed.history["loss"], whole.history["loss"])
    assert_allclose(whole.x, [2, 1.3], 0.05)


@pytest.mark.parametrize("options", [{"optimizer": gd.Adam(0.01), "batch_size": 1000}, {}])
def test_the_bits_do_not_depend_on_the_threads(options, rng):
    t = rng.uniform(0, 3, 30_001)
    problem = gd.Nonlinear(decay, t, decay([2, 1.3], t) + rng.normal(0, 0.1, len(t)))
    one, *others = (gd.minimize(problem, START, epochs=20, threads=n, **options) for n in (1, 2, 3))
    for other in others:
        assert_array_equal(other.x, one.x)


def test_the_variance_is_that_of_the_rows_gradients():
    expected = row_gradients(START)[1].var(axis=1).sum()
    assert gd.gradient_stats(PROBLEM, START).variance == pytest.approx(expected)


def test_the_pictures_and_the_check_take_it():
    ax = gd.plot.paths(PROBLEM, {"auto": "auto", "adam": gd.Adam(0.1)}, START, epochs=30)
    assert_allclose(ax.lines[0].get_xydata()[-1], gd.minimize(PROBLEM, START).x)
    assert gd.plot.batch_variance(PROBLEM, START, draws=2).lines
    plt.close("all")
    assert gd.check_gradient(PROBLEM, START)


@pytest.mark.parametrize(
    ("X", "read"),
    [
        (T.tolist(), lambda row: row),
        (np.asfortranarray(np.column_stack([W, T])), lambda row: row[-1]),
        (pd.Series(T), lambda row: row),
        ({"t": T, "both": np.column_stack([T, W])}, lambda row: row["both"][0]),
        (pd.DataFrame({"name": "a", "t": pd.array(T, "Float64")}), lambda row: row["t"]),
    ],
)
def test_data_as_users_hold_it(X, read):
    problem = gd.Nonlinear(lambda p, row: decay(p, read(row)), X, Y[:, None], sample_weight=W)
    fit, clean = gd.minimize(problem, START), gd.minimize(PROBLEM, START)
    assert_array_equal(fit.x, clean.x)
    assert_allclose(fit.model.predict(X), decay(fit.x, T))


def test_a_wild_row_without_weight_counts_for_nothing():
    t, y = np.append(T, -1e4), np.append(Y, 1e300)
    problem = gd.Nonlinear(decay, t, y, sample_weight=np.append(W, 0))
    assert_allclose(problem.value_and_grad(START)[1], PROBLEM.value_and_grad(START)[1])
    assert_allclose(gd.minimize(problem, START).x, gd.minimize(PROBLEM, START).x)


def test_without_y_the_model_is_the_loss():
    def surprise(p, y):
        return np.log(p["sd"]) + ((y - p["mean"]) / p["sd"]) ** 2 / 2

    problem = gd.Nonlinear(surprise, Y)
    fit = gd.minimize(problem, {"mean": 0.0, "sd": 1.0})
    assert_allclose([fit.x["mean"], fit.x["sd"]], [Y.mean(), Y.std()], 1e-6)
    assert_allclose(gd.summary(problem, fit).errors, Y.std() / np.sqrt([203, 406]), 1e-5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gd.minimize(PROBLEM), "pass x0"),
        (lambda: gd.Nonlinear(decay, [1, np.nan], [1, 2]), "X has a NaN or missing value at row 1"),
        (lambda: gd.Nonlinear(decay, [1, 2], [1, np.inf]), "y has an infinity"),
        (lambda: gd.Nonlinear(decay, T, Y[1:]), "y has 202 rows"),
        (lambda: gd.Nonlinear(decay, {"a": T, "b": T[1:]}, Y), r"X\['b'\] has 202 rows"),
        (lambda: gd.Nonlinear(decay, [], []), "no rows"),
        (lambda: gd.Nonlinear(decay, T, loss="poisson"), "needs y"),
        (lambda: gd.Nonlinear(T, Y), "must be a function"),
        (lambda: gd.minimize(gd.Nonlinear(lambda p, r: r["u"], {"t": T}), 1.0), "no column 'u'"),
        (lambda: gd.minimize(gd.Nonlinear(decay, T, T > 1, "softmax"), START), "each of the 2"),
        (lambda: gd.minimize(PROBLEM, START).model.predict(np.ones((2, 2))), "the model takes"),
        (lambda: gd.minimize(PROBLEM, START).model.export("model"), "cannot run"),
        (lambda: gd.minimize(PROBLEM, START, optimizer=gd.SGD(lazy=True), epochs=1), "a table"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
