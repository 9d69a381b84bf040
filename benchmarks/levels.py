"""``optimizer="auto"`` on DataFrames with 4,000 levels, against glum."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.contest import GAP, Contest, glum_peer, parameters
from benchmarks.harness import Options, duration, print_table, race, versus


def made_up_counts(
    rows: int, numbers: int, levels: dict[str, int], spread: float, level: float
) -> tuple[pd.DataFrame, np.ndarray]:
    """As with real postcodes, a few levels are common and most are rare."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(rows, numbers))).add_prefix("x")
    scores = frame.to_numpy() @ rng.normal(0, 0.1, numbers) + level
    for name, count in levels.items():
        shares = 1 / np.arange(10, count + 10)
        codes = rng.choice(count, rows, p=shares / shares.sum())
        frame[name] = pd.Categorical.from_codes(codes, [f"{name}-{i:04}" for i in range(count)])
        scores += rng.normal(0, spread, count)[codes]
    return frame, rng.poisson(np.exp(scores)).astype(float)


def one_category() -> tuple[pd.DataFrame, np.ndarray]:
    return made_up_counts(200_000, 10, {"postcode": 4_000}, spread=0.5, level=0)


def four_text_columns() -> tuple[pd.DataFrame, np.ndarray]:
    levels = {"postcode": 3_900, "make": 80, "region": 15, "fuel": 5}
    frame, counts = made_up_counts(300_000, 6, levels, spread=0.3, level=-1)
    return frame.astype(dict.fromkeys(levels, "str")), counts


class Glum:
    """It takes categories, so its time includes the cast of any text."""

    def __init__(self, solver: str, **settings: Any) -> None:
        self._solver, self._settings = solver, settings

    def fit(self, X: pd.DataFrame, y: np.ndarray) -> Any:
        model = glum_peer("poisson", len(y), self._solver)(**self._settings)
        text = X.select_dtypes("str").columns
        return model.fit(X.astype(dict.fromkeys(text, "category")), y)


def against_the_default(contest: Contest, title: str, rounds: int) -> list[str]:
    """Each of its iterations takes seconds, so it is not tuned, and has one round."""
    fit = partial(Glum("auto", tol=1e-4, max_iter=100).fit, contest.X, contest.y)
    timings = race({"gdcore": contest.ours}, rounds) | race({"glum": fit}, 1, warm_up=False)
    model = timings["glum"].answer
    ours, theirs = contest.gap(timings["gdcore"].answer), contest.gap(parameters(model))
    if max(ours, theirs) > GAP:
        raise AssertionError(f"gdcore leaves a gap of {ours:.1e}, and glum one of {theirs:.1e}")
    seconds, settings = timings["gdcore"].seconds, f"its defaults, {model.n_iter_} iterations"
    return [title, duration(seconds), f"{ours:.0e}", versus(timings, "glum"), settings]


def table(options: Options) -> Iterator[list[str]]:
    for title, make in {
        "One category": one_category,
        "Four text columns": four_text_columns,
    }.items():
        if options.only in title:
            contest = Contest(*make(), "poisson", {"lbfgs": partial(Glum, "lbfgs")})
            yield contest.run(title, options.rounds)[1]
            yield against_the_default(contest, title, options.rounds)


def run(options: Options) -> None:
    title = f'"auto" on tables with 4,000 levels, to a gap of {GAP:g}'
    print_table(title, ["Table", "gdcore", "Its gap", "glum", "Its settings"], table(options))
