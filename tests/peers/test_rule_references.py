"""Each step of a rule beside that of the package that defines it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gdcore as gd
from tests.reference import changing_rate

torch = pytest.importorskip("torch")

DECAY = {"weight_decay": 0.1}
DECOUPLED = DECAY | {"decoupled_weight_decay": True}
CASES = [
    *[(name, {}) for name in ("Adamax", "NAdam", "RAdam", "Adadelta", "Rprop", "ASGD")],
    ("Adamax", DECAY | {"betas": (0.5, 0.8), "eps": 1e-3}),
    ("NAdam", DECAY | {"momentum_decay": 0.1, "eps": 1e-3}),
    ("NAdam", DECOUPLED),
    ("RAdam", DECAY | {"betas": (0.5, 0.9), "eps": 1e-3}),
    ("RAdam", DECOUPLED | {"betas": (0.5, 0.6)}),
    ("Adadelta", DECAY | {"rho": 0.5}),
    ("Rprop", {"etas": (0.3, 1.5), "step_sizes": (1e-3, 0.1)}),
    ("ASGD", DECAY | {"lambd": 0.3, "alpha": 0.5, "t0": 20}),
    ("Adam", {"amsgrad": True, "betas": (0.9, 0.9)}),
    ("AdamW", {"amsgrad": True}),
    ("Momentum", DECAY | {"momentum": 0.9, "dampening": 0.4}),
    ("Momentum", {"momentum": 0.0, "dampening": 0.4}),
    ("RMSprop", {"momentum": 0.5}),
    ("RMSprop", {"centered": True}),
    ("RMSprop", DECAY | {"momentum": 0.5, "centered": True}),
    ("Adagrad", {"initial_accumulator_value": 0.1, "lr_decay": 0.01}),
    ("ScheduleFree", {}),
    ("ScheduleFree", DECAY | {"warmup_steps": 7, "r": 0.5, "weight_lr_power": 1, "eps": 1e-3}),
    ("Prodigy", {}),
    ("Prodigy", DECAY | {"betas": (0.0, 0.9), "eps": 1e-3, "d0": 1e-4, "d_coef": 0.5}),
    ("Prodigy", DECAY | {"decouple": False, "use_bias_correction": True}),
    ("Prodigy", {"safeguard_warmup": True}),
]


def peer_class(name):
    if name == "ScheduleFree":
        return pytest.importorskip("schedulefree").AdamWScheduleFree
    if name == "Prodigy":
        return pytest.importorskip("prodigyopt").Prodigy
    return getattr(torch.optim, "SGD" if name == "Momentum" else name)


@pytest.fixture
def float64_scalars():
    """torch keeps NAdam's and ASGD's scalars in its default type."""
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


@pytest.mark.usefixtures("float64_scalars")
@pytest.mark.parametrize(("name", "settings"), CASES, ids=str)
def test_each_step_is_the_references(name, settings, rng):
    x, scales = rng.normal(size=30), np.logspace(-9, 0, 30)
    theirs = torch.tensor(x, requires_grad=True)
    ours, peer = (
        gd.Optimizer(x, getattr(gd, name)(**settings)),
        peer_class(name)([theirs], **settings),
    )
    if name == "ScheduleFree":
        peer.train()
    for k in range(100):
        if k >= 50:
            ours.lr = peer.param_groups[0]["lr"] = changing_rate(k)
        gradient = scales * (x + rng.normal(size=30))
        theirs.grad = torch.tensor(gradient)
        peer.step()
        ours.step(gradient)
        assert_allclose(x, theirs.detach(), rtol=1e-9, atol=1e-12)
    if name == "ScheduleFree":
        peer.eval()
    answer = peer.state[theirs]["ax"] if name == "ASGD" else theirs.detach()
    assert_allclose(ours.iterate(), answer, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("steps", [1, 2, 3, 10, 101])
@pytest.mark.parametrize("shape", [{}, {"pct_start": 0.0}, {"pct_start": 0.6, "div_factor": 3}])
def test_one_cycle_is_torchs(steps, shape):
    optimizer = torch.optim.SGD([torch.zeros(1)])
    peer = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.3, steps, **shape)
    ours = gd.schedules.OneCycle(0.3, steps, **shape)
    for k in range(steps):
        assert ours(k) == pytest.approx(peer.get_last_lr()[0], rel=1e-9)
        optimizer.step()
        peer.step()
    assert ours(steps + 5) == ours(steps - 1)


def test_one_cycle_spans_a_run():
    problem = gd.Linear([[1.0], [2.0]], [1.0, 2.0])
    result = gd.minimize(problem, optimizer=gd.SGD(gd.schedules.OneCycle(0.1)), epochs=20)
    assert_allclose(result.history["lr"], gd.schedules.OneCycle(0.1, 20)(np.arange(20)))
    with pytest.raises(ValueError, match="needs steps="):
        gd.Optimizer(np.zeros(1), gd.SGD(gd.schedules.OneCycle(0.1)))
