"""CSR matrices and a problem's optional arrays: their checks, and their use by gd_minimize."""

import numpy as np
import pytest
from scipy import sparse

import gdcore as gd
from tests.c import library as c


def data(dtype=np.float64):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 40)) * (rng.random((60, 40)) < 0.05)
    return X.astype(dtype), (rng.random(60) < 0.5).astype(dtype)


def trained(problem, dtype=np.float64, rule="momentum"):
    x = np.zeros(int(problem["size"]), dtype)
    c.call("minimize", c.optimizer(rule, x, lr=0.1), problem, x, 3, None)
    return x


def csr(values, indices, starts, shape, index_type=np.int32):
    """Assigned, since SciPy's constructor checks the arrays and may convert them."""
    matrix = sparse.csr_array(shape)
    matrix.data = np.asarray(values)
    matrix.indices, matrix.indptr = np.array(indices, index_type), np.array(starts, index_type)
    return matrix


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("rule", [gd.SGD(0.1), gd.Momentum(0.1), gd.Adam(0.1)], ids=repr)
@pytest.mark.parametrize("bounded", [False, True])
def test_epochs_on_csr_with_weights_and_offsets_get_pythons_bits(rule, bounded, dtype):
    X, y = data(dtype)
    X, (offset, weights) = sparse.csr_array(X), np.random.default_rng(1).integers(0, 5, (2, 60))
    problem = c.linear(X, y, "logistic", l2=0.01, batch_size=4)
    problem.give(weights=weights.astype(dtype), offset=offset.astype(dtype))
    bounds = (np.full(41, 0.125, dtype), np.full(41, 0.25, dtype)) if bounded else None
    c.call("problem_set_bounds", problem, *bounds or (None, None))
    same = gd.Linear(X, y, "logistic", l2=0.01, sample_weight=weights, offset=offset)
    expected = gd.minimize(same, optimizer=rule, batch_size=4, epochs=3, bounds=bounds).x
    np.testing.assert_array_equal(trained(problem, dtype, rule._kernel), expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("index_type", [np.int32, np.int64])
def test_unsorted_and_repeated_entries_are_the_same_matrix(index_type, dtype):
    X, y = data(dtype)
    rows, columns = np.tile(np.nonzero(X), 2)
    order = np.lexsort([np.random.default_rng(0).random(len(rows)), rows])
    halves, starts = (X[rows, columns] / 2)[order], np.searchsorted(rows[order], range(61))
    untidy = csr(halves.copy(), columns[order], starts, X.shape, index_type)
    found = trained(c.linear(untidy, y, "logistic"), dtype)
    tidy = trained(c.linear(sparse.csr_array(X), y, "logistic"), dtype)
    np.testing.assert_array_equal(found, tidy)
    np.testing.assert_allclose(found, trained(c.linear(X, y, "logistic"), dtype), atol=1e-6)
    np.testing.assert_array_equal(untidy.data, halves)


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
@pytest.mark.parametrize(
    ("status", "values", "indices", "starts"),
    [
        ("BAD_INDEX", [1.0, 1], [0, 3], [0, 1, 2]),
        ("BAD_INDEX", [1.0, 1], [-1, 0], [0, 1, 2]),
        ("BAD_INDEX", [1.0, 1], [7, 0], [0, 2, 2]),
        ("BAD_INDEX", [1.0, 1], [0, 1], [0, 9, 2]),
        ("BAD_INDEX", [1.0, 1], [0, 1], [1, 1, 2]),
        ("BAD_INDEX", [1.0, 1], [0, 1], [0, 1, -2]),
        ("NOT_FINITE", [1.0, np.nan], [0, 1], [0, 1, 2]),
        ("NOT_FINITE", [1.0, np.nan], [1, 0], [0, 2, 2]),
        ("NOT_FINITE", [1e308, 1e308], [1, 1], [0, 2, 2]),
    ],
)
def test_a_faulty_csr_matrix_is_refused(status, values, indices, starts, index_type):
    with c.refused(status):
        c.linear(csr(values, indices, starts, (2, 3), index_type), [0, 1], "squared")


def test_indices_of_another_width_are_refused():
    with c.refused("BAD_VALUE"):
        c.linear(csr([1.0], [0], [0, 1], (1, 1), np.int16), [0], "squared")


def test_a_refused_array_leaves_the_problem_as_it_was():
    problem = c.linear(*data(), "logistic", l2=0.1)
    problem.give(weights=np.arange(60.0), offset=np.ones(60), penalty_weights=np.arange(40.0))
    before = trained(problem)
    for status, name, size, last in [
        ("BAD_VALUE", "weights", 60, -1),
        ("BAD_VALUE", "weights", 60, 0),
        ("NOT_FINITE", "weights", 60, np.inf),
        ("NOT_FINITE", "offset", 60, np.nan),
        ("BAD_VALUE", "penalty_weights", 40, -1),
        ("NOT_FINITE", "penalty_weights", 40, np.nan),
    ]:
        with c.refused(status):
            problem.give(**{name: np.append(np.zeros(size - 1), last)})
    for low, high in [(1, 0), (np.nan, 1), (0, np.nan), (np.inf, np.inf), (-np.inf, -np.inf)]:
        with c.refused("BAD_VALUE"):
            c.call("problem_set_bounds", problem, *np.full((41, 2), [low, high], float).T.copy())
    np.testing.assert_array_equal(trained(problem), before)


def test_a_setting_cannot_resize_an_array_that_was_given():
    problem = c.linear(*data(), "softmax")
    for arrays in ({"offset": np.zeros((60, 2))}, {"penalty_weights": np.ones(40)}):
        problem.give(**arrays)
        with c.refused("MISMATCH"):
            problem.set(n_classes=3)
        problem.give(**dict.fromkeys(arrays))
    c.call("problem_set_bounds", problem, np.zeros(82), None)
    for setting in ({"intercept": 0}, {"n_classes": 3}):
        with c.refused("MISMATCH"):
            problem.set(**setting)
    assert problem["size"] == 82
    c.call("problem_set_bounds", problem, None, None)
    problem.set(n_classes=3)
    assert problem["size"] == 123


@pytest.mark.parametrize("name", ["weights", "offset", "penalty_weights"])
def test_a_function_takes_no_array_of_a_linear_model(name):
    with c.refused("UNSUPPORTED"):
        c.function(lambda x: (0, x), np.zeros(1)).give(**{name: np.ones(1)})
