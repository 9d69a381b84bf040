"""Opens what gdcore 0.1.0 stored. No other module knows that layout.

Its files named types and fields by their classes and attributes, and its pickles named the modules
too. Both are upgraded from the leaves up, an object at a time, by `upgrade`.
"""

import importlib
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np

from gdcore._storage.layouts import build, layout_named

Fields: TypeAlias = dict[str, Any]

# The classes that a pickle may name in modules that are gone, and in those that remain.
_GONE = {
    "gdcore._methods": "",
    "gdcore._methods.auto_rate": "",
    "gdcore._methods.auto_rate.runner": "Pace",
    "gdcore._methods.network": "",
    "gdcore._methods.network.standardized": "Standardization",
    "gdcore._methods.protocol": "Progress",
    "gdcore._methods.settings": "Settings",
    "gdcore._models": "LinearModel Schema",
    "gdcore._network_model": "NetworkModel",
}
_MOVED = {
    "gdcore._rules": "SGD Momentum Nesterov RMSprop",
    "gdcore._storage": "LostCallable",
    "gdcore.losses": "_Named",
    "gdcore.estimators._stream": "Stream",
    "gdcore.estimators._units": "Moments Units",
}

# The types that need no step. A field's stored name is its old one, without a leading underscore.
_NAMES = {
    "Adagrad": "adagrad",
    "Adam": "adam",
    "AdamW": "adamw",
    "Batching": "batching",
    "Best": "best_epoch",
    "Columns": "columns",
    "Cosine": "cosine_schedule",
    "Exponential": "exponential_schedule",
    "Huber": "huber_loss",
    "InverseTime": "inverse_time_schedule",
    "LinearModel": "linear_model",
    "LostCallable": "lost_function",
    "Momentum": "momentum",
    "Nesterov": "nesterov",
    "NetworkModel": "network_model",
    "Newton": "newton",
    "Partition": "partition",
    "Piecewise": "piecewise_schedule",
    "Plateau": "plateau",
    "Quantile": "quantile_loss",
    "RMSprop": "rmsprop",
    "Ramp": "ramp_schedule",
    "RunState": "run_state",
    "SGD": "sgd",
    "Schema": "schema",
    "Settings": "settings",
    "Standardization": "standardization",
    "Step": "step_schedule",
    "Targets": "targets",
    "Tweedie": "tweedie_loss",
    "Warmup": "warmup_schedule",
}


class StandIn:
    """Takes the place of a class that an old pickle names, until `revive` has its fields."""

    def __setstate__(self, state: Fields) -> None:
        revive(self, state)


def _result(old: Fields) -> object:
    names = ("x", "converged", "message", "epochs", "steps", "model", "history", "_loss", "_state")
    result = build("result", **{name.lstrip("_"): old.pop(name) for name in names})
    vars(result).update(old)  # what a user had added
    return result


def _auto_rate(old: Fields) -> object:
    return build("auto_rate", **old | {"cursor": build("cursor", **old["cursor"])})


def _progress(old: Fields) -> object:
    memory = old.pop("memory")
    state = _solver_state(memory, old["epochs"])
    return build("progress", **old, horizon=memory.get("horizon"), solver_state=state)


def _solver_state(memory: Fields, epochs: int) -> object:
    """All solvers shared one dictionary, so only its keys tell whose it is."""
    if "inner" in memory:
        first, last = memory.get("cycle", (epochs, epochs))
        fields = {"units": memory["units"], "inner": memory["inner"]}
        return build("network_training_state", **fields, first_epoch=first, last_epoch=last)
    if "cursor" in memory:
        rate = memory.get("pace")
        arrays = {key: value for key, value in memory.items() if isinstance(value, np.ndarray)}
        return build(
            "first_order_state",
            cursor=build("cursor", **memory["cursor"]),
            partition=memory["partition"],
            total=arrays.pop("total", None),
            slots=arrays,
            first_loss=memory["cursor"]["start"],
            first_gradient=memory.get("first_gradient"),
            recent_losses=memory.get("recent", []),
            auto_rate=rate if rate and epochs - rate.cursor.epoch <= 1 else None,
        )
    if "newton_steps" in memory and "steps" not in memory:  # L-BFGS, with "steps", ends in Newton
        return build(
            "newton_state",
            steps=memory["newton_steps"],
            start=build("descent_start", loss=memory["first_loss"], size=memory["first_size"]),
            peak_curvature=memory.get("peak"),
            predicted_gain=memory.get("gain", np.inf),
            damping=memory.get("damping"),
        )
    return None  # the solvers of "auto" start again from x


def _supervised(name: str, old: Fields, *own: str, **added: object) -> object:
    fields = {key: old[f"_{key}"] for key in ("X", "targets", "columns", "table", *own)}
    return build(
        name, **fields, **added, penalty=build("penalty", l2=old["_l2"], l1=old.get("_l1", 0.0))
    )


def _function(old: Fields) -> object:
    return build("function", fun=old["_fun"], hessian=old["_hessian"], n_samples=old["n_samples"])


def _moments(old: Fields) -> object:
    """They were those of each column's non-zero entries. `_units` takes over `filled`."""
    moments = build("column_moments")
    if total := old["total"]:
        share = np.where(old["filled"] >= (1 - 1e-12) * total, 1, old["filled"] / total)
        variance = old["squares"] / total + share * (1 - share) * old["mean"] ** 2
        moments = build("column_moments", weight=total, mean=share * old["mean"], variance=variance)
    vars(moments)["filled"] = np.atleast_1d(old["filled"])
    return moments


def _units(old: Fields) -> object:
    arrays = {name: np.atleast_1d(old[name]) for name in ("centre", "scale")}
    filled, _ = (old[name].__dict__.pop("filled", np.zeros(1)) for name in ("columns", "target"))
    return build("stream_units", **old | arrays, filled=filled)


def _stream(old: Fields) -> object:
    """A linear model's Adagrad is gone, so its stream goes on as it would from a fit."""
    if old["inner"] is None:
        return build("stream", fitted_weight=old["fitted_weight"] + old["units"].columns.weight)
    return build("stream", units=old["units"], inner=old["inner"], settled=old["settled"])


_STEPS: dict[str, Callable[[Fields], object]] = {
    "Linear": lambda old: _supervised(
        "linear", old, "intercept", penalty_options=build("penalty_options")
    ),
    "Moments": _moments,
    "Network": lambda old: _supervised("network", old, "hidden", "activation", "dropout"),
    "Objective": _function,
    "Pace": _auto_rate,
    "Progress": _progress,
    "Result": _result,
    "Stream": _stream,
    "Units": _units,
    "_Named": lambda old: build(f"{old['name']}_loss"),
}


def upgrade(name: str, /, **fields: object) -> object:
    """Today's object for an old one, whose fields have been upgraded already."""
    if name in _STEPS:
        return _STEPS[name](fields)
    return build(_NAMES[name], **{key.lstrip("_"): value for key, value in fields.items()})


def revive(blank: object, state: Fields) -> None:
    """Turns the empty object that pickle has made of an old class into today's, in place."""
    upgraded = upgrade(type(blank).__name__, **state)
    object.__setattr__(blank, "__class__", type(upgraded))
    vars(blank).update(vars(upgraded))


def provide_modules() -> None:
    """Puts a module of stand-ins in the place of each that an old pickle would seek in vain."""
    for path, names in _GONE.items():
        _add_stand_ins(sys.modules.setdefault(path, ModuleType(path)), names)


def provide_classes(package: str) -> None:
    """Gives a module, or those of a package, stand-ins for the classes that have left it."""
    for path, names in _MOVED.items():
        if package in (path, path.rpartition(".")[0]):
            _add_stand_ins(importlib.import_module(path), names)


def _add_stand_ins(module: ModuleType, names: str) -> None:
    def stand_in(name: str) -> object:
        if name not in names.split():
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
        if name == "LostCallable":  # it has no fields, so pickle would never have it revived
            return layout_named(_NAMES[name]).make
        return type(name, (StandIn,), {})

    vars(module)["__getattr__"] = stand_in  # Python asks it only for names that the module lacks
