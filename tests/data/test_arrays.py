"""Dense data as users hold it."""

import copy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal, assert_equal

import gdcore as gd

X = np.array([[1.0, 0, 1], [0, 1, 1], [1, 1, 0], [0, 0, 0], [1, 0, 0]])
Y = np.array([1.0, 0, 1, 0, 0])


def fit(X, y, loss="logistic", **options):
    problem = gd.Linear(X, y, loss, **options)
    return gd.minimize(problem, optimizer=gd.Adam(0.1), batch_size=2, epochs=3)


def as_pandas(dtype):
    return lambda a: (pd.DataFrame if a.ndim == 2 else pd.Series)(
        a, index=range(9, 9 - len(a), -1)
    ).astype(dtype)


FORMS = {
    "list": np.ndarray.tolist,
    "int8": lambda a: a.astype(np.int8),
    "uint64": lambda a: a.astype(np.uint64),
    "bool": lambda a: a.astype(bool),
    "float16": lambda a: a.astype(np.float16),
    "longdouble": lambda a: a.astype(np.longdouble),
    "object": lambda a: a.astype(object),
    "swapped": lambda a: a.astype(a.dtype.newbyteorder()),
    "Fortran": np.asfortranarray,
    "strided": lambda a: np.repeat(a, 2, axis=0)[::2],
    "column": lambda a: a.reshape(len(a), -1),
    "masked": lambda a: np.ma.array(a, mask=False),
    **{name: as_pandas(name) for name in ("float64", "Int64", "Float64", "boolean")},
}


@pytest.mark.parametrize("form", FORMS)
def test_any_form_gives_the_clean_arrays_fit_and_is_left_unchanged(form):
    clean = {"X": X, "y": Y, "sample_weight": X[:, 0], "offset": X[:, 1]}
    given = {name: FORMS[form](array) for name, array in clean.items()}
    kept = copy.deepcopy(given)
    result, expected = fit(**given), fit(**clean)
    assert_array_equal(result.x, expected.x, strict=True)
    assert_array_equal(
        result.model.predict_proba(given["X"], given["offset"]),
        expected.model.predict_proba(X, clean["offset"]),
    )
    for name in given:
        assert_equal(np.asarray(given[name]), np.asarray(kept[name]))


def test_a_read_only_memmap(tmp_path):
    for name, array in (("X", X), ("y", Y)):
        np.save(tmp_path / name, array)
    mapped = [np.load(tmp_path / f"{name}.npy", mmap_mode="r") for name in "Xy"]
    assert_array_equal(fit(*mapped).x, fit(X, Y).x)


def test_float32_features_alone_decide_the_precision():
    assert fit(X.astype(np.float32), Y).x.dtype == np.float32
    assert fit(pd.DataFrame(X, dtype=np.float32), Y).x.dtype == np.float32
    assert fit(X, Y.astype(np.float32)).x.dtype == np.float64


@pytest.mark.parametrize("loss", ["logistic", "hinge", "squared_hinge"])
@pytest.mark.parametrize("labels", [(0, 1), (-1, 1), (False, True)])
def test_two_classes_are_predicted_as_they_were_given(labels, loss):
    y = np.array(labels)[X[:, 0].astype(int)]
    result = fit(X, y, loss)
    assert_array_equal(result.x, fit(X, X[:, 0], loss).x)
    assert_array_equal(result.model.predict([[9, 0, 0], [-9, 0, 0]]), np.array(labels[::-1]))
    assert result.model.predict(X).dtype == y.dtype


def test_no_columns_leave_the_intercept():
    result = gd.minimize(gd.Linear(np.empty((3, 0)), [1, 2, 6]), optimizer=gd.SGD(1.0), epochs=2)
    assert result.model.intercept == pytest.approx(3)


def spoiled(array, value, dtype=None):
    array = array.astype(dtype or array.dtype)
    array[(3, 1)[: array.ndim]] = value
    return array


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": spoiled(X, np.nan)}, "X has a NaN or missing value at row 3, column 1"),
        ({"X": spoiled(X, -np.inf, np.float32)}, "X has an infinity .* at row 3, column 1"),
        ({"X": spoiled(X, None, object)}, "missing value at row 3, column 1"),
        ({"X": spoiled(X, "a", object).tolist()}, "text at row 3, column 1"),
        ({"X": np.ma.masked_equal(spoiled(X, 7), 7)}, "missing value at row 3, column 1"),
        ({"X": X + 1j}, "real numbers"),
        ({"X": X.astype("datetime64[s]")}, "real numbers"),
        ({"X": [[1, 2], [3]]}, "X cannot be read"),
        ({"X": X[:, 0]}, "X must"),
        ({"X": X[None]}, "X must"),
        ({"X": None}, "X"),
        ({"X": X[:0], "y": Y[:0]}, "no rows"),
        ({"X": X[:, :0], "intercept": False}, "nothing to fit"),
        ({"X": np.broadcast_to(1.0, (10**7, 10**6))}, "more memory"),
        ({"y": spoiled(Y, np.nan)}, "y has a NaN or missing value at row 3"),
        ({"y": pd.Series([1, 0, 1, None, 0], dtype="Int64")}, "missing value at row 3"),
        ({"y": list("abcde")}, "y must hold numbers"),
        ({"y": Y[:4]}, "y has 4 rows, but X has 5"),
        ({"y": X[:, :, None]}, "one value for each row"),
        ({"y": spoiled(Y, 2)}, "y is 2 at row 3.*softmax"),
        ({"y": spoiled(Y, -1)}, "y is 0 at row 1"),
        ({"y": spoiled(Y, 0.5), "loss": "hinge"}, "y is 0.5 at row 3"),
        ({"y": spoiled(Y, 1.5), "loss": "softmax"}, "y is 1.5 at row 3"),
        ({"y": spoiled(Y, -1), "loss": "softmax"}, "y is -1 at row 3"),
        ({"y": spoiled(Y, 1e18), "loss": "softmax"}, "at row 3"),
        ({"y": spoiled(Y, 3), "loss": "softmax", "n_classes": 3}, "labels 0 to 2"),
        ({"y": spoiled(Y, -1), "loss": "poisson"}, "y is -1 at row 3"),
        ({"loss": gd.losses.Tweedie(2)}, "y is 0 at row 1"),
        ({"X": X.astype(np.float32), "y": Y * 1e300, "loss": "squared"}, "infinity .in float32"),
        ({"sample_weight": spoiled(Y, np.inf)}, "sample_weight has an infinity .* at row 3"),
        ({"sample_weight": spoiled(Y, -1)}, "sample_weight is -1 at row 3"),
        ({"sample_weight": 0 * Y}, "zero for every row"),
        ({"sample_weight": Y[1:]}, "sample_weight has 4 rows"),
        ({"offset": spoiled(Y, np.nan)}, "offset has a NaN or missing value at row 3"),
        ({"offset": Y, "loss": "softmax"}, "offset must have shape"),
        ({"loss": "log"}, "loss must"),
        ({"loss": gd.losses.Huber}, "loss must"),
        ({"n_classes": 3}, "softmax"),
        ({"l2": -1}, "l2"),
        ({"l1": np.nan}, "l1"),
    ],
)
def test_bad_data_is_refused_by_name(change, message):
    with pytest.raises((TypeError, ValueError), match=message):
        gd.Linear(**{"X": X, "y": Y, "loss": "logistic"} | change)
