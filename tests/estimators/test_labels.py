"""A classifier's labels: which are the same, and that its models keep them."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import gdcore as gd
from gdcore.estimators import GDClassifier


@pytest.mark.parametrize("method", ["fit", "partial_fit", "cv", "network"])
@pytest.mark.parametrize(
    "classes", [[1, 2], [-1, 1], [False, True], [3.0, 7.0, 9.0], ["a", "b", "c"]]
)
def test_a_saved_model_gives_them(classes, method, tmp_path):
    codes = np.arange(120) % len(classes)
    X, y = np.eye(len(classes))[codes], np.array(classes)[codes]
    model = GDClassifier(**{"cv": {"l2": "cv"}, "network": {"hidden": 4}}.get(method, {}))
    model.partial_fit(X, y, classes) if method == "partial_fit" else model.fit(X, y)
    model.result_.save(tmp_path / "model")
    predicted = gd.load(tmp_path / "model").model.predict(X)
    assert (predicted.tolist(), predicted.dtype) == (y.tolist(), y.dtype)
    if method == "cv":
        assert model.path_.model(model.path_.best).predict(X).tolist() == y.tolist()


@pytest.mark.parametrize("twin", ["BAD", "bad "])
def test_two_spellings_are_refused_unless_they_are_declared(twin):
    y = ["bad", twin, "good"]
    with pytest.raises(ValueError, match=f"'bad' and '{twin}'|'{twin}' and 'bad'"):
        GDClassifier().fit(np.eye(3), y)
    with pytest.raises(ValueError, match="classes has labels that differ only by case"):
        GDClassifier().partial_fit(np.eye(3), y, y)
    assert len(GDClassifier().fit(np.eye(3), pd.Categorical(y)).classes_) == 3


@pytest.mark.parametrize(
    "wrap", [lambda y: y, lambda y: pa.table([y], ["y"]), lambda y: pa.record_batch([y], ["y"])]
)
@pytest.mark.filterwarnings("ignore:A column-vector y")
def test_a_missing_one_in_arrow_is_refused(wrap):
    for y in (pa.array(["a", "b", None]).dictionary_encode(), pa.array(["a", "b", ""])):
        with pytest.raises(ValueError, match="missing label at row 2"):
            GDClassifier().fit(np.eye(3), wrap(y))
    with pytest.raises(ValueError, match="y has a NaN or missing value at row 2"):
        gd.Linear(np.eye(3), wrap(pa.array([1, 2, None]).dictionary_encode()))
