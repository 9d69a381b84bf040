import dataclasses
import pickle

import numpy as np
import pytest

import gdcore as gd
from gdcore._binding.core import Operand
from gdcore._optimizer.parameter import Parameter
from gdcore._rules.base import arguments
from tests.reference import RULES

FIRST_ORDER = list(dict.fromkeys(map(type, RULES.values())))
CLASSES = [*FIRST_ORDER, gd.Newton]


def test_the_shared_list_has_every_first_order_rule():
    exported = {getattr(gd, name) for name in gd.__all__}
    rules = {each for each in exported if hasattr(each, "_kernel")}
    assert set(FIRST_ORDER) == rules


@pytest.mark.parametrize("cls", FIRST_ORDER)
def test_a_class_has_the_arguments_and_defaults_of_its_row(cls):
    row = {name: [s.default for s in each] for name, each in arguments(cls._kernel).items()}
    found = {name: np.ravel(value).tolist() for name, value in dataclasses.asdict(cls()).items()}
    assert found == row | {"lazy": [False]}


@pytest.mark.parametrize("cls", FIRST_ORDER)
def test_the_traits_tell_how_the_rule_steps(cls):
    def last_move(*gradients):
        x = np.zeros(1)
        optimizer = gd.Optimizer(x, cls(0.1, weight_decay=0))
        for gradient in gradients:
            x[:] = 0
            optimizer.step([gradient])
        return x[0]

    assert cls()._traits.is_normalized == (last_move(1e6) == pytest.approx(last_move(1e3)))
    assert cls()._traits.has_momentum == (last_move(1.0, 0.0) != 0)


@pytest.mark.parametrize(
    "slots",
    [
        [np.zeros(3)],
        [np.zeros(3)] * 3,
        [np.zeros(3), np.zeros(2)],
        [np.zeros(3), np.zeros(3, np.float32)],
        [np.zeros(3), np.zeros(3, np.int64)],
    ],
)
def test_the_binding_refuses_state_that_the_row_does_not_describe(slots):
    with pytest.raises(
        (TypeError, ValueError), match=r"keeps 2 arrays|square (is absent|has 2|.* float64)"
    ):
        Operand(Parameter("x", np.zeros(3)), gd.Adam()._compiled(), slots, None)


@pytest.mark.parametrize("cls", CLASSES)
def test_a_rule_is_a_frozen_value(cls):
    rule = cls(gd.schedules.Piecewise({0: 1, 5: 0.1}))
    assert rule == pickle.loads(pickle.dumps(rule)) != cls()
    assert hash(cls(np.float64(0.5))) == hash(cls(0.5))
    assert [other for other in CLASSES if other(0.5) == cls(0.5)] == [cls]
    with pytest.raises(dataclasses.FrozenInstanceError):
        rule.lr = 1
    with pytest.raises(TypeError, match="positional"):
        cls(0.1, 0.9)


@pytest.mark.parametrize("cls", CLASSES)
@pytest.mark.parametrize("lr", [-1, np.nan, np.inf, "0.1", None, True, [0.1]])
def test_a_bad_rate_is_refused(cls, lr):
    with pytest.raises((TypeError, ValueError), match="lr must"):
        cls(lr)


@pytest.mark.parametrize(
    ("cls", "name", "value"),
    [
        (gd.SGD, "weight_decay", -1),
        (gd.SGD, "lazy", 1),
        (gd.Momentum, "momentum", 1.01),
        (gd.Nesterov, "momentum", -0.1),
        (gd.Nesterov, "lr_in_velocity", "no"),
        (gd.RMSprop, "beta", 1),
        (gd.Adam, "betas", (0.9, 1)),
        (gd.Adam, "betas", 0.9),
        (gd.AdamW, "eps", -1e-8),
        (gd.Adagrad, "eps", np.nan),
        (gd.Newton, "damping", -1),
    ],
)
def test_a_bad_setting_is_refused(cls, name, value):
    with pytest.raises((TypeError, ValueError), match=f"{name} must"):
        cls(**{name: value})


def test_the_ends_of_the_ranges_are_allowed():
    assert gd.Momentum(0, momentum=1).momentum == 1
    assert gd.Adam(betas=[0, 0], eps=0).betas == (0, 0)
