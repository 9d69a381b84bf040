"""The C library's 16-bit types, master weights and small state, beside Python's."""

from ctypes import c_int

import numpy as np
import pytest
from ml_dtypes import bfloat16
from numpy.testing import assert_allclose

import gdcore as gd
from tests.c import library as c
from tests.reference import RULES

CODES = {np.float16: 1, bfloat16: 2, np.float32: 32, np.float64: 64}
STATE_DTYPES = {0: None, 16: "bfloat16", 8: "int8"}
FORMS = [
    (np.float32, 16, False),
    (np.float64, 8, False),
    (bfloat16, 0, False),
    (bfloat16, 8, True),
    (np.float16, 16, True),
]


def optimizer(name, x, **settings):
    return c.Handle("optimizer_new", name, c_int(CODES[x.dtype.type]), x.size, **settings)


@pytest.mark.parametrize("name", RULES)
@pytest.mark.parametrize(("dtype", "bits", "master"), FORMS)
def test_steps_have_pythons_bits_across_a_save_and_a_load(name, dtype, bits, master, rng):
    rule, x = RULES[name], rng.normal(size=601).astype(dtype)
    ours, answer = x.copy(), np.empty_like(x)
    shared = {"master_weights": master, "seed": 3, "clip_norm": 20}
    python = gd.Optimizer(x, rule, state_dtype=STATE_DTYPES[bits], **shared)
    state = None
    for step, gradient in enumerate(rng.normal(size=(4, 601)).astype(dtype)):
        settings = c.settings_of(rule, step)
        handle = optimizer(rule._kernel, x, state_bits=bits, **shared, **settings)
        if state:
            c.load(handle, state)
        c.call("optimizer_step", handle, ours, gradient)
        python.step(gradient)
        state = c.saved(handle)
    assert ours.tobytes() == x.tobytes()
    c.call("optimizer_iterate", handle, ours, answer)
    assert_allclose(answer.astype(float), python.iterate(), rtol=2**-8, atol=1e-6)


def test_state_is_small_and_loads_only_into_its_own_formats():
    x = np.zeros(2560, bfloat16)
    handles = [optimizer("adam", x, state_bits=bits) for bits in (0, 16, 8)]
    handles += [optimizer("adam", x, master_weights=1), optimizer("adam", x.astype("f2"))]
    states = [c.saved(handle) for handle in handles]
    header = len(c.saved(optimizer("sgd", x)))
    assert [(len(state) - header) / x.size for state in states] == [8, 4, 2.03125, 12, 12]
    for i, handle in enumerate(handles):
        for state in states[:i] + states[i + 1 :]:
            with c.refused("MISMATCH"):
                c.load(handle, state)


def test_formats_change_only_before_the_first_step_or_after_a_reset():
    x = np.zeros(3, bfloat16)
    handle = optimizer("adam", x, state_bits=8)
    c.call("optimizer_step", handle, x, np.ones(3, bfloat16))
    before = c.saved(handle)
    handle.set(state_bits=8)
    for change in ({"state_bits": 16}, {"master_weights": 1}):
        with c.refused("BAD_VALUE"):
            handle.set(**change)
    assert (c.saved(handle), handle["state_bits"], handle["master_weights"]) == (before, 8, 0)
    c.call("optimizer_reset", handle)
    handle.set(state_bits=16, master_weights=1)
    assert c.saved(handle) == c.saved(optimizer("adam", x, state_bits=16, master_weights=1))


def test_what_low_precision_cannot_do_is_refused():
    X, x = np.ones((2, 1), np.float32), np.zeros(2, np.float32)
    problem = c.linear(X, [0, 1], "squared")
    with c.refused("BAD_VALUE"):
        optimizer("adam", x, state_bits=4)
    with c.refused("BAD_VALUE"):
        optimizer("adam", x.astype(np.float16), master_weights=0)
    with c.refused("BAD_VALUE"):
        c.Handle("problem_linear", "squared", c_int(CODES[bfloat16]), 2, 1, X, x)
    with c.refused("UNSUPPORTED"):
        c.call("minimize", optimizer("adam", x, state_bits=8), problem, x, 1, None)
    with c.refused("MISMATCH"):
        c.call("minimize", optimizer("adam", x.astype(bfloat16)), problem, x, 1, None)
