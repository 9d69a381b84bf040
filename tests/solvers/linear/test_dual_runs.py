"""How a run of dual coordinate ascent starts, stops and resumes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gdcore as gd
from tests.solvers.linear.texts import DUAL, ROWS, WIDTH, targets, text

pytestmark = pytest.mark.filterwarnings("ignore::gdcore.ConvergenceWarning")


def problem_of(name, rng, dtype=np.float64):
    X = text(rng).astype(dtype)
    if name == "handed on":
        X.data[X.indices == 0] *= 1e4
        name = "logistic"
    return gd.Linear(X, targets(name, text(rng), rng), name, l2=1 / ROWS)


@pytest.mark.parametrize("name", ["logistic", "hinge", "absolute", "handed on"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_resuming_at_every_epoch_and_thread_count_gives_the_same_bits(name, dtype, rng, tmp_path):
    problem = problem_of(name, rng, dtype)
    whole, result = gd.minimize(problem, threads=1), gd.minimize(problem, epochs=1)
    assert (DUAL in whole.message) == (name != "handed on")
    for epoch in range(1, whole.epochs):
        assert not result.converged
        result.save(tmp_path / "run")
        result = gd.resume(gd.load(tmp_path / "run"), problem, epochs=1, threads=1 + epoch % 3)
    assert result.converged
    assert result.x.tobytes() == whole.x.tobytes()
    assert result.history["loss"].tobytes() == whole.history["loss"].tobytes()
    assert gd.resume(result, problem).epochs == whole.epochs


@pytest.mark.parametrize("warm", [False, True])
def test_a_run_that_is_stopped_within_passes_has_the_bits_of_an_unbroken_one(warm, rng):
    X = text(rng, 70_000, 40_000, 8)  # so long that a pass takes several slices
    problem = gd.Linear(X, targets("hinge", X, rng), "hinge", l2=1e-4)
    start = gd.minimize(problem, epochs=3).x if warm else None
    whole = gd.minimize(problem, start, tol=1e-2)
    result, places, seconds = gd.minimize(problem, start, tol=1e-2, max_seconds=1e-9), set(), 0
    while not result.converged and seconds < 60:
        progress = result._state.progress.solver_state.numbers["dual"]
        place = progress["stage"], progress["sweeps"], progress["position"]
        seconds = 1.5 * seconds if place in places else 1e-4  # so just enough for one more slice
        places.add(place)
        result = gd.resume(result, problem, max_seconds=seconds)
    assert any(position for *_, position in places)
    assert result.x.tobytes() == whole.x.tobytes()


def test_a_checkpoint_from_a_callback_goes_on_to_the_same_bits(rng):
    problem, seen = problem_of("hinge", rng), []
    whole = gd.minimize(problem, callback=seen.append)
    assert [each.epochs for each in seen] == list(range(1, whole.epochs + 1))
    assert whole.x.tobytes() == gd.minimize(problem).x.tobytes()
    assert whole.x.tobytes() == gd.resume(seen[1], problem).x.tobytes()


def test_the_result_has_the_loss_and_the_gradient_at_x(rng):
    problem = problem_of("logistic", rng)
    for epochs in (0, 2, None):
        result = gd.minimize(problem, epochs=epochs)
        loss, gradient = problem.value_and_grad(result.x)
        assert result.loss == loss
        assert_allclose(result.gradient, gradient)
    assert result.history["loss"][-1] == pytest.approx(loss, rel=1e-12)


def test_a_tighter_tol_goes_on_from_a_finished_run(rng):
    problem = problem_of("logistic", rng)
    rough = gd.minimize(problem, tol=1e-2)
    fine, direct = gd.resume(rough, problem, tol=1e-10), gd.minimize(problem, tol=1e-10)
    assert rough.epochs < fine.epochs <= direct.epochs + 1
    assert fine.loss == pytest.approx(direct.loss, rel=1e-10)


def test_a_good_start_saves_epochs_and_a_wild_one_does_no_harm(rng):
    problem = problem_of("poisson", rng)
    cold = gd.minimize(problem)
    warm, wild = gd.minimize(problem, cold.x), gd.minimize(problem, np.full(WIDTH + 1, 1e3))
    assert warm.epochs <= cold.epochs / 2
    assert warm.loss == pytest.approx(cold.loss, abs=1e-7)
    assert wild.x.tobytes() == cold.x.tobytes()


def test_resuming_on_other_weights_finds_their_optimum(rng):
    X = text(rng)
    y, weights = targets("logistic", X, rng), np.ones(ROWS)
    first = gd.minimize(gd.Linear(X, y, "logistic", l2=1 / ROWS, sample_weight=weights))
    weights[7] = 20
    other = gd.Linear(X, y, "logistic", l2=1 / ROWS, sample_weight=weights)
    assert gd.resume(first, other).loss == pytest.approx(gd.minimize(other).loss, abs=1e-7)
