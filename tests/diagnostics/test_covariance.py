import itertools
import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse

import gdcore as gd
from tests.likelihoods import LIKELIHOODS


def fitted_covariance(problem, x0=None, **options):
    return gd.covariance(problem, gd.minimize(problem, x0, optimizer=gd.Newton()).x, **options)


def design(X):
    return sm.add_constant(X, prepend=False)


@pytest.mark.parametrize("loss", ["logistic", "poisson"])
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_logit_and_poisson(loss, layout):
    X, y, model, _ = LIKELIHOODS[loss]
    expected = model(y, design(X)).fit(disp=False).cov_params()
    assert_allclose(fitted_covariance(gd.Linear(layout(X), y, loss)), expected, rtol=1e-5)


def test_softmax_differences_from_the_first_class():
    X, y, model, _ = LIKELIHOODS["softmax"]
    matrix = fitted_covariance(gd.Linear(X, y, "softmax"))
    entry = np.c_[np.arange(35).reshape(7, 5), np.arange(35, 42)]
    first, others = entry[0], entry[1:]
    variance = matrix[others, others] + matrix[first, first] - 2 * matrix[others, first]
    assert_allclose(variance.T**0.5, model(y, design(X)).fit(disp=False).bse, rtol=1e-7)
    assert_allclose(matrix[entry].sum(axis=0), 0, atol=1e-12)


def test_least_squares_on_ill_conditioned_columns():
    data = sm.datasets.longley.load_pandas()
    errors = np.diag(fitted_covariance(gd.Linear(data.exog, data.endog))) ** 0.5
    assert_allclose(errors, sm.OLS(data.endog, design(data.exog)).fit().bse, rtol=1e-6)


@pytest.mark.parametrize(
    ("loss", "family"),
    [
        ("squared", sm.families.Gaussian()),
        ("poisson", sm.families.Poisson()),
        (gd.losses.Tweedie(1.5), sm.families.Tweedie(var_power=1.5)),
    ],
)
def test_weights_offsets_and_dispersion(rng, loss, family):
    X, offset = rng.normal(size=(200, 3)), rng.normal(size=200) / 3
    y, weights = rng.poisson(np.exp(X[:, 0] / 2 + offset)), rng.integers(1, 5, size=200)
    glm = sm.GLM(y, design(X), family, offset=offset, freq_weights=weights)
    fit = glm.fit(tol=1e-13)
    expected = np.linalg.inv(-glm.hessian(fit.params, scale=fit.scale, observed=True))
    problem = gd.Linear(X, y, loss, offset=offset, sample_weight=weights)
    assert_allclose(fitted_covariance(problem), expected, rtol=1e-5)


def test_a_function_is_a_negative_log_likelihood():
    X, y, *_ = LIKELIHOODS["logistic"]
    problem = gd.Linear(X, y, "logistic")
    mean = gd.Objective(problem.value_and_grad, n_samples=len(y))

    def total(x):
        return tuple(len(y) * part for part in problem.value_and_grad(x))

    for objective in (mean, total):
        assert_allclose(fitted_covariance(objective, np.zeros(4)), fitted_covariance(problem), 1e-5)


def test_l2_is_a_prior_and_settles_a_repeated_column(rng):
    X = rng.normal(size=(50, 1)) * [1, 1]
    y = rng.normal(size=50)
    with pytest.raises(ValueError, match=r"parameter 1.*combination of others"):
        fitted_covariance(gd.Linear(X, y))
    matrix = fitted_covariance(gd.Linear(X, y, l2=0.1, intercept=False), dispersion=2)
    assert_allclose(matrix, 2 * np.linalg.inv(X.T @ X + 5 * np.eye(2)))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"l1": 0.1}, "kink"),
        ({"loss": "absolute"}, "kink"),
        ({"loss": gd.losses.Huber()}, "dispersion="),
        ({"sample_weight": [0.1] * 3}, "total weight"),
    ],
)
def test_refusals(settings, cause):
    with pytest.raises(ValueError, match=cause):
        gd.covariance(gd.Linear([[0.0], [1.0], [2.0]], [0, 1, 1], **settings), [0.5, 0.2])


def test_a_maximum_and_a_huge_matrix_are_refused():
    with pytest.raises(ValueError, match="not a minimum"):
        gd.covariance(lambda x: (-x @ x, -2 * x), [0.0])
    with pytest.raises(MemoryError, match="Hessian"):
        gd.covariance(lambda x: (0.0, x), np.zeros(2_000_000))


@pytest.mark.parametrize("loss", ["squared", "logistic", "softmax"])
def test_moving_a_column_far_from_zero_changes_only_the_intercepts(rng, loss):
    X = rng.normal(size=(300, 2)) * [100, 1]
    y = rng.integers(2 if loss == "logistic" else 3, size=300)
    near, far = (gd.Linear(columns, y, loss) for columns in (X, X + np.array([1.7e9, 0])))
    expected, found = (
        gd.covariance(each, gd.minimize(each, optimizer=gd.Newton()).x) for each in (near, far)
    )
    coef = 2 * len(found) // 3
    assert_allclose(found[:coef, :coef], expected[:coef, :coef], rtol=1e-5)
    assert found[-1, -1] == pytest.approx(1.7e9**2 * expected[coef - 2, coef - 2], rel=1e-5)


def exact_least_squares(X, y):
    """The coefficients and their standard errors, by elimination in fractions."""
    A, y = (np.vectorize(Fraction)(each.astype(object)) for each in (design(X), y))
    size = A.shape[1]
    system = np.hstack([A.T @ A, np.eye(size, dtype=int).astype(object)])
    for j in range(size):
        pivot = system[j] / system[j, j]
        system -= np.outer(system[:, j], pivot)
        system[j] = pivot
    coef = system[:, size:] @ (A.T @ y)
    variances = np.diag(system[:, size:]) * ((y - A @ coef) ** 2).sum() / (len(y) - size)
    return coef.astype(float), variances.astype(float) ** 0.5


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_powers_of_x_get_the_right_digits(layout):
    X, y = np.arange(20.0, 30)[:, None] ** np.arange(1, 8), np.arange(10) % 3
    coef, expected = exact_least_squares(X, y)
    problem = gd.Linear(layout(X), y)
    fitted_to_fewer_powers = np.insert(exact_least_squares(X[:, :6], y)[0], 6, 0)
    for x in coef, fitted_to_fewer_powers:
        assert_allclose(np.diag(gd.covariance(problem, x)) ** 0.5, expected, rtol=1e-5)
    assert expected[6] == pytest.approx(1.10e-3, abs=5e-6)


def test_residuals_away_from_the_minimum_get_a_warning():
    X, y, *_ = LIKELIHOODS["logistic"]
    with pytest.warns(gd.ConvergenceWarning, match="not at the objective's minimum"):
        gd.covariance(gd.Linear(X, y, "logistic"), np.zeros(4), errors="robust")


def test_ill_conditioned_columns_are_right_or_refused(rng):
    outcomes = []
    for start, degree in itertools.product([0, 3, 20, 300, 2000, 1e6], [2, 3, 4, 6, 9]):
        X = (start + 10 * rng.random((14, 1))) ** np.arange(1, degree + 1)
        y = rng.integers(5, size=14)
        coef, expected = exact_least_squares(X, y)
        try:
            errors = np.diag(gd.covariance(gd.Linear(X, y), coef)) ** 0.5
        except ValueError as error:
            outcomes.append(str(error))
        else:
            assert_allclose(errors, expected, rtol=1e-3)
    assert 0 < len(outcomes) < 15
    assert all("cannot be identified" in message for message in outcomes)


def test_a_function_whose_hessian_has_lost_its_digits_is_refused():
    A = design(np.arange(20.0, 30)[:, None] ** np.arange(1, 8))
    function = gd.Objective(lambda x: (0.0, A.T @ (A @ x)), hessian=lambda x: A.T @ A)
    with pytest.raises(ValueError, match="working precision"):
        gd.covariance(function, np.zeros(8))


@pytest.mark.parametrize("options", [{"errors": "robust"}, {"clusters": np.arange(32) % 8}])
def test_a_function_of_rows_has_a_sandwich(options):
    X, y, *_ = LIKELIHOODS["logistic"]
    problem = gd.Linear(X, y, "logistic")
    function = gd.Objective(problem.value_and_grad, n_samples=len(y))
    expected = fitted_covariance(problem, **options)
    assert_allclose(fitted_covariance(function, np.zeros(4), **options), expected, 1e-5)
    with pytest.raises(ValueError, match="n_samples"):
        gd.covariance(problem.value_and_grad, np.zeros(4), **options)
    with pytest.raises(ValueError, match="do not use a dispersion"):
        gd.covariance(problem, np.zeros(4), dispersion=2, **options)


def test_a_sandwich_copies_no_more_rows_at_once_for_more_classes(rng):
    problem = gd.Linear(rng.normal(size=(30_000, 14)), rng.integers(15, size=30_000), "softmax")
    x, peaks = gd.minimize(problem).x, {}
    for errors in ("model", "robust"):
        tracemalloc.start()
        gd.covariance(problem, x, errors=errors)
        peaks[errors] = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peaks["robust"] < 2 * peaks["model"]
