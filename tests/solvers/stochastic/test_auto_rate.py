"""``lr="auto"`` never diverges, is near the best fixed rate, and resumes exactly."""

import numpy as np
import pytest
from scipy import sparse

import gdcore as gd
from tests import reference
from tests.solvers.linear.auto_oracle import draw_targets

RULES = [
    rule
    for rule in dict.fromkeys(map(type, reference.RULES.values()))
    if "auto" not in reference.REFUSALS.get(rule, ())
]
every_rule = pytest.mark.parametrize("rule", RULES)


def problem_of(loss, rng, scale=1.0, layout=np.asarray, **options):
    X = rng.normal(size=(600, 8)) + rng.normal(size=(600, 1)) / 2
    return gd.Linear(layout(X * scale), draw_targets(loss, X[:, :3], rng), loss, **options)


def loss_after(problem, rule, **options):
    try:
        return gd.minimize(problem, optimizer=rule, **options).loss
    except gd.DivergenceError:
        return np.inf


@every_rule
@pytest.mark.parametrize("batch", [1, 32, None])
@pytest.mark.parametrize("loss", ["squared", "logistic", "poisson", "softmax", "hinge"])
@pytest.mark.parametrize(
    "scale", [1e-6, np.logspace(-6, 6, 8), 1e6], ids=["small", "mixed", "large"]
)
def test_it_goes_down_at_any_scale(rule, batch, loss, scale, rng):
    problem = problem_of(loss, rng, scale, l2=1e-3)
    start = loss_after(problem, gd.SGD(), epochs=0)
    assert loss_after(problem, rule("auto"), batch_size=batch, epochs=4) < start


@every_rule
@pytest.mark.parametrize("loss", ["squared", "logistic", "poisson"])
def test_minibatches_end_near_the_best_fixed_rate(rule, loss, rng):
    problem = problem_of(loss, rng, l2=1e-3)
    least = gd.minimize(problem).loss

    def gap(lr):
        """One order of the rows would let the grid pick a lucky end."""
        ends = [loss_after(problem, rule(lr), batch_size=8, epochs=5, seed=s) for s in range(9)]
        return np.median(ends) - least

    assert gap("auto") < 3 * min(gap(2.0**k) for k in range(-16, 8))


@every_rule
@pytest.mark.parametrize("batch", [16, None])
def test_a_run_in_parts_has_the_bits_of_an_unbroken_one(rule, batch, rng, tmp_path):
    problem = problem_of("poisson", rng, l1=0.01)
    options = {"optimizer": rule("auto"), "batch_size": batch, "average": batch is not None}
    whole = gd.minimize(problem, epochs=8, **options)
    result = gd.minimize(problem, epochs=1, **options)
    for _ in range(7):
        result.save(tmp_path / "run")
        result = gd.resume(gd.load(tmp_path / "run"), problem, epochs=1)
    assert result.x.tobytes() == whole.x.tobytes()
    assert result.history["lr"].tolist() == whole.history["lr"].tolist()
    assert (whole.epochs, whole.steps) == (8, 8 * (38 if batch else 1))


def test_a_run_cut_by_the_clock_goes_on_to_the_same_bits(rng):
    X = rng.normal(size=(20_000, 20))
    problem = gd.Linear(X, X[:, 0] > rng.normal(size=20_000), "logistic")
    options = {"optimizer": gd.Adam("auto"), "batch_size": 1, "epochs": 2}
    cut = gd.minimize(problem, max_seconds=1e-9, **options)
    assert cut.epochs == 0
    assert (
        gd.resume(cut, problem, epochs=2).x.tobytes() == gd.minimize(problem, **options).x.tobytes()
    )


def test_other_data_gets_a_rate_of_its_own(rng):
    first = gd.minimize(problem_of("squared", rng), optimizer=gd.SGD("auto"), epochs=3)
    larger = problem_of("squared", rng, 1e4)
    second = gd.resume(first, larger, epochs=3)
    assert second.history["lr"][-1] < 1e-6 * first.history["lr"][-1]
    assert second.loss < 0.1 * larger.value_and_grad(first.x)[0]


@pytest.mark.parametrize("size", [1e-30, 1.0, 1e30])
@pytest.mark.parametrize("rule", [gd.SGD, gd.Nesterov])
def test_a_function_of_any_size_with_bounds_and_tol(rule, size):
    def bowl(x):
        return size * ((x - 3) ** 2 @ [1, 10]), 2 * size * (x - 3) * [1, 10]

    options = {"bounds": (0, [5, 2]), "epochs": 2000, "tol": 1e-6}
    result = gd.minimize(bowl, [0.0, 0.0], optimizer=rule("auto"), **options)
    assert result.converged
    np.testing.assert_allclose(result.x, [3, 2], atol=1e-4)


@every_rule
@pytest.mark.parametrize("batch", [16, None])
def test_a_start_at_the_optimum_is_no_worse_at_the_end(rule, batch, rng):
    problem = problem_of("logistic", rng)
    best = gd.minimize(problem, tol=0)
    again = gd.minimize(problem, best.x, optimizer=rule("auto"), batch_size=batch, epochs=3)
    assert again.loss <= problem.value_and_grad(best.x)[0] + 1e-15


def test_lazy_steps_a_momentum_schedule_and_a_network(rng):
    X = rng.normal(size=(400, 4))
    y = X[:, 0] * X[:, 1] > 0
    rows = problem_of("logistic", rng, layout=sparse.csr_array)
    for problem, rule in [
        (rows, gd.Adam("auto", lazy=True)),
        (rows, gd.Nesterov("auto", momentum=gd.schedules.Ramp(0.5, 0.9))),
        (gd.Network(X, y, "logistic", hidden=(16,), dropout=0.1), gd.Adam("auto")),
    ]:
        assert loss_after(problem, rule, batch_size=16, epochs=10) < 0.85 * np.log(2)


@pytest.mark.parametrize("lr", ["auto", 0.1])
def test_a_start_that_is_not_finite_is_named(lr, rng):
    with pytest.raises(gd.DivergenceError, match="not finite at the start"):
        gd.minimize(problem_of("poisson", rng), np.full(9, 1e4), optimizer=gd.SGD(lr), epochs=1)
