"""`GDRegressor`."""

from typing import Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags

from gdcore import losses
from gdcore._objectives.supervised import Supervised
from gdcore._types import Array, Data
from gdcore.estimators._base import GDEstimator
from gdcore.estimators._examples import Coding, Examples, scored
from gdcore.estimators._fitted import read_only
from gdcore.estimators._settings import takes_parameters


@takes_parameters
class GDRegressor(RegressorMixin, GDEstimator):  # type: ignore[misc]
    """A regression fitted by `minimize`. With no arguments, it is least squares.

    Parameters
    ----------
    loss : str, function or object from `gdcore.losses`
        "squared", "absolute", "poisson", any loss from `gdcore.losses`, or your own ``fun(z, y)``.
    l2 : float, "auto" or "cv"
        As for `GDClassifier`, but "auto" is only enough to steady dependent columns.
    **others
        As for `GDClassifier`, without `class_weight`.

    Attributes
    ----------
    coef_ : array of shape (d,), or (K, d) for a y of shape (n, K)
    intercept_ : float, or array of shape (K,)
    l1_, l2_, path_, result_, n_iter_, n_features_in_, feature_names_in_
        As for `GDClassifier`.

    Examples
    --------
    >>> x = np.arange(1000.0, 1021.0)
    >>> line = GDRegressor().fit(x[:, None], 2 * x + 1)
    >>> line.coef_.round(6), round(line.intercept_, 6)
    (array([2.]), 1.0)
    """

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = not self._has_hidden_layers
        return tags

    @property
    def coef_(self) -> Array:
        coefs = self._coefs()
        return read_only(coefs[0] if len(coefs) == 1 else np.vstack(coefs))

    @property
    def intercept_(self) -> float | Array:
        intercepts = np.hstack(self._linear_part("intercept"))
        return read_only(intercepts) if len(intercepts) > 1 else float(intercepts[0])

    def partial_fit(
        self, X: Data, y: Data, sample_weight: Data = None, *, offset: Data = None
    ) -> Self:
        """Learn from one more chunk, in one epoch. See `GDClassifier.partial_fit`."""
        examples = self._examples(X, y, sample_weight, offset, self.__sklearn_is_fitted__())
        return self._partial_fit(self._trial(), examples)

    def predict(self, X: Data, *, offset: Data = None) -> Array:
        """The mean or the quantile for each row. A model fitted with an `offset` needs one."""
        X = self._fitted_features(X)
        return self._answers(self._schema.loss._predict, X, offset)

    def score(self, X: Data, y: Data, sample_weight: Data = None, *, offset: Data = None) -> float:
        """R² of the predictions."""
        self._require_offset_to_score(offset)
        return scored(r2_score, self.predict, Examples(X, y, sample_weight, offset))

    def _objective(self, examples: Examples, coding: Coding) -> Supervised:
        if losses._resolve(self.loss)._classifies:
            raise ValueError(f"loss={self.loss!r} is for classes; use GDClassifier")
        return self._model_objective(examples, coding, self.loss)
