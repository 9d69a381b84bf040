"""A `Linear`'s Hessian, in variables that keep it as far from singular as the data allows.

To a Hessian's digits, a column of timestamps is a multiple of the intercept's column of ones, so
such a column is centred; that moves only the intercepts. Softmax ignores a shift that is common to
all the classes, so one class is held still.
"""

import functools
import operator
from typing import NamedTuple

import numpy as np

from gdcore._objectives.differences import Point
from gdcore._objectives.linear.objective import Block, Linear
from gdcore._types import Array

# A column's variance as a share of its mean square: below the first, half of the Hessian's digits
# are lost, and below the second the column is constant but for rounding.
_FAR, _CONSTANT = 1e-8, 1e-27


class Variables(NamedTuple):
    """A change of variables, by default none."""

    centre: Array | None = None  # subtracted from the columns
    groups: Array = np.empty((1, 0), np.intp)  # a column for each set that can shift together
    held: Array = np.empty(0, np.intp)  # one parameter of each set

    def convert(self, point: Point) -> Point:
        """Converts from the user's variables to these."""
        x, gradient = point.x.copy(), point.gradient.copy()
        if self.centre is not None:
            coef, intercepts = _split(x, len(self.centre))
            intercepts += coef @ self.centre
            by_coef, by_intercepts = _split(gradient, len(self.centre))
            by_coef -= np.outer(by_intercepts, self.centre)
        gradient[self.held] = 0
        return Point(x, point.loss, gradient)

    def restore(self, step: Array) -> Array:
        """Turn a step, or each row of a matrix, into the user's variables, in place.

        Of the steps that give softmax the same probabilities, it becomes the shortest.
        """
        step[..., self.held] = 0
        step[..., self.groups] -= step[..., self.groups].mean(axis=-2, keepdims=True)
        if self.centre is not None:
            coef, intercepts = _split(step, len(self.centre))
            intercepts -= coef @ self.centre
        return step


def linear_hessian(linear: Linear, x: Array, centre: Array | None = None) -> Array:
    """The exact one at x, in float64 and with L2's.

    With `centre`, it is that of the same scores, in a model of the columns less `centre`.
    """
    outputs, width, coefs = linear._targets.outputs, linear._width, linear._n_coefs
    point = np.zeros(coefs + outputs)  # the passes always take intercepts
    point[: len(x)] = x
    shift = np.zeros(width + 1) if centre is None else np.append(centre, 0.0)
    share = functools.partial(_share_of_hessian, point, shift)
    # The passes put each output's intercept after its own coefficients.
    places = np.arange(len(point)).reshape(outputs, width + 1)
    order = np.append(places[:, :-1], places[:, -1])[: len(x)]
    hessian: Array = linear._reduce_blocks(share, operator.add, x.size**2)[np.ix_(order, order)]
    hessian[np.diag_indices(coefs)] += linear._penalty.strengths(coefs)[0]
    return hessian


def _share_of_hessian(x: Array, shift: Array, block: Block) -> Array:
    return block.passes().hessian(x, shift, block.linear._convex)


def conditioned_linear_hessian(linear: Linear, x: Array) -> tuple[Array, Variables]:
    hessian, centre = _centred_hessian(linear, x)
    if not linear._targets.loss._multiclass:
        return hessian, Variables(centre)
    classes, width = linear._targets.outputs, linear._width
    coef, intercepts = np.split(np.arange(x.size), [classes * width])
    l2 = linear._penalty.strengths(len(coef))[0].reshape(classes, width)
    free_coef = coef.reshape(classes, width)[:, ~l2.any(axis=0)]
    groups = np.column_stack([free_coef, intercepts.reshape(classes, -1)])
    # Were a class with next to no curvature held, the others could still shift together.
    held = groups[hessian[groups, groups].argmax(axis=0), np.arange(groups.shape[1])]
    stiffness = hessian[held, held]
    hessian[held] = hessian[:, held] = 0
    hessian[held, held] = stiffness
    return hessian, Variables(centre, groups, held)


def _centred_hessian(linear: Linear, x: Array) -> tuple[Array, Array | None]:
    """The plain Hessian tells which columns are far from zero, so most data pays nothing."""
    plain = linear_hessian(linear, x)
    if not linear._intercept:
        return plain, None
    coef, intercepts = _split(np.arange(x.size), linear._width)
    with np.errstate(all="ignore"):
        weight, squares = plain[intercepts, intercepts].sum(), plain[coef, coef].sum(axis=0)
        means = plain[coef, intercepts[:, None]].sum(axis=0) / weight
        far = np.abs(squares - weight * means**2) < _FAR * squares
    while far.any():
        centre = np.where(far, means, 0.0)
        hessian = linear_hessian(linear, x, centre)
        varies = hessian[coef, coef].sum(axis=0) > _CONSTANT * squares
        if varies[far].all():
            return hessian, centre
        far &= varies
    return plain, None


def _split(array: Array, width: int) -> tuple[Array, Array]:
    """Views of the last axis's coefficients, a row for each output, and of its intercepts."""
    outputs = array.shape[-1] // (width + 1)
    return array[..., :-outputs].reshape(*array.shape[:-1], outputs, width), array[..., -outputs:]
