"""What each estimate of the Hessian costs for data of this shape.

Costs are rough nanoseconds from fixed constants. Nothing is timed, so a fit takes the
same path on every run and at every thread count.
"""

import math

from gdcore._methods.auto.passes import Facts

MOST_ENTRIES = 2**23  # of a Hessian: 64 MiB
ROWS_A_PARAMETER = 12  # in the first sample


def _factoring(size: int) -> float:
    return size**2 * (0.01 * size + 8.0)


class Plan:
    """`kind` names the best estimate that fits: "hessian", "rows" or "diagonal".

    Under L1, a Hessian may cover just `width` of the columns, the intercept's among them.
    """

    def __init__(self, facts: Facts, l1: bool, width: int | None = None) -> None:
        self.facts, outputs = facts, facts.outputs
        self.width = width = width or facts.columns + 1
        per_entry = 0.6 + 0.6 * outputs if facts.sparse else 0.2 + 0.06 * outputs
        self.pass_cost = (
            facts.latency
            + per_entry * facts.entries
            + outputs * (4.0 * facts.rows + 20.0 * facts.columns)
        )
        self.kind, self.coupled = "hessian", True
        whole = (outputs * width) ** 2 <= MOST_ENTRIES
        blocks = outputs * width**2 <= MOST_ENTRIES and not l1
        if outputs > 1 and blocks:
            # Blocks ignore how the classes interact, which costs tens of passes.
            self.coupled = whole and self.affords(self.first_sample(), passes=40)
        self.fits_columns = whole or blocks
        fits_rows = facts.local and not l1 and outputs * facts.rows**2 <= MOST_ENTRIES
        if fits_rows and (not self.fits_columns or width > 3 * max(facts.rows, 50)):
            self.kind = "rows"
        elif not self.fits_columns:
            self.kind = "diagonal"

    def cost(self, rows: int) -> float:
        """The cost of building and factoring the estimate from so many rows."""
        facts, outputs = self.facts, self.facts.outputs
        filled = facts.entries / facts.rows + 1
        if self.kind == "diagonal":
            return math.inf
        if self.kind == "rows":
            products = facts.rows**2 * (0.3 * filled + 10 if facts.sparse else 0.03 * filled)
            return products + outputs * _factoring(facts.rows) + 8 * self.pass_cost
        per_row = self.width * (0.025 * self.width + 1.0)
        if facts.sparse:
            # The columns that L1 keeps tend to be among the fuller ones.
            filled *= min(1.0, 10 * self.width / (facts.columns + 1))
            per_row = min(per_row, filled * (0.7 * filled + 2.0))
        if self.coupled:
            grams, factoring = outputs * (outputs + 1) / 2, _factoring(outputs * self.width)
        else:
            grams, factoring = outputs, outputs * _factoring(self.width)
        return facts.latency + 8.0 * facts.rows + rows * grams * per_row + factoring

    def affords(self, rows: int, passes: float) -> bool:
        """Whether an estimate from so many rows costs less than so many passes."""
        return self.cost(rows) < passes * self.pass_cost

    def first_sample(self) -> int:
        size = self.width * (self.facts.outputs if self.coupled else 1)
        return self.rounded(max(ROWS_A_PARAMETER * size, 1000))

    def rounded(self, rows: float) -> int:
        """All the rows if they cost little more, or if the Hessian never changes."""
        everything = self.facts.rows
        spare = (20 if self.facts.loss == "squared" else 1.5) * self.pass_cost
        return (
            everything if self.cost(everything) <= 1.3 * self.cost(int(rows)) + spare else int(rows)
        )
