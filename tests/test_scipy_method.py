import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import (
    Bounds,
    LinearConstraint,
    OptimizeWarning,
    minimize,
    rosen,
    rosen_der,
    rosen_hess,
)

import gdcore as gd
from tests import nist_nonlinear
from tests.functions import rosenbrock

START = [-1.2, 1.0]


def run(optimizer="auto", fun=rosen, **arguments):
    arguments.setdefault("jac", rosen_der)
    return minimize(fun, START, method=gd.scipy_method(optimizer), **arguments)


@pytest.mark.parametrize("optimizer", ["auto", gd.Newton(), gd.Adam(0.02)])
@pytest.mark.parametrize("arguments", [{}, {"jac": None}, {"fun": rosenbrock, "jac": True}])
def test_rosenbrock(optimizer, arguments):
    found = run(optimizer, **arguments)
    assert (found.success, found.status) == (True, 0)
    assert_allclose(found.x, 1, atol=2e-3)
    assert found.fun == rosen(found.x)
    assert_allclose(found.jac, rosen_der(found.x), atol=1e-6)


def test_the_steps_are_those_of_minimize():
    with pytest.warns(gd.ConvergenceWarning):
        found = run(gd.Adam(0.1), options={"maxiter": 7, "disp": False})
    assert (found.success, found.status, found.nit) == (False, 1, 7)
    assert_array_equal(found.x, gd.minimize(rosenbrock, START, optimizer=gd.Adam(0.1), epochs=7).x)


def test_tol():
    assert run(gd.Adam(0.02), tol=1e-2).nit < run(gd.Adam(0.02)).nit


def test_args_and_counts():
    calls = {"nfev": 0, "njev": 0, "nhev": 0}

    def counted(name, function):
        def shifted(x, shift):
            calls[name] += 1
            return function(x - shift)

        return shifted

    fun, jac, hess = map(counted, calls, (rosen, rosen_der, rosen_hess))
    found = run(fun=fun, jac=jac, hess=hess, args=(1.0,))
    assert_allclose(found.x, 2)
    assert {name: found[name] for name in calls} == calls
    assert found.nhev > 0


@pytest.mark.parametrize("optimizer", ["auto", gd.Adam(0.02)])
@pytest.mark.parametrize("jac", [rosen_der, None])
@pytest.mark.parametrize("bounds", [[(None, 0.5), (None, None)], Bounds(-2, [0.5, np.inf])])
def test_bounds_hold_at_every_evaluation(optimizer, jac, bounds):
    def fun(x):
        assert x[0] <= 0.5
        return rosen(x)

    assert_allclose(run(optimizer, fun, jac=jac, bounds=bounds).x, [0.5, 0.25], atol=1e-4)


def test_bounds_that_are_all_infinite_are_none():
    assert run(gd.Newton(), bounds=[(None, None)] * 2).success


def test_both_kinds_of_callback():
    points, values = [], []

    def watch(intermediate_result):
        values.append(intermediate_result.fun)
        if len(values) == 3:
            raise StopIteration

    assert run(callback=points.append).nit == len(points)
    found = run(callback=watch)
    assert (found.success, found.status, found.nit) == (False, 99, 3)
    assert values == [rosen(x) for x in points[:3]]


def test_divergence_is_a_status():
    found = run(gd.SGD(1.0))
    assert (found.success, found.status) == (False, 2)
    assert np.isfinite(found.x).all()


def test_a_method_can_be_sent_to_another_process():
    method = gd.scipy_method(gd.Adam())
    assert pickle.loads(pickle.dumps(method)) == method


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"constraints": {"type": "eq", "fun": np.sum}}, "constraints"),
        ({"constraints": LinearConstraint([1, 1], 0, 1)}, "constraints"),
        ({"hessp": np.multiply}, "hessp"),
        ({"bounds": [(0, 1)] * 3}, "bounds has 3"),
        ({"options": {"maxiter": -1}}, "maxiter"),
        ({"options": {"maxfun": "many"}}, "maxfun"),
        ({"optimizer": "adam"}, "optimizer"),
    ],
)
def test_refusals(arguments, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        run(**arguments)


@pytest.mark.parametrize("disp", [0, False, -1, 1])
@pytest.mark.parametrize("maxiter", [1e3, np.inf, np.int64(500)])
def test_options_in_the_types_that_scipy_takes(disp, maxiter, capsys):
    assert run(options={"disp": disp, "maxiter": maxiter}).nit == run().nit
    assert bool(capsys.readouterr().err) == (disp > 0)


def test_other_methods_options_are_ignored_with_scipys_warning():
    with pytest.warns(OptimizeWarning, match="Unknown solver options: ftol, gtol"):
        found = run(options={"gtol": 1e-3, "ftol": 1e-3})
    assert (found.success, found.nit) == (True, run().nit)


def test_maxfun_ends_the_run():
    found = run(gd.SGD(1e-4), options={"maxfun": 2e1})
    assert (found.status, found.message) == (1, "reached maxfun=20")
    assert found.nit == 19  # one more call gave the size of the first gradient


def test_statsmodels_fits_through_it(rng):
    from statsmodels.api import Logit

    X = rng.normal(size=(200, 2))
    model = Logit(X[:, 0] > rng.logistic(size=200), X)
    fitted = model.fit(method="minimize", min_method=gd.scipy_method(), disp=0, maxiter=1e3)
    np.testing.assert_allclose(fitted.params, model.fit(disp=0).params, rtol=1e-6)


@pytest.mark.parametrize("unit", [1e-12, 1e-5, 1, 1e9])
@pytest.mark.parametrize("start", [0.0, 1e-200, 0.3])
@pytest.mark.parametrize("bounds", [None, [(0, None)]])
def test_differences_suit_a_parameter_of_any_size(unit, start, bounds):
    def fun(x):
        return 1 + np.cosh(x[0] / unit - 2)

    found = minimize(fun, [start * unit], bounds=bounds, method=gd.scipy_method())
    assert found.success
    assert found.x[0] / unit == pytest.approx(2, rel=1e-5)


def test_differences_outgrow_the_noise_of_float32():
    found = run(fun=lambda x: np.float32(5 + np.sum((x - 3) ** 2)), jac=None)
    assert_allclose(found.x, 3, atol=5e-3)


@pytest.mark.parametrize("bounds", [None, [(None, 0.5)] + [(None, None)] * 11])
@pytest.mark.parametrize("spread", [0, 4])
def test_forward_differences_save_calls_but_do_not_decide_the_end(bounds, spread):
    units = np.geomspace(1, 10**spread, 12)
    start, options = np.resize([-1.2, 1.0], 12), {"bounds": bounds, "method": gd.scipy_method()}
    found = minimize(lambda x: 1 + rosen(x * units), start / units, **options)
    assert found.success
    assert found.nfev < 4 * 12 * found.njev  # which exact differences alone would take
    slope = rosen_der(found.x * units)
    assert_allclose(slope[1:] if bounds else slope, 0, atol=1e-6)
    assert_allclose(found.jac / units, slope, atol=1e-7)


@pytest.mark.parametrize("rate", [200, 1e30])
def test_a_plateau_on_which_differences_vanish_is_left(rate):
    t = np.arange(1.0, 6)

    def fun(b):
        return np.sum((b[0] * (1 - np.exp(-b[1] * t)) - 4 * (1 - np.exp(-t / 2))) ** 2)

    assert_allclose(minimize(fun, [1, rate], method=gd.scipy_method()).x, [4, 0.5], rtol=1e-5)


@pytest.mark.filterwarnings("ignore")
def test_nist_nonlinear_without_a_gradient(data_folder):
    solved = 0
    for name, model in nist_nonlinear.MODELS.items():
        problem = nist_nonlinear.load(data_folder, name)
        for start in problem.starts:

            def fun(b, model=model, problem=problem):
                return np.sum((model(b, *problem.columns) - problem.y) ** 2)

            found = minimize(fun, start, method=gd.scipy_method())
            if name.startswith("Lanczos"):  # whose terms may come in any order
                found.x = found.x.reshape(3, 2)[found.x[1::2].argsort()].ravel()
            solved += problem.digits(found.x) >= 4
            assert problem.digits(found.x) >= 4 or not found.success, name
    assert solved >= 45


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("has_gradient", [False, True])
@pytest.mark.parametrize(
    "start",
    [
        [9.3628895e04, 2.4937043e04, -1.1856495e05, 1.7921014e-05, 3.7446137e-06],
        [3.2879091e04, -3.2878142e04, -1.0595494e-01, -5.9857141e-08, 2.0842832e-01],
        [6.6357030e05, 3.8756753e05, -1.0511368e06, 5.0844137e-06, 1.8719130e-06],
    ],
)
def test_a_valley_that_runs_to_infinity_is_no_minimum(data_folder, start, has_gradient):
    """Far along it, the exponentials' terms cancel to a polynomial, which no finite point gives."""
    problem = nist_nonlinear.load(data_folder, "MGH17")
    fun = problem if has_gradient else lambda b: problem(b)[0]
    found = minimize(fun, start, jac=has_gradient or None, method=gd.scipy_method())
    assert problem.digits(found.x) >= 4 or not found.success


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_a_rate_that_runs_to_infinity_is_no_minimum(unit):
    t, y = np.arange(5.0), np.array([3, -1, 0.5, -0.5, 0])  # only a spike at 0 fits
    found = minimize(
        lambda b: np.sum((b[0] * np.exp(-b[1] / unit * t) - y) ** 2),
        [1, 15 * unit],
        method=gd.scipy_method(),
    )
    assert not found.success


@pytest.mark.parametrize(
    "fun",
    [
        lambda x: 1 + (x[0] - 3) ** 2,
        lambda x: 1 + (x[0] - 3) ** 2 + max(2 - x[1], 0) ** 2,
        lambda x: 1 + (x[0] * x[1] - 3) ** 2,
        lambda x: 1 + (x[0] + x[1] - 3) ** 2,
        lambda x: 1 + (x[0] - 3) ** 2 + x[1] ** 4,
    ],
    ids=["unused", "hinge", "product", "sum", "quartic"],
)
def test_a_minimum_need_not_determine_every_parameter(fun):
    found = minimize(fun, [1, 0.5], method=gd.scipy_method())
    assert found.success
    assert found.fun == pytest.approx(1, abs=1e-10)


@pytest.mark.parametrize("condition", [10, 1e3, 1e6, 1e9])
@pytest.mark.parametrize("least", [0, 1])
def test_cheap_differences_lose_no_digits_in_a_narrow_valley(rng, condition, least):
    rotation, best = np.linalg.qr(rng.normal(size=(12, 12)))[0], rng.uniform(1, 2, 12)
    matrix = rotation * np.geomspace(1, condition**0.5, 12)[:, None]
    found = minimize(
        lambda x: least + np.sum(np.square(matrix @ np.expm1(x - best))),
        np.ones(12),
        method=gd.scipy_method(),
    )
    assert found.success
    assert_allclose(found.x, best, atol=1e-5)
