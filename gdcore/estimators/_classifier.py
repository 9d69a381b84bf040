"""`GDClassifier`."""

import functools
from collections.abc import Mapping
from dataclasses import KW_ONLY, replace
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from gdcore import _checks, losses
from gdcore._dask.collections import without_rows
from gdcore._dask.rowwise import map_rows
from gdcore._data.targets import Targets
from gdcore._objectives.supervised import Supervised
from gdcore._types import Array, Data, DType
from gdcore.estimators._base import GDEstimator
from gdcore.estimators._examples import Coding, Examples, has_several_targets, scored
from gdcore.estimators._fitted import read_only
from gdcore.estimators._labels import (
    encode,
    find_classes,
    indicators,
    require_one_spelling,
    row_weights,
)
from gdcore.estimators._settings import takes_parameters

_LOSSES = {name: loss for name, loss in losses._NAMED.items() if loss._classifies}


def _has_probabilities(estimator: "GDClassifier") -> bool:
    loss = _LOSSES.get(estimator.loss) if isinstance(estimator.loss, str) else estimator.loss
    if not (callable(loss) or getattr(loss, "_gives_probabilities", False)):
        raise AttributeError(f'loss={estimator.loss!r} gives no probabilities; use "logistic"')
    return True


@takes_parameters
class GDClassifier(ClassifierMixin, GDEstimator):  # type: ignore[misc]
    """A classifier fitted by `minimize`. With no arguments, it is logistic regression.

    Parameters
    ----------
    loss : "logistic", "softmax", "hinge", "squared_hinge", function or `losses.Custom`
        The first two are the same here: logistic for two classes, and softmax for more. With
        more than two classes, the others fit one model for each class against the rest. A loss
        of your own gets y as 0 or 1, and has the link "logit".
    l2, l1 : float or "cv"; `l2` may also be "auto"
        With numbers, the objective is the mean loss plus ``l2 / 2 * ‖coef‖² + l1 * ‖coef‖₁``.
        "auto" is one over the number of rows, and "cv" is the best of 50 strengths by
        cross-validation. Both apply as under ``penalty_weights="scaled"``, so the columns' units
        do not matter. If both are "cv", they are equal.
    penalty_weights, coef_bounds
        As for `Linear`.
    cv : int, splitter, or iterable of (train, test) row indices
        The folds for "cv". A number of them is drawn by `random_state`, and stratified.
    fit_intercept : bool
    missing, unseen
        As for `Linear`, but by default gaps get indicators, and new levels the mean effect.
    hidden, activation, dropout
        With hidden layers, as in ``hidden=(100,)``, the model is a `Network`. It takes no `l1`.
    optimizer : "auto" or rule
        "auto" needs no rate and no scaling. A rule's settings are parameters too, as in
        ``optimizer__lr``.
    batch_size : int, optional
        For a first-order rule: 1 is SGD, and the default is all the rows.
    epochs : int, optional
        Without it, a first-order rule runs at most 1,000, to ``tol=1e-3`` or an early stop.
    tol, shuffle, average, plateau, max_seconds, progress
        As for `minimize`. The models of each class against the rest share `max_seconds`.
    early_stopping : bool
        Stop after `patience` epochs without a lower validation loss, and keep the best epoch.
    validation_fraction : float
        The share of the rows held out for that, unless `fit` is given ``X_val``.
    patience : int
    class_weight : dict or "balanced", optional
        Multiplies the weight of each row of a class. "balanced" gives each class the same total.
    warm_start : bool
        Start `fit` from the present coefficients.
    n_jobs : int, optional
        The most threads. None and -1 use every core. The result does not depend on it.
    random_state : int, RandomState or None
        An integer is the `seed` of `minimize`.

    Attributes
    ----------
    classes_ : array of shape (K,)
        For K labels, 0 to K - 1.
    coef_ : array of shape (1, d) for two classes, or else (K, d)
        d counts each level of a ``category`` column; ``result_.model.feature_names`` names them.
    intercept_ : array of shape (1,) or (K,)
        A network has neither; its layers are in ``result_.model``.
    feature_importances_ : array of shape (n_features_in_,)
        For each column of X, the size of its largest coefficient, summed over the classes.
    l1_, l2_ : float
        The strengths in use.
    path_ : Path
        With "cv": each strength's model and validation losses.
    result_ : Result
        With the loss history and why the run stopped. For each class against the rest, a list,
        whose ``model`` and ``save`` cover all the classes.
    n_iter_ : int
        The epochs run.
    n_features_in_, feature_names_in_
        The columns of X.

    Examples
    --------
    >>> model = GDClassifier().fit([[1990], [2000], [2010], [2020]], ["old", "old", "new", "new"])
    >>> model.predict([[1995], [2015]])
    array(['old', 'new'], dtype='<U3')
    """

    loss: losses._LossLike = "logistic"
    _: KW_ONLY
    class_weight: Mapping[Any, float] | Literal["balanced"] | None = None

    _plain_l2 = 1e-4

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = not self._has_hidden_layers
        return tags

    @property
    def coef_(self) -> Array:
        return read_only(np.vstack(self._coefs()))

    @property
    def intercept_(self) -> Array:
        return read_only(np.hstack(self._linear_part("intercept")))

    def _find_classes(self, y: Data, given: Data) -> None:
        labels = self._read_labels(y, self._warm)
        if not self._warm:
            self.classes_ = find_classes("y", y) if labels is None else labels
            require_one_spelling("y", given, self.classes_)

    def _read_labels(self, y: Data, fitted: bool) -> Array | None:
        """The numbers of y's columns, if it has one for each label. It also notes their type."""
        several = has_several_targets(y)
        if fitted and several != (self._indicator_type is not None):
            kind = "one class for each row" if several else "a column for each label"
            raise ValueError(f"the model was fitted on a y with {kind}; fit a clone instead")
        self._indicator_type = None
        if not several:
            return None
        header = np.asarray(without_rows(y))
        self._indicator_type = header.dtype if header.dtype.kind in "biuf" else np.dtype(int)
        return np.arange(header.shape[1])

    def partial_fit(
        self,
        X: Data,
        y: Data,
        classes: Data = None,
        sample_weight: Data = None,
        *,
        offset: Data = None,
    ) -> Self:
        """Learn from one more chunk, in one epoch.

        With ``optimizer="auto"`` this is an adaptive rule on standardized columns, so their units
        do not matter; a linear model's `l2` and `l1` then apply to the standardized coefficients.
        With a rule, it is `resume`.

        Parameters
        ----------
        X, y, sample_weight, offset
            As for `fit`. A weight of 1 means the same in every chunk.
        classes : array, optional
            Every label that the stream will have. The first call needs it, unless y has a column
            for each label.
        """
        if isinstance(self.class_weight, str) and self.class_weight == "balanced":
            raise ValueError(
                'class_weight="balanced" needs all the data; for partial_fit, give a dict'
            )
        fitted, trial = self.__sklearn_is_fitted__(), self._trial()
        examples = self._examples(X, y, sample_weight, offset, fitted)
        if (labels := trial._read_labels(examples.y, fitted)) is not None:
            classes = labels
        if classes is None and not fitted:
            raise ValueError("classes must be passed on the first call to partial_fit")
        if not fitted:
            trial.classes_ = find_classes("classes", classes)
            require_one_spelling("classes", classes, trial.classes_)
        elif classes is not None and not np.array_equal(classes, self.classes_):
            classes = find_classes("classes", classes)
            if not np.array_equal(classes, self.classes_):
                raise ValueError(f"classes is {classes}, but the model has {self.classes_}")
        return self._partial_fit(trial, examples)

    def decision_function(self, X: Data, *, offset: Data = None) -> Array:
        """The scores: that of ``classes_[1]`` for two classes, and else one for each class.

        A model fitted with an `offset` needs one, here and in the other predictions. Each of
        them answers a Dask collection with a lazy Dask array.
        """
        return self._answers(np.asarray, self._fitted_features(X), offset)

    def predict(self, X: Data, *, offset: Data = None) -> Array:
        """The class of each row, or its 0 or 1 for each label."""
        X = self._fitted_features(X)
        if self._indicator_type is not None:
            return self._answers(functools.partial(_indicated, self._indicator_type), X, offset)
        return self._answers(functools.partial(_labels, self.classes_), X, offset)

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Data, *, offset: Data = None) -> Array:
        """The probabilities, with a column for each of ``classes_``."""
        return self._probabilities(X, offset, log=False)

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: Data, *, offset: Data = None) -> Array:
        """Their logarithms, which stay finite where a probability rounds to 0."""
        return self._probabilities(X, offset, log=True)

    def _probabilities(self, X: Data, offset: Data, *, log: bool) -> Array:
        X = self._fitted_features(X)
        if not (loss := self._schema.loss)._gives_probabilities:
            raise ValueError(f"the model was fitted with {loss!r}, which gives no probabilities")
        is_own = loss._is_likelihood or self._indicator_type is not None or len(self.classes_) == 2
        link = loss._probabilities if is_own else loss._shares_against_rest
        return self._answers(functools.partial(link, log=log), X, offset)

    def score(self, X: Data, y: Data, sample_weight: Data = None, *, offset: Data = None) -> float:
        """The accuracy of the predictions."""
        self._require_offset_to_score(offset)
        return scored(accuracy_score, self.predict, Examples(X, y, sample_weight, offset))

    def _objective(self, examples: Examples, coding: Coding) -> Supervised:
        loss, classes = _checked_loss(self.loss), self.classes_
        binary = "logistic" if loss._multiclass else loss
        if has_several_targets(examples.y):
            if self.class_weight is not None:
                raise ValueError(
                    "class_weight needs one class for each row; with several labels, weigh the "
                    "rows by sample_weight"
                )
            coded = examples._replace(y=map_rows(indicators, examples.y))
            return self._model_objective(coded, coding, binary)
        codes, count = encode(examples.y, classes), len(classes)
        weights = row_weights(self.class_weight, classes, codes, examples.sample_weight)
        coded = examples._replace(y=codes, sample_weight=weights)
        if count == 2:
            return self._model_objective(coded, coding, binary)
        # Softmax reads the labels, and an offset for each class, as one-versus-rest needs them too.
        objective = self._model_objective(coded, coding, "softmax", n_classes=count)
        if loss._is_likelihood:
            return objective
        return objective._retargeted(functools.partial(_against_rest, loss))


def _checked_loss(loss: losses._LossLike) -> losses._Loss:
    if callable(loss) and not isinstance(loss, type):
        return losses.Custom(loss, link="logit")
    if not isinstance(loss, losses.Custom):
        return _LOSSES[str(_checks.choice("loss", loss, _LOSSES))]
    if not loss._classifies:
        raise ValueError(f'a classifier\'s custom loss needs link="logit", not {loss.link!r}')
    return loss


def _against_rest(loss: losses._Loss, targets: Targets) -> Targets:
    return replace(targets, loss=loss, labels=(False, True))


def _indicated(dtype: DType, scores: Array) -> Array:
    return np.asarray(scores > 0, dtype)


def _labels(classes: Array, scores: Array) -> Array:
    labels: Array = classes[scores.argmax(axis=1) if scores.ndim == 2 else (scores > 0).astype(int)]
    return labels
