import itertools
import pickle
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gdcore as gd
from tests.functions import Quadratic, rosenbrock
from tests.reference import RULES, Stepper, unless_refused

METHODS = {
    "Adam": {"optimizer": gd.Adam(gd.schedules.Ramp(0.3)), "epochs": 400},
    "Newton": {"optimizer": gd.Newton()},
    "auto": {},
    "auto with bounds": {"bounds": (-50, 50)},
}
every_method = pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
every_rule = pytest.mark.parametrize("rule", RULES.values(), ids=RULES)


def bowl(x):
    return np.sum((x - 3) ** 2), 2 * (x - 3)


def descend(fun, x0, **options):
    return gd.minimize(fun, x0, optimizer=gd.SGD(0.1), epochs=3, **options)


@every_rule
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-12), (np.float32, 1e-4)])
@pytest.mark.parametrize("bounded", [False, True])
@unless_refused
def test_steps_and_projections_match_the_reference(rng, rule, dtype, tolerance, bounded):
    fun, x0 = Quadratic(rng, 11, condition=5), rng.normal(size=11).astype(dtype)
    low, high = np.full(11, -np.inf), np.full(11, np.inf)
    if bounded:
        low[:6], high[3:9] = -0.25, 0.25
        low[0] = high[0] = 0.5
    reference, losses = Stepper(rule, np.clip(x0, low, high)), []
    for _ in range(20):
        value, gradient = fun(reference.x)
        losses.append(value)
        reference.step(gradient)
        reference.x = np.clip(reference.x, low, high)
    result = gd.minimize(
        fun, x0, optimizer=rule, epochs=20, bounds=(low, high) if bounded else None
    )
    assert result.x.dtype == dtype
    assert_allclose(result.x, np.clip(reference.answer, low, high), atol=tolerance)
    assert_allclose(result.history["loss"], losses, rtol=tolerance)
    assert result.loss == pytest.approx(fun(result.x)[0])


@every_rule
@unless_refused
def test_no_rule_evaluates_outside_the_bounds_or_moves_a_frozen_parameter(rule):
    low, high = np.array([[0.1, 0], [-np.inf, 4]]), np.array([[0.1, 0.01], [np.inf, 5]])

    def fun(x):
        assert np.all((low <= x) & (x <= high))
        return bowl(x)

    options = {"optimizer": rule, "epochs": 30, "bounds": (low, high)}
    for average in (True, False):
        x = gd.minimize(fun, np.zeros((2, 2)), average=average, **options).x
        assert x[0, 0] == 0.1
    assert (x[0, 1], x[1, 1]) == (0.01, 4)


def test_a_run_that_rests_on_a_bound_converges():
    result = gd.minimize(
        bowl, [0.0, 0.0], optimizer=gd.SGD(0.1), bounds=(0, [1, 9]), epochs=1000, tol=1e-9
    )
    assert result.converged
    assert_allclose(result.x, [1, 3])


@every_rule
@pytest.mark.parametrize("batching", [{"batch_size": 1}, {"batch_size": 4}, {"n_batches": 3}, {}])
def test_minibatches_match_the_reference(rng, rule, batching):
    data, seen = rng.normal(size=(10, 3)), []

    def spread(x, rows):
        return np.sum((x - data[rows]) ** 2) / len(rows) / 2, x - data[rows].mean(axis=0)

    def watched(x, rows):
        assert rows.dtype == np.int64
        seen.append(rows)
        return spread(x, rows)

    objective = gd.Objective(watched, n_samples=10)
    result = gd.minimize(objective, np.ones(3), optimizer=rule, epochs=2, seed=5, **batching)
    batches = [rows for k in (0, 1) for rows in gd.minibatches(10, **batching, seed=5, epoch=k)]
    assert {tuple(rows) for rows in batches} <= {tuple(rows) for rows in seen}
    reference = Stepper(rule, np.ones(3))
    for rows in batches:
        reference.step(spread(reference.x, rows)[1])
    assert_allclose(result.x, reference.answer, rtol=1e-12)


@every_method
@pytest.mark.parametrize("shape", [(), (1,), (5,), (2, 3), (2, 1, 3), (8, 9)])
def test_x0_of_any_shape(method, shape):
    target = np.linspace(1, 2, np.prod(shape, dtype=int)).reshape(shape)

    def fun(x):
        assert x.shape == shape
        return np.sum((x - target) ** 2), 2 * (x - target)

    result = gd.minimize(fun, np.zeros(shape), **method)
    assert result.x.shape == shape
    assert_allclose(result.x, target, rtol=1e-4)


@pytest.mark.parametrize(
    "form",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        lambda x: x.astype(int),
        lambda x: x.astype(np.float16),
        lambda x: x.astype(">f8"),
        lambda x: np.repeat(x, 2, axis=1)[:, ::2],
        lambda x: np.broadcast_to(x, x.shape),
    ],
)
def test_x0_as_users_hold_it(form):
    clean = np.arange(6.0).reshape(2, 3)
    given = form(clean.copy())
    assert_array_equal(descend(bowl, given).x, descend(bowl, clean).x)
    assert_array_equal(given, clean)


@pytest.mark.parametrize(
    "form",
    [
        lambda value, gradient: [value, gradient],
        lambda value, gradient: (np.array([value]), gradient.tolist()),
        lambda value, gradient: (np.array(value), np.asfortranarray(gradient)),
        lambda value, gradient: (value, np.repeat(gradient, 2, axis=1)[:, ::2]),
        lambda value, gradient: (value, gradient.astype(">f8")),
        lambda value, gradient: (value, gradient.astype(np.longdouble)),
    ],
)
def test_answers_as_users_give_them(form):
    x0 = np.arange(6.0).reshape(2, 3)
    assert_array_equal(descend(lambda x: form(*bowl(x)), x0).x, descend(bowl, x0).x)


def test_an_integer_gradient_is_converted():
    assert_allclose(descend(lambda x: (1, np.array([1, 2])), [0.0, 0.0]).x, [-0.3, -0.6])


def test_torch_tensors():
    torch = pytest.importorskip("torch")

    def fun(x):
        x.requires_grad_()
        value = ((x - 3) ** 2).sum()
        value.backward()
        return value, x.grad

    assert_allclose(gd.minimize(fun, torch.zeros(2, 3, requires_grad=True)).x, 3)


@every_method
def test_the_function_may_keep_or_change_its_arguments_and_reuse_its_answer(method):
    kept, gradient = [], np.empty(4)

    def fun(x, rows):
        assert_array_equal(rows, [0, 1])
        kept.append(x)
        x -= 3
        rows[:] = -1
        return x @ x, np.multiply(x, 2, out=gradient)

    result = gd.minimize(gd.Objective(fun, n_samples=2), np.zeros(4), **method)
    assert_allclose(result.x, 3, rtol=1e-4)
    assert_array_equal(kept[0], -3)


@every_method
@pytest.mark.parametrize("kind", [ZeroDivisionError, StopIteration, SystemExit, KeyboardInterrupt])
@pytest.mark.parametrize("after", [0, 6])
def test_an_exception_reaches_the_caller_as_it_was(method, kind, after):
    error, calls = kind("mine"), itertools.count()

    def fun(x):
        if next(calls) == after:
            raise error
        return rosenbrock(x)

    with pytest.raises(kind) as caught:
        gd.minimize(fun, [-1.2, 1], **method)
    assert caught.value is error
    assert caught.traceback[-1].name == "fun"


def test_a_faulty_generator_of_the_users_own_is_reported_as_python_does():
    def stream():
        yield from range(3)
        raise StopIteration

    source = stream()
    with pytest.raises(RuntimeError, match="generator raised"):
        gd.minimize(lambda x: (next(source), rosenbrock(x))[1], [-1.2, 1])


@every_method
@pytest.mark.parametrize(
    ("answer", "kind", "cause"),
    [
        ((1.0, np.ones((3, 2))), ValueError, r"gradient has shape \(3, 2\), but x has \(2, 3\)"),
        ((1.0, np.ones(6)), ValueError, r"gradient has shape \(6,\)"),
        ((1.0, np.ones(3)), ValueError, r"gradient has shape \(3,\)"),
        ((1.0, 1.0), ValueError, r"gradient has shape \(\)"),
        ((np.ones((2, 3)), 1.0), ValueError, "value must be one number"),
        ((1.0, None), TypeError, "None for its gradient"),
        ((1.0, np.ones((2, 3), complex)), TypeError, "gradient must hold real numbers"),
        (("1", np.ones((2, 3))), TypeError, "value must hold numbers"),
        (1.0, TypeError, r"must return \(value, gradient\).*scipy_method"),
        (None, TypeError, r"must return \(value, gradient\)"),
        ((1.0, np.ones((2, 3)), 1.0), TypeError, r"must return \(value, gradient\)"),
    ],
)
def test_a_bad_answer_is_refused(method, answer, kind, cause):
    with pytest.raises(kind, match=cause):
        gd.minimize(lambda x: answer, np.zeros((2, 3)), **method)


@pytest.mark.parametrize(
    ("x0", "kind", "cause"),
    [
        (None, ValueError, "pass x0"),
        ([], ValueError, "x0 is empty"),
        ([0, np.nan], ValueError, "x0 has a NaN"),
        ([1j], TypeError, "x0 must hold real numbers"),
        ([[0, 0], [0, 0, 0]], TypeError, "x0 cannot be read as an array"),
        ({0.0, 1.0}, TypeError, "x0 must hold numbers"),
    ],
)
def test_a_bad_start_is_refused(x0, kind, cause):
    with pytest.raises(kind, match=cause):
        descend(bowl, x0)


@pytest.mark.parametrize(
    ("arguments", "kind", "cause"),
    [
        ({"fun": np.zeros(3)}, TypeError, "must be a function"),
        ({"fun": bowl, "hessian": np.eye(2)}, TypeError, "hessian must be a function"),
        ({"fun": bowl, "n_samples": 0}, ValueError, "n_samples"),
        ({"fun": bowl, "n_samples": 2.5}, TypeError, "n_samples"),
        ({"fun": bowl, "n_samples": 10**15}, MemoryError, "n_samples"),
    ],
)
def test_bad_arguments_are_refused(arguments, kind, cause):
    with pytest.raises(kind, match=cause):
        gd.Objective(**arguments)


def test_batches_need_rows():
    with pytest.raises(ValueError, match="n_samples"):
        descend(bowl, [0.0], batch_size=1)


@pytest.mark.parametrize("spoilt", [0, 1])
@pytest.mark.parametrize("bounds", [None, (-9, 9)])
def test_an_answer_that_turns_nan_ends_the_run_at_the_last_good_state(spoilt, bounds):
    def fun(x):
        answer = list(bowl(x))
        answer[spoilt] *= np.nan if x[0] > 2 else 1
        return answer

    with pytest.raises(gd.DivergenceError) as caught:
        gd.minimize(fun, [0.0], optimizer=gd.SGD(0.1), epochs=50, bounds=bounds)
    assert 0 < caught.value.result.x[0] < 3


def test_value_and_grad():
    objective = gd.Objective(
        lambda x, rows: (x.sum() * rows.mean(), x * 0 + rows.mean()), n_samples=5
    )
    value, gradient = objective.value_and_grad([[1, 2]])
    assert (value, gradient.tolist()) == (6, [[2, 2]])
    assert objective.value_and_grad(1, rows=[4, 4, 1]) == (3, 3)
    with pytest.raises(ValueError, match="0 to 4"):
        objective.value_and_grad(1, rows=[5])


def test_one_objective_serves_several_shapes_and_threads_at_once():
    objective = pickle.loads(pickle.dumps(gd.Objective(bowl)))

    def solve(size):
        return gd.minimize(objective, np.arange(size), optimizer=gd.Adam(), epochs=500).x

    with ThreadPoolExecutor(4) as pool:
        for size, x in enumerate(pool.map(solve, range(1, 9)), 1):
            assert_array_equal(x, solve(size))


@every_method
def test_a_function_may_itself_call_minimize(method):
    def outer(x):
        inner = gd.minimize(bowl, x, optimizer=gd.SGD(0.25), epochs=1)
        return inner.loss, inner.x - 3

    assert_allclose(gd.minimize(outer, [0.0], **method).x, 3, rtol=1e-4)


@pytest.mark.parametrize("batching", [{"batch_size": 7}, {"n_batches": 8}])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"optimizer": gd.Adam("auto")},
        {"average": True},
        {"optimizer": gd.ScheduleFree(0.1)},
        {"tol": 0.5},
        {"patience": 2, "plateau": (0.5, 1)},
        {"callback": lambda result: result.gradient},
    ],
    ids="-".join,
)
@pytest.mark.filterwarnings("ignore::gdcore.ConvergenceWarning")
def test_a_run_in_batches_never_passes_more_rows_than_a_batch(rng, options, batching):
    data, counts = rng.normal(size=(50, 3)), set()

    def spread(x, rows):
        return np.sum((x - data[rows]) ** 2) / len(rows) / 2, x - data[rows].mean(axis=0)

    def watched(x, rows):
        counts.add(len(rows))
        return spread(x, rows)

    objective, held_out = gd.Objective(watched, n_samples=50), gd.Objective(watched, n_samples=20)
    options = {"optimizer": gd.Adam(0.1), "epochs": 4, "validation": held_out} | options
    first = gd.minimize(objective, np.ones(3), **options, **batching)
    result = gd.resume(first, objective, epochs=2, validation=held_out)
    assert max(counts) == 7
    loss, gradient = spread(result.x, np.arange(50))
    assert result.loss == pytest.approx(loss, rel=1e-13)
    assert_allclose(result.gradient, gradient, atol=1e-14)
    assert gd.resume(result, objective, optimizer="auto", patience=None).converged
    assert max(counts) == 50


def test_a_good_run_in_batches_takes_no_pass_for_its_first_loss():
    objective = gd.Objective(lambda x, rows: (x @ x, 2 * x), n_samples=20)
    result = gd.minimize(objective, [1.0], optimizer=gd.SGD(0.1), batch_size=5, epochs=3)
    assert result.evaluations == 4 * (3 + 1)


@pytest.mark.parametrize("lr", [0.0, 1e5])
def test_a_first_batch_that_fits_well_does_not_stand_for_the_start(lr):
    def fun(x, rows):
        return np.mean(np.where(rows < 5, 1, 1e9)) * x**2, 2 * x

    options = {"optimizer": gd.SGD(lr), "batch_size": 5, "shuffle": False, "epochs": 2}
    with pytest.raises(gd.DivergenceError, match=r"start of 5e\+08") if lr else nullcontext():
        assert gd.minimize(gd.Objective(fun, n_samples=10), 1.0, **options).epochs == 2


def test_a_run_that_is_out_of_time_finds_its_loss_only_when_asked():
    objective = gd.Objective(lambda x, rows: (x @ x, 2 * x), n_samples=1000)
    options = {"optimizer": gd.SGD(1e-6), "batch_size": 1, "epochs": 10**6, "max_seconds": 0.01}
    result = gd.minimize(objective, [1.0], **options)
    assert result.evaluations == result.steps
    assert result.loss == pytest.approx(result.x[0] ** 2)


@pytest.mark.parametrize(
    "start", [np.float32(1), np.float64(1), np.ones(1, np.float32), {"a": 1.0}]
)
@pytest.mark.parametrize("kind", [float, np.float32, np.float64])
def test_an_answer_may_be_scalars_of_any_float_type(start, kind):
    def fun(x):
        if isinstance(x, dict):
            return kind(x["a"] ** 2), {"a": kind(2 * x["a"])}
        return kind(x.item() ** 2), kind(2 * x.item())

    result = gd.minimize(fun, start, optimizer=gd.SGD(0.25), epochs=3)
    assert list(result.history["loss"]) == [1, 1 / 4, 1 / 16]
    assert result.loss == 1 / 64


def test_a_scalar_is_no_gradient_of_a_vector():
    with pytest.raises(ValueError, match=r"gradient has shape \(\), but x has \(2,\)"):
        gd.minimize(lambda x: (x @ x, x.sum()), np.ones(2), optimizer=gd.SGD(), epochs=1)
