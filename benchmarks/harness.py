"""Times contestants in turn, and prints tables."""

import math
import statistics
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

# After a call, the idle threads of a BLAS or an OpenMP spin for a while, and would slow the next.
PAUSE = 0.15

Limits = dict[str, int] | None  # as threadpoolctl takes them
THREAD_LIMITS: dict[str, Limits] = {
    "all threads": None,
    "one BLAS thread": {"blas": 1},
    "one thread": {"blas": 1, "openmp": 1},
}


@dataclass(frozen=True)
class Options:
    data: Path  # the folder of real data sets
    output: Path  # for pictures
    rounds: int
    only: str  # run only the rows whose name holds this


@dataclass(frozen=True)
class Timing:
    seconds: float  # the median
    answer: Any  # of the last call


def race(
    contestants: Mapping[str, Callable[[], Any]],
    rounds: int,
    calls: int = 1,
    warm_up: bool = True,
    limits: Mapping[str, Limits] | None = None,
) -> dict[str, Timing]:
    """The median time of one call. The contestants take turns, `calls` at a time.

    Those named in `limits` run under them, and setting those is not timed.
    """
    times: dict[str, list[float]] = {name: [] for name in contestants}
    answers = {}
    if warm_up:
        for contestant in contestants.values():
            contestant()
    for _ in range(rounds):
        for name, contestant in contestants.items():
            time.sleep(PAUSE)
            with threadpool_limits((limits or {}).get(name)):
                start = time.perf_counter()
                for _ in range(calls):
                    answers[name] = contestant()
                times[name].append((time.perf_counter() - start) / calls)
    return {name: Timing(statistics.median(times[name]), answers[name]) for name in contestants}


def fastest_threads(call: Callable[[], Any], seconds: float) -> str:
    """The key of `THREAD_LIMITS` under which a call of about so many seconds is fastest."""
    contestants, calls = dict.fromkeys(THREAD_LIMITS, call), math.ceil(PAUSE / seconds)
    timings = race(contestants, 1, calls, warm_up=False, limits=THREAD_LIMITS)
    return min(timings, key=lambda name: timings[name].seconds)


def require_agreement(values: Mapping[str, float], tolerance: float) -> None:
    """A race counts only if the contestants got as far as gdcore, to a relative tolerance."""
    for name, value in values.items():
        if not abs(value - values["gdcore"]) <= tolerance * abs(values["gdcore"]):
            raise AssertionError(f"{name} and gdcore do not agree: {dict(values)}")


def duration(seconds: float) -> str:
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds / 1e-9:.3g} ns"


def versus(timings: Mapping[str, Timing], name: str) -> str:
    """A peer's time, and how many times gdcore's that is."""
    seconds = timings[name].seconds
    return f"{duration(seconds)} ({seconds / timings['gdcore'].seconds:.3g}x)"


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """As Markdown, each row as soon as it is ready."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
