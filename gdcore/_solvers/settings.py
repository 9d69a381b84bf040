"""The choices that define a run, and are saved with it."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Literal, Self, TypeAlias

import numpy as np

from gdcore import _checks
from gdcore._batches import Batching, checked_seed
from gdcore._data.arrays import as_floats
from gdcore._objectives.base import BaseObjective
from gdcore._rules import LBFGS, FirstOrderRule, Newton
from gdcore._solvers.bounds import checked_bounds
from gdcore._storage import storable
from gdcore._types import Array

Method: TypeAlias = FirstOrderRule | Newton | LBFGS | Literal["auto"]

_BATCHING = [field.name for field in dataclasses.fields(Batching)]
_FIRST_ORDER_ONLY = ("batch_size", "n_batches", "average", "reduction", "plateau", "clip_norm")


@storable(
    "settings", "optimizer bounds average batching reduction seed tol patience plateau clip_norm"
)
@dataclass(frozen=True, eq=False)
class Settings:
    optimizer: Method = "auto"
    bounds: tuple[Array, Array] | None = None
    average: bool = False
    batching: Batching = dataclasses.field(default_factory=Batching)
    reduction: Literal["mean", "sum"] = "mean"
    seed: int = 0
    tol: float | None = None
    patience: int | None = None
    plateau: tuple[float, int] | None = None
    clip_norm: float | None = None

    def __post_init__(self) -> None:
        optimizer = self.optimizer
        if not (isinstance(optimizer, FirstOrderRule | Newton | LBFGS) or optimizer == "auto"):
            raise (ValueError if isinstance(optimizer, str) else TypeError)(
                f'optimizer must be "auto" or a rule such as gd.Adam(), not {optimizer!r}'
            )
        _checks.settle(
            self,
            bounds=None if self.bounds is None else checked_bounds(self.bounds),
            average=_checks.flag("average", self.average),
            reduction=_checks.choice("reduction", self.reduction, ("mean", "sum")),
            seed=checked_seed(self.seed),
            tol=None if self.tol is None else _checks.number("tol", self.tol),
            plateau=None if self.plateau is None else _checked_plateau(self.plateau),
        )
        if self.clip_norm is not None:
            _checks.settle(self, clip_norm=_checks.positive("clip_norm", self.clip_norm))
        if self.patience is not None:
            _checks.settle(self, patience=_checks.integer("patience", self.patience, 1))
        if not isinstance(optimizer, FirstOrderRule):
            options = self.options()
            for name in _FIRST_ORDER_ONLY:
                if options[name] not in (None, False, "mean"):
                    raise ValueError(
                        f"{name} is for first-order rules such as gd.Adam(); "
                        f"optimizer={optimizer!r} would ignore it"
                    )

    def options(self) -> dict[str, Any]:
        options = vars(self) | vars(self.batching)
        del options["batching"]
        return options

    def changed(self, **changes: Any) -> Self:
        """With new options, and without the old ones that those leave no place for."""
        options = self.options()
        dropped: list[str] = []
        if not isinstance(changes.get("optimizer", self.optimizer), FirstOrderRule):
            dropped += [*_FIRST_ORDER_ONLY, *_BATCHING]
        elif "batch_size" in changes or "n_batches" in changes:
            dropped += ["batch_size", "n_batches"]
            if changes.get("batch_size") is None:
                dropped.append("drop_last")
                if changes.get("n_batches") is None:
                    dropped.append("shuffle")
        options = {name: each for name, each in options.items() if name not in dropped} | changes
        batching = Batching(**{name: options.pop(name) for name in _BATCHING if name in options})
        return type(self)(batching=batching, **options)

    @property
    def kind(self) -> str:
        """Optimizers of one kind can take over each other's state."""
        return self.optimizer if isinstance(self.optimizer, str) else self.optimizer._kind

    def limits(self, objective: BaseObjective) -> tuple[Array, Array] | None:
        """The bounds, flat and in full, together with any that the objective's penalty sets."""
        if self.bounds is None and objective._penalty.bounds is None:
            return None
        try:
            low, high = (
                np.broadcast_to(each, objective._shape).astype(np.float64, order="C").ravel()
                for each in self.bounds or (-np.inf, np.inf)
            )
        except ValueError:
            raise ValueError(
                f"bounds must be scalars or have x's shape, {objective._shape}"
            ) from None
        objective._penalty.narrow(low[: objective._n_coefs], high[: objective._n_coefs])
        dtype = objective._dtype
        return as_floats("bounds", low, dtype), as_floats("bounds", high, dtype)


def _checked_plateau(plateau: object) -> tuple[float, int]:
    factor, epochs = _checks.pair("plateau", plateau, "(factor, epochs)")
    return (
        _checks.number("plateau's factor", factor, 0, 1, "()"),
        _checks.integer("plateau's epochs", epochs, 1),
    )
