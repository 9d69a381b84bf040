"""Each row of the manual's table "From torch.optim", against torch."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import gdcore as gd
from gdcore import schedules

torch = pytest.importorskip("torch")
optim, schedulers = torch.optim, torch.optim.lr_scheduler

STEPS, SIZE = 12, 5
# From 1 down to the size of ε, where the variants of a rule part.
GRADIENTS = np.random.default_rng(0).normal(size=(STEPS, SIZE)) * np.logspace(0, -8, SIZE)


def our_path(rule, **options):
    x = np.ones(SIZE)
    optimizer = gd.Optimizer(x, rule, **options)
    path = []
    for gradient in GRADIENTS:
        optimizer.step(gradient)
        path.append(x.copy())
    return np.array(path)


def their_path(make_optimizer, make_scheduler=None, before_step=lambda x: None):
    x = torch.ones(SIZE, dtype=torch.float64, requires_grad=True)
    optimizer = make_optimizer([x])
    scheduler = make_scheduler(optimizer) if make_scheduler else None
    path = []
    for gradient in GRADIENTS:
        x.grad = torch.tensor(gradient)
        before_step(x)
        optimizer.step()
        if scheduler:
            scheduler.step()
        path.append(x.detach().numpy().copy())
    return np.array(path)


ADAM = {"lr": 0.1, "betas": (0.8, 0.9), "eps": 1e-6, "weight_decay": 1e-7}
ADAGRAD = {"lr": 0.1, "eps": 1e-6, "weight_decay": 1e-7}


@pytest.mark.parametrize(
    ("rule", "peer", "settings"),
    [
        (gd.SGD(0.1, weight_decay=0.2), "SGD", {"lr": 0.1, "weight_decay": 0.2}),
        (gd.Momentum(0.1, momentum=0.7), "SGD", {"lr": 0.1, "momentum": 0.7}),
        (gd.Nesterov(0.1, momentum=0.7), "SGD", {"lr": 0.1, "momentum": 0.7, "nesterov": True}),
        (gd.RMSprop(0.1, beta=0.8, eps=1e-6), "RMSprop", {"lr": 0.1, "alpha": 0.8, "eps": 1e-6}),
        (gd.Adam(**ADAM), "Adam", ADAM),
        (gd.AdamW(**ADAM), "AdamW", ADAM),
        (gd.Adagrad(**ADAGRAD), "Adagrad", ADAGRAD),
    ],
)
def test_a_rule_takes_the_same_steps(rule, peer, settings):
    expected = their_path(lambda params: getattr(optim, peer)(params, **settings))
    assert_allclose(our_path(rule), expected, rtol=1e-11, atol=1e-13)


@pytest.mark.parametrize(
    ("schedule", "peer", "settings"),
    [
        (schedules.Step(0.1, every=3, factor=0.5), "StepLR", {"step_size": 3, "gamma": 0.5}),
        (schedules.Piecewise({0: 0.1, 4: 0.02}), "MultiStepLR", {"milestones": [4], "gamma": 0.2}),
        (schedules.Exponential(0.1, factor=0.9), "ExponentialLR", {"gamma": 0.9}),
        (
            schedules.Ramp(0.1 * 0.2, 0.1 * 0.7, 6),
            "LinearLR",
            {"start_factor": 0.2, "end_factor": 0.7, "total_iters": 6},
        ),
        (schedules.Cosine(0.1, 0.01, 11), "CosineAnnealingLR", {"T_max": 11, "eta_min": 0.01}),
        (schedules.Cosine(0.1, 0, 5, restarts=True), "CosineAnnealingWarmRestarts", {"T_0": 5}),
        (lambda step: 0.1 / (1 + step), "LambdaLR", {"lr_lambda": lambda step: 1 / (1 + step)}),
    ],
)
def test_a_schedule_gives_the_same_rates(schedule, peer, settings):
    expected = their_path(
        lambda params: optim.SGD(params, 0.1),
        lambda optimizer: getattr(schedulers, peer)(optimizer, **settings),
    )
    assert_allclose(our_path(gd.SGD(schedule)), expected, rtol=1e-12)


def test_clipping_gives_the_same_steps():
    expected = their_path(
        lambda params: optim.SGD(params, 0.1),
        before_step=lambda x: torch.nn.utils.clip_grad_norm_(x, 0.5),
    )
    # torch adds 1e-6 to the norm.
    assert_allclose(our_path(gd.SGD(0.1), clip_norm=0.5), expected, rtol=1e-6)


def test_a_list_of_rules_is_parameter_groups():
    ours = [np.ones(SIZE), np.ones(SIZE)]
    theirs = [torch.ones(SIZE, dtype=torch.float64) for _ in ours]
    optimizer = gd.Optimizer(ours, [gd.Adam(0.1), gd.Adam(0.01, weight_decay=0.5)])
    groups = [{"params": theirs[:1]}, {"params": theirs[1:], "lr": 0.01, "weight_decay": 0.5}]
    peer = optim.Adam(groups, 0.1)
    for gradient in GRADIENTS:
        optimizer.step([gradient, -gradient])
        theirs[0].grad, theirs[1].grad = torch.tensor(gradient), torch.tensor(-gradient)
        peer.step()
    assert_allclose(ours, torch.stack(theirs), rtol=1e-12)


def sparse_adam(x, gradient_of, steps, eps):
    """`gradient_of(step)` gives the entries that a step touches, and their gradient."""
    tensor = torch.from_numpy(x)
    peer = optim.SparseAdam([tensor], lr=1, eps=eps)
    for step in range(steps):
        index, values = map(torch.tensor, gradient_of(step))
        tensor.grad = torch.sparse_coo_tensor(index[None], values, x.shape, check_invariants=True)
        peer.step()
    return x


def test_rows_take_sparse_adams_steps_where_epsilon_is_negligible(rng):
    touched = [(rng.integers(0, 6, 3), rng.normal(size=(3, 2))) for _ in range(STEPS)]
    x = np.zeros((6, 2))
    optimizer = gd.Optimizer(x, gd.Adam(1, eps=1e-30))
    for index, values in touched:
        optimizer.step(gd.Rows(index, values))
    assert_allclose(x, sparse_adam(np.zeros((6, 2)), touched.__getitem__, STEPS, 1e-30))


def test_lazy_takes_sparse_adams_steps_where_epsilon_is_negligible(rng):
    X = sp.csr_array(rng.normal(size=(STEPS, SIZE)) * (rng.random((STEPS, SIZE)) < 0.5))
    y, x = rng.normal(size=STEPS), np.zeros(SIZE)

    def gradient_of(step):
        row = X[[step]]
        return row.indices.astype(np.int64), (row @ x - y[step]) * row.data

    options = {"batch_size": 1, "shuffle": False, "epochs": 1}
    rule = gd.Adam(1, eps=1e-30, lazy=True)
    result = gd.minimize(gd.Linear(X, y, intercept=False), optimizer=rule, **options)
    assert_allclose(result.x, sparse_adam(x, gradient_of, STEPS, 1e-30))


def test_sparse_adam_places_epsilon_elsewhere():
    index, values, x = np.array([0]), np.array([[1e-7]]), np.zeros((1, 1))
    gd.Optimizer(x, gd.Adam(1)).step(gd.Rows(index, values))
    peer = sparse_adam(np.zeros((1, 1)), lambda step: (index, values), 1, 1e-8)
    assert_allclose([x.item(), peer.item()], [-0.91, -0.24], atol=0.005)


def bowl(x):
    """Works on arrays and on tensors."""
    return ((x - 3) ** 2).sum() + (x**4).sum() / 10, 2 * (x - 3) + 0.4 * x**3


def test_average_is_an_averaged_model():
    module = torch.nn.ParameterList([torch.zeros(SIZE, dtype=torch.float64)])
    peer, averaged = optim.SGD(module.parameters(), 0.1), optim.swa_utils.AveragedModel(module)
    for _ in range(STEPS):
        module[0].grad = bowl(module[0].detach())[1]
        peer.step()
        averaged.update_parameters(module)
    result = gd.minimize(bowl, np.zeros(SIZE), optimizer=gd.SGD(0.1), epochs=STEPS, average=True)
    assert_allclose(result.x, averaged.module[0].detach())


@pytest.mark.parametrize("patience", [0, 2])
def test_plateau_lowers_the_rate_in_the_same_epochs(patience):
    options = {"optimizer": gd.SGD(0.1), "epochs": 18, "plateau": (0.5, patience + 1)}
    history = gd.minimize(bowl, np.zeros(SIZE), **options).history
    peer = optim.SGD([torch.zeros(1)], 0.1)
    scheduler = schedulers.ReduceLROnPlateau(peer, factor=0.5, patience=patience)
    rates = []
    for loss in history["loss"]:
        rates.append(peer.param_groups[0]["lr"])
        scheduler.step(loss)
    assert rates[-1] < 0.05
    assert_allclose(history["lr"], rates)


def test_auto_finds_the_minimum_that_lbfgs_does():
    x = torch.zeros(SIZE, dtype=torch.float64)

    def closure():
        value, x.grad = bowl(x)
        return value

    optim.LBFGS([x], line_search_fn="strong_wolfe", tolerance_change=1e-14).step(closure)
    assert_allclose(gd.minimize(bowl, np.zeros(SIZE)).x, x, rtol=1e-6)
