"""An objective shares the user's arrays. No later change to them may crash it."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

import gdcore as gd

USES = {
    "auto": gd.minimize,
    "sgd": lambda problem: gd.minimize(problem, optimizer=gd.SGD(0.1), batch_size=1, epochs=1),
    "value": lambda problem: problem.value_and_grad(np.ones(problem._size)),
    "batch": lambda problem: problem.value_and_grad(np.ones(problem._size), [5, 0, 19]),
    "stats": lambda problem: gd.gradient_stats(problem, np.ones(problem._size)),
}
every_use = pytest.mark.parametrize("use", USES.values(), ids=USES)


def sparse_matrix(rng, index_type=np.int32):
    X = scipy.sparse.csr_array(rng.normal(size=(20, 4)))
    X.indices, X.indptr = X.indices.astype(index_type), X.indptr.astype(index_type)
    return X


@pytest.mark.parametrize("kind", [gd.Linear, gd.Network])
@pytest.mark.parametrize("label", [1e12, -1e12, np.nan, 3])
def test_labels_stay_as_they_were_checked(kind, label, rng):
    X, y = rng.normal(size=(20, 4)), np.arange(20.0) % 3
    problem = kind(X, y, "softmax")
    expected = USES["sgd"](problem).x
    y[:] = label
    assert_array_equal(USES["sgd"](problem).x, expected)


@every_use
@pytest.mark.parametrize("index_type", [np.int32, np.int64])
@pytest.mark.parametrize(
    ("array", "place", "value"),
    [
        ("indices", 23, 2**30),
        ("indices", 20, -(2**30)),
        ("indices", 21, 0),  # a repeated column
        ("indptr", 0, -(2**30)),
        ("indptr", 5, 2**30),
        ("indptr", 6, -(2**30)),
        ("indptr", 20, 2**30),
    ],
)
def test_changed_indices_are_refused(use, index_type, array, place, value, rng):
    X = sparse_matrix(rng, index_type)
    problem = gd.Linear(X, rng.normal(size=20))
    getattr(X, array)[place] = value
    with pytest.raises(ValueError, match="indices of X were changed"):
        use(problem)


@every_use
@pytest.mark.parametrize("kind", [gd.Linear, gd.Network])
@pytest.mark.parametrize("name", ["X", "y", "offset", "data", "indices", "indptr"])
def test_resized_arrays_are_refused(use, kind, name, rng):
    X = rng.normal(size=(20, 4)) if name == "X" else sparse_matrix(rng)
    arrays = {"X": X, "y": rng.normal(size=20), "offset": rng.normal(size=20)}
    if name not in arrays:
        arrays[name] = getattr(X, name).copy()  # which owns its memory
        setattr(X, name, arrays[name])
    problem = kind(X, arrays["y"], offset=arrays["offset"])
    arrays[name].resize(2, refcheck=False)
    with pytest.raises(ValueError, match=f"{name} (was resized|has changed|has 2 elements)"):
        use(problem)


def test_a_tensor_that_has_moved_is_refused():
    torch = pytest.importorskip("torch")
    X = torch.ones(20, 4)
    problem = gd.Linear(X, np.arange(20))
    USES["sgd"](problem)
    X.share_memory_()
    with pytest.raises(ValueError, match="X was resized or moved"):
        USES["sgd"](problem)


@pytest.mark.parametrize("changed", [0, 1], ids=["training", "validation"])
@pytest.mark.parametrize("reads_loss", [False, True])
def test_a_change_by_the_callback_is_refused(changed, reads_loss, rng):
    matrices = sparse_matrix(rng), sparse_matrix(rng)
    training, validation = (gd.Linear(X, rng.normal(size=20)) for X in matrices)

    def callback(result):
        matrices[changed].indices[:] = 2**30
        return reads_loss and result.loss < 0

    with pytest.raises(ValueError, match="indices of X were changed"):
        gd.minimize(
            training, optimizer=gd.SGD(), epochs=2, validation=validation, callback=callback
        )


@pytest.mark.parametrize("weights", ["standardized", "scaled"])
def test_the_columns_scales_follow_a_change_in_place(weights, rng):
    X, y = rng.normal(size=(9000, 2)), rng.normal(size=9000)
    problem = gd.Linear(X, y, l2=1.0, penalty_weights=weights)
    gd.minimize(problem)
    X[600, 0] = 1e3  # in no sample of the rows
    centred = X - X.mean(axis=0)
    ridge = np.linalg.solve(
        centred.T @ centred / 9000 + np.diag(X.var(axis=0)), centred.T @ y / 9000
    )
    np.testing.assert_allclose(gd.minimize(problem).model.coef, ridge)
    X *= 10
    np.testing.assert_allclose(
        problem.value_and_grad([1, 1, 0], [5])[0],
        (X[5].sum() - y[5]) ** 2 / 2 + X.var(axis=0).sum() / 2,
    )


@pytest.mark.parametrize("kind", [gd.Linear, gd.Network])
def test_the_means_for_later_gaps_follow_too(kind, rng):
    X = rng.normal(size=(30, 1))
    problem = kind(X, X[:, 0].copy(), missing="indicate")
    X += 5
    model = gd.minimize(problem, optimizer=gd.SGD(), epochs=3).model
    np.testing.assert_allclose(model.predict([[np.nan]]), model.predict([[X.mean()]]))


def test_a_rounded_y_and_its_exact_values_stay_in_step(rng):
    X, y = rng.normal(size=(30, 1)).astype(np.float32), rng.normal(size=30)
    problem, slope = gd.Linear(X, y), np.polyfit(X[:, 0], y, 1)[0]
    y *= 10
    np.testing.assert_allclose(gd.minimize(problem).model.coef, slope, 1e-5)
