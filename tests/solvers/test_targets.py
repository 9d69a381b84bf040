"""A y with several columns, against a separate fit of each."""

import _thread
import threading

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import gdcore as gd
from gdcore._solvers.targets import least_squares, runner, shared_rounds
from tests import reference
from tests.dask.spread import ROWS, spread

LAYOUTS = {"dense": np.asarray, "sparse": scipy.sparse.csr_array, "dask": spread}
LOSSES = ["squared", "logistic", "poisson", "hinge", "squared_hinge", "absolute"]
SCHEDULES = ["in turn", "threads"]


@pytest.fixture
def schedule(request, monkeypatch):
    """Small data is made to take the ways of large data."""
    if request.param != "in turn":
        request.getfixturevalue("eager_threads")


def make(loss, rng, targets=4, width=11):
    X = rng.normal(size=(ROWS, width)) * (rng.random((ROWS, width)) < 0.4)
    Y = np.column_stack([reference.targets(loss, ROWS, rng) for _ in range(targets)])
    return (
        X,
        Y,
        {"sample_weight": rng.integers(3, size=ROWS), "offset": rng.normal(size=Y.shape) / 3},
    )


def separately(X, Y, loss, given, **options):
    offsets = given.get("offset", np.zeros(Y.shape)).T
    return [
        gd.minimize(gd.Linear(X, y, loss, **given | {"offset": offset}), **options)
        for y, offset in zip(Y.T, offsets, strict=True)
    ]


def assert_same(result, alone, atol):
    assert_allclose(result.model.coef, [each.model.coef for each in alone], rtol=0, atol=atol)
    assert_allclose(result.model.intercept, [r.model.intercept for r in alone], rtol=0, atol=atol)
    assert_allclose(result.loss, sum(each.loss for each in alone), rtol=max(atol, 1e-12))


@pytest.mark.parametrize("layout", ["dense", "sparse"])
@pytest.mark.parametrize("loss", LOSSES)
def test_a_rule_takes_each_targets_own_steps(loss, layout, isa, rng):
    X, Y, given = make(loss, rng, targets=7)
    X, given = LAYOUTS[layout](X), given | {"l2": 0.01, "l1": 0.003}
    for rule, size in [(gd.Adam(0.02), 50), (gd.SGD(0.01), 1)]:
        options = {"optimizer": rule, "batch_size": size, "epochs": 2}
        result = gd.minimize(gd.Linear(X, Y, loss, **given), **options)
        alone = separately(X, Y, loss, given, **options)
        assert_same(result, alone, 1e-10)
        assert_allclose(result.history["loss"], sum(each.history["loss"] for each in alone))


@pytest.mark.parametrize("schedule", SCHEDULES, indirect=True)
@pytest.mark.parametrize("layout", ["dense", "sparse"])
@pytest.mark.parametrize("loss", LOSSES)
def test_auto_ends_where_each_would_alone(loss, layout, schedule, rng):
    X, Y, given = make(loss, rng)
    X, given = LAYOUTS[layout](X), given | {"l2": 0.01}
    result = gd.minimize(gd.Linear(X, Y, loss, **given))
    alone = separately(X, Y, loss, given)
    assert result.converged
    assert_same(result, alone, 1e-3 if loss in ("hinge", "absolute") else 1e-7)
    assert len(result.history["loss"]) == result.epochs
    assert_allclose(result.history["loss"][0], sum(each.history["loss"][0] for each in alone))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("optimizer", ["auto", gd.Newton()], ids=str)
def test_a_large_target_does_not_hide_a_small_one(optimizer, dtype, rng):
    X, units = rng.normal(size=(ROWS, 4)).astype(dtype), np.array([1e-9, 1, 1e9])
    Y = (X @ rng.normal(size=(4, 3)) + rng.normal(size=(ROWS, 3))) * units
    wanted = np.linalg.lstsq(np.column_stack([X, np.ones(ROWS)]), Y, rcond=None)[0][:-1]
    result = gd.minimize(gd.Linear(X, Y), optimizer=optimizer)
    assert result.converged
    assert_allclose(result.model.coef.T / units, wanted / units, atol=1e-5)


@pytest.mark.parametrize(
    ("loss", "options"),
    [
        ("logistic", {}),
        ("squared", {}),
        ("poisson", {"optimizer": gd.Newton()}),
        ("squared", {"optimizer": gd.Adam(0.1), "epochs": 3}),
    ],
    ids=str,
)
def test_dask(loss, options, monkeypatch, rng):
    monkeypatch.setattr(runner, "_LARGEST_GROUP", 2)
    X, Y, given = make(loss, rng, targets=3, width=4)
    given |= {"l2": 0.1, "penalty_weights": "standardized"}
    result = gd.minimize(gd.Linear(spread(X), spread(Y), loss, **given), **options)
    assert_same(result, separately(X, Y, loss, given, **options), 1e-5)
    assert result.model.predict(spread(X), 0.0).compute().shape == Y.shape


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("intercept", [True, False])
def test_least_squares_solves_every_target_in_one_step(layout, dtype, intercept, rng):
    X, Y, given = make("squared", rng, targets=6, width=7)
    X, roots = X.astype(dtype), np.sqrt(given["sample_weight"])[:, None]
    design = np.column_stack([X, np.ones((ROWS, int(intercept)))])
    best = design @ np.linalg.lstsq(roots * design, roots * (Y - given["offset"]), rcond=None)[0]
    result = gd.minimize(gd.Linear(LAYOUTS[layout](X), Y, intercept=intercept, **given))
    assert result.converged
    assert (result.epochs, result.evaluations) == (1, least_squares.PASSES + 1)
    assert_allclose(result.model.predict(X, 0.0), best, atol=100 * np.finfo(dtype).eps)


@pytest.mark.parametrize("fault", ["repeated", "far", "exact", "outlier"])
def test_least_squares_keeps_the_promise_where_one_step_might_not(fault, rng):
    X, Y = rng.normal(size=(ROWS, 4)), rng.normal(size=(ROWS, 3))
    if fault == "repeated":
        X[:, 1] = X[:, 0]
    elif fault == "far":
        X[:, 1] += 1e9
    elif fault == "exact":
        Y[:, 1] = X.sum(axis=1)
    else:
        X[:, 1], Y[0, 1] = np.arange(ROWS) == 0, 1e12
    result = gd.minimize(gd.Linear(X, Y))
    assert result.converged
    alone = np.transpose([gd.minimize(gd.Linear(X, y)).model.predict(X) for y in Y.T])
    assert_allclose(result.model.predict(X), alone, rtol=1e-12, atol=1e-4)


def test_least_squares_takes_one_step_beside_repeated_and_empty_columns_and_all_levels(rng):
    X, Y = rng.normal(size=(ROWS, 2)), rng.normal(size=(ROWS, 3))
    X = np.column_stack([X, X[:, 0], np.zeros(ROWS), np.eye(3)[np.arange(ROWS) % 3]])
    result = gd.minimize(gd.Linear(X, Y))
    assert (result.converged, result.evaluations) == (True, least_squares.PASSES + 1)
    assert_allclose(result.model.predict(X), X @ np.linalg.lstsq(X, Y, rcond=None)[0], atol=1e-12)
    assert_allclose(result.model.coef[:, 0], result.model.coef[:, 2], atol=1e-3)


@pytest.mark.parametrize("difference", 10.0 ** np.arange(-11, -3))
def test_least_squares_takes_no_nearly_repeated_column_for_a_repeat(difference, rng):
    X = rng.normal(size=(ROWS, 3))
    Y, close = X[:, 1:] + rng.normal(size=(ROWS, 2)), X[:, 0] + difference * X[:, 1]
    best = X @ np.linalg.lstsq(X, Y, rcond=None)[0]
    X[:, 1] = close
    result = gd.minimize(gd.Linear(X, Y, intercept=False))
    assert_allclose(result.model.predict(X), best, atol=1e-3)


@pytest.mark.parametrize("schedule", SCHEDULES, indirect=True)
@pytest.mark.parametrize("optimizer", ["auto", gd.Newton()], ids=str)
def test_a_resumed_run_has_the_bits_of_an_unbroken_one(optimizer, schedule, tmp_path, rng):
    X, Y, given = make("poisson", rng)
    problem = gd.Linear(X, Y * [1, 1, 50, 1] ** (X[:, :1] > 1), "poisson", **given)
    whole = gd.minimize(problem, optimizer=optimizer, threads=1)
    stop = {"callback": lambda result: result.epochs == 2, "checkpoint": tmp_path / "run"}
    gd.minimize(problem, optimizer=optimizer, threads=3, **stop)
    resumed = gd.resume(gd.load(tmp_path / "run"), problem)
    assert_array_equal(resumed.x, whole.x)
    assert_array_equal(resumed.history["loss"], whole.history["loss"])
    assert gd.resume(resumed, problem).converged


def test_resume_notices_another_y(rng):
    X, Y, _ = make("squared", rng)
    first, Y = gd.minimize(gd.Linear(X, Y), optimizer=gd.Newton()), Y[:, ::-1]
    assert_same(gd.resume(first, gd.Linear(X, Y)), separately(X, Y, "squared", {}), 1e-9)
    with pytest.raises(ValueError, match="has 3 scores for each row, but the model has 4"):
        gd.resume(first, gd.Linear(X, Y[:, :3]))


def test_an_interrupt_ends_every_solver(interruptible, monkeypatch, rng):
    X, Y, _ = make("logistic", rng)
    problem = gd.Linear(spread(X), spread(Y), "logistic")
    rounds, serve = iter(range(999)), shared_rounds.SharedRounds._serve
    whole = gd.minimize(problem)

    def interrupting(*arguments):
        if next(rounds) == 8:
            _thread.interrupt_main()
        return serve(*arguments)

    monkeypatch.setattr(shared_rounds.SharedRounds, "_serve", interrupting)
    with pytest.raises(KeyboardInterrupt) as caught:
        gd.minimize(problem)
    assert not [each for each in threading.enumerate() if each.name.startswith("gdcore")]
    assert_array_equal(gd.resume(caught.value.result, problem).x, whole.x)


def test_a_target_without_an_optimum_is_named_and_spoils_no_other(rng):
    X, Y, _ = make("logistic", rng)
    Y[:, 2] = X[:, 0] > 0
    with pytest.warns(gd.ConvergenceWarning, match=r"for target 2, .*no finite optimum"):
        result = gd.minimize(gd.Linear(X, Y, "logistic"))
    assert_allclose(result.model.coef[3], separately(X, Y[:, 3:], "logistic", {})[0].model.coef)


def test_bounds_on_x_reach_their_own_target(rng):
    X, Y, _ = make("squared", rng, targets=2, width=2)
    low = np.array([5, -9, -9, 6, -9, 7])
    found = gd.minimize(gd.Linear(X, Y), bounds=(low, None)).x
    assert (found == low).tolist() == [True, False, False, True, False, True]


def test_predictions_have_a_column_for_each_target(rng):
    X, Y, _ = make("hinge", rng)
    Y, exposure = pd.DataFrame(Y > 0), rng.normal(size=ROWS)
    model = gd.minimize(gd.Linear(X, Y, "logistic", offset=exposure)).model
    alone = gd.minimize(gd.Linear(X, Y[1], "logistic", offset=exposure)).model
    assert_array_equal(model.predict(X, exposure)[:, 1], alone.predict(X, exposure), strict=True)
    assert_allclose(model.predict_proba(X, 0.0)[:, 1], alone.predict_proba(X, 0.0)[:, 1])


def test_one_column_is_one_target(rng):
    X, Y, _ = make("squared", rng)
    assert gd.minimize(gd.Linear(X, Y[:, :1])).model.predict(X).shape == (ROWS,)


def test_diagnostics(rng):
    X, Y, _ = make("poisson", rng, width=3)
    problem = gd.Linear(X, Y, "poisson", l2=0.1)
    x = gd.minimize(problem).x
    assert gd.check_gradient(problem, x + 0.1)


def test_refusals(rng):
    X, Y, _ = make("poisson", rng)
    with pytest.raises(ValueError, match="y must have one value for each row"):
        gd.Linear(X, Y, "softmax")
    with pytest.raises(ValueError, match="y must have one value for each row"):
        gd.Network(X, Y)
    with pytest.raises(ValueError, match=r"offset must have shape \(240, 4\)"):
        gd.Linear(X, Y, offset=Y[:, :2])
    with pytest.raises(ValueError, match="y has 239 rows"):
        gd.Linear(X, Y[1:])
    Y[5, 2] = -1
    with pytest.raises(ValueError, match="y is -1 at row 5, column 2"):
        gd.Linear(X, Y, "poisson")


def test_a_ridge_path_on_dask_is_that_of_one_process(rng):
    X, Y, given = make("squared", rng, targets=3, width=4)
    near, far = (
        gd.path(gd.Linear(layout(X), Y, **given), l1_ratio=0, strengths=5, cv=2)
        for layout in (np.asarray, spread)
    )
    assert_allclose(far.coefs, near.coefs)
    assert_allclose(far.validation_losses, near.validation_losses)


def test_watching_newtons_steps_costs_no_pass(rng):
    X = rng.normal(size=(100, 3))
    problem = gd.Linear(X, X + rng.normal(size=X.shape) > 0, "logistic", l2=0.01)
    watched = gd.minimize(problem, optimizer=gd.Newton(), callback=lambda result: None)
    assert watched.evaluations == gd.minimize(problem, optimizer=gd.Newton()).evaluations
