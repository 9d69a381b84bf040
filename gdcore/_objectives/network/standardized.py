"""A `Network` in the units in which one learning rate suits every data set."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gdcore._binding.core import NetworkProblem
from gdcore._data.moments import Moments, share_filled
from gdcore._data.outliers import winsorized
from gdcore._data.rounding import varying_columns
from gdcore._data.targets import Targets
from gdcore._objectives.base import BaseObjective
from gdcore._objectives.network.architecture import Architecture
from gdcore._objectives.supervised import Supervised
from gdcore._penalty import Penalty
from gdcore._storage import storable
from gdcore._types import Array, Matrix

_RARE = 0.05  # the odd values of a column with fewer are scaled as if it had this share of them


@storable("standardization", "shift scale centre unit")
@dataclass(frozen=True, eq=False)
class Standardization:
    """The inner network takes ``(row - shift) * scale``, and gives ``(score - centre) / unit``."""

    shift: Array
    scale: Array
    centre: float
    unit: float

    @classmethod
    def of(cls, network: Supervised) -> Self:
        # The kernels will see the targets as rounded to the network's dtype.
        targets = replace(network._targets, unrounded=None).astype(np.float64)
        X, shares = network._X, targets.shares
        columns = Moments.of(X, shares, threads=network._threads).require_finite()
        varies = varying_columns(columns, network.n_samples, lambda of: of(X, targets, shares))
        varies &= columns.variance > float(np.finfo(network._dtype).tiny) ** 2
        variance = columns.variance * np.maximum(_RARE / _share_unusual(X, shares), 1)
        scale = np.divide(1, np.sqrt(variance), out=np.zeros_like(variance), where=varies)
        shift, scale = columns.mean.astype(network._dtype), scale.astype(network._dtype)
        return cls(shift, scale, *_score_units(targets, shares))


def _share_unusual(X: Matrix, shares: Array) -> Array:
    """For each column, of the rows that differ from a value that nearly all have, if any does."""
    usual = (
        np.median(X[np.flatnonzero(shares)[:: len(shares) // 64 + 1]], 0)
        if isinstance(X, np.ndarray)
        else 0
    )
    return np.maximum(share_filled(X, shares, usual), 1e-12)


def _score_units(targets: Targets, shares: Array) -> tuple[float, float]:
    if targets.loss._classifies:
        return 0.0, 1.0
    counted = shares > 0
    y, shares = targets.y[counted], shares[counted]
    offset = np.zeros_like(y) if targets.offset is None else targets.offset[counted]
    if targets.loss._log_link:
        mean = (y * shares).sum()
        return targets.loss._score_for(mean) - float((offset * shares).sum()), 1.0
    y = y - offset if targets.loss._constant_curvature else winsorized(y - offset)
    centre = (y * shares).sum()
    rest = y - centre
    largest = np.abs(rest).max()
    if largest <= 1e-14 * abs(centre):
        return float(centre), float(abs(centre)) or 1.0
    return float(centre), float(largest * np.sqrt(((rest / largest) ** 2 * shares).sum()))


class Standardized(BaseObjective):
    """The same objective after a change of variables, and divided by `loss_unit`."""

    _smooth = False  # so that `tol` is also met by a loss that has settled

    def __init__(
        self, network: Supervised, architecture: Architecture, units: Standardization
    ) -> None:
        self.network, self._architecture, self.units = network, architecture, units
        self.n_samples, self._shape = network.n_samples, network._shape
        self._dtype, self._threads = network._dtype, network._threads
        loss, self.loss_unit = network._loss._for_scores_in(units.centre, units.unit)
        self._targets = _rescaled(replace(network._targets, loss=loss), units)
        if network._penalty.l2:
            outer_units = np.ones(self._size)
            self._to_outer(architecture.layers(outer_units)[0])
            l2 = network._penalty.strengths(network._n_coefs)[0]
            l2 = l2 / self.loss_unit * outer_units[: len(l2)] ** 2
            self._penalty = Penalty(l2=1.0, l2_factors=np.minimum(l2, 1e12))  # Adam will square it

    @property
    def _n_coefs(self) -> int:
        return self.network._n_coefs

    def split(self, rows: Array) -> tuple[Self, Self]:
        """On all but these rows, and on these alone. Both share X: the other rows lose weight."""
        chosen = np.zeros(len(self._targets.y), bool)
        chosen[rows] = True
        others, own = map(self._targets.reweighted, (~chosen, chosen))
        return self._with(_targets=others), self._with(_targets=own)

    def _to_outer(self, coefs: list[Array]) -> None:
        coefs[0] *= self.units.scale
        coefs[-1] *= self.units.unit

    def fold(self, inner: Array) -> Array:
        """The network's own x. Each intercept makes up for the rounding of its weights."""
        x = inner.astype(np.float64)
        coefs, intercepts = self._architecture.layers(x)
        self._to_outer(coefs)
        intercepts[-1][:] = intercepts[-1] * self.units.unit + self.units.centre
        intercepts[0] -= self._at_shift(coefs[0].astype(self._dtype))
        return x.astype(self._dtype)

    def unfold(self, x: Array) -> Array:
        inner, units = x.astype(np.float64), self.units
        coefs, intercepts = self._architecture.layers(inner)
        intercepts[0] += self._at_shift(coefs[0])
        intercepts[-1][:] = (intercepts[-1] - self.units.centre) / units.unit
        coefs[0] /= np.where(units.scale, units.scale, np.inf)
        coefs[-1] /= units.unit
        return inner.astype(self._dtype)

    def _at_shift(self, coef: Array) -> Array:
        """The product is summed by NumPy, since the bits of BLAS may depend on its threads."""
        return np.asarray(np.einsum("uj,j->u", coef, self.units.shift, dtype=np.float64))

    def _fingerprint(self) -> int:
        return self.network._fingerprint()

    def _warn_if_rounded(self) -> None:
        self.network._warn_if_rounded()

    def _default_start(self, seed: int) -> Array:
        return self.network._default_start(seed)

    def _native(self) -> NetworkProblem:
        arguments = self.network._X, self._targets, *self._architecture, self._penalty
        return NetworkProblem(*arguments, shift=self.units.shift, scale=self.units.scale)


def _rescaled(targets: Targets, units: Standardization) -> Targets:
    targets = replace(targets, unrounded=None)
    loss, dtype = targets.loss, targets.y.dtype
    if loss._classifies:
        return targets
    offset = np.full(len(targets.y), units.centre)
    if targets.offset is not None:
        offset += targets.offset
    if loss._log_link or loss._takes_any_y:
        return replace(targets, offset=(offset / units.unit).astype(dtype))
    with np.errstate(over="ignore"):  # in rows without weight
        y = ((targets.y - offset) / units.unit).astype(dtype)
    return replace(targets, y=y, offset=None)
