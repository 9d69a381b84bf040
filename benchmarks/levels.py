"""``optimizer="auto"`` on a DataFrame with a category of 4,000 levels, against glum."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from benchmarks.contest import GAP, Contest, glum_peer, parameters
from benchmarks.harness import Options, duration, print_table, race, versus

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


def table(options: Options) -> Iterator[list[str]]:
    X, y = claims()
    contest = Contest(X, y, "poisson", {"glum, lbfgs": glum_peer("poisson", ROWS, "lbfgs")})
    if options.only in (title := "glum's fastest solver"):
        yield contest.run(title, options.rounds)[1]
    if options.only in (title := "glum's default solver"):
        # Each of its iterations takes seconds, so it is not tuned, and has one round.
        model = glum_peer("poisson", ROWS, "auto")(tol=1e-4, max_iter=100)
        timings = race({"gdcore": contest.ours}, options.rounds)
        timings |= race({"glum": lambda: parameters(model.fit(X, y))}, 1, warm_up=False)
        ours, theirs = (contest.gap(timing.answer) for timing in timings.values())
        if max(ours, theirs) > GAP:
            raise AssertionError(f"gdcore leaves a gap of {ours:.1e}, and glum one of {theirs:.1e}")
        seconds, settings = timings["gdcore"].seconds, f"its defaults, {model.n_iter_} iterations"
        yield [title, duration(seconds), f"{ours:.0e}", versus(timings, "glum"), settings]


def run(options: Options) -> None:
    title = f'"auto" on {ROWS:,} rows with {LEVELS:,} levels, to a gap of {GAP:g}'
    print_table(title, ["Against", "gdcore", "Its gap", "glum", "Its settings"], table(options))
