"""What a resumed run keeps when its settings, its objective or its validation data change.

Nothing that was left by one objective may count as evidence about another.
"""

import copy
import struct
import zlib

import numpy as np

from gdcore._data.arrays import as_floats
from gdcore._driver import milestones
from gdcore._driver.result import Result, RunState
from gdcore._driver.watch import Best, Plateau
from gdcore._errors import warn
from gdcore._objectives.base import BaseObjective
from gdcore._solvers.history import History
from gdcore._solvers.settings import Settings
from gdcore._solvers.state import Progress
from gdcore._storage.files import encode
from gdcore._types import Array


def first_state(settings: Settings, objective: BaseObjective, x: Array) -> RunState:
    progress = Progress(x, objective._unit_weight or objective._mean_weight)
    state = RunState(settings, progress, Best(), Plateau())
    _tie_to(objective, state)
    return state


def resumed_state(
    result: Result,
    history: History,
    settings: Settings,
    objective: BaseObjective,
    validation: BaseObjective | None,
) -> RunState:
    """A copy of the result's state, fit to go on with."""
    former, state = result._state, copy.deepcopy(result._state)
    progress, state.milestones = state.progress, milestones.updated(former)
    progress.x = as_floats("the saved x", progress.x, objective._dtype)
    _change_settings(state, settings)
    _tie_to(objective, state)
    if state.fingerprint != former.fingerprint and settings.optimizer == "auto":
        warn(
            '"auto" finds the optimum of this objective alone, and so forgets the earlier data; '
            "to learn from a stream, pass a first-order rule such as optimizer=gd.Adam()"
        )
    same = _has_same_objective(result, state, objective)
    if progress.solver_state and not same:
        progress.solver_state = progress.solver_state.for_another_objective()
    is_partial_fit = objective._unit_weight is not None  # whose chunks sample one objective
    same_training_loss = state.plateau.x is None and (same or is_partial_fit)
    if validation:
        _score_again(state, validation, "validation_loss" in history.columns)
    elif state.plateau.lowest is not None and not same_training_loss:
        # Each chunk of a stream may get one epoch, so the count goes on, against this objective's
        # loss at x. A full batch reports that same loss first, which would count as no gain.
        lowest = objective._value(progress.x) if settings.batching.splits else None
        state.plateau = Plateau(lowest, state.plateau.length)
    return state


def _change_settings(state: RunState, new: Settings) -> None:
    old, progress = state.settings, state.progress
    if new.kind != old.kind:
        progress.solver_state = None
    if new.kind != old.kind or _stored_rate(new) != _stored_rate(old):
        progress.horizon, progress.lr_factor, state.plateau = None, 1.0, Plateau()
    if not new.patience:
        state.best = Best()
    state.settings = new


def _stored_rate(settings: Settings) -> object:
    """Functions of the user's are all alike in this form, so one passed again is no change."""
    return encode(getattr(settings.optimizer, "lr", None), {})


def _tie_to(objective: BaseObjective, state: RunState) -> None:
    """Notes which objective the state is for, and moves it within that one's bounds."""
    penalty = objective._penalty
    checksum = zlib.crc32(struct.pack("2d", penalty.l2, penalty.l1))
    for array in (penalty.l2_factors, penalty.l1_factors, *(penalty.bounds or ())):
        checksum = zlib.crc32(b"-" if array is None else array.tobytes(), checksum)
    state.fingerprint, state.penalty_checksum = objective._fingerprint(), checksum
    state.structure = objective._structure
    if limits := state.settings.limits(objective):
        state.progress.x = np.clip(state.progress.x, *limits)
        best = state.best.x
        if best is not None and (best != np.clip(best, *limits)).any():
            state.best = Best()


def _has_same_objective(result: Result, state: RunState, objective: BaseObjective) -> bool:
    former, solver_state = result._state, state.progress.solver_state
    # The loss alone would miss a penalty on coefficients of zero, and bounds that do not bind yet.
    if (
        solver_state is None
        or former.fingerprint != state.fingerprint
        or former.penalty_checksum not in (None, state.penalty_checksum)
    ):
        return False
    old, new = (each.settings.limits(objective) or () for each in (former, state))
    x = objective._flat("the saved x", result.x)
    return np.array_equal(old, new) and solver_state.recognizes(objective, x, result.loss)


def _score_again(state: RunState, validation: BaseObjective, was_validated: bool) -> None:
    """The validation data may have changed."""
    best = state.best
    if best.x is None:
        best.epoch = state.progress.epochs
    elif (loss := validation._value(best.x, penalized=False)) != best.loss:
        best.loss, best.watched_since = loss, state.progress.epochs
    if state.plateau.x is not None:
        state.plateau.lowest = validation._value(state.plateau.x, penalized=False)
    elif not was_validated:
        state.plateau = Plateau()
