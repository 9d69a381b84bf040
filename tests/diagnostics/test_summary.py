"""`summary` against statsmodels, and against plain formulas where statsmodels has no such model."""

import functools
import html

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse

import gdcore as gd
from gdcore.estimators import GDClassifier, GDRegressor
from tests.dask.spread import ROWS, spread
from tests.machine import peak_bytes

pytestmark = pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.ModelWarning")

families = sm.families
FAMILIES = {
    "squared": families.Gaussian(),
    "logistic": families.Binomial(),
    "poisson": families.Poisson(),
    gd.losses.Tweedie(0): families.Gaussian(families.links.Log()),
    gd.losses.Tweedie(1.5): families.Tweedie(var_power=1.5),
    gd.losses.Tweedie(2): families.Gamma(families.links.Log()),
    gd.losses.Tweedie(3): families.InverseGaussian(families.links.Log()),
    gd.losses.NegativeBinomial(0.7): families.NegativeBinomial(alpha=0.7),
}
LAYOUTS = {"dense": np.asarray, "sparse": sparse.csr_array, "dask": lambda X: spread(X, (90, 150))}
GROUPS = np.arange(ROWS) * 7 % 23
KINDS = {
    "model": ({}, {}),
    "robust": ({"errors": "robust"}, {"cov_type": "HC0"}),
    "clustered": ({"clusters": GROUPS}, {"cov_type": "cluster", "cov_kwds": {"groups": GROUPS}}),
}


def fit(problem):
    return gd.minimize(problem, optimizer=gd.Newton(), tol=1e-10)


def summarized(problem, **options):
    return gd.summary(problem, fit(problem), **options)


def design(X):
    return np.column_stack([X, np.ones(len(X))]).astype(float)


def draw(loss, rng):
    X, offset = rng.normal(size=(ROWS, 3)), rng.normal(size=ROWS) / 4
    mean = np.exp(X[:, 0] / 3 + offset)
    if loss == "logistic":
        return X, rng.random(ROWS) < mean / (1 + mean), offset
    if loss == "softmax":
        return X, (X + rng.gumbel(size=X.shape)).argmax(axis=1), None
    positive = getattr(loss, "power", 0) >= 2
    return X, rng.gamma(8, mean / 8) if positive else rng.poisson(mean), offset


def theirs(loss, X, y, offset=None, settings=None, **weights):
    """Newton's method makes statsmodels use the observed Hessian."""
    model = sm.GLM(y.astype(float), design(X), FAMILIES[loss], offset=offset, **weights)
    start = model.fit().params
    return model.fit(
        start, method="newton", tol=1e-13, use_t=uses_t(loss, settings), **settings or {}
    )


def uses_t(loss, settings):
    return loss == "squared" and not settings


def assert_same(table, expected, level=0.95):
    def flat(values):
        return np.asarray(values).T.ravel()

    assert_allclose(table.coef, flat(expected.params), 1e-6, 1e-9)
    assert_allclose(table.errors, flat(expected.bse), 1e-6)
    assert_allclose(table.p, flat(expected.pvalues), 1e-6, 1e-12)
    ends = np.asarray(expected.conf_int(1 - level)).reshape(-1, 2).T
    assert_allclose([table.low, table.high], ends, 1e-6, 1e-9)


@pytest.mark.parametrize("loss", FAMILIES, ids=str)
def test_each_family_with_each_kind_of_errors_and_weights(rng, loss):
    X, y, offset = draw(loss, rng)
    weights = rng.integers(1, 4, ROWS)
    problems = [
        gd.Linear(layout(X), y, loss, offset=offset, sample_weight=weights)
        for layout in LAYOUTS.values()
    ]
    result, rows = fit(problems[0]), np.arange(ROWS).repeat(weights)
    for kind, (options, settings) in KINDS.items():
        weighted = theirs(loss, X, y, offset, settings, var_weights=weights)
        if kind == "clustered":
            settings = settings | {"cov_kwds": {"groups": GROUPS[rows]}}
        repeated = theirs(loss, X[rows], y[rows], offset[rows], settings)
        for problem in problems:
            table = gd.summary(problem, result, weights="variance", level=0.9, **options)
            assert_same(table, weighted, 0.9)
            assert table.deviance == pytest.approx(weighted.deviance, rel=1e-9)
            assert_same(gd.summary(problem, result, **options), repeated)
        assert_allclose(
            gd.covariance(problems[0], result.x, **options), repeated.cov_params(), 1e-6
        )


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_softmax_is_the_multinomial_logit(rng, layout, kind):
    X, y, _ = draw("softmax", rng)
    options, settings = KINDS[kind]
    result = fit(gd.Linear(X, y, "softmax"))
    table = gd.summary(gd.Linear(LAYOUTS[layout](X), y, "softmax"), result, **options)
    expected = sm.MNLogit(y, design(X)).fit(disp=False, tol=1e-13, **settings)
    assert_same(table, expected)
    assert table.deviance == pytest.approx(-2 * expected.llf)
    assert table.names[[0, 3, 4]].tolist() == ["1: x0", "1: intercept", "2: x0"]


@pytest.mark.parametrize("kind", KINDS)
def test_least_squares_is_ols(rng, kind):
    X, y, _ = draw("squared", rng)
    options, settings = KINDS[kind]
    problem = gd.Linear(X, y)
    table = gd.summary(problem, gd.minimize(problem), **options)
    assert_same(table, sm.OLS(y, design(X)).fit(**settings))


def test_many_rows_are_summed_in_chunks(rng, monkeypatch):
    monkeypatch.setattr("gdcore._diagnostics.inference.rows._CHUNK", 1)
    monkeypatch.setattr("gdcore._diagnostics.inference.rows._FEWEST_ROWS", 17)
    X, y, _ = draw("poisson", rng)
    for options, settings in KINDS.values():
        table = summarized(gd.Linear(X, y, "poisson"), **options)
        assert_same(table, theirs("poisson", X, y, None, settings))


def test_a_row_without_weight_is_no_row(rng):
    X, y, _ = draw("squared", rng)
    weights, groups = np.append(rng.random(ROWS), 0), np.append(GROUPS, 99)
    padded = gd.Linear(np.vstack([X, [1e30] * 3]), np.append(y, -1e30), sample_weight=weights)
    clean = gd.Linear(X, y, sample_weight=weights[:-1])
    for mine, its in ((None, None), (groups, GROUPS)):
        found = gd.summary(padded, fit(clean), weights="variance", clusters=mine)
        assert_allclose(found.errors, summarized(clean, weights="variance", clusters=its).errors)


def test_variance_weights_do_not_depend_on_the_unit_of_exposure(rng):
    X, cost, _ = draw("poisson", rng)
    exposure, loss = rng.uniform(0.1, 1, ROWS), gd.losses.Tweedie(1.5)
    years, days = (
        summarized(gd.Linear(X, cost / each, loss, sample_weight=each), weights="variance")
        for each in (exposure, 365 * exposure)
    )
    assert_allclose(days.errors, years.errors, 1e-7)


def test_huber_has_robust_errors_alone(rng):
    X, y, _ = draw("squared", rng)
    problem = gd.Linear(X, y, gd.losses.Huber(0.8))
    table, A = summarized(problem, errors="robust"), design(X)
    residuals = A @ table.coef - y
    inside = A[np.abs(residuals) <= 0.8]
    influence = A * residuals.clip(-0.8, 0.8)[:, None] @ np.linalg.inv(inside.T @ inside)
    assert_allclose(table.errors, np.linalg.norm(influence, axis=0))
    with pytest.raises(ValueError, match='errors="robust"'):
        summarized(problem)


# Categories


def table_of(rng):
    columns = {"a": rng.choice(list("pqr"), ROWS), "x": rng.normal(size=ROWS)}
    return pd.DataFrame(columns | {"b": rng.choice(list("uv"), ROWS)}).astype(
        {"a": "category", "b": "category"}
    )


def dummies(table, names):
    return pd.get_dummies(table, prefix_sep="=", dtype=float).assign(intercept=1.0)[names]


def test_a_small_table_with_a_category():
    table = pd.DataFrame({"x": range(6), "g": pd.Categorical(list("ababab"))})
    problem = gd.Linear(table, [1, 3, 2, 6, 4, 7])
    result = gd.minimize(problem)
    found = gd.summary(problem, result)
    assert found.names.tolist() == ["x", "g=b", "intercept"]
    assert found.errors[0] == pytest.approx(0.150, abs=5e-4)
    errors = np.sqrt(np.diag(gd.covariance(problem, result.x)))
    assert_allclose(errors, np.insert(found.errors, 1, 0))


@pytest.mark.parametrize("loss", ["poisson", "softmax"])
@pytest.mark.parametrize(
    ("intercept", "names"),
    [(True, "a=q a=r x b=v intercept"), (False, "a=p a=q a=r x b=v")],
)
def test_categories_are_contrasts_with_their_first_level(rng, loss, intercept, names):
    table, y = table_of(rng), rng.integers(3, size=ROWS)
    found = summarized(gd.Linear(table, y, loss, intercept=intercept), errors="robust")
    model = sm.Poisson if loss == "poisson" else sm.MNLogit
    expected = model(y, dummies(table, names.split()).to_numpy())
    assert_same(found, expected.fit(disp=False, tol=1e-13, cov_type="HC0"))
    assert [name.split()[-1] for name in found.names[:5]] == names.split()


@pytest.mark.parametrize("l2", [0, 0.1])
def test_a_level_without_rows_is_named_and_left_out(rng, l2):
    table, y = table_of(rng), rng.normal(size=ROWS)
    declared = table.assign(a=table.a.cat.set_categories(list("opqrs")))
    found, expected = (summarized(gd.Linear(each, y, l2=l2)) for each in (declared, table))
    pd.testing.assert_frame_equal(found.to_frame(), expected.to_frame(), rtol=1e-7)
    assert "left out: a=o, a=s." in " ".join(found.notes)
    with pytest.raises(ValueError, match="the level 'a=o'"):
        gd.covariance(gd.Linear(declared, y), np.zeros(9))


@pytest.mark.parametrize("loss", ["logistic", "softmax"])
def test_under_l2_the_errors_are_those_of_the_whole_posterior(rng, loss):
    classes = 3 if loss == "softmax" else 2
    table, y = table_of(rng), rng.integers(classes, size=ROWS)
    problem = gd.Linear(table, y, loss, l2=0.05)
    result = fit(problem)
    steps = 1e-5 * np.eye(len(result.x))
    slopes = [[problem.value_and_grad(result.x + s * e)[1] for e in steps] for s in (1, -1)]
    posterior = np.linalg.pinv(np.subtract(*slopes) / 2e-5, 1e-8, hermitian=True) / ROWS
    assert_allclose(gd.covariance(problem, result.x), posterior, atol=1e-8)
    contrast = np.zeros(len(result.x))  # a=q less a=p and, for softmax, class 1 less class 0
    contrast[[0, 1, 6, 7] if loss == "softmax" else [0, 1]] = [1, -1, -1, 1][-2 * classes + 2 :]
    found = gd.summary(problem, result)
    assert found.coef[0] == pytest.approx(contrast @ result.x)
    assert found.errors[0] ** 2 == pytest.approx(contrast @ posterior @ contrast)
    assert "l2=0.05 shrinks" in str(found)


def test_a_vanishing_penalty_changes_no_contrast(rng):
    table, y = table_of(rng), rng.normal(size=ROWS)
    result = fit(gd.Linear(table, y))
    weak, none = (gd.summary(gd.Linear(table, y, l2=l2), result) for l2 in (1e-18, 0))
    assert_allclose(weak.errors, none.errors, 1e-12)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("extra", "message"),
    [
        (lambda t: t.x / 3 + 1, "'new' cannot be identified.*the intercept, column 'x'"),
        (lambda t: t.a != "p", "'new' cannot be identified.*'a=q', column 'a=r'"),
        (lambda t: 0 * t.x + 7, "'new' cannot be identified.*the intercept"),
        (lambda t: 0 * t.x, "'new' cannot be identified, as it is zero"),
    ],
)
def test_a_column_that_others_determine_is_named(rng, extra, message, dtype):
    table = table_of(rng).assign(new=extra).astype({"x": dtype, "new": dtype})
    y = rng.normal(size=ROWS)
    problem, result = gd.Linear(table, y), gd.minimize(gd.Linear(table, y, l2=1e-9))
    with pytest.raises(ValueError, match=message):
        gd.covariance(problem, result.x)
    found = gd.summary(problem, result)
    assert any(note.startswith("Not identified") and ": new." in note for note in found.notes)
    assert found.to_frame().loc["new"].isna().all()
    without = summarized(gd.Linear(table.drop(columns="new"), y)).to_frame()
    assert_allclose(found.to_frame().drop("new"), without, 1e-3, 1e-5)


@pytest.mark.parametrize("errors", ["model", "robust"])
@pytest.mark.parametrize("loss", ["squared", "poisson", "softmax"])
def test_many_dependent_columns_leave_the_table_of_the_others(rng, loss, errors):
    a, b, town = rng.normal(size=ROWS), rng.normal(size=ROWS), np.arange(ROWS) % 6
    needed = pd.DataFrame({"a": a, "b": 1e4 * b, "town": pd.Categorical(town)})
    table = needed.assign(total=a + b, one=1, county=pd.Categorical(town // 2), twice=2 * a)
    y = rng.integers(3, size=ROWS)
    problem = gd.Linear(table, y, loss)
    found = gd.summary(problem, gd.minimize(problem, tol=1e-12), errors=errors).to_frame()
    design = pd.get_dummies(needed, drop_first=True, dtype=float).assign(intercept=1.0)
    model = sm.MNLogit(y, design) if loss == "softmax" else sm.GLM(y, design, FAMILIES[loss])
    peer = model.fit(cov_type="HC0" if errors == "robust" else "nonrobust", disp=0)
    assert found.coef.isna().sum() == 5 * (1 + (loss == "softmax"))
    assert_allclose(found.coef.dropna(), np.ravel(peer.params.T), 1e-4)
    assert_allclose(found.errors.dropna(), np.ravel(peer.bse.T), 1e-4)


def test_memory_grows_with_the_targets(rng):
    X, peaks = rng.normal(size=(100, 10)), []
    for count in (2, 10, 100):
        problem = gd.Linear(X, rng.normal(size=(100, count)))
        peaks.append(peak_bytes(functools.partial(gd.summary, problem, gd.minimize(problem))))
    assert peaks[2] < 10 * peaks[1]


# What the table says, and how


def test_names_stay_text(rng):
    names = ["<script>alert(1)</script>", "a & b", "two\nlines"]
    levels = pd.Categorical(rng.choice(["<i>", "<u>"], ROWS))
    table = pd.DataFrame(rng.normal(size=(ROWS, 3)), columns=names).assign(g=levels)
    found = summarized(gd.Linear(table, rng.normal(size=ROWS)))
    page = found._repr_html_()
    assert not any(tag in page for tag in ("<script", "<i>", "<u>", " & "))
    assert all(html.escape(name) in page for name in [*names, "g=<i>", "g=<u>"])
    head, *body = str(found).split("\n\n")[1].splitlines()
    assert head.split() == ["coef", "error", "p", "2.5%", "97.5%"]
    assert {len(line) for line in body} == {len(head)}
    printed = np.array([line.split()[-5:] for line in body], float)
    assert_allclose(printed, found.to_frame(), 5e-3)
    assert found.to_frame().index.tolist() == [*names, "g=<u>", "intercept"]


def test_a_fit_that_is_not_the_minimum_is_flagged(rng):
    X, y, _ = draw("poisson", rng)
    problem = gd.Linear(X, y, "poisson")
    early = gd.minimize(problem, optimizer=gd.SGD(0.01), epochs=2)
    for objective, result in (problem, early), (gd.Linear(X, y[::-1], "poisson"), fit(problem)):
        with pytest.warns(gd.ConvergenceWarning, match="'x0' would move"):
            assert "not at this objective's minimum" in str(gd.summary(objective, result))


def test_an_exact_fit_has_no_errors_and_no_warning(rng):
    X = rng.normal(size=(20, 2))
    assert_allclose(summarized(gd.Linear(X, 2 * X[:, 0])).errors, 0, atol=1e-10)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"errors": "HC3"}, "errors must be one of"),
        ({"weights": np.ones(ROWS)}, "weights must be one of"),
        ({"level": 95}, "level must lie in"),
        ({"clusters": GROUPS[1:]}, "a label for each of the 240 rows"),
        ({"clusters": np.zeros(ROWS)}, "two groups or more"),
        ({"clusters": np.where(GROUPS == 7, np.nan, GROUPS)}, "missing value at row 1"),
        ({"clusters": ["a", "b", None] * 80}, "missing value at row 2"),
    ],
)
def test_bad_options(rng, options, message):
    with pytest.raises(ValueError, match=message):
        summarized(gd.Linear(*draw("squared", rng)[:2]), **options)


def test_fits_that_have_no_standard_errors(rng):
    X, y, _ = draw("squared", rng)
    for problem, options, message in [
        (gd.Linear(X, y, l1=0.01), {}, "l1 penalty selects"),
        (gd.Linear(X, y, "absolute"), {}, "kink"),
        (gd.Linear(X, y), {"bounds": (-5, [0.01, 5, 5, 5])}, "'x0' is on its bound"),
    ]:
        with pytest.raises(ValueError, match=message):
            gd.summary(problem, gd.minimize(problem, **options))
    result = fit(gd.Linear(X, y))
    with pytest.raises(ValueError, match="fitted with the loss 'squared'"):
        gd.summary(gd.Linear(X, y, "poisson"), result)
    with pytest.raises(TypeError, match="takes a Linear"):
        gd.summary(gd.Network(X, y), result)
    with pytest.raises(TypeError, match="what minimize returned"):
        gd.summary(gd.Linear(X, y), result.x)


# Other ways in


def test_clusters_may_be_text_or_on_dask(rng):
    X, y, _ = draw("squared", rng)
    weights = np.arange(ROWS) >= 70  # the first block has none, and is dropped
    near, far = (gd.Linear(each, y, sample_weight=weights) for each in (X, spread(X)))
    expected = summarized(near, clusters=GROUPS).errors
    for clusters in pd.Series(GROUPS).map("firm {}".format), spread(GROUPS, (100, 140)):
        assert_allclose(gd.summary(far, fit(near), clusters=clusters).errors, expected)


def test_the_estimators_summary(rng):
    table, (_, y, offset) = table_of(rng), draw("poisson", rng)
    rows = {"sample_weight": rng.random(ROWS), "offset": offset}
    regressor = GDRegressor("poisson", optimizer=gd.Newton()).fit(table, y, **rows)
    found = regressor.summary(
        table[["x", "b", "a"]], y, **rows, clusters=GROUPS, weights="variance"
    )
    X = dummies(table, found.names[:-1]).to_numpy()
    assert_same(
        found,
        theirs("poisson", X, y, offset, KINDS["clustered"][1], var_weights=rows["sample_weight"]),
    )

    labels = rng.choice(["cat", "dog", "eel"], ROWS)
    found = GDClassifier(l2=0, optimizer=gd.Newton()).fit(table, labels).summary(table, labels)
    assert_same(found, sm.MNLogit(np.unique(labels, return_inverse=True)[1], design(X)).fit(disp=0))
    assert found.names[[0, -1]].tolist() == ["dog: a=q", "eel: intercept"]
    assert "Base class: cat." in found.notes
    with pytest.raises(ValueError, match="hidden layers"):
        GDRegressor(hidden=2, epochs=1).fit(X, y).summary(X, y)


def test_each_class_against_the_rest_is_a_model_of_its_own(rng):
    X, y, _ = draw("softmax", rng)
    model = GDClassifier("squared_hinge", l2=0, optimizer=gd.Newton())
    found = model.fit(X, y).summary(X, y, errors="robust")
    apart = [summarized(gd.Linear(X, y == k, "squared_hinge"), errors="robust") for k in range(3)]
    assert_allclose(found.errors, np.concatenate([each.errors for each in apart]), 1e-6)
    assert found.names[-1] == "2: intercept"


@pytest.mark.parametrize("kind", KINDS)
def test_each_of_several_targets_is_a_model_of_its_own(rng, kind):
    table, options = table_of(rng), KINDS[kind][0]
    y, offset = rng.normal(size=(ROWS, 2)) * [1, 50], rng.normal(size=(ROWS, 2))
    problem = gd.Linear(table, y, l2=0.01, offset=offset)
    found = summarized(problem, **options)
    alone = [gd.Linear(table, y[:, k], l2=0.01, offset=offset[:, k]) for k in range(2)]
    apart = [summarized(each, **options) for each in alone]
    assert_allclose(found.to_frame(), pd.concat(each.to_frame() for each in apart), 1e-6)
    assert found.deviance == pytest.approx(sum(each.deviance for each in apart))
    assert found.names[[0, -1]].tolist() == ["0: a=q", "1: intercept"]
    second = [*range(6, 12), 13]
    matrix = gd.covariance(problem, fit(problem).x, **options)[np.ix_(second, second)]
    assert_allclose(matrix, gd.covariance(alone[1], fit(alone[1]).x, **options), 1e-6, 1e-9)
