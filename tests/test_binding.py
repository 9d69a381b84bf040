"""The binding refuses whatever would let a kernel read or write outside an array."""

import dataclasses
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gdcore as gd
from gdcore._binding.core import LinearProblem, Loop
from gdcore._penalty import Penalty

X = np.arange(20.0).reshape(10, 2)
LINEAR = gd.Linear(X, np.arange(10.0))
CLOCK = SimpleNamespace(origin=0.0, deadline=np.inf, pause=np.inf)


def read_only(array):
    array.flags.writeable = False
    return array


def advance(partition=(), cursor=(), x=None, bounds=None, rates=0.0, momenta=None, times=1):
    sound = {"rows": 10, "batches": 4, "size": 3, "larger": 0, "shuffle": True, "seed": 0}
    loop = Loop(
        LINEAR._native(),
        gd.SGD()._constants(),
        SimpleNamespace(**sound | dict(partition)),
        [np.zeros(3) if x is None else x, None],
        summed=False,
        weight_scale=1.0,
        bounds=bounds,
        threads=1,
    )
    loop.cursor = dataclasses.replace(loop.cursor, **dict(cursor))
    loop.advance(rates, momenta, np.empty(1), np.empty(times), CLOCK)
    return loop.cursor.steps


def test_a_sound_loop_runs():
    assert advance(cursor={"batch": 1}, rates=np.zeros(3), momenta=np.zeros(4)) == 3


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"partition": {"rows": 11}}, "objective's 10 rows"),
        ({"partition": {"batches": 5}}, "does not divide"),
        ({"partition": {"batches": 0}}, "does not divide"),
        ({"partition": {"size": 0}}, "does not divide"),
        ({"partition": {"size": 10}}, "does not divide"),
        ({"partition": {"larger": -1}}, "does not divide"),
        ({"partition": {"larger": 1}}, "does not divide"),
        ({"cursor": {"batch": -1}}, "batch=-1"),
        ({"cursor": {"batch": 5}}, "batch=5"),
        ({"cursor": {"epoch": 2**63 - 1}}, "epoch="),
        ({"x": np.zeros(2)}, "x has 2 elements"),
        ({"x": np.zeros(3, np.float32)}, "x must be an array of float64"),
        ({"x": np.zeros(6)[::2]}, "C order"),
        ({"x": np.zeros(25, np.uint8)[1:].view(np.float64)}, "aligned"),
        ({"x": read_only(np.zeros(3))}, "read-only"),
        ({"bounds": (np.zeros(3), np.ones(1))}, "1 elements"),
        ({"rates": np.zeros(3)}, "rates has 3"),
        ({"momenta": np.zeros(4)}, "momenta has 4"),
        ({"times": 0}, "times has 0"),
    ],
)
def test_an_unsound_loop_is_refused(change, message):
    with pytest.raises((TypeError, ValueError), match=message):
        advance(**change)


@pytest.mark.parametrize(
    "change",
    [{"y": np.zeros(9)}, {"weights": np.ones(10, np.float32)}, {"offset": np.zeros(5)}],
    ids=["y", "weights", "offset"],
)
def test_targets_must_match_the_matrix(change):
    with pytest.raises((TypeError, ValueError), match=r"are needed|must be an array of float64"):
        LinearProblem(X, dataclasses.replace(LINEAR._targets, **change), True, Penalty())


@pytest.mark.parametrize("index_type", [np.int32, np.uint8, np.int64])
def test_rows_of_any_integer_type_pick_the_same_rows(index_type):
    """NumPy 1's `arange` gives int32 on Windows."""
    rows, gradient = np.array([7, 1, 4], index_type), np.empty(3)
    LINEAR._native().evaluate(np.zeros(3), rows, gradient, 1)
    assert_allclose(gradient[:2], -rows.astype(float) @ X[rows] / 3)


@pytest.mark.parametrize("rows", [[10], [-1], [1.0], [[1]], np.arange(0)], ids=str)
def test_other_rows_are_refused(rows):
    with pytest.raises((TypeError, ValueError), match="rows"):
        LINEAR._native().evaluate(np.zeros(3), np.array(rows), None, 1)
