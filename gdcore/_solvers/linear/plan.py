"""Which estimates of the Hessian fit data of this shape, and what each costs.

Costs are rough nanoseconds from fixed constants. Nothing is timed, so a fit takes the
same path on every run and at every thread count.
"""

import math

from gdcore._solvers.linear.passes import Facts

MOST_ENTRIES = 2**23  # of a Hessian: 64 MiB
ROWS_A_PARAMETER = 12  # in the first sample


def pass_cost(facts: Facts) -> float:
    outputs = facts.outputs
    per_entry = 0.6 + 0.6 * outputs if facts.sparse else 0.4 + 0.06 * outputs
    per_output = 5.0 * facts.rows + 20.0 * facts.columns
    return facts.latency + per_entry * facts.entries + outputs * per_output


def _factoring(size: int) -> float:
    return size**2 * (0.01 * size + 8.0)


class Plan:
    """One kind of estimate, over `width` of the columns with the intercept's among them.

    ========  ==========================================================
    whole     the Hessian
    rows      the same, as a matrix of rows by rows; one for each class
    blocks    a Hessian for each class
    shared    one Hessian, in a size of its own for each class
    core      a Hessian of the fullest columns, and the others' diagonal
    diagonal  each column's own curvature
    ========  ==========================================================
    """

    def __init__(self, facts: Facts, kind: str, width: int) -> None:
        self.facts, self.kind, self.width = facts, kind, width
        self.pass_cost = pass_cost(facts)
        # It factors so many matrices of this size.
        self.count = facts.outputs if kind in ("rows", "blocks", "core") else 1
        self.size = {"whole": facts.outputs * width, "rows": facts.rows}.get(kind, width)

    @property
    def fits(self) -> bool:
        # The eigenvectors of a shared Hessian need room beside it.
        return (4 if self.kind == "shared" else self.count) * self.size**2 <= MOST_ENTRIES

    def cost(self, rows: int) -> float:
        """The cost of building and factoring the estimate from so many rows."""
        facts, outputs = self.facts, self.facts.outputs
        if self.kind == "diagonal":
            return 0.0
        filled = facts.entries / facts.rows + 1
        factoring = (15 if self.kind == "shared" else self.count) * _factoring(self.size)
        if self.kind == "rows":
            products = facts.rows**2 * (0.3 * filled + 10 if facts.sparse else 0.03 * filled)
            return products + factoring + 8 * self.pass_cost
        per_row = self.width * (0.025 * self.width + 1.0)
        if facts.sparse:
            # The columns that L1 keeps tend to be among the fuller ones.
            filled *= min(1.0, 10 * self.width / (facts.columns + 1))
            per_row = min(per_row, filled * (0.5 * filled + 2.0))
        grams = outputs * (outputs + 1) / 2 if self.kind == "whole" else self.count
        return 2 * facts.latency + 10.0 * facts.rows + rows * grams * per_row + factoring

    def affords(self, rows: int, passes: float) -> bool:
        """Whether an estimate from so many rows costs less than so many passes."""
        return self.cost(rows) < passes * self.pass_cost

    def sample(self, wanted: float) -> int:
        """At least so many rows; all if they cost little more, or if the Hessian never changes."""
        rows, everything = int(max(wanted, ROWS_A_PARAMETER * self.size, 1000)), self.facts.rows
        spare = (20 if self.facts.loss == "squared" else 1.5) * self.pass_cost
        return everything if self.cost(everything) <= 1.3 * self.cost(rows) + spare else rows


def plans(facts: Facts, l1: bool, width: int) -> list[Plan]:
    """Those that fit, from the best to the diagonal."""
    kinds = ["whole"]
    if not l1:
        kinds += ["blocks", "shared"] * (facts.outputs > 1)
    found = [plan for kind in kinds if (plan := Plan(facts, kind, width)).fits]
    by_rows = Plan(facts, "rows", width)
    if facts.local and not l1 and by_rows.fits and (not found or width > 3 * max(facts.rows, 50)):
        found = [by_rows]
    if facts.sparse and not l1 and not found:
        # Solving with it should cost less than a pass.
        entries = min(pass_cost(facts) - facts.latency, MOST_ENTRIES) / facts.outputs
        core = min(math.isqrt(int(entries)), width // 2)
        found = [Plan(facts, "core", core)] * (core > 1)
    return [*found, Plan(facts, "diagonal", width)]
