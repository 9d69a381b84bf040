"""Holds a result to what "converged" promises."""

import re
import warnings

import numpy as np

import gdcore as gd
from tests.solvers.linear import oracle
from tests.solvers.linear.active_set import Uncertified
from tests.solvers.linear.long_double import REAL, centred
from tests.solvers.linear.recession import Cone

SOON = 200  # steps, by which a run without a finite optimum has ended
MOST_SECONDS = 20  # so that a run which never ends is reported
SHARE_SLACK = 0.01  # of a quantile's share of the rows
REPEATED = "columns repeated but for rounding"  # which the promise counts as repeated


class Broken(AssertionError):
    """`kind` is for the tally."""

    def __init__(self, kind, detail=""):
        super().__init__(f"{kind}: {detail}" if detail else kind)
        self.kind = kind


def fit(problem):
    """The result, and the warnings."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        result = gd.minimize(problem.objective(), bounds=problem.bounds, max_seconds=MOST_SECONDS)
    return result, caught


def check(exact, optimum, result, caught):
    """Raises `Broken`. `optimum` is None where no finite one exists."""
    x = result.x.astype(REAL)
    if not (np.isfinite(x) & (exact.low <= x) & (x <= exact.high)).all():
        raise Broken("bad answer", "it is not finite, or is out of bounds")
    if stray := [each for each in caught if each.category is not gd.ConvergenceWarning]:
        raise Broken("stray warning", repr(stray[0].message))
    with np.errstate(all="ignore"):
        if optimum is None:
            _check_without_an_optimum(exact, result, caught)
        elif result.converged:
            _check_a_claim(exact, optimum, x)
        elif optimum.well_posed:
            raise Broken("gave up", miss(exact, optimum, x) or "though its answer is right")
    if result.converged == bool(caught):
        raise Broken("wrong warning", f"converged is {result.converged}, with {len(caught)}")


def _check_without_an_optimum(exact, result, caught):
    if result.converged:
        raise Broken("false claim", "there is no finite optimum")
    if result.epochs > SOON:
        raise Broken("ended late", f"{result.epochs} steps, with no finite optimum")
    cone = Cone(exact)
    if cone.improves_for_ever(intercepts_only=True):
        return
    named = named_columns(" ".join(str(each.message) for each in caught))
    if not named:
        raise Broken("no column named", "there is no finite optimum")
    # A coefficient that cancels others in an outlier's row moves by next to nothing in usual units.
    cones = cone, Cone(exact, size_of=np.max)
    guilty = [j for j in named if j < exact.columns and any(each.moves(j) for each in cones)]
    if innocent := [j for j in named if j not in guilty]:
        raise Broken("wrong column named", f"{innocent} cannot grow for ever")


def named_columns(message):
    """From words such as "column 3" or "columns 0, 2 and 5", but not from "and 7 more"."""
    lists = re.findall(r"columns? ((?:\d+\b(?! more| other)(?:,? and |, )?)+)", message)
    return sorted({int(number) for words in lists for number in re.findall(r"\d+", words)})


def _check_a_claim(exact, optimum, x):
    fault = miss(exact, optimum, x)
    if fault and not exact.convex:
        fault = miss(exact, oracle.solve(exact, x), x)  # a local minimum will do
    elif exact.value(optimum.x) - exact.value(x) > oracle.loss_allowance(exact, optimum.x):
        raise Uncertified("gdcore's loss is lower")
    if fault:
        raise Broken(REPEATED if _rests_on_rounding(exact, optimum.x - x) else "false claim", fault)


def _rests_on_rounding(exact, way):
    """Whether float32 columns repeat each other along it, but for their entries' rounding."""
    design = exact.design
    unfelt = np.abs(design @ way) <= np.finfo(np.float32).eps * (np.abs(design) @ np.abs(way))
    return exact.problem.dtype == np.float32 and unfelt.mean() > 0.5


def miss(exact, optimum, x):
    """In words, how x falls short of the promise; None if it does not."""
    best, z = exact.scores(optimum.x), exact.scores(x)
    allowed = oracle.allowance(exact, optimum.x)
    if exact.problem.outputs > 1:  # centring spreads one score's error over its row
        allowed = allowed.max(axis=1, keepdims=True)
    errors = np.abs(centred(z - best))
    if (errors <= allowed).all():
        return None
    if optimum.unique:
        return _worst("a score", errors, allowed)
    excess = exact.value(x) - exact.value(optimum.x)
    if not excess <= (most := oracle.loss_allowance(exact, optimum.x)):
        return f"the loss is {excess:.3g} too high, where {most:.3g} is allowed"
    if exact.problem.loss == "quantile":
        return _wrong_share(exact, z, x, most)
    if exact.piecewise and not (exact.kinked or exact.problem.l1):
        # All optima have the same slopes, and these losses' slopes are clipped scores.
        errors = np.abs(exact.loss.slopes(z) - exact.loss.slopes(best)) * exact.loss.width
        return None if (errors <= allowed).all() else _worst("a clipped score", errors, allowed)
    return None


def _worst(what, errors, allowed):
    errors, allowed = np.broadcast_arrays(errors, allowed)
    worst = np.argmax(errors / allowed)
    return f"{what} is off by {errors.flat[worst]:.3g}, where {allowed.flat[worst]:.3g} is allowed"


def _wrong_share(exact, z, x, band):
    """A row within `band` of the fit counts on either side. Only a free intercept fixes a share."""
    if not (exact.problem.intercept and np.isinf([exact.low[-1], exact.high[-1]]).all()):
        return None
    band = band + oracle.rounding(exact, x)
    least, most = (exact.weights[exact.y <= z + side].sum() for side in (-band, band))
    if least - SHARE_SLACK <= exact.problem.parameter <= most + SHARE_SLACK:
        return None
    return f"the share of rows below the fit is {least:.3f} to {most:.3f}"
