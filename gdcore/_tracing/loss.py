"""A loss's program as code for the kernels, and the traits that trying it out reveals."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gdcore._binding.core import NativeCode
from gdcore._tracing.assembly import MOST_DERIVED, assemble, differentiate
from gdcore._tracing.graph import COLUMN, Graph
from gdcore._tracing.operations import BRANCHES, ROOTS
from gdcore._tracing.program import Key, Program, Shape, trace
from gdcore._tracing.values import Value
from gdcore._types import Array, Data

_FIELDS: dict[Key, Shape] = {"z": (), "y": ()}
_LINKS = {"identity": 0, "log": 1, "logit": 2, None: 4}  # as the kernels number them
_CURVED, _PIECEWISE = 1, 2

# The loss is tried at these targets, and at scores on both sides of each one's best.
_TARGETS = {"identity": [-1, 0, 0.5, 1, 3, 100], "log": [0, 0.5, 1, 3, 100], "logit": [0, 1]}
_DISTANCES = np.geomspace(1e-6, 1e6, 96)
_NEAR, _FAR = 12.0, 30.0  # scores under a link: users often clip beyond one, and round the other
_HALVINGS = 48
_SLIGHT = 1e-4  # of the slope, or of the value: a lesser jump is taken for rounding or a clip
_STEADY = 2.5  # a curved loss's curvature changes by at most exp(this times the move)


class CompiledLoss(NamedTuple):
    code: NativeCode
    capsule: object  # which points into the code
    smooth: bool
    convex: bool


@functools.lru_cache(64)
def compile_loss(program: Program, link: str) -> CompiledLoss:
    code = _code(program)
    with np.errstate(all="ignore"):
        follows = _follows_link(code, link)
        on_residual = follows and link == "identity"
        z, y = _grid(link, _DISTANCES[-1] if on_residual else _FAR, on_residual)
        _, slope, curvature = code.apply(z, y)
        convex = not (np.diff(slope) < -1e-9 * np.abs(slope[:, 1:]) - 1e-12).any()
        kinds = {node[0] for node in program.nodes}
        has_branch = bool(kinds & BRANCHES)
        smooth = not (kinds & (BRANCHES | ROOTS) and _has_kink(code, z, y))
        is_steady = np.abs(np.diff(np.log(curvature))) <= _STEADY * np.diff(z) + _SLIGHT
        is_curved = not (on_residual or has_branch) and is_steady[np.abs(z[:, 1:]) < _NEAR].all()
    shape = _CURVED if is_curved else _PIECEWISE
    capsule = code.as_loss(_LINKS[link if follows else None], shape, convex)
    return CompiledLoss(code, capsule, smooth, convex)


def trace_loss(function: Callable[[Data, Data], Data]) -> Program:
    return trace(lambda _, row: function(row["z"], row["y"]), _FIELDS, 0)


def call_loss(program: Program, z: Value, y: Value) -> Value:
    """Within another trace."""
    (result,) = program.replay(z.graph, lambda node: (z, y)[node[1]].nodes)
    return Value(z.graph, result)


def _code(program: Program) -> NativeCode:
    if len(program.results) != 1:
        raise ValueError(f"a loss must give one number for a row, not {len(program.results)}")
    if program.size or program.fields != tuple(_FIELDS.items()):
        raise ValueError("the program is not that of a loss")
    graph = Graph(MOST_DERIVED)
    (value,) = program.replay(graph)
    z, y, one = graph.add(COLUMN, 0), graph.add(COLUMN, 1), graph.constant(1.0)
    (slope,) = differentiate(graph, [(value, one)], [z])
    if graph.value_of(slope) == 0:
        raise ValueError("the loss has no slope in its first argument, the score: write fun(z, y)")
    return assemble(graph, [z, y], [value, slope], differentiate(graph, [(slope, one)], [z]))


def _grid(link: str, reach: float, is_centred: bool) -> tuple[Array, Array]:
    """Rising scores and their targets, with a row for each target."""
    targets, distances = np.array(_TARGETS[link], float)[:, None], _DISTANCES[reach >= _DISTANCES]
    z = targets * is_centred + np.concatenate([-distances[::-1], distances])
    return z, targets + np.zeros_like(z)


def _follows_link(code: NativeCode, link: str) -> bool:
    """Whether a row's loss is least where the prediction is y. The solvers then rely on that."""
    z, y = _grid(link, _NEAR, link == "identity")
    best = y if link == "identity" else np.log(y if link == "log" else y / (1 - y))
    pull = code.apply(z, y)[1] * np.sign(z - best)
    is_endless = np.isinf(best) & np.isfinite(pull)
    return bool((pull > 0).any() and not (pull < -1e-12).any() and (pull[is_endless] > 0).all())


def _has_kink(code: NativeCode, z: Array, y: Array) -> bool:
    """Whether the value jumps, or the slope jumps up. No minimum lies where it jumps down.

    Each interval is halved towards the side on which a derivative explains less of the change.
    """
    y = y[:, 1:].copy()
    for order in (0, 1):
        low, high = z[:, :-1].copy(), z[:, 1:].copy()
        below, above = code.apply(low, y), code.apply(high, y)
        usual = np.nanmedian(np.abs(below[order]), axis=1, keepdims=True)
        size = np.abs(below[order]) + np.abs(above[order]) + usual + 1e-9
        for _ in range(_HALVINGS):
            middle = (low + high) / 2
            between = code.apply(middle, y)
            left, right = (
                np.abs(b[order] - a[order] - (a[order + 1] + b[order + 1]) * (high - low) / 4)
                for a, b in ((below, between), (between, above))
            )
            goes_left = left > right
            low, below = np.where(goes_left, low, middle), np.where(goes_left, below, between)
            high, above = np.where(goes_left, middle, high), np.where(goes_left, between, above)
        jump = above[order] - below[order]
        if (np.isfinite(jump) & ((jump if order else np.abs(jump)) > _SLIGHT * size)).any():
            return True
    return False
