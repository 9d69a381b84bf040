import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gdcore as gd
from gdcore.schedules import Cosine, Exponential, InverseTime, Piecewise, Ramp, Step, Warmup

FORMULAS = [
    (Step(2, every=3), lambda k: 2 * 0.1 ** (k // 3)),
    (Exponential(2, factor=0.9), lambda k: 2 * 0.9**k),
    (InverseTime(2, decay=0.5, power=0.75), lambda k: 2 / (1 + 0.5 * k) ** 0.75),
    (Ramp(2, 0.5, steps=10), lambda k: 2 - 1.5 * min(k, 10) / 10),
    (Ramp(2, 0.5, steps=0), lambda k: 0.5),
    (Cosine(2, 1, steps=8), lambda k: 1 + (1 + math.cos(math.pi * min(k, 8) / 8)) / 2),
    (Cosine(2, steps=8, restarts=True), lambda k: 1 + math.cos(math.pi * (k % 8) / 8)),
    (Warmup(2, steps=4), lambda k: 2 * min((k + 1) / 4, 1)),
    (Warmup(2, steps=0), lambda k: 2),
    (Warmup(lambda k: 2 + k, steps=4), lambda k: (k + 1) / 2 if k < 4 else k - 2),
    (Piecewise({7: 3, 0: 1, 2: 0}), lambda k: 1 if k < 2 else 0 if k < 7 else 3),
]


@pytest.mark.parametrize(("schedule", "formula"), FORMULAS)
def test_a_schedule_is_its_formula_alone_and_in_a_run(schedule, formula):
    expected = [formula(k) for k in range(25)]
    assert_allclose([schedule(k) for k in range(25)], expected, atol=1e-15)
    assert math.isfinite(schedule(2**40))
    result = gd.minimize(lambda x: (0.0, np.ones(1)), [0.0], optimizer=gd.SGD(schedule), epochs=25)
    assert_allclose(result.history["lr"], expected, atol=1e-15)
    assert result.x[0] == pytest.approx(-sum(expected))


@pytest.mark.parametrize(
    ("open_ended", "fitted"),
    [
        (Ramp(0.1), Ramp(0.1, steps=12)),
        (Cosine(0.1), Cosine(0.1, steps=12)),
        (Warmup(Ramp(0.1), steps=5), Warmup(Ramp(0.1, steps=7), steps=5)),
    ],
)
def test_no_steps_spans_the_run(open_ended, fitted):
    problem = gd.Linear(np.eye(7), np.arange(7))
    first, second = (
        gd.minimize(problem, optimizer=gd.SGD(schedule), batch_size=2, epochs=3).x
        for schedule in (open_ended, fitted)
    )
    assert first.tobytes() == second.tobytes()
    with pytest.raises(ValueError, match="needs steps="):
        open_ended(6)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Step(1, every=0), "every"),
        (lambda: Step(-1, every=1), "start"),
        (lambda: Exponential(1, factor=np.nan), "factor"),
        (lambda: InverseTime(1, decay=-1), "decay"),
        (lambda: Ramp(1, steps=2.5), "steps"),
        (lambda: Cosine(1, end=-1), "end"),
        (lambda: Warmup("auto", steps=1), "then"),
        (lambda: Piecewise({1: 1}), "step 0"),
        (lambda: Piecewise([1, 2]), "dict"),
    ],
)
def test_bad_settings_are_refused(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()
