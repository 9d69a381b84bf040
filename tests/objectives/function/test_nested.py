"""Parameters in dicts, lists and tuples run as the one vector of their numbers does."""

import copy
import pickle
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gdcore as gd
from tests.functions import rosenbrock

START = np.linspace(-0.5, 0.5, 8)
METHODS = {
    "auto": {},
    "LBFGS": {"optimizer": gd.LBFGS(4)},
    "Newton": {"optimizer": gd.Newton()},
    "Adam": {"optimizer": gd.Adam(0.01), "average": True},
    "automatic rate": {"optimizer": gd.SGD("auto")},
}


class Layer(NamedTuple):
    weights: object
    bias: object


def nest(x, convert=np.array):
    layer = Layer(convert(x[:4].reshape(2, 2)), convert(x[4:6]))
    return {"layers": [layer], 7: (convert(x[6:7].reshape(())), None), "a": convert(x[7:])}


def join(nested):
    layer = nested["layers"][0]
    parts = layer.weights, layer.bias, nested[7][0], nested["a"]
    return np.concatenate([np.asarray(part).ravel() for part in parts])


def nested_rosenbrock(nested):
    value, gradient = rosenbrock(join(nested))
    return value, dict(reversed(nest(gradient).items()))  # JAX, too, reorders the keys


def stop_at(epoch):
    return lambda result: result.epochs == epoch


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_every_method_takes_the_steps_of_the_flat_run(method, dtype, tmp_path):
    start, options, seen = START.astype(dtype), METHODS[method] | {"epochs": 9}, []
    flat = gd.minimize(rosenbrock, start, callback=stop_at(6), **options)
    result = gd.minimize(nested_rosenbrock, nest(start), callback=stop_at(3), **options)
    assert type(result.x["layers"][0]) is Layer
    result.save(tmp_path / "run")
    result = gd.resume(
        gd.load(tmp_path / "run"),
        nested_rosenbrock,
        epochs=6,
        validation=nested_rosenbrock,
        callback=lambda result: seen.append(result.x) or result.epochs == 6,
    )
    assert join(result.x).dtype == dtype
    assert result.x[7][1] is None
    assert_array_equal(join(result.x), flat.x)
    assert_array_equal(join(seen[-1]), flat.x)
    assert_array_equal(join(result.gradient), flat.gradient)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda each: pickle.loads(pickle.dumps(each))])
def test_a_copy_of_the_result_keeps_the_structure(clone):
    result = clone(gd.minimize(nested_rosenbrock, nest(START)))
    assert_allclose(join(result.x), 1)


def test_the_start_is_left_alone_and_the_function_may_overwrite_its_x():
    def spoiling(nested):
        answer = nested_rosenbrock(nested)
        nested["a"][:] = np.nan
        return answer

    start = nest(START)
    assert_allclose(join(gd.minimize(spoiling, start).x), 1)
    assert_array_equal(join(start), START)


def bowl(p):
    gaps = {key: value - 3 for key, value in p.items()}
    return sum(np.sum(gap**2) for gap in gaps.values()) / 2, gaps


@pytest.mark.parametrize(
    ("bounds", "w", "b"),
    [
        ((None, 1), [1, 1], 1),
        (({"w": 4, "b": None}, None), [4, 4], 3),
        ((0, {"b": 2, "w": [1, 5]}), [1, 3], 2),
        ({"w": (None, [1, 5]), "b": None}, [1, 3], 3),
        ([(0, 1), (None, None), (4, 5)], [1, 3], 4),
    ],
)
def test_bounds(bounds, w, b):
    start = {"w": np.zeros(2), "b": 0.0}
    result = gd.minimize(bowl, start, bounds=bounds)
    resumed = gd.resume(gd.minimize(bowl, start), bowl, bounds=bounds)
    for each in (result, resumed):
        assert_allclose([*each.x["w"], each.x["b"]], [*w, b])


def test_each_array_keeps_its_precision_and_a_number_follows_them():
    single = np.zeros(2, np.float32)
    assert gd.minimize(bowl, {"w": single, "b": 0}).x["b"].dtype == np.float32
    mixed = gd.minimize(bowl, {"w": single, "b": np.zeros(3)})
    assert (mixed.x["w"].dtype, mixed.x["b"].dtype) == (np.float32, np.float64)
    assert mixed.converged
    assert_allclose([*mixed.x["w"], *mixed.x["b"]], 3, rtol=1e-6)


def test_arrays_of_one_shape_are_still_one_array():
    result = gd.minimize(lambda x: (np.sum((x - 3) ** 2), 2 * (x - 3)), [np.zeros(2), np.ones(2)])
    assert (result.x.shape, result.x.dtype) == ((2, 2), np.float64)
    assert_allclose(result.x, 3.0)


def test_rows_and_diagnostics(rng):
    data = rng.normal(size=(20, 3))

    def spread(p, rows):
        gap = np.append(*p) - data[rows]
        return np.mean(np.sum(gap**2, axis=1)) / 2, np.split(gap.mean(axis=0), [2])

    objective, start = gd.Objective(spread, n_samples=20), (np.zeros(2), np.ones(1))
    mean = gd.SGD(gd.schedules.InverseTime(1.0, decay=1))
    result = gd.minimize(objective, start, optimizer=mean, batch_size=5, epochs=1)
    assert type(result.x) is tuple
    assert_allclose(np.append(*result.x), data.mean(axis=0))
    assert_allclose(objective.value_and_grad(start, [0])[1][1], 1 - data[0, 2:])
    assert_allclose(gd.check_gradient(objective, start).estimate[1], 1 - data[:, 2].mean())
    assert_allclose(gd.gradient_stats(objective, start).gradient[1], 1 - data[:, 2].mean())


@pytest.mark.parametrize(
    ("gradient", "complaint"),
    [
        (np.zeros(3), "gradient must be a dict"),
        ({"w": np.zeros(2)}, r"has the keys \['w'\]"),
        ({"w": np.zeros(3), "b": 0}, r"gradient\['w'\] has shape \(3,\)"),
        ({"w": None, "b": 0}, r"gradient\['w'\] is None"),
    ],
)
def test_a_gradient_of_another_structure_is_refused(gradient, complaint):
    with pytest.raises((TypeError, ValueError), match=complaint):
        gd.minimize(lambda p: (1.0, gradient), {"w": np.zeros(2), "b": 0.0})


@pytest.mark.parametrize(
    ("x0", "bounds", "complaint"),
    [
        ({}, None, "x0 is empty"),
        ({"w": "text"}, None, r"x0\['w'\] must hold numbers"),
        ({"w": [np.nan]}, None, "x0 has a NaN"),
        ({"w": np.zeros(2)}, ({"v": 0}, None), "lower bounds has the keys"),
        ({"w": np.zeros(2)}, (0, {"w": np.ones(3)}), r"upper bounds\['w'\] has shape"),
    ],
)
def test_bad_arguments_are_named(x0, bounds, complaint):
    with pytest.raises((TypeError, ValueError), match=complaint):
        gd.minimize(bowl, x0, bounds=bounds)


def test_torch(tmp_path):
    torch = pytest.importorskip("torch")

    def fun(p):
        assert isinstance(p["a"], torch.Tensor)
        return nested_rosenbrock(p)

    start = nest(START, lambda x: torch.tensor(x, requires_grad=True))
    gd.minimize(fun, start, checkpoint=tmp_path / "run", callback=stop_at(3))
    result = gd.resume(gd.load(tmp_path / "run"), fun)
    assert result.x["a"].dtype == result.gradient["a"].dtype == torch.float64
    assert_array_equal(join(result.x), gd.minimize(rosenbrock, START).x)


def test_a_hessian_as_a_matrix_or_in_blocks():
    blocks = {"w": {"w": np.eye(2), "b": np.zeros(2)}, "b": {"b": 1.0, "w": np.zeros(2)}}
    plain = gd.Newton(damping=0, line_search=False)
    for hessian in (np.eye(3), blocks):
        objective = gd.Objective(bowl, hessian=lambda p, given=hessian: given)
        result = gd.minimize(objective, {"w": np.zeros(2), "b": 0.0}, optimizer=plain)
        assert (result.epochs, result.loss) == (1, 0)
