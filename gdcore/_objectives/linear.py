"""`Linear`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gdcore import _checks, _limits, losses
from gdcore._binding.problems import LinearProblem
from gdcore._models import LinearModel
from gdcore._objectives.supervised import Supervised
from gdcore._penalty import Penalty
from gdcore._types import Array


class Linear(Supervised):
    """A linear model's mean loss, plus ``l2 / 2 * ‖coef‖² + l1 * ‖coef‖₁``.

    A row's score is ``z = row · coef + intercept + offset``. The objective's x is `coef`
    flattened, then the intercepts, and it starts at zero.

    Parameters
    ----------
    X : array, sparse matrix or DataFrame of shape (n, d)
        float32 is computed in float32, and all else in float64. A C-ordered float array and a
        canonical CSR matrix are not copied, so leave them unchanged while the objective is in
        use. A DataFrame's ``category`` columns are one-hot coded. A Dask array or DataFrame stays
        on its workers, and the other arrays may then be Dask's too.
    y : array of shape (n,)
        Two classes are 0 and 1, -1 and 1, or booleans; "logistic" also takes probabilities.
        "softmax" takes 0 to K - 1.
    loss : str or object from `gdcore.losses`
        "squared", "logistic", "softmax", "poisson", "hinge", "squared_hinge" or "absolute".
    l2, l1 : float
        The penalties, which spare the intercepts.
    intercept : bool
    sample_weight : array of shape (n,), optional
    offset : array of shape (n,), or (n, K) for softmax, optional
    n_classes : int, optional
        K, if y may lack the last classes.

    Examples
    --------
    >>> problem = gd.Linear([[0.0], [1.0], [2.0]], [1.0, 3.0, 5.0])
    >>> model = gd.minimize(problem, optimizer=gd.Nesterov(0.1), epochs=300).model
    >>> model.predict([[10.0]]).round(3)
    array([21.])
    """

    def __init__(
        self,
        X: Any,
        y: Any,
        loss: str | losses._Loss = "squared",
        *,
        l2: float = 0,
        l1: float = 0,
        intercept: bool = True,
        sample_weight: Any = None,
        offset: Any = None,
        n_classes: int | None = None,
    ) -> None:
        self._penalty = Penalty(_checks.number("l2", l2), _checks.number("l1", l1))
        self._intercept = _checks.flag("intercept", intercept)
        super().__init__(
            X, y, loss, sample_weight=sample_weight, offset=offset, n_classes=n_classes
        )
        if not self._size:
            raise ValueError("X has no columns and there is no intercept: nothing to fit")
        _limits.require_memory(
            2 * self._size * self._dtype.itemsize,
            f"a model of {self._targets.outputs} x {self._width} coefficients",
        )

    def __repr__(self) -> str:
        return f"<Linear {self.n_samples} x {self._width}, {self._dtype}, {self._targets.loss!r}>"

    @property
    def _shape(self) -> tuple[int, ...]:  # type: ignore[override]
        return (self._targets.outputs * (self._width + self._intercept),)

    @property
    def _n_coefs(self) -> int:
        return int(self._targets.outputs * self._width)

    def _native(self) -> LinearProblem:
        return LinearProblem(self._X, self._targets, self._intercept, self._penalty)

    def _mean_of(self, function: Callable[["Linear", Array], Any], x: Array, size: int) -> Array:
        """``function(self, x)``, wherever the rows are.

        Its `size` numbers must be a weighted mean over the rows, with or without penalties.
        """
        return np.asarray(function(self, x))

    def _gradient_variance(self, x: Array) -> float:
        return self._native().variance(x, self._threads)

    def _default_start(self, seed: int) -> Array:
        return np.zeros(self._size, self._dtype)

    def _model(self, x: Array) -> LinearModel:
        outputs = self._targets.outputs
        boundary = outputs * self._width
        coef = x[:boundary].reshape(outputs, self._width).copy()
        intercept = x[boundary:].copy() if self._intercept else np.zeros(outputs, x.dtype)
        if outputs == 1:
            return LinearModel(self._schema, coef[0], float(intercept[0]))
        return LinearModel(self._schema, coef, intercept)
