"""`plot.path`."""

import io

import matplotlib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gdcore as gd
from tests.path.wide import draw

matplotlib.use("agg")


@pytest.fixture
def ax():
    from matplotlib.figure import Figure

    return Figure().subplots()


def test_the_first_columns_to_enter_are_named_as_typed(ax, rng):
    names = ["_a", "cost_$ vs price_$", *(f"c{j}" for j in range(13))]
    table = pd.DataFrame(rng.normal(size=(200, 15)), columns=names)
    y = 5 * table[names[1]] + 2 * table["_a"] + rng.normal(size=200)
    path = gd.path(gd.Linear(table, y), strengths=30, cv=3)
    assert gd.plot.path(path, ax=ax) is ax
    ax.figure.savefig(io.BytesIO())
    texts = [text.get_text() for text in ax.get_legend().get_texts()]
    assert (texts[:2], texts[10:]) == (names[1::-1], ["best", "best_1se"])
    assert_array_equal(
        ax.lines[0].get_xydata(), np.column_stack([path.strengths, path.coefs[:, 1]])
    )
    assert len(ax.collections[0].get_segments()) == 5
    assert ax.lines[-1].get_xdata()[0] == path.strengths[path.best_1se]


def test_validation_is_the_mean_of_the_folds_in_order_of_strength(ax, rng):
    problem = gd.Linear(*draw(rng, "softmax", 200, 3), "softmax")
    path = gd.path(problem, l1_ratio=0, strengths=[0, 1, 0.1], cv=3)
    gd.plot.path(path, show="validation", ax=ax).figure.savefig(io.BytesIO())
    assert_allclose(ax.lines[0].get_ydata(), path.validation_losses.mean(axis=1)[[1, 2, 0]])
    assert ax.get_xscale() == "symlog"
    assert ", class " in gd.plot.path(path, ax=ax).lines[-3].get_label()


def test_an_empty_path_draws_and_a_wrong_argument_is_named(ax):
    path = gd.path(gd.Linear(np.eye(3), np.ones(3)), strengths=3)
    assert not gd.plot.path(path, ax=ax).lines
    with pytest.raises(ValueError, match="cv="):
        gd.plot.path(path, show="validation", ax=ax)
    with pytest.raises(TypeError, match=r"plot\.paths"):
        gd.plot.path([path], ax=ax)
