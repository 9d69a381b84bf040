"""What a column is, and which levels are the same, whatever the library, the type or the fold."""

import decimal
import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import KFold, cross_val_score

import gdcore as gd
from gdcore.estimators import GDRegressor

pl = pytest.importorskip("polars")

DAYS = pd.to_datetime(["2020-01-01", "2020-02-01", "2020-03-01"])
TERMS = pd.to_timedelta(["1 days", "-36 hours", "0.5 s"])
MONEY = [decimal.Decimal(text) for text in ("1.10", "2.25", "3")]
SPELLINGS = {
    "fractions": [[0.1, 0.2, 1 / 3], np.float32([0.1, 0.2, 1 / 3])],
    "money": [
        MONEY,
        [1.1, 2.25, 3],
        pa.array(MONEY),
        np.float32([1.1, 2.25, 3]),
        ["1.1", "2.25", "3"],
    ],
    "days": [
        DAYS,
        DAYS.date,
        DAYS.strftime("%Y-%m-%d"),
        DAYS.strftime("%Y-%m-%dT%H:%M"),
        pa.array(DAYS.date),
    ],
    "instants": [DAYS.tz_localize("UTC"), DAYS.tz_localize("UTC").tz_convert("Asia/Tokyo")],
    "terms": [TERMS, pa.array(TERMS), TERMS.astype(str)],
    "bytes": [[b"a", b"b", b"c"], ["a", "b", "c"]],
}


@pytest.mark.parametrize("kind", SPELLINGS)
def test_a_level_is_known_in_any_type(kind):
    for fitted in (each for each in SPELLINGS[kind] if not isinstance(each, pa.Array)):
        model = gd.minimize(
            gd.Linear(pd.DataFrame({"g": pd.Categorical(fitted)}), [0, 10, 20])
        ).model
        for later in SPELLINGS[kind]:
            table = (pa.table if isinstance(later, pa.Array) else pd.DataFrame)({"g": later})
            assert_allclose(model.predict(table), [0, 10, 20], atol=1e-6)


def test_a_number_and_its_text_in_one_column_are_one_level():
    model = GDRegressor().fit(pd.DataFrame({"g": [1, "1", "a", "a"]}), [0, 2, 5, 5])
    assert model.result_.model.feature_names == ["g=1", "g=a"]
    assert_allclose(model.predict(pd.DataFrame({"g": [1]})), 1)


READERS = {"pandas": pd.read_csv, "polars": pl.read_csv, "arrow": pyarrow.csv.read_csv}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("mark", ["", "NA", '" "'])
@pytest.mark.parametrize("first", READERS)
@pytest.mark.parametrize("second", READERS)
def test_one_file_gives_one_model_through_any_reader(first, second, mark):
    def read(reader, text):
        return READERS[reader](io.BytesIO(f"x,job,none\n{text}".encode()))

    text = f"1,cook,\n2,nurse,\n3,{mark},\n,cook,\n5,nurse,\n6,{mark},\n"
    model = GDRegressor().fit(read(first, text), [0, 4, 9, 1, 4, 9])
    assert_allclose(model.predict(read(second, text)), [0, 4, 9, 1, 4, 9], atol=1e-6)
    assert_allclose(model.predict(read(second, ",,new\n")), 10, atol=1e-6)


@pytest.mark.parametrize("name", [None, "row"])
def test_a_row_index_is_no_feature(name, rng):
    frame = pd.DataFrame({"x": rng.normal(size=50)}, pd.Index(rng.permutation(50), name=name))
    table, y = pa.Table.from_pandas(frame), frame.index.to_numpy()
    expected = np.polyval(np.polyfit(frame.x, y, 1), frame.x)
    for given in (table, table.to_batches()[0], *([] if name else [pl.from_arrow(table)])):
        for model in (GDRegressor().fit(given, y), gd.minimize(gd.Linear(given, y)).model):
            assert_allclose(model.predict(given), expected)
            assert_allclose(model.predict(frame), expected)


def test_new_levels_are_named_in_one_warning():
    model = GDRegressor().fit(pd.DataFrame({"g": list("aab"), "h": "p"}), [0, 0, 9])
    with pytest.warns(UserWarning, match="'g' .* levels 'y', 'z'.*'h' .* level 'q'") as caught:
        assert_allclose(model.predict(pd.DataFrame({"g": ["y", "z"], "h": "q"})), 3)
    assert len(caught) == 1


@pytest.mark.parametrize("twin", ["AYR", "Ayr "])
def test_levels_that_differ_by_case_or_spaces_are_named(twin):
    def towns(*names):
        return pd.DataFrame({"town": names})

    both = f"'Ayr' (and|for) '{twin}'|'{twin}' (and|for) 'Ayr'"
    with pytest.warns(UserWarning, match=both):
        GDRegressor().fit(towns("Ayr", twin), [0, 1])
    model = GDRegressor().fit(towns("Ayr", "Ely"), [2, 4])
    with pytest.warns(UserWarning, match=both):
        assert_allclose(model.predict(towns(twin)), 2)
    with pytest.warns(UserWarning, match=both):
        model.partial_fit(towns(twin), [2])
    with pytest.raises(ValueError, match=both):
        GDRegressor(unseen="refuse").fit(towns("Ayr", "Ely"), [2, 4]).predict(towns(twin))


def test_one_error_lists_every_column_that_cannot_be_used():
    rows = range(120)
    frame = pd.DataFrame(
        {
            "fine": 1.0,
            "day": pd.date_range("2020", periods=120),
            "price": [f"${i}.50" for i in rows],
            "id": [f"P{i}" for i in rows],
            "ratio": np.inf,
            "tags": [[i] for i in rows],
        }
    )
    with pytest.raises(TypeError, match=r"(?s)^5 columns.*'day'.*'price'.*'id'.*'ratio'.*'tags'"):
        GDRegressor().fit(frame, rows)
    with pytest.raises(ValueError, match=r"(?s)^2 columns.*'a'.*'b'"):
        gd.Linear(pd.DataFrame({"a": [1, np.nan], "b": ["x", None]}), [0, 1])


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "column",
    [
        ["rotary", *map(str, np.arange(239) % 5)],
        [f"user{i % 212}" for i in range(240)],
        [f"a job in town {i % 110}" for i in range(240)],
        ["only here", *[None] * 239],
        [np.nan, *range(239)],
        [7, *[np.nan] * 239],
    ],
    ids=lambda column: str(column[0]),
)
def test_a_table_that_fits_does_so_in_every_fold(column, rng):
    frame = pd.DataFrame({"x": rng.normal(size=240), "odd": column})
    folds = KFold(3, shuffle=True, random_state=0)
    assert (
        cross_val_score(GDRegressor(), frame, 3 * frame.x, cv=folds, error_score="raise").min()
        > 0.99
    )
