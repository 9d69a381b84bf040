"""What `Linear` and the models make of Dask collections. These run on Dask's threads."""

import subprocess
import sys

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gdcore as gd
from tests.dask.spread import ROWS, UNEVEN, sorted_rows, spread, twins
from tests.reference import LOSSES


def assert_same_objective(far, near, rtol=1e-12):
    x = np.linspace(-0.3, 0.4, near._size)
    assert far.n_samples == near.n_samples
    for found, expected in zip(far.value_and_grad(x), near.value_and_grad(x), strict=True):
        assert np.asarray(found).dtype == np.asarray(expected).dtype
        assert_allclose(found, expected, rtol, rtol)


def briefly(objective, **options):
    return gd.minimize(objective, optimizer=gd.Adam(0.1), epochs=5, **options)


@pytest.fixture
def table(rng):
    colour = np.sort(rng.choice(["red", "green", "blue"], ROWS))[::-1]
    return pd.DataFrame({"size": rng.normal(size=ROWS), "colour": colour, "y": rng.random(ROWS)})


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("loss", LOSSES, ids=str)
def test_value_and_gradient_are_those_of_one_machine(loss, sparse, rng):
    X, y = sorted_rows(loss, rng)
    offset = rng.normal(size=(ROWS, 3) if loss == "softmax" else ROWS) / 4
    options = {"sample_weight": rng.random(ROWS) * np.arange(ROWS), "offset": offset}
    assert_same_objective(*twins(X, y, loss, sparse, l2=0.1, l1=0.2, **options))


def test_float32_stays_and_integers_widen(rng):
    X, y = sorted_rows("squared", rng)
    assert_same_objective(*twins(X.astype(np.float32), y), rtol=1e-5)
    assert_same_objective(*twins((9 * X).astype(np.int8), y, intercept=False, offset=2.0))


@pytest.mark.parametrize(
    "hold",
    [
        np.asarray,
        list,
        pd.Series,
        lambda y: da.from_array(y, 33),
        lambda y: da.from_array(y[:, None], (ROWS, 1)),
        lambda y: dd.from_pandas(pd.Series(y, dtype="Float64"), npartitions=4),
    ],
)
def test_y_may_be_cut_in_any_way(hold, rng):
    X, y = sorted_rows("squared", rng)
    assert_same_objective(gd.Linear(spread(X), hold(y)), gd.Linear(X, y))


@pytest.mark.parametrize("sparse", [False, True])
def test_x_may_be_cut_across_its_columns(sparse, rng):
    from scipy.sparse import csr_matrix  # early releases of Dask cannot join sparse arrays

    X, y = sorted_rows("squared", rng)
    cut = da.from_array(X, (100, 2))
    assert_same_objective(
        gd.Linear(cut.map_blocks(csr_matrix) if sparse else cut, y), gd.Linear(X, y)
    )


def test_blocks_may_have_unknown_sizes(rng):
    X, y = sorted_rows("squared", rng)
    kept = spread(y) > 0
    far = gd.Linear(spread(X)[kept], spread(y)[kept])
    assert_same_objective(far, gd.Linear(X[y > 0], y[y > 0]))


def test_a_source_that_x_and_y_share_is_read_once(rng):
    reads = []

    def load(i):
        reads.append(i)
        return rng.normal(size=(9, 3))

    both = da.concatenate([da.from_delayed(dask.delayed(load)(i), (9, 3), float) for i in (0, 1)])
    briefly(gd.Linear(both[:, :2], both[:, 2]))
    assert sorted(reads) == [0, 1]


def test_a_block_may_have_no_weight(rng):
    X, y = sorted_rows("softmax", rng)
    weights = np.where(y == 0, 0.0, 1e300)
    assert not weights[:71].any()
    assert_same_objective(*twins(X, y, "softmax", sample_weight=weights))


@pytest.mark.parametrize("names", [(0, 1), (-1, 1), (False, True)])
def test_blocks_of_one_class_agree_on_the_labels(names, rng):
    X, y = sorted_rows("logistic", rng)
    far, near = twins(X, np.array(names)[(y[::-1] > 0.5).astype(int)], "logistic")
    assert_same_objective(far, near)
    assert_array_equal(briefly(far).model.predict(X), briefly(near).model.predict(X), strict=True)


def test_a_table_has_the_levels_of_all_its_blocks(table):
    frame = dd.from_pandas(table, npartitions=5).astype({"colour": "category"})
    whole = table.astype({"colour": "category"})
    far, near = (gd.Linear(each[["size", "colour"]], each["y"]) for each in (frame, whole))
    assert_same_objective(far, near)
    assert briefly(far).model.feature_names == briefly(near).model.feature_names


def test_a_table_keeps_the_order_of_levels_that_its_blocks_share(table):
    table["colour"] = pd.Categorical(table["colour"], ["red", "unseen", "blue", "green"])
    frame = dd.from_pandas(table, npartitions=3)
    model = briefly(gd.Linear(frame[["colour"]], frame["y"])).model
    assert model.feature_names == ["colour=red", "colour=unseen", "colour=blue", "colour=green"]


def test_validation_is_coded_as_the_training_data(table):
    table["y"] = (3 * table["y"]).astype(int)
    whole = table.astype({"colour": "category"})
    training = gd.Linear(whole[["size", "colour"]], whole["y"], "softmax")
    rest = table[(table["colour"] != "blue") & (table["y"] < 2)]
    losses = [
        briefly(training, validation=gd.Linear(each[["colour", "size"]], each["y"], "softmax"))
        for held in (rest, dd.from_pandas(rest, npartitions=3))
        for each in [held.astype({"colour": "category"})]
    ]
    assert_allclose(*(each.history["validation_loss"] for each in losses), rtol=1e-12)


def spoiled(array, row, value):
    array = array.copy()
    array[row] = value
    return spread(array)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda X, y: gd.Linear(spread(X), spoiled(y, 230, np.inf)), "block 4.*221.*y has.*row 9"),
        (lambda X, y: gd.Linear(spread(X), spoiled(y, 70, 2), "hinge"), "block 2.*y is 2 at row 0"),
        (lambda X, y: gd.Linear(spread(X), spoiled(y, 70, -1), "hinge"), "both -1 and 0"),
        (lambda X, y: gd.Linear(spread(X), y, "softmax", n_classes=1), "n_classes"),
        (lambda X, y: gd.Linear(spread(X), y[1:]), f"y has {ROWS - 1} rows, but X has {ROWS}"),
        (lambda X, y: gd.Linear(spread(X), spread(y)[1:]), f"y has {ROWS - 1} rows"),
        (lambda X, y: gd.Linear(spread(X), None), "y must have one value for each row"),
        (lambda X, y: gd.Linear(spread(X), y, sample_weight=0 * y), "zero for every row"),
        (lambda X, y: gd.Linear(spread(X), y, sample_weight=-y), "cannot be negative"),
        (lambda X, y: gd.Linear(spread(X)[:0], y[:0]), "X has no rows"),
        (lambda X, y: gd.Linear(spread(y), y), "X must have rows and columns"),
        (lambda X, y: gd.Linear(spread(X), y).value_and_grad([0] * 6, [1]), "rows cannot be"),
        (lambda X, y: briefly(gd.Linear(spread(X), y), batch_size=8), "distributed.local_sgd"),
    ],
)
def test_bad_input_is_refused(make, message, rng):
    with pytest.raises(ValueError, match=message):
        make(*sorted_rows("hinge", rng))


def test_blocks_of_two_types_are_refused():
    X = da.ones((4, 2), chunks=(3, 2))
    X = X.map_blocks(lambda block: block.astype("f4" if len(block) == 1 else "f8"), dtype=float)
    with pytest.raises(TypeError, match=r"block 1 .* float32, not float64"):
        gd.Linear(X, np.ones(4))


def test_a_column_of_numbers_as_text_is_named(table):
    with pytest.raises(TypeError, match=r"column 'y'.*category"):
        gd.Linear(dd.from_pandas(table.astype({"y": str}), npartitions=2), table["y"])


@pytest.mark.parametrize("loss", ["logistic", "softmax"])
@pytest.mark.parametrize("method", ["decision_function", "predict", "predict_proba"])
@pytest.mark.parametrize("hold", [np.asarray, lambda array: da.from_array(array, 50)])
def test_predictions_are_lazy(loss, method, hold, rng):
    X, y = sorted_rows(loss, rng)
    offset = rng.normal(size=(ROWS, 3) if loss == "softmax" else ROWS)
    predict = getattr(briefly(gd.Linear(X, y, loss, offset=offset)).model, method)
    expected, lazy = predict(X, offset), predict(spread(X, sparse=True), hold(offset))
    assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
    assert [size for size in lazy.chunks[0] if size] == [size for size in UNEVEN if size]
    assert_allclose(lazy.compute(), expected, rtol=1e-12)
    with pytest.raises(ValueError, match="needs offset="):
        predict(spread(X))
    with pytest.raises(ValueError, match="X has 4 columns"):
        predict(spread(X[:, 1:]), offset)


def test_predictions_for_a_table(table):
    whole = table.astype({"colour": "category"})
    model = briefly(gd.Linear(whole[["size", "colour"]], whole["y"], offset=whole["size"])).model
    frame = dd.from_pandas(table, npartitions=4).astype({"colour": "category"})
    lazy = model.predict(frame, frame["size"])
    assert_allclose(lazy.compute(), model.predict(whole, whole["size"]), rtol=1e-12)


def test_importing_gdcore_does_not_import_dask():
    code = "import sys, gdcore; gdcore.Linear([[1]], [1]); sys.exit('dask' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_targets_that_float32_cannot_tell_apart_get_a_warning(rng):
    X = rng.random((ROWS, 1), np.float32)
    objective = gd.Linear(spread(X), spread(1.7e9 + 10 * X[:, 0].astype(float)))
    with pytest.warns(RuntimeWarning, match="rounds y and offset to float32"):
        briefly(objective)
