"""The sums over a linear model's rows that standard errors need, in float64.

A row counts by its share of the total weight, and is seen in a basis that keeps the sums' digits.
Vectors and matrices run over that basis for one output after another.
"""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from gdcore._binding.core import apply_loss
from gdcore._data.sparse import stacked
from gdcore._objectives.linear.objective import Block
from gdcore._types import Array, Matrix
from gdcore.losses import _Link, _Loss

_CHUNK = 2**20  # stored entries of X that are copied at a time
_FEWEST_ROWS = 1024  # in a chunk, so that its products outweigh adding them to the totals


class Fit(NamedTuple):
    """The point at which the sums are taken."""

    table: Array  # a row of parameters for each output, with any intercept last
    outputs: Array  # those to sum for
    basis: Matrix  # sparse; a row of X, with its 1 for an intercept, is multiplied by it


@dataclass(frozen=True)
class Sums:
    hessian: Array
    gradient: Array
    deviance: float
    pearson: Array  # for each output; 0 where the loss has no variance to estimate
    rows: int  # that have weight

    def __add__(self, other: Self) -> Self:
        return type(self)(*(mine + vars(other)[name] for name, mine in vars(self).items()))


def sums(fit: Fit, block: Block) -> Sums:
    loss, count, width = block.linear._loss, len(fit.outputs), fit.basis.shape[1]
    hessian, gradient = np.zeros((count, width, count, width)), np.zeros((count, width))
    deviance, pearson, counted = 0.0, np.zeros(count), 0
    for rows, shares, design, scores, y in _chunks(fit, block):
        value, slope, curvature = _apply(loss, scores, y)
        if loss._multiclass:
            chances = loss._probabilities(scores.T).T[fit.outputs]
            for j, k in itertools.combinations_with_replacement(range(count), 2):
                hessian[j, :, k] += _gram(design, shares * chances[j] * ((j == k) - chances[k]))
                hessian[k, :, j] = hessian[j, :, k]
        else:
            for j in range(count):
                hessian[j, :, j] += _gram(design, shares * curvature[j])
        gradient += (slope[fit.outputs] * shares) @ design
        deviance += 2 * float(((value - least_loss(loss, y)) @ shares).sum())
        if loss._is_likelihood and loss._dispersion is None:
            # A squared slope, over the curvature that its row would have if y were its mean
            pearson += (slope**2 / _apply(loss, scores, loss._predict(scores))[2]) @ shares
        counted += len(rows)
    return Sums(hessian.reshape(gradient.size, -1), gradient.ravel(), deviance, pearson, counted)


def gradient_products(fit: Fit, repeats: bool, block: Block) -> Array:
    """The sum of each row's gradient times its transpose: the middle of the sandwich.

    If weights count `repeats` a row's share multiplies this product, and else its gradient.
    """
    total = np.zeros((len(fit.outputs) * fit.basis.shape[1],) * 2)
    for _, shares, design, scores, y in _chunks(fit, block, copies=len(fit.outputs)):
        slopes = _apply(block.linear._loss, scores, y)[1][fit.outputs]
        slopes *= np.sqrt(shares) if repeats else shares
        gradients = stacked([design * each[:, None] for each in slopes], 1)
        total += dense(gradients.T @ gradients)
    return total


def cluster_gradients(
    fit: Fit, clusters: Mapping[int, Array], block: Block
) -> list[tuple[Array, Matrix]]:
    """For each chunk, the clusters that it has, and the sum of each one's gradients."""
    found = []
    for rows, shares, design, scores, y in _chunks(fit, block):
        present, codes = np.unique(clusters[block.number][rows], return_inverse=True)
        slopes = _apply(block.linear._loss, scores, y)[1][fit.outputs] * shares
        found.append((present, stacked([group_sums(codes, each, design) for each in slopes], 1)))
    return found


def group_sums(groups: Array, factors: Array, matrix: Matrix) -> Matrix:
    """For each group, numbered from 0, the sum of its rows times their factors."""
    from scipy.sparse import csr_array

    return csr_array((factors, (groups, np.arange(len(groups))))) @ matrix


def dense(matrix: Matrix) -> Array:
    return np.asarray(matrix if isinstance(matrix, np.ndarray) else matrix.toarray())


def _gram(design: Matrix, factors: Array) -> Array:
    return dense(design.T @ (design * factors[:, None]))


def _chunks(
    fit: Fit, block: Block, copies: int = 1
) -> Iterator[tuple[Array, Array, Matrix, Array, Array]]:
    """Some rows that have weight: their numbers in the block, their shares, the rows in the basis,
    and for each output their scores and y. There is room for so many `copies` of them."""
    linear, targets = block.linear, block.linear._targets.astype(np.float64)
    shares = targets.shares * block.share
    weighted = np.flatnonzero(shares)
    entries_in_a_row = copies * (linear._X.size // linear.n_samples) + len(fit.table)
    length = max(_CHUNK // entries_in_a_row, _FEWEST_ROWS)
    for start in range(0, len(weighted), length):
        rows = weighted[start : start + length]
        X = stacked([linear._X[rows], np.ones((len(rows), int(linear._intercept)))], 1)
        scores = X @ fit.table.T
        if targets.offset is not None:
            scores += targets.offset.reshape(linear.n_samples, -1)[rows]
        y = np.ascontiguousarray(targets.y.reshape(linear.n_samples, -1)[rows].T)
        yield rows, shares[rows], X @ fit.basis, np.ascontiguousarray(scores.T), y


def _apply(loss: _Loss, scores: Array, y: Array) -> tuple[Array, Array, Array]:
    """The loss of each target, and the slope and the curvature in each score."""
    z = scores if loss._multiclass else scores.reshape(1, -1)
    value, slope, curvature = apply_loss(loss, z, y.ravel())
    return value.reshape(y.shape), slope.reshape(scores.shape), curvature.reshape(scores.shape)


def least_loss(loss: _Loss, y: Array) -> Array:
    """That of the saturated model, whose mean is y. It tends to 0 where no finite score gives y."""
    if loss._multiclass or loss._link not in (_Link.LOG, _Link.LOGIT):
        return np.zeros_like(y)
    with np.errstate(divide="ignore", invalid="ignore"):
        scores = np.log(y if loss._log_link else y / (1 - y))
    return np.where(np.isfinite(scores), _apply(loss, scores, y)[0], 0)
