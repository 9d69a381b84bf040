"""What a step from C costs beyond its arithmetic. Needs gcc or clang."""

import statistics
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.c_compiler import build
from benchmarks.harness import Options, duration, print_table, require_agreement

CONTESTANTS = ("gdcore", "inlined")
STEPS = 300_000


def row(program: Path, rule: str, size: int, rounds: int) -> list[str]:
    """The program keeps its own time, so that its start-up does not count."""
    times: dict[str, list[float]] = {name: [] for name in CONTESTANTS}
    moved = {}
    for _ in range(rounds):
        for name in CONTESTANTS:
            printed = subprocess.check_output([program, rule, str(size), str(STEPS), name])
            seconds, moved[name] = map(float, printed.split())
            times[name].append(seconds)
    require_agreement(moved, 1e-3)
    ours, inlined = (statistics.median(times[name]) for name in CONTESTANTS)
    return [duration(ours), duration(inlined), f"{(ours - inlined) * 1e9:+.0f} ns"]


def table(program: Path, options: Options) -> Iterator[list[str]]:
    for rule in ("SGD", "Adam"):
        for size in (1, 16, 100, 1000):
            if options.only in (name := f"{rule}, {size:,}"):
                yield [name, *row(program, rule.lower(), size, options.rounds)]


def run(options: Options) -> None:
    header = ["Work", "gd_optimizer_step", "The bare rule, inlined", "Difference"]
    with tempfile.TemporaryDirectory() as folder:
        print_table("One step from C", header, table(build(__file__, Path(folder)), options))
