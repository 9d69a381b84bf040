import io
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

import gdcore as gd
from tests.functions import barrier, rosenbrock, transformed


@pytest.fixture(autouse=True)
def _figures_are_drawn_and_closed():
    yield
    for number in pyplot.get_fignums():
        pyplot.figure(number).canvas.draw()
    pyplot.close("all")


@pytest.fixture
def problem(rng):
    X = rng.normal(size=(100, 1))
    return gd.Linear(X, X[:, 0] + rng.normal(size=100))


def labels(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


@pytest.mark.parametrize(("against", "column"), [("epochs", "epoch"), ("seconds", "seconds")])
def test_losses_draws_the_history(problem, against, column):
    result = gd.minimize(problem, x0=[9, 9], optimizer=gd.SGD(0.5), epochs=5, validation=problem)
    ax = gd.plot.losses({"mine": result}, against=against)
    assert (labels(ax), ax.get_yscale()) == (["mine", "mine, validation"], "log")
    for line, name in zip(ax.lines, ("loss", "validation_loss"), strict=True):
        assert_array_equal(line.get_xydata().T, [result.history[column], result.history[name]])


def test_a_narrow_range_is_linear_and_repeated_names_are_numbered(problem):
    rules = gd.SGD(0.01), gd.Adam(), gd.SGD(0.1)
    ax = gd.plot.losses(gd.minimize(problem, optimizer=rule, epochs=5) for rule in rules)
    assert (labels(ax), ax.get_yscale()) == (["SGD 1", "Adam", "SGD 2"], "linear")


def test_negative_losses_are_shown_on_a_linear_axis_or_above_their_optimum():
    result = gd.minimize(transformed(rosenbrock, constant=-5), [-1.2, 1])
    assert gd.plot.losses(result).get_yscale() == "linear"
    ax = pyplot.subplots()[1]
    assert gd.plot.losses(result, optimum=-5, ax=ax) is ax
    assert (labels(ax), ax.get_yscale()) == (["auto"], "log")
    assert_array_equal(ax.lines[0].get_ydata(), result.history["loss"] + 5)


def test_paths_of_rules_and_of_given_points(problem):
    runs = {"descent": gd.SGD(0.1), "mine": [[0, 0], [3, -2]]}
    ax = gd.plot.paths(problem, runs, epochs=4)
    descent, mine = (line.get_xydata() for line in ax.lines)
    assert_array_equal(
        descent[[0, -1]], [[0, 0], gd.minimize(problem, optimizer=gd.SGD(0.1), epochs=4).x]
    )
    assert_array_equal(mine, runs["mine"])
    assert ax.get_xlim()[1] > 3 > -2 > ax.get_ylim()[0]


def descend_by_hand(problem, x, lr, size, epochs):
    points = [np.array(x, float)]
    for epoch in range(epochs):
        for rows in gd.minibatches(problem.n_samples, size, epoch=epoch):
            points.append(points[-1] - lr * problem.value_and_grad(points[-1], rows)[1])
    return points


@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_each_run_has_its_batch_size_and_every_step_is_drawn(form, rng):
    X = rng.normal(size=(30, 1)) * (rng.random((30, 1)) < 0.6)
    problem = gd.Linear(form(X), X[:, 0] + rng.normal(size=30), l2=0.3)
    runs = dict.fromkeys(["all", "some", "one"], gd.SGD(0.1))
    ax = gd.plot.paths(problem, runs, [2, 3], batch_size={"some": 8, "one": 1}, epochs=3)
    for line, size in zip(ax.lines, (30, 8, 1), strict=True):
        assert_allclose(line.get_xydata(), descend_by_hand(problem, [2, 3], 0.1, size, 3))


@pytest.mark.parametrize("rule", [gd.Adam(0.1), gd.Nesterov(0.05), gd.SGD("auto")])
def test_the_steps_pass_through_each_epochs_answer(problem, rule):
    ends = []
    options = {"batch_size": 30, "epochs": 12}
    gd.minimize(problem, optimizer=rule, callback=lambda run: ends.append(run.x), **options)
    (line,) = gd.plot.paths(problem, {"a": rule}, **options).lines
    assert_array_equal(line.get_xydata()[4::4], ends)


def test_an_average_is_drawn_at_each_epochs_end(problem):
    options = {"batch_size": 30, "epochs": 5, "average": True}
    points = gd.plot.paths(problem, {"a": gd.SGD(0.1)}, **options).lines[0].get_xydata()
    assert len(points) == 6
    assert_array_equal(points[-1], gd.minimize(problem, optimizer=gd.SGD(0.1), **options).x)


def test_minibatches_that_diverge_are_drawn_as_far_as_they_were_good(problem):
    with pytest.raises(gd.DivergenceError) as caught:
        gd.minimize(problem, optimizer=gd.SGD(2.5), batch_size=50, epochs=99)
    ax = gd.plot.paths(problem, {"a": gd.SGD(2.5)}, batch_size=50, epochs=99)
    assert labels(ax) == ["a (diverged)"]
    assert_array_equal(ax.lines[0].get_xydata()[-1], caught.value.result.x)


def test_losses_against_steps_follow_a_change_of_batches(problem, tmp_path):
    result = gd.minimize(problem, optimizer=gd.SGD(0.1), batch_size=30, epochs=2)
    result = gd.resume(gd.resume(result, problem, epochs=1), problem, batch_size=10, epochs=2)
    gd.resume(result, problem, batch_size=None, epochs=2).save(tmp_path / "run.npz")
    runs = {"a": gd.load(tmp_path / "run.npz"), "b": gd.minimize(problem)}
    ax = gd.plot.losses(runs, against="steps")
    assert ax.lines[0].get_xdata().tolist() == [4, 8, 12, 22, 32, 33, 34]
    assert_array_equal(ax.lines[1].get_xdata(), runs["b"].history["epoch"])
    assert ax.get_xlabel() == "steps"


def test_the_contours_are_level_lines_of_the_objective(problem):
    (contours,) = gd.plot.paths(problem, {"mine": [[-1, 2], [3, -1]]}).collections
    for level, path in zip(contours.levels, contours.get_paths(), strict=True):
        assert_allclose([problem.value_and_grad(x)[0] for x in path.vertices[::20]], level, 1e-2)


def test_paths_that_diverge_and_maps_that_leave_the_domain():
    assert labels(gd.plot.paths(rosenbrock, {"a": gd.SGD(1.0)}, [0, 0], epochs=99)) == [
        "a (diverged)"
    ]
    ax = gd.plot.paths(rosenbrock, {"a": gd.SGD(0.01), "b": "auto"}, [-1.2, 1], epochs=99)
    assert ax.lines[0].get_xdata().min() < -100 < -2 < ax.get_xlim()[0]
    ax = gd.plot.paths(barrier, {"a": gd.Newton()}, [3, 2], limits=((-1, 4), (-1, 3)))
    assert (ax.get_xlim(), ax.get_ylim()) == ((-1, 4), (-1, 3))


def test_measured_variance_follows_the_formula(problem):
    ax = gd.plot.batch_variance(problem, [0, 0], [2, 10, 90, 100], draws=1500)
    formula, measured, signal = ax.lines
    stats = gd.gradient_stats(problem, [0, 0])
    assert_allclose(measured.get_ydata(), stats.batch_variance([2, 10, 90, 100]), rtol=0.15)
    assert_array_equal(formula.get_ydata(), stats.batch_variance(formula.get_xdata()))
    assert_allclose(signal.get_ydata(), stats.gradient @ stats.gradient)


def test_a_refusal_leaves_no_empty_figure(problem):
    with pytest.raises(TypeError, match="results"):
        gd.plot.losses([])
    with pytest.raises(ValueError, match="2 parameters, not 3"):
        gd.plot.paths(rosenbrock, {"a": "auto"}, np.zeros(3))
    with pytest.raises(ValueError, match=r"shape \(n, 2\)"):
        gd.plot.paths(problem, {"a": [1, 2, 3]})
    with pytest.raises(ValueError, match="batch_size names 'b'"):
        gd.plot.paths(problem, {"a": gd.SGD()}, batch_size={"b": 1}, epochs=1)
    with pytest.raises(ValueError, match="at most 100"):
        gd.plot.batch_variance(problem, [0, 0], [101])
    assert not pyplot.get_fignums()


@pytest.mark.parametrize("label", ["cost_$ vs price_$", "_private", r"$\alpha$ \$5 <b>", "_"])
def test_labels_are_shown_as_typed(label, problem):
    result = gd.minimize(problem, optimizer=gd.SGD(0.1), epochs=3, validation=problem)
    ax = pyplot.subplots()[1]
    ax.plot([1, 2], [1, 2], label="$x^2$")
    gd.plot.losses({label: result}, ax=ax)
    gd.plot.paths(problem, {f"{label} path": [[0, 0], [1, 1]]}, ax=ax)
    picture = io.StringIO()
    with pyplot.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(picture, format="svg")
    shown = {each.text for each in ElementTree.fromstring(picture.getvalue()).iter()}
    assert {label, f"{label}, validation", f"{label} path"} <= shown
    assert "$x^2$" not in shown  # the user's own curve keeps matplotlib's conventions
    assert len(ax.get_legend().get_texts()) == 4


def test_a_minibatch_curve_ends_at_its_true_distance_from_the_optimum(rng):
    X, y = rng.normal(size=(200, 2)), rng.normal(size=200)
    result = gd.minimize(gd.Linear(X, y), optimizer=gd.SGD(0.01), batch_size=1, epochs=5)
    (line,) = gd.plot.losses(result, optimum=0.1).lines
    loss = np.mean((result.model.predict(X) - y) ** 2) / 2
    assert line.get_ydata()[-1] == pytest.approx(loss - 0.1)
    assert (line.get_linestyle(), line.get_markevery()) == (":", [-1])
