"""Tables of parameters that a column indexes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

import gdcore as gd

RNG = np.random.default_rng(0)
ROWS, USERS, ITEMS = 5000, 9000, 40
X = {"user": RNG.integers(300, size=ROWS) * 30, "item": RNG.integers(ITEMS, size=ROWS)}
Y = RNG.normal(size=ROWS)
START = {"U": RNG.normal(0, 0.3, (USERS, 3)), "b": 0.5, "V": RNG.normal(0, 0.3, (ITEMS, 3))}
L2 = 0.01


def rating(p, r):
    return p["b"] + p["U"][r["user"]] @ p["V"][r["item"]]


def by_hand(p, rows):
    users, items = p["U"][X["user"][rows]], p["V"][X["item"][rows]]
    miss = p["b"] + (users * items).sum(axis=1) - Y[rows]
    gradient = {name: L2 * each for name, each in p.items()}
    gradient["b"] += miss.mean()
    np.add.at(gradient["U"], X["user"][rows], miss[:, None] * items / len(rows))
    np.add.at(gradient["V"], X["item"][rows], miss[:, None] * users / len(rows))
    return np.mean(miss**2) / 2 + L2 / 2 * sum(np.sum(each**2) for each in p.values()), gradient


PROBLEM = gd.Nonlinear(rating, X, Y, l2=L2)


@pytest.mark.parametrize(
    "options",
    [
        {"optimizer": gd.SGD(gd.schedules.Ramp(0.5, 0.1)), "batch_size": 64, "average": True},
        {"optimizer": gd.Momentum(0.1), "batch_size": 300},
        {"optimizer": gd.Nesterov(1e-5), "batch_size": 4200, "reduction": "sum"},
        {"optimizer": gd.Adagrad(0.01, initial_accumulator_value=0.1), "batch_size": 16},
        {"optimizer": gd.Adam(0.01), "batch_size": 500},
    ],
    ids=lambda options: type(options["optimizer"]).__name__,
)
def test_steps_that_skip_rows_equal_dense_ones(options):
    found = gd.minimize(PROBLEM, START, epochs=2, **options)
    expected = gd.minimize(gd.Objective(by_hand, n_samples=ROWS), START, epochs=2, **options)
    assert found.loss == pytest.approx(expected.loss)
    for name in START:
        assert_allclose(found.x[name], expected.x[name], 1e-6, 1e-8)


@pytest.mark.parametrize("average", [False, True])
@pytest.mark.parametrize("rule", [gd.Adam(0.05, lazy=True), gd.Momentum(0.5, lazy=True)])
def test_lazy_steps_are_those_of_a_sparse_linear_model(rule, average, isa):
    columns = np.column_stack([X["user"], USERS + X["item"]]).ravel()
    coded = csr_array((np.ones(2 * ROWS), columns, 2 * np.arange(ROWS + 1)), (ROWS, USERS + ITEMS))
    options = {"optimizer": rule, "batch_size": 200, "epochs": 2, "average": average}
    expected = gd.minimize(gd.Linear(coded, Y, l2=L2, intercept=False), **options)
    problem = gd.Nonlinear(lambda p, r: p[:USERS][r["user"]] + p[USERS:][r["item"]], X, Y, l2=L2)
    assert_allclose(gd.minimize(problem, np.zeros(USERS + ITEMS), **options).x, expected.x, 1e-9)


@pytest.mark.parametrize("rule", [gd.Adam(0.01, lazy=True), gd.Momentum(0.1), gd.Adam(0.01)])
def test_the_bits_depend_on_neither_the_threads_nor_a_break(rule):
    options = {"optimizer": rule, "batch_size": 512}
    whole = gd.minimize(PROBLEM, START, epochs=4, threads=1, **options)
    first = gd.minimize(PROBLEM, START, epochs=2, threads=3, **options)
    resumed = gd.resume(first, PROBLEM, epochs=2, threads=2)
    for name in START:
        assert_array_equal(resumed.x[name], whole.x[name])


@pytest.mark.parametrize("offset", [lambda p: 0, lambda p: p[0, 0] - p[1:].mean()])
def test_a_row_that_is_read_twice_gets_both_gradients(offset):
    pairs, x = np.array([[0, 0], [1, 2], [0, 1], [0, 0.0]]), np.arange(6.0).reshape(3, 2)
    problem = gd.Nonlinear(lambda p, r: p[r[0]] @ p[r[1]] + offset(p), pairs)

    def losses(p):
        return np.array([p[i] @ p[j] + offset(p) for i, j in pairs.astype(int)])

    gradients = np.array([losses(x + 1e-30j * e.reshape(3, 2)).imag * 1e30 for e in np.eye(6)])
    assert_allclose(problem.value_and_grad(x)[1].ravel(), gradients.mean(axis=1))
    assert gd.gradient_stats(problem, x).variance == pytest.approx(gradients.var(axis=1).sum())


def test_auto_fits_a_small_table_and_a_large_one():
    means = [Y[X["item"] == item].mean() for item in range(ITEMS)]
    problem = gd.Nonlinear(lambda p, r: p[r["item"]], X, Y)
    for size, method in ((ITEMS + 1, "Levenberg"), (500, "L-BFGS")):
        fit = gd.minimize(problem, np.ones(size))
        assert fit.message.startswith(method)
        assert_allclose(fit.x, np.append(means, np.ones(size - ITEMS)), atol=1e-6)


@pytest.mark.parametrize("bad", [-1, 3, 0.5, np.nan, 2**40])
def test_a_bad_index_is_refused_also_after_a_change(bad):
    index = np.array([0, 1, 2, 1], type(bad))
    problem = gd.Nonlinear(lambda p, r: p[r["i"]], {"i": index}, np.ones(4))
    model = gd.minimize(problem, np.zeros(3)).model
    index[2] = bad
    for call in (lambda: problem.value_and_grad(np.zeros(3)), lambda: model.predict({"i": index})):
        with pytest.raises(ValueError, match=r"X\['i'\] is .* at row 2, .* 0 to 2"):
            call()


def test_an_index_that_a_callback_spoils_is_refused():
    index = np.array([0, 1, 2, 1])
    problem = gd.Nonlinear(lambda p, i: p[i], index, np.ones(4))
    with pytest.raises(ValueError, match="is 99 at row 0"):
        gd.minimize(
            problem, np.zeros(3), optimizer=gd.SGD(), epochs=3, callback=lambda _: index.fill(99)
        )
