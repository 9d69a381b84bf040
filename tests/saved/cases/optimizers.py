"""Every rule's state in each of its formats, from `Optimizer` and from the C library."""

import pickle
from ctypes import c_int
from functools import partial

import numpy as np
from ml_dtypes import bfloat16

import gdcore as gd
from tests.c import library as c
from tests.saved.cases.case import EXACT, NOISY, SINGLE, Case, dumps, gradients, noise, pickled
from tests.saved.runs import SCORE, X

RULES = {
    "sgd": gd.SGD(0.1),
    "momentum": gd.Momentum(0.1, dampening=0.2),
    "nesterov": gd.Nesterov(0.1, lr_in_velocity=True),
    "rmsprop": gd.RMSprop(0.1),
    "rmsprop-centered": gd.RMSprop(0.1, momentum=0.5, centered=True),
    "adagrad": gd.Adagrad(0.1, initial_accumulator_value=0.1, lr_decay=0.05),
    "adam": gd.Adam(0.1),
    "amsgrad": gd.AdamW(0.1, amsgrad=True),
    "adamax": gd.Adamax(0.1),
    "nadam": gd.NAdam(0.1),
    "radam": gd.RAdam(0.1),
    "adadelta": gd.Adadelta(eps=1e-2),
    "rprop": gd.Rprop(0.1),
    "asgd": gd.ASGD(0.1, t0=1),
    "lion": gd.Lion(0.1),
    "schedulefree": gd.ScheduleFree(0.1, warmup_steps=2),
    "prodigy": gd.Prodigy(d0=0.05),
}
# The weights' type, the bits of the state, whether there is a master copy, and a tolerance.
FORMATS = {
    "float64": (np.float64, 0, False, EXACT),
    "float32": (np.float32, 0, False, SINGLE),
    "bfloat16-state": (np.float32, 16, False, NOISY),
    "int8-state": (np.float32, 8, False, NOISY),
    "bfloat16": (bfloat16, 0, False, 2 * NOISY),  # Adagrad moves these by only a few last digits
    "float16-master": (np.float16, 0, True, 1e-2),
    "bfloat16-master-int8": (bfloat16, 8, True, NOISY),
}
STATE_DTYPES = {0: None, 16: "bfloat16", 8: "int8"}
C_TYPES = {np.float16: 1, bfloat16: 2, np.float32: 32, np.float64: 64}


def start(rule, dtype):
    """Adam's spans two blocks of 8-bit state."""
    return (noise(300 if rule == "adam" else 12) / 16).astype(dtype)


def python_optimizer(rule, form, x):
    _, bits, master, _ = FORMATS[form]
    return gd.Optimizer(
        x, RULES[rule], state_dtype=STATE_DTYPES[bits], master_weights=master, seed=3
    )


def stepped(rule, form):
    x = start(rule, FORMATS[form][0])
    optimizer = python_optimizer(rule, form, x)
    for gradient in gradients(x.size)[0]:
        optimizer.step(gradient.astype(x.dtype))
    return x, optimizer


def step_on(stored):
    x, optimizer = stored
    before = x.astype(float)
    for gradient in gradients(x.size)[1]:
        optimizer.step(gradient.astype(x.dtype))
    return [x.astype(float) - before, optimizer.iterate().astype(float), optimizer.steps]


def state_dict(rule, form):
    x, optimizer = stepped(rule, form)
    return x, optimizer.state_dict()


def load_and_step_on(rule, form, stored):
    x, state = stored
    optimizer = python_optimizer(rule, form, x)
    optimizer.load_state_dict(state)
    return step_on((x, optimizer))


def c_optimizer(rule, form, size):
    dtype, bits, master, _ = FORMATS[form]
    settings = c.settings_of(RULES[rule]) | {"state_bits": bits, "master_weights": master}
    return c.Handle("optimizer_new", RULES[rule]._kernel, c_int(C_TYPES[dtype]), size, **settings)


def c_steps(handle, x, after_the_save):
    for gradient in gradients(x.size)[after_the_save]:
        c.call("optimizer_step", handle, x, gradient.astype(x.dtype))


def c_epochs(handle, x, after_the_save):
    problem = c.linear(np.tile(X, 4)[:, :11].copy(), SCORE > 0, "logistic", batch_size=8, seed=5)
    c.call("minimize", handle, problem, x, 2, None)


def c_case(rule, form, advance):
    dtype, *_, tolerance = FORMATS[form]

    def write():
        x = start(rule, dtype)[: 12 if advance is c_epochs else None]
        advance(handle := c_optimizer(rule, form, x.size), x, False)
        return dumps((x, c.saved(handle)))

    def use(stored):
        x, state = pickle.loads(stored)
        before, handle = x.astype(float), c_optimizer(rule, form, x.size)
        c.load(handle, state)
        advance(handle, x, True)
        return [x.astype(float) - before]

    return Case(write, use, tolerance)


CASES = {}
for rule in RULES:
    CASES[f"c-minimize/{rule}"] = c_case(rule, "float64", c_epochs)
    for form, (*_, tolerance) in FORMATS.items():
        CASES[f"c-state/{rule}/{form}"] = c_case(rule, form, c_steps)
        CASES[f"pickle/{rule}/{form}"] = pickled(partial(stepped, rule, form), step_on, tolerance)
        CASES[f"state-dict/{rule}/{form}"] = pickled(
            partial(state_dict, rule, form), partial(load_and_step_on, rule, form), tolerance
        )
