"""How many steps a run had taken at each epoch's end, though its batches may have changed.

`RunState.milestones` has rows of (epochs, steps). Between two rows, each epoch has as many steps.
"""

import numpy as np

from gdcore._driver.result import RunState
from gdcore._solvers.stochastic.state import FirstOrderState
from gdcore._types import Array

_MOST_MILESTONES = 1000  # or the state of a stream of unequal chunks would grow for ever


def updated(state: RunState) -> Array:
    """Those so far, and one for the last whole epoch."""
    progress = state.progress
    first_order = progress.state_of(FirstOrderState)
    latest = progress.epochs, progress.steps - (first_order.cursor.batch if first_order else 0)
    marks = [[0, 0]] if state.milestones is None else state.milestones.tolist()
    if latest[0] == marks[-1][0]:
        return np.array(marks)
    marks.append(list(latest))
    if len(marks) > 2 and _steps_per_epoch(*marks[-3:-1]) == _steps_per_epoch(*marks[-2:]):
        del marks[-2]
    return np.array(marks[-_MOST_MILESTONES:])


def steps_at(state: RunState, epochs: Array) -> Array:
    """Refuses where the record does not tell, as after `partial_fit` on unequal chunks."""
    known_epochs, known_steps = updated(state).T
    is_even = not np.any(np.diff(known_steps) % np.diff(known_epochs))
    if not is_even or np.any(epochs < known_epochs[0]):
        raise ValueError(
            "this run's epochs differ in their steps, which it has not counted; "
            'use against="epochs"'
        )
    steps: Array = np.interp(epochs, known_epochs, known_steps).round().astype(np.int64)
    return steps


def _steps_per_epoch(earlier: list[int], later: list[int]) -> float:
    return (later[1] - earlier[1]) / (later[0] - earlier[0])
