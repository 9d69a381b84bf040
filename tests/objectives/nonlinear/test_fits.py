"""Many fits at once, as the columns of y."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import curve_fit

import gdcore as gd

RNG, K = np.random.default_rng(0), 300
T = np.linspace(0, 4, 60)
Y = RNG.uniform(1, 3, K) * np.exp(-np.outer(T, RNG.uniform(0.5, 2, K))) + 0.5
Y += RNG.normal(0, 0.02, Y.shape)
W = RNG.uniform(0.5, 2, Y.shape)
ONE = {"shape": np.array([1.0, 1.0]), "level": np.array(0.0)}
START = {name: np.full((K, *each.shape), each) for name, each in ONE.items()}


def decay(p, t):
    return p["shape"][0] * np.exp(-p["shape"][1] * t) + p["level"]


def table(x):
    return np.column_stack([x["shape"], x["level"]])


@pytest.mark.parametrize("weights", [None, W[:, 0], W])
@pytest.mark.parametrize(
    "options", [{}, {"optimizer": gd.Adam(0.05), "batch_size": 7, "epochs": 3}]
)
def test_each_fit_is_as_it_would_be_alone(options, weights, isa):
    fit = gd.minimize(gd.Nonlinear(decay, T, Y, sample_weight=weights, l2=1e-4), START, **options)
    assert fit.targets_converged.tolist() == [not options] * K
    for k in (0, 1, K - 1):
        own = W[:, k] if weights is W else weights
        alone = gd.minimize(
            gd.Nonlinear(decay, T, Y[:, k], sample_weight=own, l2=1e-4), ONE, **options
        )
        assert_allclose(table(fit.x)[k], np.append(*alone.x.values()), 1e-7)
        assert_allclose(fit.model.predict([0, 9])[:, k], alone.model.predict([0, 9]), 1e-7)


def test_each_has_curve_fits_answer_and_errors():
    problem = gd.Nonlinear(decay, T, Y, sample_weight=W)
    fit = gd.minimize(problem, START)
    matrices = gd.covariance(problem, fit.x, weights="variance")
    summary = gd.summary(problem, fit, weights="variance")
    assert summary.names[3:6].tolist() == ["1: shape[0]", "1: shape[1]", "1: level"]
    for k in (0, K - 1):
        x, matrix = curve_fit(
            lambda t, a, b, c: a * np.exp(-b * t) + c, T, Y[:, k], [1, 1, 0], W[:, k] ** -0.5
        )
        assert_allclose(table(fit.x)[k], x, 1e-5)
        assert_allclose(matrices[k], matrix, 1e-3)
        assert_allclose(summary.errors.reshape(K, 3)[k], np.sqrt(np.diag(matrix)), 1e-3)


def test_a_bad_fit_spoils_no_other():
    y, start = Y.copy(), {name: each.copy() for name, each in START.items()}
    y[5, 0], y[:, 1], y[:, 2] = np.nan, 0, 7
    start["shape"][3:5, 1] = -1000, 1e6
    problem = gd.Nonlinear(decay, T, y)
    with pytest.warns(gd.ConvergenceWarning, match="5 of 300 fits .* number 0, was left out"):
        fit = gd.minimize(problem, start)
    assert fit.targets_converged.tolist() == [False] * 5 + [True] * (K - 5)
    assert np.isfinite([fit.loss, *table(fit.x).ravel()]).all()
    assert_array_equal(table(fit.x)[5:], table(gd.minimize(gd.Nonlinear(decay, T, Y), START).x)[5:])
    errors = gd.summary(problem, fit).errors.reshape(K, 3)
    assert np.isnan(errors[[0, 1, 3, 4]]).any(axis=1).all()
    assert np.isfinite(errors[5:]).all()


def test_a_rule_leaves_out_a_fit_with_a_gap():
    y = np.ones((60, 3))
    y[5, 1] = np.nan
    problem = gd.Nonlinear(lambda p, t: p, T, y)
    fit = gd.minimize(problem, np.zeros(3), optimizer=gd.SGD(0.5), epochs=99, tol=1e-9)
    assert_allclose(fit.x, [1, 0, 1])
    assert fit.targets_converged.tolist() == [True, False, True]


def product(p, t):
    return p["shape"][0] * p["shape"][1] * np.exp(-t) + p["level"] ** 0.5


def wild_fits():
    """At the rates below, fit 1 explodes and fit 2 leaves the domain. Fit 3 starts outside it."""
    y, start = Y[:, :6].copy(), {name: np.ones_like(each[:6]) for name, each in START.items()}
    y[:, 1], y[:, 2], start["level"][3] = 1e4 * y[:, 1], -20, -1
    return y, start


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "options",
    [
        {"optimizer": gd.SGD(0.2), "epochs": 2},
        {"optimizer": gd.SGD(0.2), "epochs": 30},
        {"optimizer": gd.Nesterov(0.05), "epochs": 9, "batch_size": 7, "average": True},
    ],
)
def test_under_a_rule_each_fit_diverges_or_not_as_it_would_alone(options, dtype):
    y, start = wild_fits()
    start = {name: each.astype(dtype) for name, each in start.items()}
    with pytest.warns(gd.ConvergenceWarning, match="3 of 6 fits are left at their start"):
        fit = gd.minimize(gd.Nonlinear(product, T, y, l2=1e-3), start, **options)
    lost = 0
    for k in range(6):
        own = {name: each[k] for name, each in start.items()}
        try:
            own = gd.minimize(gd.Nonlinear(product, T, y[:, k], l2=1e-3), own, **options).x
        except gd.DivergenceError:
            lost += 1
        assert_allclose(table(fit.x)[k], np.append(*own.values()), 1e-4)
    assert lost == 3
    assert np.isfinite([fit.loss, *fit.history["loss"]]).all()


def test_a_diverged_fit_has_its_own_flag_and_survives_a_file(tmp_path):
    problem = gd.Nonlinear(lambda p, t: p**3, T, np.tile([1, 1e3, 0.5], (60, 1)))

    def warned(function, *arguments, **options):
        with pytest.warns(gd.ConvergenceWarning, match="1 of 3 fits .* number 1"):
            return function(*arguments, **options)

    run = partial(warned, gd.minimize, problem, np.full(3, 0.9), optimizer=gd.SGD(0.1), tol=1e-12)
    whole = run(epochs=999)
    run(epochs=5).save(tmp_path / "fit.npz")
    resumed = warned(gd.resume, gd.load(tmp_path / "fit.npz"), problem, epochs=994)
    assert_allclose(whole.x, [1, 0.9, 0.5 ** (1 / 3)])
    assert_array_equal(resumed.x, whole.x)
    assert whole.targets_converged.tolist() == [True, False, True]
    assert not whole.converged


def test_a_rate_that_is_found_spares_a_bad_start_and_one_for_no_fit_is_an_error():
    y, start = wild_fits()
    with pytest.warns(gd.ConvergenceWarning, match="1 of 6 fits .* number 3"):
        gd.minimize(gd.Nonlinear(product, T, y), start, optimizer=gd.Adam("auto"), epochs=5)
    with pytest.raises(gd.DivergenceError, match="every fit"):
        gd.minimize(gd.Nonlinear(decay, T, Y), START, optimizer=gd.SGD(100), epochs=20)


def test_a_gap_without_weight_is_skipped():
    y, weights = Y.copy(), W.copy()
    y[5, 0], weights[5, 0] = np.nan, 0
    fits = [gd.minimize(gd.Nonlinear(decay, T, v, sample_weight=weights), START) for v in (y, Y)]
    assert_array_equal(table(fits[0].x), table(fits[1].x))


def test_the_bits_depend_on_neither_the_threads_nor_a_break(tmp_path):
    problem, bounds = gd.Nonlinear(decay, T, Y.astype(np.float32)), {"shape": (0, 2), "level": None}
    whole = gd.minimize(problem, START, bounds=bounds, threads=1)
    with pytest.warns(gd.ConvergenceWarning, match="epochs=4"):
        gd.minimize(problem, START, bounds=bounds, epochs=4, threads=3).save(tmp_path / "fit.npz")
    resumed = gd.resume(gd.load(tmp_path / "fit.npz"), problem, threads=2)
    assert_array_equal(table(resumed.x), table(whole.x))
    assert whole.x["shape"].max() == 2
    assert_allclose(resumed.history["loss"], whole.history["loss"])
    assert whole.history["loss"][0] == pytest.approx(problem.value_and_grad(START)[0])


def test_long_fits_take_turns_and_a_fit_may_have_a_table(rng):
    group, y = rng.integers(3, size=30_000), rng.normal(size=(30_000, 2))
    fit = gd.minimize(gd.Nonlinear(lambda p, g: p[g], group, y), np.ones((2, 3)))
    assert_allclose(fit.x.T, [y[group == g].mean(axis=0) for g in range(3)])


def test_a_linear_models_targets_have_flags_too():
    X, y = np.arange(6.0)[:, None], np.array([[0, 1, 0, 1, 0, 1], [0, 0, 0, 1, 1, 1]]).T
    with pytest.warns(gd.ConvergenceWarning):
        assert gd.minimize(gd.Linear(X, y, "logistic")).targets_converged.tolist() == [True, False]
    assert gd.minimize(gd.Linear(X, y[:, 0])).targets_converged is None


def test_what_several_fits_refuse():
    problem = gd.Nonlinear(decay, T, Y)
    with pytest.raises(ValueError, match=r"x0\['shape'\] needs a first axis of 300"):
        gd.minimize(problem, ONE)
    with pytest.raises(ValueError, match="would tie the fits"):
        gd.minimize(problem, START, optimizer=gd.Newton())
    with pytest.raises(ValueError, match=r"y.reshape\(60, -1\)"):
        gd.Nonlinear(decay, T, Y.reshape(60, 10, 30))
    with pytest.raises(ValueError, match="negative at row 0, column 0"):
        gd.Nonlinear(decay, T, Y, sample_weight=np.sort(-W, None).reshape(W.shape))


@pytest.mark.parametrize("weights", ["frequency", "variance"])
@pytest.mark.parametrize("kind", [{}, {"errors": "robust"}, {"clusters": np.arange(60) % 7}])
def test_each_fit_has_the_table_of_a_linear_model(kind, weights, rng, monkeypatch):
    monkeypatch.setattr("gdcore._objectives.nonlinear.objective._PIECE", 50)
    y, counts = rng.poisson(3, (60, 3)), rng.permuted(np.indices((60, 3))[0] % 3, axis=0)
    problem = gd.Nonlinear(lambda p, t: p[0] * t + p[1], T, y, "poisson", sample_weight=counts)
    found = gd.summary(problem, gd.minimize(problem, np.zeros((3, 2))), weights=weights, **kind)
    kind = kind | {"weights": weights}
    lines = [
        gd.Linear(T[:, None], y[:, k], "poisson", sample_weight=counts[:, k]) for k in range(3)
    ]
    apart = [gd.summary(each, gd.minimize(each, tol=1e-12), **kind) for each in lines]
    assert_allclose(found.errors, np.hstack([each.errors for each in apart]), 1e-5)
    assert found.deviance == pytest.approx(sum(each.deviance for each in apart))
