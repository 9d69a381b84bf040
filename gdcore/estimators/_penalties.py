"""What an estimator's `l1` and `l2` stand for."""

import functools
import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Self, cast

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gdcore import _checks
from gdcore._binding.core import apply_loss
from gdcore._dask.collections import gather
from gdcore._data.moments import Moments
from gdcore._objectives.linear.objective import Block, Linear
from gdcore._objectives.supervised import Supervised
from gdcore._path.path import mixed_path
from gdcore._rules import FirstOrderRule
from gdcore._solvers.linear.fit import Mix
from gdcore._types import Array, Data
from gdcore.estimators._fitted import FittedAttributes
from gdcore.estimators._live import whole
from gdcore.estimators._settings import Splitter

# As shares of a regression's curvature. The first settles dependent columns, and leaves an exact
# fit ten digits. The second is for columns that only rounding keeps from being dependent.
_SLIGHT, _FIRM = 3e-11, 1e-6
_CANCELLING = 100  # the variance of the terms of a score, over that of y
_BY_CHANCE = 10  # the most that a few columns of noise add to twice a log-likelihood
_STRENGTHS = 50  # that "cv" tries


class Penalties(FittedAttributes):
    _moments: Moments | None = None  # of all the rows so far, if they scale the penalty
    _found = 0.0, 0.0  # l1 and l2, as the last search found them or the last fit used them
    # "auto" in a stream, whose rows are not counted yet, and under a first-order rule, whose steps
    # depend on the columns' units whatever the penalty is.
    _plain_l2 = 0.0
    _steadying = _SLIGHT

    @property
    def l1_(self) -> float:
        check_is_fitted(self)
        return self._found[0] if isinstance(self.l1, str) else self.l1

    @property
    def l2_(self) -> float:
        check_is_fitted(self)
        return self._found[1] if isinstance(self.l2, str) else self.l2

    @property
    def penalty(self) -> str:
        """With an L1 term it is "l1", which tells ``SelectFromModel`` to keep the non-zeros."""
        return "l1" if self.l1 else "l2"

    @property
    def _is_automatic(self) -> bool:
        return isinstance(self.optimizer, str) and self.optimizer == "auto"

    @property
    def _searched(self) -> tuple[bool, bool]:
        """Whether l1 and l2 are "cv"."""
        l1 = isinstance(self.l1, str) and _checks.choice("l1", self.l1, ("cv",))
        l2 = isinstance(self.l2, str) and _checks.choice("l2", self.l2, ("auto", "cv"))
        return l1 == "cv", l2 == "cv"

    def _search(self, linear: Linear, y: Data, **options: Data) -> None:
        """For the strengths that are "cv", which are 0 in `linear`. If both are, they are equal."""
        if isinstance(cv := self.cv, Splitter):
            cv = cv.split(np.empty((linear.n_samples, 0)), gather(y=y)["y"])
        elif cv is None:
            raise TypeError("cv must be a number of folds, a splitter or (train, test) pairs")
        l1_rate, l2_rate = (each / sum(self._searched) for each in self._searched)
        mix = Mix(l1_rate, l2_rate, linear._penalty.l1, linear._penalty.l2)
        self._path = mixed_path(linear, mix, strengths=_STRENGTHS, cv=cv, **options)
        best = float(self._path.strengths[self._path.best])
        self._found = mix.l1 + l1_rate * best, mix.l2 + l2_rate * best

    def _strengths(self, is_network: bool) -> tuple[float, float]:
        """l1 and l2, before `_scaled`. "cv" stands for 0 before any search."""
        searches_l1, searches_l2 = self._searched
        l1 = self._found[0] if searches_l1 else cast(float, self.l1)
        if searches_l2 or not isinstance(self.l2, str):
            return l1, self._found[1] if searches_l2 else cast(float, self.l2)
        # A network's "auto" finds a weight decay of its own.
        return l1, 0.0 if is_network and self._is_automatic else self._plain_l2

    def _has_scaled_l2(self, classifies: bool) -> bool:
        """Whether l2 is "auto" in its usual sense. L1 steadies a regression by itself."""
        is_default = isinstance(self.l2, str) and self.l2 == "auto"
        is_rule = isinstance(self.optimizer, FirstOrderRule)
        return is_default and not is_rule and (classifies or not self.l1)

    def _scaled(self, linear: Linear, is_weighted: bool) -> Linear:
        """With each strength that the user has left to gdcore freed of the columns' units."""
        classifies = linear._loss._classifies
        l1, l2 = (searched and self.penalty_weights is None for searched in self._searched)
        is_default = self._has_scaled_l2(classifies)
        linear._scale_penalty(l1=l1, l2=l2 or is_default)
        if is_default:
            # Classes take a standard normal prior on each scaled coefficient, as do more words
            # than the rows can determine.
            has_prior = classifies or linear._words >= linear.n_samples
            share = 1 / _observations(linear, is_weighted) if has_prior else self._steadying
            strength = share if classifies else share * _curvature(linear)
            linear._penalty = replace(linear._penalty, l2=strength)
        return linear

    def _steadied(self, objective: Supervised, refit: Callable[[Self], Self]) -> Self:
        """A regression whose large terms cancel is fitted again under a firmer penalty, which is
        kept unless the rows speak against it."""
        loss, is_first = objective._loss, self._steadying == _SLIGHT
        if loss._classifies or not (is_first and isinstance(objective, Linear)):
            return self
        moments = objective._moments
        if not (moments and self._has_scaled_l2(False)) or objective._words >= objective.n_samples:
            return self
        coefs = np.vstack(self._linear_part("coef")).astype(np.float64)
        terms = (coefs**2 * moments.variance).sum()
        if not terms > _CANCELLING * (1.0 if loss._log_link else _of_y(objective).variance.sum()):
            return self
        trial = self._trial()
        trial._steadying = _FIRM
        slight, firm = (sum(whole(r).loss for r in each._results) for each in (self, refit(trial)))
        del trial._steadying
        noise = 0.5 if loss._log_link else slight
        return trial if objective.n_samples * (firm - slight) <= _BY_CHANCE * noise else self


def _observations(linear: Linear, is_weighted: bool) -> float:
    """Weights that are whole multiples of the least one count repeated rows. Any others only share
    out the rows' influence. So the weights' own unit does not matter either."""
    if not is_weighted:
        return linear.n_samples
    least = linear._reduce_blocks(_least_weight, min, 1)
    rows, fractions = linear._reduce_blocks(functools.partial(_counts, least), operator.add, 2)
    return float(rows if fractions else linear.n_samples * linear._mean_weight / least)


def _weights(block: Block) -> Array:
    weights = np.broadcast_to(block.linear._targets.given_weights, block.linear.n_samples)
    return np.asarray(weights[weights > 0])


def _least_weight(block: Block) -> float:
    return float(_weights(block).min())


def _counts(least: float, block: Block) -> Array:
    """Of the rows with weight, and of those whose weight is no multiple of the least."""
    with np.errstate(all="ignore"):
        repeats = _weights(block) / least
        is_whole = (np.abs(repeats - np.rint(repeats)) < 1e-6) & (repeats < 1e6)
    return np.array([len(repeats), np.count_nonzero(~is_whole)])


def _curvature(linear: Linear) -> float:
    """Of the loss around a constant score, which makes the penalty independent of y's unit."""
    if linear._loss._constant_curvature:
        return 1.0
    y = _of_y(linear)
    with np.errstate(all="ignore"):
        if linear._loss._log_link:
            found = apply_loss(linear._loss, np.log(y.mean)[None], y.mean)[2]
        else:  # a secant, which a loss with a kink has too
            scores = np.outer([-1, 1], np.sqrt(y.variance)).ravel()
            found = apply_loss(linear._loss, scores[None], np.zeros(len(scores)))[1] / scores
    return float(np.nan_to_num(found, nan=0, posinf=0).min().clip(min=0))


def _of_y(linear: Linear) -> Moments:
    moments: Moments = linear._reduce_blocks(_moments_of_y, operator.add, linear._targets.outputs)
    return moments


def _moments_of_y(block: Block) -> Moments:
    targets = block.linear._targets.astype(np.float64)
    return Moments.of(targets.y.reshape(len(targets.y), -1), targets.shares, block.share, threads=1)
