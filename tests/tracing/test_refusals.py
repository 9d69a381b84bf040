"""What cannot be traced is refused, and so is a program that was damaged in storage."""

import contextlib
import dataclasses
import math
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gdcore as gd
from gdcore._storage import files

T = np.linspace(1, 2, 20)


def unrolled(p, t):
    for _ in range(10**6):
        t = t * p[0]
    return t


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda p, t: p[0] if t > 1 else p[1], "np.where"),
        (lambda p, t: max(p[0], t), "np.maximum"),
        (lambda p, t: math.exp(p[0] * t), "np.exp for math.exp"),
        (lambda p, t: float(t) * p[0], r"float\(\)"),
        (lambda p, t: np.cosh(p[0] * t), "cosh cannot be traced; write it with"),
        (lambda p, t: np.linalg.norm(p) * t, "norm cannot be traced"),
        (lambda p, t: p[0] * t + np.random.default_rng().normal(), "random numbers"),
        (lambda p, t: np.sum(p[0] * T), "as long as the data"),
        (lambda p, t: p * t, "gives 2 numbers for one row"),
        (lambda p, t: p[0] * t[0], "one row at a time"),
        (lambda p, t: p[t + 1], "a column of X as it is"),
        (lambda p, t: p[0] * T[t], "only an array of parameters"),
        (lambda p, t: p[0] * 1j, "real numbers"),
        (lambda p, t: p[0] * (t % 2), "% and //"),
        (lambda p, t: np.zeros(2).__setitem__(0, p[0]), "make a list"),
        (lambda p, t: None, "returned None"),
        (unrolled, "more than 50,000"),
    ],
)
def test_a_function_that_cannot_be_traced(model, message):
    with pytest.raises((TypeError, ValueError), match=message):
        gd.minimize(gd.Nonlinear(model, T, T), [1.0, 1.0])


@pytest.fixture
def saved():
    def model(p, r):
        return np.where(r["x"][0] > 0, np.exp(p["U"][r["i"]] @ r["x"]), p["b"] ** 1.5)

    X = {"x": np.sin(np.arange(40.0)).reshape(20, 2), "i": np.arange(20) % 3}
    x0 = {"U": np.zeros((3, 2)), "b": 1.0}
    return gd.minimize(gd.Nonlinear(model, X, T), x0, optimizer=gd.SGD(0.1), epochs=2), X


def damaged(rng, value):
    """With one of its numbers changed, or one of its items gone."""
    if isinstance(value, tuple) and value:
        i = rng.integers(len(value))
        middle = () if rng.random() < 0.1 else (damaged(rng, value[i]),)
        return (*value[:i], *middle, *value[i + 1 :])
    choices = [-6, -5, -4, -3, -2, -1, 0, 1, 2, 3, 7, 24, 25, 10**5, 2**31, 2**63, -(2**63)]
    return choices[rng.integers(len(choices))] if rng.random() < 0.9 else "inf"


def test_an_edited_program_is_refused_or_runs_safely(saved, rng, tmp_path, monkeypatch):
    (result, X), refused = saved, 0
    model, names = (
        result.model,
        [field.name for field in dataclasses.fields(saved[0].model._program)],
    )
    for _ in range(300):
        name = rng.choice(names)
        change = {name: damaged(rng, getattr(model._program, name))}
        result.model = dataclasses.replace(
            model, _program=dataclasses.replace(model._program, **change)
        )
        with monkeypatch.context() as patch:
            patch.setattr(files, "validate", lambda content: None)
            patch.setattr(files.os, "fsync", lambda file: None)
            result.save(tmp_path / "fit.npz")
        try:
            loaded = gd.load(tmp_path / "fit.npz")
        except ValueError:
            refused += 1
            continue
        with contextlib.suppress(ValueError):  # it may now want other columns
            assert loaded.model.predict(X).shape == (20,)
    assert 200 < refused < 300


def test_a_saved_result_predicts_without_the_function(saved, tmp_path):
    result, X = saved
    result.save(tmp_path / "fit.npz")
    for again in (gd.load(tmp_path / "fit.npz"), pickle.loads(pickle.dumps(result))):
        assert_array_equal(again.model.predict(X), result.model.predict(X))
