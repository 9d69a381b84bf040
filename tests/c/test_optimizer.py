"""`gd_optimizer` against `gd.Optimizer`."""

import dataclasses
import math
import re
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gdcore as gd
from gdcore._rules import FirstOrderRule
from tests.c import library as c
from tests.reference import RULES

KINDS = [
    kind
    for name in gd.__all__
    if isinstance(kind := getattr(gd, name), type) and issubclass(kind, FirstOrderRule)
]
PROBES = [-math.inf, -1e-300, 0, 1e-300, 0.5, 1 - 2**-53, 1, 1 + 2**-52, 1e308, math.inf, math.nan]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("rule", RULES.values(), ids=RULES)
def test_steps_have_pythons_bits(rule, dtype, both_isa, rng):
    assert c.library.gd_instruction_set().decode() == both_isa
    for size, options in [(0, {}), (37, {}), (33_001, {"clip_norm": 50.0, "threads": 3})]:
        x = rng.normal(size=size).astype(dtype)
        expected = x.copy()
        python, handle = gd.Optimizer(expected, rule, **options), c.optimizer(rule._kernel, x)
        for step in range(8):
            gradient = rng.normal(size=size).astype(dtype)
            python.step(gradient)
            handle.set(**c.settings_of(rule, step), **options)
            c.call("optimizer_step", handle, x, gradient)
        assert_array_equal(x, expected)
        assert (handle["steps"], handle["size"]) == (8, size)


@pytest.mark.parametrize("kind", KINDS)
def test_defaults_are_pythons_and_other_rules_settings_are_unknown(kind):
    handle, defaults = c.optimizer(kind._kernel, np.zeros(1)), c.settings_of(kind())
    assert {name: handle[name] for name in defaults} == defaults
    assert [handle[name] for name in ("clip_norm", "check_finite", "threads")] == [0, 0, 1]
    for name in {name for other in KINDS for name in c.settings_of(other())} - set(defaults):
        with c.refused("UNKNOWN_NAME"):
            handle.set(**{name: 0})


def python_accepts(rule, name, value):
    if pair := next((pair for pair, halves in c.PAIRS.items() if name in halves), None):
        halves = dict(zip(c.PAIRS[pair], getattr(rule, pair), strict=True)) | {name: value}
        name, value = pair, tuple(halves.values())
    elif name == "next_momentum":
        name = "momentum"
    elif isinstance(getattr(rule, name), bool):
        value = bool(value) if value in (0, 1) else value
    try:
        dataclasses.replace(rule, **{name: value})
    except (ValueError, TypeError):
        return False
    return True


@pytest.mark.parametrize("kind", KINDS)
def test_ranges_are_pythons(kind):
    handle = c.optimizer(kind._kernel, np.zeros(1))
    for name in c.settings_of(kind()):
        for value in PROBES:
            expected = handle[name]
            if python_accepts(kind(), name, value):
                handle.set(**{name: (expected := value)})
            else:
                with c.refused("BAD_VALUE"):
                    handle.set(**{name: value})
            assert handle[name] == expected


def test_setting_the_momentum_also_sets_the_next():
    assert c.optimizer("nesterov", np.zeros(1), momentum=0.25)["next_momentum"] == 0.25


@pytest.mark.parametrize(
    ("name", "value"),
    [("threads", -1), ("threads", 1.5), ("threads", 2**31), ("clip_norm", -1), ("steps", 3)],
)
def test_bad_options_are_refused(name, value):
    with c.refused("BAD_VALUE"):
        c.optimizer("sgd", np.zeros(1), **{name: value})


@pytest.mark.parametrize("setting", [{"check_finite": True}, {"clip_norm": 1}], ids=str)
def test_a_refused_step_changes_nothing(setting):
    memory = np.ones(9)
    x = memory[:4]
    handle = c.optimizer("adam", x, **setting)
    c.call("optimizer_step", handle, x, memory[4:8])
    before = c.saved(handle), memory.tobytes()
    for gradient, status in [
        (np.array([1, 1, 1, np.nan]), "NOT_FINITE"),
        (np.array([np.inf, 1, 1, 1]), "NOT_FINITE"),
        (memory[3:7], "BAD_ARRAY"),
        (memory.view(np.uint8)[33:], "BAD_ARRAY"),
    ]:
        with c.refused(status):
            c.call("optimizer_step", handle, x, gradient)
    assert (c.saved(handle), memory.tobytes()) == before


@pytest.mark.parametrize("kind", KINDS)
def test_saved_state_continues_and_reset_starts_again(kind, rng):
    gradients = rng.normal(size=(6, 1100)).astype(np.float32)

    def take(handle, x, gradients):
        x = x.copy()
        for gradient in gradients:
            c.call("optimizer_step", handle, x, gradient)
        return x

    start = np.ones(1100, np.float32)
    first, second = (c.optimizer(kind._kernel, start, lr=0.1) for _ in range(2))
    middle = take(first, start, gradients[:3])
    c.load(second, c.saved(first) + b"room to spare")
    end = take(first, middle, gradients[3:])
    assert_array_equal(take(second, middle, gradients[3:]), end)
    c.call("optimizer_reset", first)
    assert_array_equal(take(first, start, gradients), end)
    assert first["steps"] == second["steps"] == 6


def test_a_state_of_version_1_loads():
    header = struct.pack("=II16sIIqqqd", 0x67645354, 1, b"momentum", 0, 8, 2, 5, 0, 1.0)
    x = np.zeros(2)
    handle = c.optimizer("momentum", x, lr=1.0, momentum=0.5)
    c.load(handle, header + struct.pack("=2d", 2, -4))
    c.call("optimizer_step", handle, x, np.ones(2))
    assert (x.tolist(), handle["steps"]) == ([-2, 1], 6)

    content = header[8:40] + struct.pack("=qq3d", 6, 0, 1.0, 2, -1)
    assert c.saved(handle) == struct.pack("=II", 0x67645332, zlib.crc32(content)) + content


@pytest.mark.parametrize("rule", ["sgd", "prodigy"])
def test_no_state_loads_with_a_flipped_bit(rule):
    x = np.zeros(3, np.float32)
    handle = c.optimizer(rule, x)
    c.call("optimizer_step", handle, x, x + 1)
    state = c.saved(handle)
    for bit in range(8 * len(state)):
        damaged = bytearray(state)
        damaged[bit // 8] ^= 1 << bit % 8
        with c.refused("MISMATCH" if 8 <= bit // 8 < 40 else "BAD_STATE"):
            c.load(handle, bytes(damaged))
    assert c.saved(handle) == state


def test_foreign_or_damaged_state_is_refused():
    x = np.zeros(4)
    handle = c.optimizer("nesterov", x)
    c.call("optimizer_step", handle, x, np.ones(4))
    state = c.saved(handle)
    for other in (
        c.optimizer("momentum", x),
        c.optimizer("nesterov", x, lr_in_velocity=True),
        c.optimizer("nesterov", np.zeros(5)),
        c.optimizer("nesterov", np.zeros(4, np.float32)),
    ):
        with c.refused("MISMATCH"):
            c.load(handle, c.saved(other))
    newer = struct.pack("=I", 0x67645333) + state[4:]
    negative = struct.pack("=II", 0x67645354, 1) + state[8:40] + b"\xff" * 8 + state[48:]
    for damaged in [*(state[:n] for n in range(len(state))), bytes(len(state)), newer, negative]:
        with c.refused("BAD_STATE"):
            c.load(handle, damaged)
    assert c.saved(handle) == state


def test_an_impossible_instruction_set_is_a_status(monkeypatch):
    monkeypatch.setenv("GDCORE_ISA", "abacus")
    assert c.library.gd_instruction_set() is None
    with c.refused("BAD_ISA"):
        c.optimizer("sgd", np.zeros(1))


def test_each_status_has_its_own_text():
    texts = {c.library.gd_status_text(code) for code in [*c.STATUSES, len(c.STATUSES)]}
    assert len(texts) == len(c.STATUSES) + 1
    assert c.library.gd_version().decode() == gd.__version__


def test_the_pxd_declares_all_of_the_header():
    def names(text):
        return set(re.findall(r"\b(?:gd|GD)_\w+", text))

    declared = "".join(path.read_text("utf-8") for path in Path(gd.get_include()).glob("*.pxd"))
    assert names(declared) == names(c.HEADER)
