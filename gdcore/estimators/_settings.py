"""The estimators' parameters, through which ``get_params`` and ``set_params`` reach the settings
of rules, schedules and losses."""

import dataclasses
import inspect
import typing
from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Any, Literal, Protocol, Self, TypeAlias, TypeVar, dataclass_transform

import numpy as np
from sklearn.base import BaseEstimator

from gdcore import losses
from gdcore._batches import Shuffle
from gdcore._data.census import Missing, Unseen
from gdcore._objectives.linear.penalty_options import CoefBounds, PenaltyWeights
from gdcore._path.folds import Splits
from gdcore._solvers.settings import Method
from gdcore._types import Array

RunOptions: TypeAlias = dict[str, Any]  # the keywords that they give `minimize` and `resume`
T = TypeVar("T", bound=type[BaseEstimator])


@typing.runtime_checkable
class Splitter(Protocol):
    """One of scikit-learn's, such as ``TimeSeriesSplit``."""

    def split(self, X: Array, y: Array) -> Splits: ...
    def get_n_splits(self) -> int: ...


@dataclass_transform(eq_default=False)
def takes_parameters(cls: T) -> T:
    """Gives a class a dataclass's ``__init__``, which checks nothing, as scikit-learn asks. It must
    not be a dataclass itself: Dask would take two with equal parameters for the same model."""
    cls._parameters = getattr(cls, "_parameters", {}) | inspect.get_annotations(cls)
    fields = [(name, kind, getattr(cls, name, None)) for name, kind in cls._parameters.items()]
    cls.__init__ = vars(dataclasses.make_dataclass(cls.__name__, fields))["__init__"]
    return cls


@takes_parameters
class Parameters(BaseEstimator):  # type: ignore[misc]
    """`GDClassifier` describes them. Rules and the like are frozen, so ``optimizer__lr`` replaces
    the rule, and never changes it."""

    loss: losses._LossLike = "squared"
    _: KW_ONLY
    l2: float | Literal["auto", "cv"] = "auto"
    l1: float | Literal["cv"] = 0.0
    penalty_weights: PenaltyWeights = None
    coef_bounds: CoefBounds = None
    cv: Splits | Splitter = 5
    fit_intercept: bool = True
    missing: Missing = "indicate"
    unseen: Unseen = "warn"
    hidden: int | Sequence[int] = ()
    activation: Literal["relu", "tanh", "logistic"] = "relu"
    dropout: float = 0.0
    optimizer: Method = "auto"
    batch_size: int | None = None
    epochs: int | None = None
    tol: float | None = None
    shuffle: Shuffle = True
    average: bool = False
    plateau: tuple[float, int] | None = None
    early_stopping: bool = False
    validation_fraction: float = 0.1
    patience: int = 5
    max_seconds: float | None = None
    warm_start: bool = False
    progress: bool = False
    n_jobs: int | None = None
    random_state: int | np.random.RandomState | None = 0

    def __setstate__(self, state: dict[str, object]) -> None:
        """0.1.0's pickles lack some. The defaults are right for them, but for these two."""
        super().__setstate__({"missing": "refuse", "unseen": "refuse"} | state)

    def get_params(self, deep: bool = True) -> dict[str, object]:
        """The parameters and, if `deep`, their own settings, as in ``"optimizer__lr"``."""
        parameters: dict[str, object] = super().get_params(deep=False)
        return _flattened(parameters) if deep else parameters

    def set_params(self, **params: object) -> Self:
        """Set parameters, or their own settings, as in ``optimizer__lr=0.1``."""
        changed = _changed(self.get_params(deep=False), params, type(self).__name__)
        super().set_params(**changed)
        return self


def _settings_of(value: object) -> dict[str, object]:
    if isinstance(value, type) or not dataclasses.is_dataclass(value):
        return {}
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}


def _flattened(settings: dict[str, object]) -> dict[str, object]:
    return settings | {
        f"{name}__{inner}": setting
        for name, value in settings.items()
        for inner, setting in _flattened(_settings_of(value)).items()
    }


def _changed(
    settings: dict[str, object], changes: dict[str, object], owner: str
) -> dict[str, object]:
    """The new value of each setting that the changes touch."""
    changed: dict[str, object] = {}
    nested: dict[str, dict[str, object]] = {}
    for path, value in changes.items():
        name, _, inner = path.partition("__")
        if name not in settings:
            raise ValueError(
                f"Invalid parameter {name!r} for {owner}, which has {sorted(settings) or 'none'}"
            )
        if inner:
            nested.setdefault(name, {})[inner] = value
        else:
            changed[name] = value
    for name, its_changes in nested.items():
        value = changed.get(name, settings[name])
        fields = _changed(_settings_of(value), its_changes, f"{name}={value!r}")
        changed[name] = dataclasses.replace(value, **fields)  # type: ignore[type-var]
    return changed
