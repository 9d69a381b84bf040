"""Exported models, loaded by the C library, against the same models in Python."""

import ctypes
import os
import struct
import zlib
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_char_p, c_double, c_int, c_int64, c_size_t

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import gdcore as gd
from gdcore.estimators import GDClassifier
from tests import reference
from tests.c import library as c
from tests.c.programs import EXAMPLES, HERE, build, needs_compiler, run

FIXTURES = HERE / "models"
OUTPUTS = {
    "predictions": "predict",
    "scores": "decision_function",
    "probabilities": "predict_proba",
}
NUMBER, LEVEL, MISSING = map(c_int, range(3))


class Feature(ctypes.Structure):
    _fields_ = (
        *((name, c_char_p) for name in ("name", "column", "level")),
        ("kind", c_int),
        ("fill", c_double),
    )


def load(content):
    return c.Handle("model_load", content, c_size_t(len(content)))


@pytest.fixture
def exported(tmp_path):
    def export(model):
        model.export(tmp_path / "model")
        return (tmp_path / "model").read_bytes()

    return export


def predict(handle, output, X, offset=None):
    out = np.full((X.shape[0], int(handle[output])), np.nan)
    start = handle, c_int(list(OUTPUTS).index(output)), X.shape[0]
    if sparse.issparse(X):
        arrays = X.data, X.indices, X.indptr, c_int(8 * X.indptr.itemsize)
        c.call("model_predict_csr", *start, *arrays, offset, out)
    else:
        c.call("model_predict_dense", *start, X, offset, out)
    return out


def features(handle):
    found = [Feature() for _ in range(int(handle["features"]))]
    for index, feature in enumerate(found):
        c.call("model_feature", handle, index, byref(feature))
    return found


def find(handle, kind, column, level=None):
    index = c_int64()
    c.call("model_find", handle, kind, column, level, byref(index))
    return index.value


def random_model(problem, rng):
    return problem._model(rng.normal(size=problem._size).astype(problem._dtype) / 3)


def assert_agrees(handle, model, X, offset=None):
    for output, method in OUTPUTS.items():
        if output == "probabilities" and not model._schema.loss._gives_probabilities:
            with c.refused("BAD_VALUE"):
                predict(handle, output, X, offset)
            continue
        expected = getattr(model, method)(X, offset).reshape(len(X), -1)
        for rows in X, sparse.csr_array(X):
            found = predict(handle, output, rows, offset)
            assert_allclose(found, expected, 1e-12, 1e-13)
            assert_array_equal(predict(handle, output, rows[:1], offset), found[:1])


def sealed(content):
    return content + struct.pack("<I", zlib.crc32(content))


@pytest.mark.parametrize("hidden", [(), (7, 19, 3)])
@pytest.mark.parametrize("loss", reference.LOSSES, ids=str)
def test_every_loss_predicts_as_in_python(loss, hidden, rng, exported):
    X, y = (
        rng.normal(size=(30, 11)) * (rng.random((30, 11)) < 0.6),
        reference.targets(loss, 30, rng),
    )
    problem = gd.Network(X, y, loss, hidden=hidden) if hidden else gd.Linear(X, y, loss)
    model = random_model(problem, rng)
    handle = load(exported(model))
    assert_agrees(handle, model, X)
    assert_agrees(handle, model, X, rng.normal(size=model.decision_function(X).shape))
    out = np.empty(30)
    c.call("model_predict", handle, 30, X, out)
    assert_allclose(out, model.predict(X), 1e-12, 1e-13)
    assert (handle["layers"], handle["has_names"]) == (len(hidden) + 1, 0)


def test_every_width_and_activation_on_each_instruction_set(both_isa, rng, exported):
    for width in range(1, 36):
        X = rng.normal(size=(3, width))
        activation = ["relu", "tanh", "logistic"][width % 3]
        network = gd.Network(X, [0, 1, 2], "softmax", hidden=width, activation=activation)
        for problem in network, gd.Linear(X, [0, 1, 1], "logistic"):
            model = random_model(problem, rng)
            assert_agrees(load(exported(model)), model, X)


@pytest.mark.parametrize("hidden", [(1023,), (1024,), (2, 32766, 2)])
def test_wide_layers_from_several_threads_at_once(hidden, rng, exported):
    X = rng.normal(size=(8, 2))
    model = random_model(gd.Network(X, X[:, 0], hidden=hidden), rng)
    handle = load(exported(model))
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda row: predict(handle, "scores", row[None]).item(), X))
    assert_allclose(found, model.predict(X), 1e-10)


def test_float32_weights_labels_and_extreme_scores(rng, exported):
    X = rng.normal(size=(20, 3))
    for y, loss in (
        ([-1, 1] * 10, "logistic"),
        ([False, True] * 10, "hinge"),
        (range(20), "softmax"),
    ):
        model = random_model(gd.Linear(X.astype(np.float32), y, loss), rng)
        for scale in 1, 1e4:
            assert_agrees(load(exported(model)), model, scale * X)


def test_several_targets_and_labels(rng, exported):
    X, offset = rng.normal(size=(9, 4)), rng.normal(size=(9, 2))
    for loss in "poisson", "logistic", "hinge":
        model = random_model(gd.Linear(X, rng.integers(2, size=(9, 2)), loss, offset=offset), rng)
        assert_agrees(load(exported(model)), model, X, offset)


def test_sparse_rows_may_be_a_slice_unsorted_repeated_or_empty(rng, exported):
    model = random_model(gd.Linear(np.eye(4), np.ones(4)), rng)
    starts, columns = np.array([1, 4, 4], np.int64), np.array([99, 3, 0, 3], np.int64)
    out, values = np.empty(2), np.array([np.nan, 1, 2, 4])
    arguments = c_int(0), 2, values, columns, starts, c_int(64), None, out
    c.call("model_predict_csr", load(exported(model)), *arguments)
    assert_allclose(out, model.predict([[2, 0, 0, 5], [0, 0, 0, 0]]))


def test_a_refused_prediction_writes_nothing(rng, exported):
    model = random_model(gd.Linear(np.eye(3), np.ones(3), offset=1), rng)
    handle, memory, two = load(exported(model)), np.ones(20), np.ones(2)
    X, out, scores = memory[:6], memory[8:10], c_int(1)

    def csr(starts, columns, bits=32):
        arrays = X, np.array(columns, np.int32), np.array(starts, np.int32)
        return "model_predict_csr", handle, scores, 2, *arrays, c_int(bits), two, out

    dense = "model_predict_dense", handle, scores
    for status, arguments in [
        ("NEEDS_OFFSET", ("model_predict", handle, 2, X, out)),
        ("NOT_FINITE", (*dense, 2, np.array([1, 1, 1, 1, 1, np.nan]), two, out)),
        ("NOT_FINITE", (*dense, 2, X, np.array([1, np.inf]), out)),
        ("NOT_FINITE", (*dense, 1, np.array([1, -np.inf, 1]), two, out)),
        ("NULL_POINTER", (*dense, 2, None, two, out)),
        ("NULL_POINTER", (*dense, 2, X, two, None)),
        ("NULL_POINTER", ("model_predict", None, 2, X, out)),
        ("BAD_VALUE", (*dense, -1, X, two, out)),
        ("BAD_VALUE", (*dense, 2**62, X, two, out)),
        ("BAD_VALUE", ("model_predict_dense", handle, c_int(3), 2, X, two, out)),
        ("BAD_ARRAY", (*dense, 2, X, two, memory[5:])),
        ("BAD_ARRAY", (*dense, 2, X, out, out)),
        ("BAD_ARRAY", (*dense, 2, memory.view(np.uint8)[1:], two, out)),
        ("BAD_VALUE", csr([0, 1, 2], [0, 1], bits=16)),
        ("BAD_INDEX", csr([0, 1, 2], [0, 3])),
        ("BAD_INDEX", csr([0, 1, 2], [-1, 0])),
        ("BAD_INDEX", csr([0, 2, 1], [0, 1])),
        ("BAD_INDEX", csr([-1, 1, 2], [0, 1])),
    ]:
        with c.refused(status):
            c.call(*arguments)
    c.call(*dense, 0, None, two, out)
    assert (memory == 1).all()


# Tables


def claims_model():
    table = pd.DataFrame({"âge": [20.0, 30, 40], "zone": pd.Categorical(["a=b", "", "a=b"])})
    table = table.assign(doors=pd.Categorical([5, 3, 5]))
    problem = gd.Linear(table, [0, 1, 2], "poisson", offset=0)
    return problem._model(np.array([0.015625, 0.25, -0.5, 1, -1, -2]))


def test_c_learns_the_names_and_levels_and_codes_a_row(exported):
    model = claims_model()
    handle = load(exported(model))
    found = features(handle)
    assert [each.name.decode() for each in found] == model.feature_names
    assert [(each.kind, each.column, each.level) for each in found[1:4]] == [
        (1, b"zone", b""),
        (1, b"zone", b"a=b"),
        (1, b"doors", b"3"),
    ]
    assert np.isnan([each.fill for each in found]).all()
    row = np.zeros((1, 5))
    row[0, find(handle, NUMBER, "âge")] = 33
    row[0, [find(handle, LEVEL, "zone", "a=b"), find(handle, LEVEL, "doors", "3")]] = 1
    expected = model.predict(pd.DataFrame({"doors": [3], "âge": [33], "zone": ["a=b"]}), 0.5)
    assert_allclose(predict(handle, "predictions", row, np.array([0.5]))[0], expected)
    for arguments in (LEVEL, "zone", "a"), (NUMBER, "zone"), (MISSING, "âge"), (NUMBER, "age"):
        with c.refused("UNKNOWN_NAME"):
            find(handle, *arguments)
    for index in -1, 5:
        with c.refused("BAD_VALUE"):
            c.call("model_feature", handle, index, byref(Feature()))


def coded(handle, record):
    row = np.full((1, int(handle["features"])), np.nan)
    for column, value in record.items():
        if isinstance(value, float):
            c.call("model_set_number", handle, row, column, c_double(value))
        else:
            c.call("model_set_level", handle, row, column, value)
    return row


def gappy_model(rng, missing="indicate", unseen="average"):
    gap = None if missing == "indicate" else "a"
    table = pd.DataFrame(
        {
            "x": [1, 2, 4, 8 if gap else np.nan],
            "g": ["a", "b", gap, "b"],
            "h": pd.Categorical(list("uvvv"), list("tuv")),
            "z": [1.0, 0, 3, 3],
        }
    )
    return random_model(gd.Network(table, range(4), hidden=3, missing=missing, unseen=unseen), rng)


@pytest.mark.parametrize("unseen", ["refuse", "average"])
@pytest.mark.parametrize("missing", ["refuse", "indicate"])
def test_missing_values_and_new_levels_are_coded_as_in_python(missing, unseen, rng, exported):
    model = gappy_model(rng, missing, unseen)
    handle = load(exported(model))
    assert [each.name.decode() for each in features(handle)] == model.feature_names
    plain = {"x": 3.0, "g": "b", "h": "u", "z": 1.0}
    changes = {"x": [5.0, np.nan, np.inf], "z": [np.nan], "g": [None, "c"], "h": [None, "t", "w"]}
    for column, values in changes.items():
        for value in values:
            record = plain | {column: value}
            try:
                expected = model.predict(pd.DataFrame([record]))
            except ValueError:
                with c.refused("NOT_FINITE" if isinstance(value, float) else "BAD_LEVEL"):
                    coded(handle, record)
            else:
                assert_allclose(predict(handle, "scores", coded(handle, record))[0], expected)
    for record in {"x": "a"}, {"g": 1.0}, {"y": "a"}:
        with c.refused("UNKNOWN_NAME"):
            coded(handle, record)


@needs_compiler
def test_the_example_predicts_a_row_of_a_table(tmp_path, rng):
    program, model = build(EXAMPLES / "c" / "predict.c", tmp_path), gappy_model(rng)
    model.export(tmp_path / "model")
    printed = run(program, tmp_path / "model", "z", 2.5, "h", "new", "g", "a")
    expected = model.predict(pd.DataFrame([{"x": np.nan, "g": "a", "h": "new", "z": 2.5}]))
    assert_allclose(float(printed), expected)


# The file


def digits_model():
    problem = gd.Network(np.eye(2), [0, 2], "softmax", hidden=(3, 2), activation="tanh")
    return problem._model((np.arange(26) * 7 % 11 - 5) / 4)


@pytest.mark.parametrize(("name", "make"), [("linear", claims_model), ("network", digits_model)])
def test_the_files_of_version_1_are_still_written_and_read(name, make, exported, rng):
    model, content = make(), (FIXTURES / f"{name}-1.gdmodel").read_bytes()
    assert exported(model) == content
    handle = load(content)
    offset = np.ones(4) if handle["has_offset"] else None
    assert_agrees(handle, model, rng.normal(size=(4, int(handle["features"]))), offset)


def test_a_file_made_from_the_manual_loads():
    header = struct.pack("<8s4I2d3q", b"GDMODEL\n", 1, 2, 3, 0, -1, 1, 1, 2, 1)
    names = struct.pack("<2d2B", 7, np.nan, 0, 1) + b"x\0x\0\0g=a\0g\0a\0"
    handle = load(sealed(header + struct.pack("<3d", 2, -3, 0.5) + names))
    X = np.array([[1.0, 1], [1, 0]])
    assert_array_equal(predict(handle, "scores", X), [[-0.5], [2.5]])
    assert_array_equal(predict(handle, "predictions", X), [[-1], [1]])
    assert (features(handle)[0].fill, find(handle, LEVEL, "g", "a")) == (7, 1)


def test_truncated_altered_and_newer_bytes_get_a_status():
    content = (FIXTURES / "linear-1.gdmodel").read_bytes()
    body, places = content[:-4], range(len(content))

    def altered(place, new):
        return sealed(body[:place] + new + body[place + len(new) :])

    for damaged in [
        *(content[:n] for n in places),
        *(content[:n] + bytes([content[n] ^ 1 << n % 8]) + content[n + 1 :] for n in places),
        *(sealed(body[:n]) for n in range(len(body))),
        content + b"\0",
        sealed(body + b"\0"),
        *(altered(place, b"\x11") for place in (12, 16, 20, 40, 48, 56, 152)),
        altered(8, b"\0"),
        altered(16, b"\4"),  # softmax with one class
        altered(64, struct.pack("<d", np.nan)),
    ]:
        with c.refused("BAD_MODEL"):
            load(damaged)
    with c.refused("NEWER_MODEL"):
        load(altered(8, b"\3"))


@pytest.mark.parametrize("hidden", [(), (4,)])
@pytest.mark.parametrize(
    ("classes", "numbers"),
    [
        ([1, 2], [1, 2]),
        ([-3.0, 5.0, 70.0], [-3, 5, 70]),
        (["ham", "spam"], [0, 1]),
        (["a", "ß", "c d"], [0, 2, 1]),
        ([2**60, 2**60 + 1], [0, 1]),
    ],
)
def test_a_classifier_gives_its_own_labels(classes, numbers, hidden, exported):
    codes = np.arange(60) % len(classes)
    X = pd.DataFrame(np.eye(len(classes))[codes]).add_prefix("x")
    content = exported(GDClassifier(hidden=hidden).fit(X, np.array(classes)[codes]).result_.model)
    handle, text = load(content), c_char_p()
    predicted = predict(handle, "predictions", np.eye(len(classes))).ravel()
    assert predicted.tolist() == numbers
    assert handle["classes"] == len(classes) * (classes != [1, 2])
    for number, label in zip(predicted[: int(handle["classes"])], classes, strict=False):
        c.call("model_label", handle, c_double(number), byref(text))
        assert text.value.decode() == str(label)
    with c.refused("BAD_VALUE"):
        c.call("model_label", handle, c_double(0.5), byref(text))
    for end in range(12, len(content) - 4):
        with c.refused("BAD_MODEL"):
            load(content[:end] + struct.pack("<I", zlib.crc32(content[:end])))


@pytest.mark.parametrize("hidden", [(), (4, 3)])
@pytest.mark.parametrize("loss", ["hinge", lambda z, y: np.logaddexp(0, z) - y * z])
def test_each_class_against_the_rest_is_one_model(loss, hidden, rng, exported):
    X, y = rng.normal(size=(60, 3)), np.arange(60) % 3 * 2 + 5
    estimator = GDClassifier(loss, hidden=hidden, optimizer=gd.Adam(), epochs=3).fit(X, y)
    model = estimator.result_.model
    handle, offset = load(exported(model)), np.repeat([-900.0, 0, 9], 60).reshape(X.shape)
    assert_array_equal(predict(handle, "predictions", X).ravel(), estimator.predict(X))
    assert handle["probabilities"] == 3 * callable(loss)
    if callable(loss):
        expected = estimator.predict_proba(X, offset=offset)
        assert_allclose(predict(handle, "probabilities", X, offset), expected)
        assert_allclose(model.predict_proba(X, offset), expected)


@needs_compiler
def test_the_loaders_survive_the_fuzzer(tmp_path):
    printed = run(build(HERE / "fuzz.c", tmp_path), 0, 2000, *FIXTURES.iterdir())
    assert min(map(int, printed.split())) > 200


def test_a_failed_export_leaves_the_former_file(tmp_path, rng, monkeypatch):
    path = tmp_path / "model"
    path.write_bytes(b"former")

    def of_table(**columns):
        return random_model(gd.Linear(pd.DataFrame(columns), [0, 1]), rng)

    for model, message in [
        (gd.Linear([[1]], [1])._model(np.array([np.inf, 0])), "not finite"),
        (random_model(gd.Network([[1]], [1], hidden=32768), rng), "at most 32,768 units"),
        (of_table(g=pd.Categorical(["a\0b", "c"])), "null character"),
        (of_table(g=pd.Categorical([1, "1"])), "both be named .g=1"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.export(path)

    def full_disk(descriptor):
        raise OSError("no space left")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="no space"):
        claims_model().export(path)
    assert [(each.name, each.read_bytes()) for each in tmp_path.iterdir()] == [("model", b"former")]
