"""Predictions for many rows are made in blocks, on several threads."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from threadpoolctl import threadpool_limits

import gdcore as gd
from gdcore._objectives import row_blocks
from gdcore.estimators import GDClassifier, GDRegressor

ROWS = 4500  # eight blocks and a short one


@pytest.fixture
def blocks(monkeypatch, eager_threads):
    """Small models are made to take the way of large ones. It has each call's count of blocks."""
    counts, side_by_side = [], row_blocks.side_by_side

    def counting(runs, *others):
        counts.append(len(runs))
        return side_by_side(runs, *others)

    monkeypatch.setattr(row_blocks, "_BLOCK_WORK", 1)
    monkeypatch.setattr(row_blocks, "side_by_side", counting)
    return counts


def plain_scores(model, X):
    if hasattr(model, "coef"):
        return X @ model.coef.T + model.intercept
    hidden = np.tanh(X @ model.coefs[0].T + model.intercepts[0])
    return np.squeeze(hidden @ model.coefs[1].T + model.intercepts[1])


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("dtypes", ["ff", "fd", "df"])
@pytest.mark.parametrize("loss", ["logistic", "softmax"])
@pytest.mark.parametrize("options", [{}, {"hidden": 5, "activation": "tanh"}])
def test_blocks_give_the_plain_formula_at_any_thread_count(
    options, loss, dtypes, layout, blocks, rng
):
    X = (rng.normal(size=(ROWS, 7)) * (rng.random((ROWS, 7)) < 0.3)).astype(dtypes[1])
    y = rng.integers(3, size=ROWS) if loss == "softmax" else rng.choice([-1, 1], ROWS)
    offset = rng.normal(size=(ROWS, 3) if loss == "softmax" else ROWS)
    kind = gd.Network if options else gd.Linear
    problem = kind(X.astype(dtypes[0]), y, loss, offset=offset, **options)
    model = gd.minimize(problem, optimizer=gd.Adam(0.3), epochs=2).model

    scores = model.decision_function(layout(X), offset)
    assert scores.dtype == np.result_type(*dtypes)
    assert_allclose(scores, plain_scores(model, X) + offset, atol=1e-5)
    both = scores if loss == "softmax" else np.column_stack([0 * scores, scores])
    assert_allclose(model.predict_proba(layout(X), offset), special.softmax(both, 1), atol=1e-6)
    assert_array_equal(model.predict(layout(X), offset), np.unique(y)[both.argmax(axis=1)])
    with threadpool_limits(1):
        assert_array_equal(model.decision_function(layout(X), offset), scores)
    assert blocks == [9] * 4


@pytest.mark.parametrize("density", [0.02, 0.9])
@pytest.mark.parametrize("dtypes", ["ff", "fd", "df"])
@pytest.mark.parametrize("classes", [2, 4, 5])
def test_many_sparse_entries_give_the_plain_formula(classes, dtypes, density, rng):
    X = sparse.random(3001, int(100 / density), density, "csr", dtypes[1], rng)
    loss, y = "softmax" if classes > 2 else "logistic", rng.integers(classes, size=3001)
    problem = gd.Linear(X.astype(dtypes[0]), y, loss)
    model = gd.minimize(problem, optimizer=gd.Adam(0.3), epochs=2).model

    scores = model.decision_function(X)
    assert scores.dtype == np.result_type(*dtypes)
    assert_allclose(scores, plain_scores(model, X), atol=1e-4)
    with threadpool_limits(1):
        assert_array_equal(model.decision_function(X), scores)


@pytest.mark.filterwarnings("ignore:.*new")
@pytest.mark.parametrize("loss", ["logistic", "hinge"])
def test_an_estimator_labels_a_long_table_with_new_levels(loss, blocks, rng):
    table = pd.DataFrame({"size": rng.normal(size=ROWS), "kind": rng.choice(list("abcd"), ROWS)})
    grades = np.digitize(table["size"] + rng.normal(size=ROWS), [0, 1])
    y = np.array(["low", "fair", "high"])[grades]
    known = (table["kind"] != "d").to_numpy()
    classifier = GDClassifier(loss, l2=0.01, unseen="average").fit(table[known], y[known])
    in_parts = [classifier.predict(table[start : start + 500]) for start in range(0, ROWS, 500)]
    assert not blocks
    assert_array_equal(classifier.predict(table), np.concatenate(in_parts))
    assert blocks


@pytest.mark.parametrize("jobs", [1, 3])
def test_an_estimator_predicts_on_its_own_threads(jobs, blocks, monkeypatch, rng):
    X, given, side_by_side = rng.normal(size=(ROWS, 3)), [], row_blocks.side_by_side

    def recording(runs, *others):
        given.append(others)
        return side_by_side(runs, *others)

    monkeypatch.setattr(row_blocks, "side_by_side", recording)
    GDRegressor(n_jobs=jobs).fit(X, X[:, 0]).predict(X)
    assert given == [(jobs, jobs)]


@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray])
def test_a_gap_in_a_late_block_is_named_or_filled(layout, blocks, rng):
    X = rng.normal(size=(ROWS, 3))
    strict, lenient = (
        gd.minimize(gd.Linear(X, X[:, 1], missing=missing)).model
        for missing in ("refuse", "indicate")
    )
    expected = X[:, 1].copy()
    expected[4000], X[4000, 1] = expected.mean(), np.nan
    with pytest.raises(ValueError, match="at row 4000, column 1"):
        strict.predict(layout(X))
    assert_allclose(lenient.predict(layout(X)), expected, atol=1e-6)
    assert blocks


@pytest.mark.parametrize("maker", ["pandas.DataFrame", "polars.DataFrame", "pyarrow.table"])
@pytest.mark.parametrize("row", [0, 4000])
def test_a_large_table_of_numbers_goes_by_its_names(maker, row, blocks, rng):
    module, name = maker.split(".")
    library = getattr(pytest.importorskip(module), name)
    columns = dict(zip("abc", rng.normal(size=(3, ROWS)), strict=True))
    expected = columns["b"].copy()
    strict, lenient = (
        gd.minimize(gd.Linear(library(columns), expected, missing=missing)).model
        for missing in ("refuse", "indicate")
    )
    assert_allclose(strict.predict(library(columns)), expected, atol=1e-6)
    assert_allclose(strict.predict(library({k: columns[k] for k in "bca"})), expected, atol=1e-6)
    expected[row], columns["b"][row] = expected.mean(), np.nan
    with pytest.raises(ValueError, match=f"column 'b' of X has a NaN .* at row {row};"):
        strict.predict(library(columns))
    assert_allclose(lenient.predict(library(columns)), expected, atol=1e-6)
    assert blocks


@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray])
@pytest.mark.parametrize("options", [{}, {"hidden": 3}])
@pytest.mark.parametrize("rows", [2, 9])
def test_a_gap_in_a_few_wide_rows_is_named(rows, options, layout, rng):
    X, kind = rng.normal(size=(rows, 2**17)), gd.Network if options else gd.Linear
    model = gd.minimize(kind(X, X[:, 0], **options), optimizer=gd.SGD(1e-6), epochs=1).model
    assert_allclose(model.predict(layout(X)), [model.predict(row[None])[0] for row in X])
    X[-1, 5] = np.inf
    with pytest.raises(ValueError, match=f"at row {rows - 1}, column 5"):
        model.predict(layout(X))
