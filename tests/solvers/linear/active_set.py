"""Newton's method with an active set, in long double. It ends only where the KKT conditions hold.

A parameter on a bound, or at zero under L1, is held. So is one whose column of the Hessian depends
on the others. Newton's steps solve for the rest, the basis. Then a held parameter moves if its
reduced gradient says that this gains, as in the simplex method.
"""

import bisect

import numpy as np
from scipy import linalg

from tests.solvers.linear.long_double import EPS, REAL, centred

DEPENDENT = 1e-13  # what is left of a column of length 1; the factorization is in float64
NOISE = 16 * EPS  # of a sum, relative to its terms
ROUGH = 1e-10  # the same, along a direction that float64 has computed
FARTHEST = 1e30  # a first trial along a direction with no curvature
STALLED = 20  # times the accuracy: what will do once the gradient's rounding decides the steps
MOST_STEPS = 600


class Uncertified(Exception):
    """The oracle cannot vouch for an answer."""


class Basis:
    """The independent columns among the free ones, by QR with pivoting."""

    def __init__(self, root, free):
        lengths = np.sqrt(np.einsum("ij,ij->j", root, root))
        free = np.flatnonzero(free & (lengths > 0))
        self.index, self.factor, self.root = free, np.zeros((0, 0)), root
        if len(free):
            factor, order = linalg.qr(root[:, free] / lengths[free], mode="r", pivoting=True)
            rank = np.count_nonzero(np.abs(np.diag(factor)) > DEPENDENT)
            self.index = free[order[:rank]]
            self.factor = factor[:rank, :rank] * lengths[self.index]
        self.inverse = linalg.lapack.dtrtri(self.factor)[0] if len(free) else self.factor

    def solve(self, vectors):
        """The basis's Hessian, inverted, times these. Other parameters get 0."""
        solution = np.zeros_like(vectors)
        solution[self.index] = self.inverse.dot(self.inverse.T.dot(vectors[self.index]))
        return solution

    def edges(self, sizes):
        """Column j moves parameter j by 1, and the basis so that its gradient stays the same.

        An entry that is mere rounding, for columns of these sizes, is made 0.
        """
        edges = np.eye(self.root.shape[1])
        orthogonal = self.root[:, self.index] @ self.inverse
        for _ in range(2):  # the second pass removes the first one's rounding
            edges[self.index] -= self.inverse @ (orthogonal.T @ (self.root @ edges))
        shares = np.abs(edges) * sizes[:, None]
        return np.where(
            (shares < DEPENDENT / 10 * sizes) & ~np.eye(len(edges), dtype=bool), 0, edges
        )


def is_free(exact, x):
    return (exact.low < x) & (x < exact.high) & ((x != 0) | (exact.l1 == 0))


def minimize(exact, x, accuracy, most_steps=MOST_STEPS):
    """The optimum, with scores good to `accuracy(z)`, and the basis there."""
    x = np.clip(x.astype(REAL), exact.low, exact.high)
    for _ in range(most_steps):
        z = exact.scores(x)
        model = _QuadraticModel(exact, x, z, accuracy(z))
        step = next(model.steps(), None)
        if step is None:
            return x, model.basis
        moved = _line_search(exact, x, z, step)
        if (moved == x).all():
            if next(_QuadraticModel(exact, x, z, STALLED * accuracy(z)).steps(), None) is None:
                return x, model.basis
            raise Uncertified("its line search stalls")
        x = moved
    raise Uncertified("its steps do not end")


class _QuadraticModel:
    def __init__(self, exact, x, z, accuracy):
        self.exact, self.x, self.z, self.free = exact, x, z, is_free(exact, x)
        (gradient, self.terms), root = exact.gradient(x, z), exact.hessian_root(z)
        if not (np.isfinite(gradient).all() and np.isfinite(root).all()):
            raise Uncertified("the loss overflows")
        self.gradient = gradient + exact.l1 * np.sign(x)
        self.basis = Basis(root, self.free)
        self.noise = NOISE * exact.terms(x)
        self.negligible = (accuracy + self.noise).astype(float)

    def steps(self):
        """Those that gain, the best first. There are none where the KKT conditions hold."""
        held = np.ones(self.exact.size, bool)
        held[self.basis.index] = False
        if self.exact.piecewise:  # Newton's steps would zigzag among the pieces on a straight slope
            yield from self._best_edge(held & self.free, ROUGH)
        newton = -self.basis.solve(self.gradient)
        if self._matter(newton[:, None].astype(float)) or self._leaves_a_curve(newton):
            yield newton
        yield from self._best_edge(held, NOISE)

    def _matter(self, steps):
        """For each column, whether that step changes a score or the penalty by enough to count."""
        changes = np.abs(centred(self.exact.design @ steps))
        moves_a_score = (changes > self.negligible[:, :, None]).any(axis=(0, 1))
        enough = max(1e-7 * self.exact.penalty(self.x), 1e-40)
        return moves_a_score | (self.exact.penalty(steps) > enough)

    def _leaves_a_curve(self, step):
        """However short such a step is, a long way may lie beyond it."""
        if not self.exact.piecewise:
            return False
        curved, after = self.exact.loss.curved, self.z + self.exact.change(step)
        return (curved(self.z) & ~curved(after, self.noise)).any()

    def _best_edge(self, held, noise):
        if not held.any():
            return
        exact, x, edges = self.exact, self.x, self.basis.edges(self.exact.sizes)[:, held]
        reduced, rounding = self._reduced_gradient(edges, noise)
        at_zero = (exact.l1 * (x == 0))[held]
        up = np.where((x < exact.high)[held], -reduced - at_zero, 0)
        down = np.where((x > exact.low)[held], reduced - at_zero, 0)
        gains = np.maximum(up, down)
        curvatures = np.sum((self.basis.root @ edges) ** 2, axis=0)
        lengths = np.minimum(gains / curvatures, FARTHEST) * np.where(up > down, 1, -1)
        steps = edges * lengths.astype(float)
        gaining = (gains > rounding) & self._matter(steps)
        if gaining.any():
            best = np.argmax(np.where(gaining, gains / rounding, 0))
            yield edges[:, best] * lengths[best]

    def _reduced_gradient(self, edges, noise):
        """The slope along each edge, and how much of it may be rounding."""
        exact, x = self.exact, self.x
        reduced, rounding = self.gradient @ edges, noise * self.terms @ np.abs(edges)
        # An edge that moves no score, but for its own errors, can only gain on the penalty.
        changes = np.abs(centred(exact.design @ edges)).max(axis=(0, 1))
        idle = changes <= DEPENDENT * (np.abs(exact.design) @ np.abs(edges)).max(axis=(0, 1))
        slopes = exact.l2 * x + exact.l1 * np.sign(x)
        reduced = np.where(
            idle & (np.abs(slopes @ edges) < np.abs(reduced)), slopes @ edges, reduced
        )
        rounding += idle * ROUGH * ((np.abs(slopes) + exact.l1) @ np.abs(edges))
        return reduced, rounding


def _line_search(exact, x, z, step):
    """Goes by the derivative alone, which keeps its digits where the loss does not."""
    change = exact.change(step)
    signs = np.where(x != 0, np.sign(x), np.sign(step))
    weighted, linear = exact.weights * change, (exact.l2 * x + exact.l1 * signs) @ step
    quadratic = exact.l2 @ step**2

    def derivative(t):
        return np.sum(weighted * exact.loss.slopes(z + t * change)) + linear + t * quadratic

    # Each parameter stops at its bound, or at zero under L1.
    walls = np.where(step > 0, exact.high, exact.low)
    walls[(exact.l1 > 0) & (x * step < 0) & (x * walls < 0)] = 0
    reach = np.where(step != 0, (walls - x) / step, np.inf)
    longest = reach.min()
    if not derivative(0) < 0:
        return x
    if exact.piecewise:
        t = _piecewise_root(derivative, exact.loss.knots(z, change), longest)
    else:
        first = 1 if exact.convex else min(1, 1 / np.abs(change).max())  # so as to cross no hill
        t = _rough_root(derivative, REAL(first), longest)
    return np.where(reach <= t, walls, np.clip(x + t * step, exact.low, exact.high))


def _piecewise_root(derivative, knots, longest):
    """The derivative is linear between the knots. A flat stretch is left at its start."""
    flat = ROUGH * derivative(0)
    if np.isfinite(longest) and derivative(longest) < flat:
        return longest
    knots = np.concatenate([[0], knots[knots < longest]])
    knots = np.append(knots, longest if np.isfinite(longest) else 2 * knots[-1] + 1)
    after = min(bisect.bisect_left(knots, flat, key=derivative), len(knots) - 1)
    low, high = knots[after - 1 : after + 1]
    at_low, at_high = derivative(low), derivative(high)
    if at_high <= at_low:
        return low
    root = low + (high - low) * at_low / (at_low - at_high)
    return min(root, longest if after == len(knots) - 1 else high)


def _rough_root(derivative, first, longest):
    small = -derivative(0) / 10
    low, high, t = 0, np.inf, min(first, longest)
    for _ in range(400):
        slope = derivative(t)
        if (abs(slope) <= small and (slope <= 0 or t == 1)) or (t == longest and slope < 0):
            return t
        low, high = (t, high) if slope < 0 else (low, t)
        t = min(4 * low, (low + high) / 2, longest) if low else high / 16
    return low
