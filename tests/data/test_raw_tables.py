"""Tables as they are loaded: text, missing values and new levels, against a coding by hand."""

import datetime
import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.model_selection import GridSearchCV

import gdcore as gd
from gdcore.estimators import GDClassifier, GDRegressor
from tests.machine import peak_bytes


def to_polars(frame):
    return pytest.importorskip("polars").from_pandas(frame)


LIBRARIES = {
    "pandas": lambda frame: frame,
    "objects": lambda frame: frame.astype(object),
    "nullable": lambda frame: frame.convert_dtypes(),
    "arrow-backed": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "polars": to_polars,
    "arrow": lambda frame: pa.Table.from_pandas(frame, preserve_index=False),
    "arrow-views": lambda frame: pa.table(to_polars(frame)),
    "dask": lambda frame: dd.from_pandas(frame, 3),
}
LENIENT = {"missing": "indicate", "unseen": "average"}
TOWNS = ["Ayr", "Ely", "Rye"]


@pytest.fixture
def raw(rng):
    """Sorted, so that Dask's blocks differ in their levels and in what they lack."""
    town = np.repeat(np.array(["Rye", "Ayr", None, "Ely"], object), [50, 30, 10, 30])
    frame = pd.DataFrame({"a": rng.normal(3, size=120), "town": town, "b": rng.normal(size=120)})
    y = (frame.a + 2 * (frame.town == "Ely") + rng.normal(size=120)).to_numpy()
    frame.loc[100::3, "a"] = np.nan
    return frame, y, rng.integers(1, 4, 120)


def by_hand(frame, training, weights):
    """New levels, and gaps in a column that had none, take the training rows' means."""

    def levels(rows):
        return np.column_stack([*(rows.town == each for each in TOWNS), rows.town.isna()]) * 1.0

    def number(name):
        known = training[name].notna()
        return frame[name].fillna(np.average(training[name][known], weights=weights[known]))

    town = levels(frame)
    town[~town.any(axis=1)] = np.average(levels(training), 0, weights)
    return np.column_stack([number("a"), town, number("b"), frame.a.isna()])


NEW = pd.DataFrame(
    {
        "b": [0.5, np.nan, 1, 2],
        "town": ["Looe", "Ely", None, "Ayr"],
        "a": [1, 2, np.nan, 4],
        "id": 7,
    }
)


@pytest.mark.parametrize("library", LIBRARIES)
def test_every_library_gives_the_model_of_a_coding_by_hand(library, raw, tmp_path):
    frame, y, weights = raw
    given = {"l2": 0.01, "sample_weight": weights}
    wanted = gd.minimize(gd.Linear(by_hand(frame, frame, weights), y, **given)).model
    gd.minimize(gd.Linear(LIBRARIES[library](frame), y, **given, **LENIENT)).save(tmp_path / "fit")
    model = gd.load(tmp_path / "fit").model
    levels = [f"town={town}" for town in TOWNS]
    assert model.feature_names == ["a", *levels, "town is missing", "b", "a is missing"]
    assert_allclose(model.coef, wanted.coef, atol=1e-9)
    predicted = wanted.predict(by_hand(NEW, frame, weights))
    assert_allclose(np.asarray(model.predict(LIBRARIES[library](NEW))), predicted)
    for row in range(len(NEW) * (library != "dask")):
        assert_allclose(model.predict(LIBRARIES[library](NEW[row : row + 1])), predicted[row])


def test_a_network_averages_its_first_layer(raw):
    frame, y, weights = raw
    problem = gd.Network(frame, y, hidden=5, sample_weight=weights, **LENIENT)
    model = gd.minimize(problem, epochs=2).model
    assert_allclose(model.predict(NEW), model.predict(by_hand(NEW, frame, weights)))


@pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.csr_array, da.from_array])
def test_an_array_has_its_gaps_filled_too(layout, raw):
    frame, y, weights = raw
    X, new = frame[["a", "b"]].to_numpy(), NEW[["a", "b"]].to_numpy()
    before, coded = X.copy(), by_hand(frame, frame, weights)[:, [0, 5, 6]]
    model = GDRegressor(missing="indicate").fit(layout(X), y, weights)
    wanted = GDRegressor().fit(coded, y, weights)
    assert_allclose(
        model.predict(layout(new)), wanted.predict(by_hand(NEW, frame, weights)[:, [0, 5, 6]])
    )
    assert_array_equal(X, before)
    going_on = gd.resume(model.result_, gd.Linear(X[:9], y[:9]), optimizer=gd.SGD(0), epochs=1)
    assert_array_equal(going_on.x, model.result_.x)
    with pytest.raises(ValueError, match=r"infinity .* at row 0, column 1"):
        model.predict(np.array([[np.nan, np.inf]]))


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_stream_averages_over_all_its_rows(library, raw):
    (frame, y, weights), table = raw, LIBRARIES[library]
    model = GDRegressor(optimizer=gd.SGD(0.05), **LENIENT).partial_fit(table(frame), y, weights)
    model = pickle.loads(pickle.dumps(model)).partial_fit(table(NEW.drop(columns="id")), y[:4])
    rows = pd.DataFrame({"a": 0.0, "town": pd.concat([frame.town, NEW.town]), "b": 0.0})
    mean = np.average(model.predict(rows), weights=[*weights, 1, 1, 1, 1])
    assert_allclose(model.predict(rows[:1].assign(town="Bude")), mean)


@pytest.mark.parametrize("library", ["pandas", "dask"])
def test_resume_codes_new_rows_as_the_model_does(library, raw):
    frame, y, weights = raw
    rule = {"optimizer": gd.SGD(0.05), "epochs": 2}
    first = gd.minimize(gd.Linear(frame, y, sample_weight=weights, **LENIENT), **rule)
    found = gd.resume(first, gd.Linear(LIBRARIES[library](NEW), y[:4], **LENIENT), epochs=2)
    wanted = gd.resume(first, gd.Linear(by_hand(NEW, frame, weights), y[:4]), epochs=2)
    assert_allclose(found.x, wanted.x)


def test_a_declared_level_without_rows_is_new(raw):
    frame, y, _ = raw
    frame = frame.assign(town=pd.Categorical(frame.town, [*TOWNS, "Looe"]))
    model = gd.minimize(gd.Linear(frame, y, l2=0.01, **LENIENT)).model
    row = frame[:1]
    assert_allclose(model.predict(row.assign(town="Looe")), model.predict(row.assign(town="Bude")))


@pytest.mark.parametrize("rows", [1, 20])
@pytest.mark.parametrize(
    ("levels", "later"),
    [(["2", "02", "3", "5more"], 3), (["007", "8"], 7.0), ([3, 4], "3"), (["True", "no"], True)],
)
def test_a_level_is_known_whatever_type_a_reader_guessed(levels, later, rows):
    frame = pd.DataFrame({"g": pd.Categorical(levels, levels)})
    model = GDRegressor(unseen="average").fit(frame, np.arange(len(levels)))
    wanted = 2 * (len(levels) == 4)
    assert_allclose(model.predict(pd.DataFrame({"g": [later] * rows})), wanted, atol=1e-9)
    assert_allclose(model.predict(pd.DataFrame({"g": [2] * rows})), (len(levels) - 1) / 2)


def test_tables_that_need_a_step_first_are_told_which(raw):
    frame, y = raw[0][["b"]], raw[1]
    with pytest.raises(TypeError, match=r"LazyFrame.*X.collect\(\)"):
        gd.Linear(to_polars(frame).lazy(), y)
    with pytest.raises(TypeError, match="'month' of X holds dates"):
        gd.Linear(frame.assign(month=DAYS.to_period("M")), y)
    stream = GDRegressor().partial_fit(frame.assign(town=7), y)
    with pytest.raises(TypeError, match=r"'town' of X holds text.*fit it as a category"):
        stream.partial_fit(frame.assign(town="Ayr"), y)


def test_the_default_refusals_name_the_options(raw):
    frame, y, _ = raw
    for table in (frame[["a"]], frame[["town"]], frame[["a"]].to_numpy()):
        with pytest.raises(ValueError, match=r'missing value at row \d+.*missing="indicate"'):
            gd.Linear(table, y)
    model = gd.minimize(gd.Linear(frame, y, missing="indicate")).model
    with pytest.raises(
        ValueError, match=r"""'town' of X has the level 'Looe'.*unseen="average\""""
    ):
        model.predict(NEW)
    with pytest.raises(ValueError, match="missing must be one of 'refuse', 'indicate'"):
        gd.Network(frame, y, missing="mean")


DAYS = pd.date_range("2020-01-01", periods=120)
NOT_CATEGORIES = {
    "integers": ([str(i % 7) for i in range(120)], "numbers as text"),
    "marks": (["?", "1.5", "N/A", "-2e3"] * 30, "numbers as text"),
    "money": ([f"${i},200.50" for i in range(119)] + ["ask"], "numbers as text"),
    "percent": ([f" {i}%" for i in range(120)], "numbers as text"),
    "remarks": (["0.7", "1.5", "2.25", "<0.5"] * 30, "numbers as text"),
    "censored": ([str(i % 40) if i % 4 else f">{i % 40}" for i in range(120)], "numbers as text"),
    "units": ([f"{i % 30} km/h" for i in range(120)], "numbers as text"),
    "months": (DAYS.strftime("%Y-%m"), "dates"),
    "mail": (DAYS[:40].repeat(3).strftime("%a, %d %b %Y %H:%M:%S GMT"), "dates"),
    "timestamps": (DAYS, "dates"),
    "zoned": (DAYS.tz_localize("UTC"), "dates"),
    "durations": (DAYS - DAYS[0], "dates"),
    "dates": ([datetime.date(2020, 1, 1 + i % 3) for i in range(120)], "dates"),
    "iso": (DAYS.strftime("%Y-%m-%dT%H:%M:%S"), "dates"),
    "dotted": (DAYS.strftime("%d.%m.%Y"), "dates"),
    "spelled": (DAYS.strftime("%b %d, %Y"), "dates"),
    "prose": ([f"the parcel came {i % 70} days late" for i in range(120)], "free text"),
    "templates": ([f"the parcel came {i % 30} days too late" for i in range(120)], "free text"),
    "unspaced": ([f"包裹迟到了{i % 70}天" for i in range(120)], "free text"),
    "identifiers": ([f"P{i}" for i in range(120)], "identifier"),
}


@pytest.mark.parametrize("library", ["pandas", "polars", "arrow", "dask"])
@pytest.mark.parametrize("kind", NOT_CATEGORIES)
def test_text_that_is_no_category_is_refused(kind, library):
    values, cause = NOT_CATEGORIES[kind]
    frame = pd.DataFrame({"a": 1.0, "odd": values})
    with pytest.raises(TypeError, match=f"column 'odd' of X .*{cause}.*category"):
        gd.Linear(LIBRARIES[library](frame), np.arange(120))


@pytest.mark.parametrize("kind", NOT_CATEGORIES)
def test_a_cast_overrules_the_refusal(kind):
    frame = pd.DataFrame({"odd": NOT_CATEGORIES[kind][0]}).astype("category")
    assert gd.Linear(frame, np.arange(120))._width == frame.odd.nunique()


@pytest.mark.parametrize(
    "levels",
    [
        ["2", "3", "4", "5more"],
        ["18-25", "26-35", "?"],
        ["Isle of Man", "Costa Rica"],
        ["May"],
        ["36 months", "60 months"],
        ["2012-13", "2013-14"],
    ],
)
def test_ordinary_categories_pass(levels):
    assert gd.Linear(pd.DataFrame({"g": levels}), np.arange(len(levels)))._width == len(levels)


@pytest.mark.parametrize("levels", [3, 100, 2000])
def test_one_numeric_copy_whatever_the_levels(levels, rng):
    rows = 20_000
    frame = pd.DataFrame(rng.normal(size=(rows, 20))).add_prefix("x")
    frame["g"], y = [f"g{i}" for i in rng.integers(levels, size=rows)], rng.normal(size=rows)
    frame.loc[::9, "x0"] = np.nan
    one_copy = rows * (24 * 8 if levels == 3 else 22 * 12)
    assert peak_bytes(lambda: gd.Linear(frame, y, **LENIENT)) < 1.3 * one_copy
    model = gd.minimize(gd.Linear(frame, y, **LENIENT), optimizer=gd.SGD(), epochs=1).model
    new = frame.assign(g="new")
    assert peak_bytes(lambda: model.predict(new)) < 1.5 * one_copy
    rows = frame.assign(**dict.fromkeys(frame.columns[:-1], 1.0))
    assert_allclose(model.predict(rows.assign(g="new"))[0], model.predict(rows).mean())


def test_selectors_choose_among_the_tables_own_columns(raw):
    frame, y, _ = raw
    lasso = GDRegressor(l1=0.25, missing="indicate")
    for selector in (SelectFromModel(lasso, threshold=1e-9), RFE(lasso, n_features_to_select=2)):
        table = (
            frame
            if isinstance(selector, SelectFromModel)
            else frame.assign(town=frame.town == "Ely")
        )
        assert selector.fit(table, y).get_feature_names_out().tolist() == ["a", "town"]
        assert selector.transform(table).shape == (120, 2)


def test_one_number_can_weigh_every_row(raw):
    X, y = raw[0][["b"]], raw[1] > 3
    for model in (GDRegressor(), GDClassifier(class_weight="balanced")):
        weighted, plain = clone(model).fit(X, y, 2.5), clone(model).fit(X, y)
        assert_allclose(weighted.coef_, plain.coef_)
        assert_allclose(weighted.score(X, y, 2.5), plain.score(X, y))


@pytest.mark.parametrize("rare", [1, 25])
def test_early_stopping_trains_on_a_class_seen_once(rare, rng):
    y = np.append(np.arange(90) % 2, 2 + np.arange(rare).repeat(1 + (rare > 1)))
    X = np.eye(y.max() + 1)[y]
    assert GDClassifier(early_stopping=True).fit(X, y).score(X, y) == 1


def test_a_search_with_an_offset_is_told_how(raw):
    X, y, offset = raw[0][["b"]], raw[2], np.log(raw[2])
    with pytest.raises(ValueError, match=r"enable_metadata_routing=True.*set_score_request"):
        GridSearchCV(GDRegressor("poisson"), {"l2": [1]}, error_score="raise").fit(
            X, y, offset=offset
        )
    with sklearn.config_context(enable_metadata_routing=True):
        model = GDRegressor("poisson").set_fit_request(offset=True).set_score_request(offset=True)
        assert GridSearchCV(model, {"l2": [1]}).fit(X, y, offset=offset).best_score_ > 0.999
    with pytest.raises(ValueError, match=r"Tweedie\(2\)"):
        GDRegressor("gamma").fit(X, y)
