from typing import NamedTuple

class Setting(NamedTuple):
    name: str
    default: float
    low: float
    high: float
    ends: str
    is_flag: bool
    changes_state: bool

class Slot(NamedTuple):
    name: str
    itemsize: int
    is_velocity: bool

class Traits(NamedTuple):
    has_momentum: bool
    is_normalized: bool
    looks_ahead: bool
    averages: bool
    measures_first: bool
    adapts_lr: bool
    refuses_l1: bool
    refuses_bounds: bool

def arguments(name: str) -> dict[str, list[Setting]]: ...
def slots(constants: dict[str, str | float], itemsize: int) -> list[Slot]: ...
def traits(constants: dict[str, str | float]) -> Traits: ...
def scalars(constants: dict[str, str | float]) -> list[str]: ...
