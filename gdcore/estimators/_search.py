"""``l1="cv"`` and ``l2="cv"``."""

from typing import Literal, NamedTuple, Protocol, Self, TypeAlias, runtime_checkable

import numpy as np

from gdcore import _checks
from gdcore._dask.collections import gather
from gdcore._objectives.linear import Linear
from gdcore._path.folds import Splits
from gdcore._path.path import mixed_path
from gdcore._path.result import Path
from gdcore._solvers.linear.fit import Mix
from gdcore._types import Array, Data

Strength: TypeAlias = float | Literal["cv"]
L2Strength: TypeAlias = Strength | Literal["auto"]

_STRENGTHS = 50


@runtime_checkable
class Splitter(Protocol):
    """One of scikit-learn's, such as ``TimeSeriesSplit``."""

    def split(self, X: Array, y: Array) -> Splits: ...
    def get_n_splits(self) -> int: ...


def is_searched(name: str, strength: L2Strength) -> bool:
    if not isinstance(strength, str) or (name, strength) == ("l2", "auto"):
        return False
    return bool(_checks.choice(name, strength, ("auto", "cv") if name == "l2" else ("cv",)))


class Search(NamedTuple):
    l1: float
    l2: float
    path: Path

    @classmethod
    def of(
        cls,
        objective: Linear,
        y: Data,
        searched: tuple[bool, bool],
        cv: Splits | Splitter,
        *,
        seed: int,
        progress: bool,
        threads: int | None,
    ) -> Self:
        """`searched` is for l1 and l2, which are then 0 in the objective. Both share a strength."""
        if isinstance(cv, Splitter):
            cv = cv.split(np.empty((objective.n_samples, 0)), gather(y=y)["y"])
        elif cv is None:
            raise TypeError("cv must be a number of folds, a splitter or (train, test) pairs")
        l1_rate, l2_rate = (each / sum(searched) for each in searched)
        mix = Mix(l1_rate, l2_rate, objective._penalty.l1, objective._penalty.l2)
        path = mixed_path(
            objective,
            mix,
            strengths=_STRENGTHS,
            cv=cv,
            seed=seed,
            progress=progress,
            threads=threads,
        )
        best = float(path.strengths[path.best])
        return cls(mix.l1 + l1_rate * best, mix.l2 + l2_rate * best, path)
