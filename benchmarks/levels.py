"""``optimizer="auto"`` on a DataFrame with a category of 4,000 levels, against glum."""

from typing import Any

import glum
import numpy as np
import pandas as pd

from benchmarks.contest import GAP, HEADER, Contest
from benchmarks.harness import Options, print_table

ROWS, NUMBERS, LEVELS = 200_000, 10, 4_000


def claims() -> tuple[pd.DataFrame, np.ndarray]:
    """Made-up counts. As with real postcodes, a few levels are common and most are rare."""
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=(ROWS, NUMBERS))
    shares = 1 / np.arange(10, LEVELS + 10)
    codes = rng.choice(LEVELS, ROWS, p=shares / shares.sum())
    scores = numbers @ rng.normal(0, 0.1, NUMBERS) + rng.normal(0, 0.5, LEVELS)[codes]
    frame = pd.DataFrame(numbers).add_prefix("x")
    frame["postcode"] = pd.Categorical.from_codes(codes, [f"{i:04}" for i in range(LEVELS)])
    return frame, rng.poisson(np.exp(scores)).astype(float)


def glum_model(tol: float, max_iter: int) -> Any:
    return glum.GeneralizedLinearRegressor(
        family="poisson", alpha=1 / ROWS, l1_ratio=0, gradient_tol=tol, max_iter=max_iter
    )


def run(options: Options) -> None:
    contest = Contest(*claims(), "poisson", {"glum": glum_model})
    _, row = contest.run(f"{ROWS:,} rows, {LEVELS:,} levels, poisson", min(options.rounds, 3))
    print_table(f'"auto" on a wide category, to a gap of {GAP:g}', HEADER, [row])
