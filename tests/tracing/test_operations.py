"""Traced values are NumPy's, and their gradients torch's, on every instruction set."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import gdcore as gd

DTYPES = [np.float32, np.float64]
UNARY = [
    *(np.exp, np.expm1, np.log, np.log1p, np.log10, np.sqrt, np.sin, np.cos, np.tan, np.arctan),
    *(np.tanh, np.abs, np.sign, np.negative, np.square, special.expit, special.erf),
]
BINARY = [
    *(np.add, np.subtract, np.multiply, np.divide, np.power, np.arctan2, np.logaddexp),
    *(np.minimum, np.maximum, np.less, np.less_equal, np.greater, np.greater_equal),
    *(np.equal, np.not_equal, np.logical_and, np.logical_or),
]
SPECIAL = [0.0, 1.0, -1.0, 2.0, -3.0, 0.5, 1e6, 88.5, 709.5, 800, -800, np.inf, -np.inf, np.nan]


def traced_values(function, columns):
    """X must be finite, so each value comes as a ratio."""
    table = np.column_stack(list(columns))
    is_finite = np.isfinite(table)
    X = {"top": np.where(is_finite, table, np.nan_to_num(np.sign(table))), "bottom": is_finite}
    problem = gd.Nonlinear(lambda p, r: function(*(r["top"] / r["bottom"])), X)
    x = np.zeros(1, table.dtype)
    return problem._prepared(x)._model(x).predict(X)


def assert_few_ulps(function, columns, ulps=6):
    dtype = columns[0].dtype
    with np.errstate(all="ignore"):
        expected = function(*(each.astype(np.float64) for each in columns)).astype(dtype)
    found, info = traced_values(function, columns), np.finfo(dtype)
    assert found.dtype == dtype
    # The terms of logaddexp may cancel. Subnormal numbers are flushed.
    floor = info.eps if function is np.logaddexp else 4 * info.tiny
    assert_allclose(found, expected, ulps * info.eps, floor)


def spread(rng, count):
    wide = rng.choice([-1, 1], count) * 10 ** rng.uniform(-30, 30, count)
    return np.concatenate([rng.normal(size=count), 30 * rng.normal(size=count), wide])


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("function", UNARY, ids=lambda f: f.__name__)
def test_a_function_of_one_number(function, dtype, isa, rng):
    turns = rng.integers(-(10**6), 10**6, 500) * (np.pi / 2)
    assert_few_ulps(function, [np.concatenate([spread(rng, 1000), turns, SPECIAL]).astype(dtype)])


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("function", BINARY, ids=lambda f: f.__name__)
def test_a_function_of_two(function, dtype, isa, rng):
    a, b = (each.ravel() for each in np.meshgrid(SPECIAL, SPECIAL))
    a, b = np.append(a, spread(rng, 2000)), np.append(b, rng.permutation(spread(rng, 2000)))
    assert_few_ulps(function, [a.astype(dtype), b.astype(dtype)])


@pytest.mark.parametrize("exponent", [0, 1, 2, 3, 7, -1, -2, 0.5, 1.5, 11, -0.3])
def test_a_constant_power_takes_a_negative_base(exponent, rng):
    assert_few_ulps(lambda x: x**exponent, [np.append(rng.normal(size=200), 0)])


def test_truth_values_combine_as_numpys(rng):
    def function(a, b):
        return ((a > 0) + (b > 0)) * 8 + ((a > 0) & ~(b > 1)) * 4 + ((a < b) | (a > 1)) * 2

    columns = list(rng.normal(size=(2, 100)))
    assert_array_equal(traced_values(function, columns), function(*columns))
    counts = traced_values(lambda *row: np.stack([each > 0 for each in row]).sum(), columns)
    assert_array_equal(counts, np.sum(np.array(columns) > 0, axis=0))


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: np.exp(np.array([a, b])) @ np.arange(2),
        lambda a, b: np.sum([a, 2 * b]) - np.mean(np.concatenate([np.stack([a, b]), [1]])),
        lambda a, b: np.float32(2) * np.asarray(a) + b * np.asarray(b),
        lambda a, b: np.dot(np.eye(2)[::-1], np.stack([a, b]).clip(0, 1))[0],
        lambda a, b: (a * np.ones((2, 3)) + np.arange(3)).T.mean(axis=1).reshape(-1) @ [1, b, 2],
    ],
)
def test_lists_and_arrays_of_traced_numbers(function, rng):
    columns = rng.normal(size=(2, 5))
    assert_allclose(traced_values(function, columns), list(map(function, *columns)))


# Each keeps its values moderate and its derivative finite. `m` is NumPy or torch.
STEPS = [
    lambda m, a, b: a + b,
    lambda m, a, b: a - 0.5 * b,
    lambda m, a, b: a * m.tanh(b),
    lambda m, a, b: a / (1 + b * b),
    lambda m, a, b: (1.5 + m.sin(a)) ** m.cos(b),
    lambda m, a, b: m.exp(-(a**2)) + m.expm1(m.tanh(b)),
    lambda m, a, b: m.log(2 + m.cos(a)) - m.log1p(abs(b)),
    lambda m, a, b: m.logaddexp(a, -b),
    lambda m, a, b: m.sqrt(1 + a**4) * m.expit(b),
    lambda m, a, b: m.tan(m.erf(a)) + m.arctan(b),
    lambda m, a, b: m.arctan2(a, 1 + b**2),
    lambda m, a, b: m.where(a > b + 0.1, a * a, -b),
    lambda m, a, b: m.minimum(a, b + 0.1) + m.maximum(-a, 0.3 * b),
    lambda m, a, b: m.clip(a, -0.7, 0.4) * b,
    lambda m, a, b: (a * b).mean() + a,
    lambda m, a, b: m.tanh(a.sum() * b.sum()),
]


def random_model(seed):
    rng = np.random.default_rng(seed)
    plan = [(rng.integers(len(STEPS)), *rng.integers(6 + i, size=2)) for i in range(14)]

    def model(m, p, row):
        first, *_ = p["v"]
        values = [p["s"], p["W"] @ row["x"], p["v"] * row["t"], row["x"][1:] @ p["W"][0, :3]]
        values += [p["T"][row["i"]], first * p["T"][row["j"], 1]]
        for step, a, b in plan:
            values.append(STEPS[step](m, values[a], values[b]))
        return sum(each.sum() for each in values[-5:])

    return model


@pytest.mark.parametrize("seed", range(12))
def test_random_programs_have_torchs_gradient(seed, isa):
    torch, rng, model = (
        pytest.importorskip("torch"),
        np.random.default_rng(seed),
        random_model(seed),
    )
    count = 1 + 3 * seed
    X = {"x": rng.normal(size=(count, 4)), "t": rng.normal(size=count)}
    X |= {name: rng.integers(2, size=count) for name in "ij"}
    shapes = {"s": (), "v": (3,), "W": (3, 4), "T": (2, 3)}
    p = {name: rng.normal(size=shape) for name, shape in shapes.items()}
    extras = {"expit": special.expit, "erf": special.erf}
    numpy = SimpleNamespace(**vars(np), **extras)
    peer = SimpleNamespace(**vars(torch), expit=torch.special.expit)

    rows = [{name: column[i] for name, column in X.items()} for i in range(count)]
    tensors = {name: torch.tensor(each, requires_grad=True) for name, each in p.items()}
    total = sum(model(peer, tensors, {k: torch.tensor(v) for k, v in r.items()}) for r in rows)
    expected = torch.autograd.grad(total / count, [*tensors.values()], materialize_grads=True)
    problem = gd.Nonlinear(lambda p, row: model(numpy, p, row), X)
    for dtype, tolerance in ((np.float64, 1e-11), (np.float32, 2e-4)):
        value, gradient = problem.value_and_grad({k: v.astype(dtype) for k, v in p.items()})
        assert_allclose(value, np.mean([model(numpy, p, r) for r in rows]), tolerance, tolerance)
        for name, each in zip(p, expected, strict=True):
            assert gradient[name].dtype == dtype
            assert_allclose(gradient[name], each, tolerance, tolerance)


@pytest.mark.parametrize(
    ("model", "slope"),
    [
        (lambda p, t: np.where(t > 0, p * np.log(t), 0), np.log(2)),
        (lambda p, t: t**p, np.log(2) * 2**0.5),
        (lambda p, t: np.sqrt(p * t), 1.0),
        (lambda p, t: np.exp(-((t / p) ** 0.5)), 2 * np.exp(-2)),
        (lambda p, t: 1 / (1 + (p / t) ** 1.5), -0.375 / 1.125**2),
    ],
)
def test_no_nan_leaks_from_a_row_at_zero(model, slope, isa):
    assert gd.Nonlinear(model, [0.0, 2.0]).value_and_grad(0.5)[1] == pytest.approx(slope / 2)
