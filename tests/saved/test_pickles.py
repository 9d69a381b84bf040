"""What users pickled with any release still opens whole, answers the same, and goes on."""

import json
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize, rosen

import gdcore as gd
from tests.c import library as c
from tests.saved import objects
from tests.saved.runs import FOLDER, RUNS, SAVED_AT

VERSIONS = sorted(FOLDER.glob("version-*"))


@pytest.fixture(params=VERSIONS, ids=lambda folder: folder.name)
def folder(request):
    return request.param


@pytest.fixture
def answers(folder):
    with np.load(folder / "pickles" / "answers.npz") as archive:
        return dict(archive)


def opened(folder, kind):
    """Each object as it was stored, and again after this release has pickled it."""
    stored = pickle.loads((folder / "pickles" / f"{kind}.pickle").read_bytes())
    return [*stored.items(), *pickle.loads(pickle.dumps(stored)).items()]


def test_rules_schedules_and_losses_equal_new_ones(folder):
    for name, setting in opened(folder, "settings"):
        assert setting == objects.SETTINGS[name]
        assert vars(setting) == vars(objects.SETTINGS[name])


def test_objectives_have_the_same_values_and_models(folder, answers):
    for name, objective in opened(folder, "objectives"):
        tolerance = 1e-5 if name == "booleans" else 1e-10  # that one is float32
        expected = answers[f"objectives/{name}"]
        assert_allclose(objects.probe(name, objective), expected, tolerance, err_msg=name)


def test_models_predict_the_same(folder, answers):
    for name, model in opened(folder, "models"):
        assert_allclose(objects.model_scores(name, model), answers[f"models/{name}"], err_msg=name)


def test_a_pickled_result_is_the_same_as_its_file(folder):
    for name, result in opened(folder, "results"):
        (objective, options), saved = RUNS[name], gd.load(folder / f"{name}.npz")
        assert (result.epochs, result.steps) == (saved.epochs, saved.steps)
        assert (result.converged, result.message) == (saved.converged, saved.message)
        assert result.loss == pytest.approx(saved.loss)
        assert_allclose(result.history["loss"], saved.history["loss"])
        # A pickle holds the user's own schedule, and a file does not.
        again = {"optimizer": options["optimizer"]} if name == "sgd" else {}
        more = {"epochs": 1000 if name.startswith(("auto", "newton")) else 3}
        more["validation"] = options.get("validation")
        expected = gd.resume(saved, objective, **more, **again)
        resumed = gd.resume(result, objective, **more)
        x, expected_x = (vars(each)["x"] for each in (resumed, expected))  # flat, if it is nested
        assert_allclose(x, expected_x, 1e-6, err_msg=name)


def test_estimators_predict_the_same(folder, answers):
    for name, estimator in opened(folder, "estimators"):
        unfitted, rows, y, _ = objects.ESTIMATORS[name]
        assert_allclose(objects.scores(name, estimator), answers[f"estimators/{name}"])
        former = {"missing": "refuse", "unseen": "refuse"}  # a pickle keeps its release's defaults
        if unfitted.l2 == "auto":
            former["l2"] = 1e-4 if hasattr(unfitted, "decision_function") else 0
        assert estimator.get_params() == unfitted.get_params() | former
        assert estimator.n_features_in_ == rows.shape[1]
        if hasattr(unfitted, "decision_function"):
            assert_array_equal(estimator.classes_, np.unique(y))
        if rows is objects.TABLE:
            assert_array_equal(estimator.predict(rows.iloc[:, ::-1]), estimator.predict(rows))


def test_estimators_learn_on_from_the_next_chunk(folder, answers):
    for name, estimator in opened(folder, "estimators"):
        scores = objects.scores(name, objects.learn_chunk(name, estimator))
        expected = answers[f"next-chunk/{name}"]
        has_other_steps = folder.name == "version-1" or not objects.ESTIMATORS[name][3]  # a fit
        if has_other_steps and estimator.optimizer == "auto" and not estimator.hidden:
            # That release took other steps, so the two only agree on what has been learned.
            assert not np.array_equal(scores, answers[f"estimators/{name}"]), name
            assert np.corrcoef(scores.ravel(), expected.ravel())[0, 1] > 0.9, name
        else:
            assert_allclose(scores, expected, 1e-6, 1e-9, err_msg=name)


def test_optimizers_step_on(folder, answers):
    for name, optimizer in opened(folder, "optimizers"):
        end = objects.take_steps(name, optimizer, objects.GRADIENTS[SAVED_AT:])
        assert_allclose(end, answers[f"optimizers/{name}"], 1e-5, err_msg=name)
        assert optimizer.steps == len(objects.GRADIENTS)


def test_state_dicts_load_and_step_on(folder, answers):
    for name, state in opened(folder, "state-dicts"):
        optimizer = objects.stepped(name, SAVED_AT)
        optimizer.load_state_dict(objects.stepped(name, 0).state_dict())  # only x is kept
        optimizer.load_state_dict(state)
        assert optimizer.steps == SAVED_AT
        end = objects.take_steps(name, optimizer, objects.GRADIENTS[SAVED_AT:])
        assert_allclose(end, answers[f"optimizers/{name}"], 1e-5, err_msg=name)


def test_reports_and_errors_say_the_same(folder):
    old, new = dict(opened(folder, "reports")), objects.reports()
    assert_allclose(old["error"].result.x, new["error"].result.x)
    assert_allclose(old["check"].estimate, new["check"].estimate, 1e-6)
    assert old["check"].passed == new["check"].passed
    assert old["stats"].batch_variance(4) == pytest.approx(new["stats"].batch_variance(4))
    assert_allclose(minimize(rosen, [-1.2, 1], method=old["scipy-method"]).x, [1, 1], 1e-3)
    x = np.zeros((2, 3))
    gd.Optimizer(x, gd.SGD(1.0)).step(old["rows"])
    assert_array_equal(x, [[0, 0, 0], -objects.START[0]])


def test_the_c_librarys_states_load_and_step_on(folder):
    for key, saved in json.loads((folder / "c-states.json").read_text()).items():
        rule, dtype = key.split("-")
        x = np.array(saved["x"], dtype)
        handle = c.optimizer(rule, x, lr=0.1)
        c.load(handle, bytes.fromhex(saved["state"]))
        for gradient in objects.GRADIENTS[SAVED_AT:].astype(dtype):
            c.call("optimizer_step", handle, x, gradient)
        assert_allclose(x, saved["end"], 1e-5, err_msg=key)
