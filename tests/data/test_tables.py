"""DataFrames and their categories."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gdcore as gd

TABLE = pd.DataFrame(
    {
        "size": [1.0, 2, 3, 4],
        "colour": pd.Categorical(["red", "blue", "red", "green"]),
        "zone": pd.Categorical([30, 10, 10, 30]),
    }
)
CODED = np.array([[1, 0, 0, 1, 0, 1], [2, 1, 0, 0, 1, 0], [3, 0, 0, 1, 1, 0], [4, 0, 1, 0, 0, 1.0]])
Y = np.array([1.0, 0, 2, 5])
OPTIONS = {"optimizer": gd.Adam(0.1), "epochs": 5}


def fit(X, y=Y):
    return gd.minimize(gd.Linear(X, y), **OPTIONS)


def recoded(table):
    """The same values, with only the levels that occur, and the columns in another order."""
    table = table.astype({"colour": object, "zone": int})
    return table.astype({"colour": "category", "zone": "category"}).iloc[:, ::-1]


def test_categories_are_one_hot_coded_even_if_they_are_integers():
    result = fit(TABLE)
    assert_array_equal(result.x, fit(CODED).x)
    names = "size colour=blue colour=green colour=red zone=10 zone=30"
    assert result.model.feature_names == names.split()
    assert fit(CODED).model.feature_names is None


@pytest.mark.parametrize("saved", [False, True])
def test_a_table_to_predict_is_coded_as_in_training(saved, tmp_path):
    result = fit(TABLE)
    expected = result.model.predict(CODED)
    if saved:
        result.save(tmp_path / "fit")
        result = gd.load(tmp_path / "fit")
    for table in (
        recoded(TABLE[2:]),
        TABLE[2:].astype({"colour": str, "zone": float}),
        TABLE[2:].assign(note="unused"),
    ):
        assert_allclose(result.model.predict(table), expected[2:])
    assert result.model.predict(TABLE[:0]).shape == (0,)


def test_later_chunks_and_validation_data_are_coded_as_the_first():
    results = [
        gd.resume(fit(first), gd.Linear(later, Y[2:]), epochs=2, validation=gd.Linear(later, Y[2:]))
        for first, later in ((TABLE, recoded(TABLE[2:])), (CODED, CODED[2:]))
    ]
    assert_array_equal(results[0].x, results[1].x)
    assert_array_equal(*(result.history["validation_loss"] for result in results))


def test_many_levels_give_the_fit_of_their_dense_coding(rng):
    codes, size, y = rng.integers(0, 700, 900), rng.normal(size=900), rng.normal(size=900)
    table = pd.DataFrame({"id": pd.Categorical(codes, range(700)), "size": size})
    coded = np.column_stack([np.eye(700)[codes], size])
    assert_allclose(fit(table, y).model.predict(table), fit(coded, y).model.predict(coded))


@pytest.mark.parametrize(
    "levels",
    [pd.cut(Y, 2), pd.to_datetime(["2020-01-01", "2021-01-01"] * 2), [True, False] * 2, Y / 3],
    ids=["intervals", "dates", "booleans", "floats"],
)
def test_levels_of_any_type_survive_a_file(levels, tmp_path):
    table = pd.DataFrame({("a", 1): pd.Categorical(levels)})
    result = fit(table)
    result.save(tmp_path / "fit")
    assert_array_equal(gd.load(tmp_path / "fit").model.predict(table), result.model.predict(table))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (TABLE.assign(colour="pink"), "column 'colour' of X has the level 'pink'"),
        (TABLE.assign(zone=[10, 10, None, 10]), "column 'zone' of X has a missing value at row 2"),
        (TABLE.drop(columns="zone"), r"lacks the columns \['zone'\]"),
        (TABLE.assign(size=[1, np.nan, 1, 1]), "column 'size' of X has a NaN .* at row 1"),
        (CODED[:, 1:], "5 columns, but the model takes 6"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_table_that_does_not_fit_the_model_is_refused(table, message):
    with pytest.raises(ValueError, match=message):
        fit(TABLE).model.predict(table)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (TABLE.astype({"size": str}), "column 'size' of X .*text.*category"),
        (TABLE.assign(day=pd.Timestamp("2020-01-01")), "column 'day'"),
        (TABLE.assign(n=pd.array([1, 2, None, 4])), "column 'n' of X has a NaN .* at row 2"),
        (TABLE[["size", "size"]], "two columns named 'size'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_column_that_cannot_be_coded_is_named(table, message):
    with pytest.raises((TypeError, ValueError), match=message):
        gd.Linear(table, Y)
