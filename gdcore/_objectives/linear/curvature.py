"""Second derivatives of a `Linear`, in float64 whatever its dtype."""

import numpy as np

from gdcore._objectives.linear.objective import Block
from gdcore._types import Array


def share_of_hessian(x: Array, centre: Array | None, block: Block) -> Array:
    """A block's part of the exact Hessian at `x`, with L2's, of shape (size, size).

    With `centre`, it is that of the same scores, in a model of the columns less `centre`.
    """
    linear = block.linear
    outputs, width, coefs = linear._targets.outputs, linear._width, linear._n_coefs
    point = np.zeros(coefs + outputs)  # the passes always take intercepts
    point[: len(x)] = x
    shift = np.zeros(width + 1) if centre is None else np.append(centre, 0.0)
    upper = block.passes().hessian(point, shift, linear._convex)
    total = upper + np.triu(upper, 1).T
    # The passes put each output's intercept after its own coefficients.
    places = np.arange(len(point)).reshape(outputs, width + 1)
    order = np.append(places[:, :-1], places[:, -1])[: len(x)]
    total = total[np.ix_(order, order)]
    total[np.diag_indices(coefs)] += block.share * linear._penalty.strengths(coefs)[0]
    return np.asarray(total)
