"""What the user is told of how a fit ended."""

from collections.abc import Sequence

from gdcore._binding.core import NativeFit
from gdcore._binding.records import EstimateKind, Method, Outcome
from gdcore._solvers.protocol import Verdict

_MOST_NAMED = 8
_ENDINGS = {
    Outcome.RUNNING: "ran out of steps",
    Outcome.OPTIMAL: "reached the optimum",
    Outcome.STALLED: "could make no more progress, short of the tolerance: rounding errors "
    "outweigh what is left to gain. Raise tol or l2",
    Outcome.MERGED: "could not tell some columns apart in float32, where they differ only in "
    "their last digits, and fitted them as repeated. Convert X to float64, or set l2",
    Outcome.LOST_IN_FLOAT32: "reached the optimum, but float32 cannot hold it: its terms are large "
    "and cancel. Convert X to float64, centre its columns, or raise l2",
}


def method_name(native: NativeFit, rows: int, outputs: int, l1: bool) -> str:
    progress, (on_set, count) = native.linear_progress, native.working_set
    kind, sample = progress["plan"]["kind"], progress["plan"]["sample"]
    sampled = "" if sample == rows else f" from about {sample:,} rows"
    notes = ["ending on conjugate gradients"] * progress["by_cg"] + ["proximal for L1"] * l1
    if on_set is not Method.EVERY_COLUMN:
        method = "an active-set method" if on_set is Method.BY_GRAM else "proximal Newton's method"
        method, notes = f"{method} on a working set of {count:,} columns", []
    elif kind == EstimateKind.ROW_SPACE:
        method = "Newton's method" if outputs == 1 else "L-BFGS with a Hessian for each class"
        method += " in the rows' space"
    elif kind == EstimateKind.WHOLE:
        method = f"L-BFGS with a Hessian{sampled}" if sampled else "Newton's method"
        method += " by QR" if progress["refined"] else ""
    elif kind == EstimateKind.BLOCKS:
        method = f"L-BFGS with a Hessian for each class{sampled}"
    else:
        method = "L-BFGS on standardized columns"
    if progress["smoothing"]:
        notes.append("with the loss's kink smoothed in stages")
    return f"{method} ({', '.join(notes)})" if notes else method


def ended(method: str, outcome: Outcome) -> Verdict:
    return Verdict(outcome is Outcome.OPTIMAL, f"{method} {_ENDINGS[outcome]}")


def no_finite_optimum(columns: Sequence[str], absent: Sequence[int], classes: bool) -> Verdict:
    """`columns` are those whose coefficients grow; `absent` the classes whose intercepts fall."""
    if columns:
        separable = "the classes are" if classes else "rows with y = 0 are"
        return Verdict(
            False,
            f"{separable} separable by {_listed('column', columns)}, so there is no finite "
            "optimum: the loss falls for ever as the coefficients grow. Set l2, or leave out or "
            "merge such columns",
        )
    cause = "every row has the same y"
    if absent:
        cause = f"no row with any weight has {_listed('class', [str(k) for k in absent])}"
    return Verdict(
        False,
        f"{cause}, so there is no finite optimum: the loss falls for ever as the intercept grows",
    )


def _listed(noun: str, names: Sequence[str]) -> str:
    if len(names) == 1:
        return f"{noun} {names[0]}"
    plural = noun + ("es" if noun.endswith("s") else "s")
    if len(names) > _MOST_NAMED:
        return f"{plural} {', '.join(names[:_MOST_NAMED])} and {len(names) - _MOST_NAMED:,} more"
    return f"{plural} {', '.join(names[:-1])} and {names[-1]}"
