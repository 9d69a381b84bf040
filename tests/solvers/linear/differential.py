"""Fits random awkward problems, and holds each result against the oracle's.

    python -m tests.solvers.linear.differential FIRST COUNT [--cache FOLDER]

To look into one, `awkward.draw(seed)` is the problem, and `promise.fit(problem)` runs it.
"""

import argparse
import hashlib
import pickle
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from threadpoolctl import threadpool_limits

import gdcore as gd
from tests.solvers.linear import awkward, oracle, promise
from tests.solvers.linear.active_set import Uncertified
from tests.solvers.linear.long_double import Exact

RIGHT = ("converged", "no finite optimum", "ill-posed, and said so")
UNCERTIFIED = "oracle uncertified"
ORACLE_SOURCES = ("awkward", "long_double", "active_set", "recession", "oracle")


@dataclass
class Verdict:
    seed: int
    problem: str
    kind: str
    fault: str = ""
    message: str = ""  # the result's

    @property
    def failed(self):
        return self.kind not in (*RIGHT, UNCERTIFIED, promise.REPEATED)

    def __str__(self):
        return f"{self.seed} | {self.problem} | {self.fault} | {self.message}"


def judge(seed, cache=None):
    problem = awkward.draw(seed)
    exact, verdict = Exact(problem), Verdict(seed, str(problem), RIGHT[0])
    try:
        result, caught = promise.fit(problem)
    except Exception as error:
        return _raised(exact, verdict, error)
    verdict.message = result.message
    try:
        optimum = _cached_optimum(exact, cache and cache / f"{seed}.pickle")
        promise.check(exact, optimum, result, caught)
    except Uncertified as reason:
        verdict.kind, verdict.fault = UNCERTIFIED, f"{UNCERTIFIED}: {reason}"
    except promise.Broken as broken:
        verdict.kind, verdict.fault = broken.kind, str(broken)
    else:
        verdict.kind = RIGHT[0 if result.converged else 1 if optimum is None else 2]
    return verdict


def _raised(exact, verdict, error):
    """Bounds can leave no point at which even long double holds the loss."""
    verdict.kind, verdict.fault = "exception", repr(error)
    try:
        oracle.solve(exact)
    except Uncertified as reason:
        if isinstance(error, gd.DivergenceError) and "overflows" in str(reason):
            verdict.kind, verdict.fault = RIGHT[2], ""
    return verdict


def judge_all(seeds, cache=None):
    with threadpool_limits(1, "blas"):  # the oracle's matrices are small
        yield from (judge(seed, cache) for seed in seeds)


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
    parser.add_argument("--cache", type=Path, help="a folder for the oracle's answers")
    arguments = parser.parse_args()
    seeds = range(arguments.first, arguments.first + arguments.count)
    tally, failed = Counter(), False
    for verdict in judge_all(seeds, arguments.cache and _cache_within(arguments.cache)):
        tally[verdict.kind] += 1
        failed |= verdict.failed
        if verdict.fault:
            print(verdict, flush=True)
    print("; ".join(f"{count} {kind}" for kind, count in tally.most_common()))
    sys.exit(failed)


if __name__ == "__main__":
    main()
