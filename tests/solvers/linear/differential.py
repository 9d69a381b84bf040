"""Fits random awkward problems, and holds each result against the oracle's.

    python -m tests.solvers.linear.differential FIRST COUNT [--family NAME] [--cache FOLDER]

To look into a small one, `awkward.draw(seed)` is the problem, and `promise.fit(problem)` runs it.
"""

import argparse
import hashlib
import pickle
import sys
import warnings
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from threadpoolctl import threadpool_limits

import gdcore as gd
from gdcore._solvers.linear import rows
from tests.solvers.linear import awkward, large, oracle, promise
from tests.solvers.linear.active_set import Uncertified
from tests.solvers.linear.long_double import Exact
from tests.solvers.smooth import starts

RIGHT = ("converged", "no finite optimum", "ill-posed, and said so")
UNCERTIFIED = "oracle uncertified"
ORACLE_SOURCES = ("awkward", "long_double", "active_set", "recession", "oracle")


@dataclass
class Verdict:
    problem: str
    kind: str
    fault: str = ""
    message: str = ""  # the result's

    @property
    def failed(self):
        return self.kind not in (*RIGHT, UNCERTIFIED, promise.REPEATED)

    def __str__(self):
        return f"{self.problem} | {self.fault} | {self.message}"


def judge(problem, cache=None):
    """Against the oracle in long double, whose answer is kept in the file `cache`."""
    exact, verdict = Exact(problem), Verdict(str(problem), RIGHT[0])
    try:
        result, caught = promise.fit(problem)
    except Exception as error:
        return _raised(exact, verdict, error)
    verdict.message = result.message
    try:
        optimum = _cached_optimum(exact, cache)
        promise.check(exact, optimum, result, caught)
    except Uncertified as reason:
        verdict.kind, verdict.fault = UNCERTIFIED, f"{UNCERTIFIED}: {reason}"
    except promise.Broken as broken:
        verdict.kind, verdict.fault = broken.kind, str(broken)
    else:
        verdict.kind = RIGHT[0 if result.converged else 1 if optimum is None else 2]
    return verdict


def judge_without_a_hessian(problem, cache=None):
    """As if it were too wide to factorize, so that conjugate gradients must certify it."""
    with mock.patch.object(rows, "MOST_ENTRIES", 0):
        return judge(problem, cache)


def judge_by_its_own_answer(problem, cache=None):
    """For a problem that knows its optimum, and has the methods `fit` and `miss`."""
    with warnings.catch_warnings(action="ignore", category=gd.ConvergenceWarning):
        result = problem.fit()
    verdict = Verdict(str(problem), RIGHT[0 if result.converged else 1], message=result.message)
    if result.converged and (miss := problem.miss(result)):
        verdict.kind, verdict.fault = "false claim", f"false claim: {miss}"
    elif result.message.startswith("reached "):  # a limit
        verdict.kind = verdict.fault = "ended late"
    elif not result.converged and problem.has_optimum:
        verdict.kind, verdict.fault = "gave up", f"gave up: {problem.miss(result)}"
    return verdict


# How each family's problems are drawn, and how they are judged.
FAMILIES = {
    "awkward": (awkward.draw, judge),
    "cancelling": (awkward.draw_cancelling, judge),
    "awkward-unfactored": (awkward.draw, judge_without_a_hessian),
    "cancelling-unfactored": (awkward.draw_cancelling, judge_without_a_hessian),
    "levels": (large.draw_levels, judge_by_its_own_answer),
    "text": (large.draw_text, judge_by_its_own_answer),
    "starts": (starts.draw, judge_by_its_own_answer),
}


def _raised(exact, verdict, error):
    """Bounds can leave no point at which even long double holds the loss."""
    verdict.kind, verdict.fault = "exception", repr(error)
    try:
        oracle.solve(exact)
    except Uncertified as reason:
        if isinstance(error, gd.DivergenceError) and "overflows" in str(reason):
            verdict.kind, verdict.fault = RIGHT[2], ""
    return verdict


def judge_all(family, seeds, cache=None):
    draw, judge_one = FAMILIES[family]
    with threadpool_limits(1, "blas"):  # the oracle's matrices are small
        for seed in seeds:
            verdict = judge_one(draw(seed), cache and cache / f"{draw.__name__}-{seed}.pickle")
            verdict.problem = f"{family} {seed} | {verdict.problem}"
            yield verdict


def _cached_optimum(exact, path):
    if path and path.exists():
        answer = pickle.loads(path.read_bytes())
    else:
        try:
            answer = oracle.solve(exact)
        except Uncertified as reason:
            answer = reason
        if path:
            path.write_bytes(pickle.dumps(answer))
    if isinstance(answer, Uncertified):
        raise answer
    return answer


def _cache_within(folder):
    """A change to the problems or to the oracle starts a new cache."""
    sources = (Path(__file__).with_name(f"{name}.py").read_bytes() for name in ORACLE_SOURCES)
    cache = folder / hashlib.sha256(b"".join(sources)).hexdigest()[:12]
    cache.mkdir(parents=True, exist_ok=True)
    return cache


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("count", type=int)
    parser.add_argument("--family", choices=FAMILIES, default="awkward")
    parser.add_argument("--cache", type=Path, help="a folder for the oracle's answers")
    arguments = parser.parse_args()
    seeds = range(arguments.first, arguments.first + arguments.count)
    tally, failed = Counter(), False
    cache = arguments.cache and _cache_within(arguments.cache)
    for verdict in judge_all(arguments.family, seeds, cache):
        tally[verdict.kind] += 1
        failed |= verdict.failed
        if verdict.fault:
            print(verdict, flush=True)
    print("; ".join(f"{count} {kind}" for kind, count in tally.most_common()))
    sys.exit(failed)


if __name__ == "__main__":
    main()
