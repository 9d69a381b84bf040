"""What a fitted estimator tells of its results and its models."""

import copy
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Self, TypeVar

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gdcore import _checks
from gdcore._data.levels import Label, as_label
from gdcore._driver.result import Result
from gdcore._objectives.linear.model import LinearModel
from gdcore._objectives.model import Model, Schema
from gdcore._path.result import Path
from gdcore._types import Array, Data, DType
from gdcore.estimators._joined import Results
from gdcore.estimators._live import LiveResult, outline_of, whole
from gdcore.estimators._settings import Parameters

T = TypeVar("T", Model, Path)


def read_only(array: Array) -> Array:
    """A view. Most attributes are copies, so a write would be lost."""
    view = array.view()
    view.flags.writeable = False
    return view


class FittedAttributes(Parameters):
    _results: Sequence[Result | LiveResult]
    _path: Path | None = None
    _indicator_type: DType | None = None  # of a classifier's y, if each label has a column

    def _trial(self) -> Self:
        """A shallow copy to learn in, which may then take this one's place."""
        trial = object.__new__(type(self))
        trial.__dict__.update(vars(self))
        return trial

    def __copy__(self) -> Self:
        """A stream learns in place, so two estimators cannot share one."""
        twin = self._trial()
        if self.__sklearn_is_fitted__() and isinstance(self._results[0], LiveResult):
            twin._results = copy.deepcopy(self._results)
        return twin

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_results")

    @property
    def result_(self) -> Result | Results:
        check_is_fitted(self)
        results = [whole(result) for result in self._results]
        if len(results) > 1:
            return Results(results, self._model_classes)
        results[0].model = self._with_classes(results[0].model)
        return results[0]

    @property
    def n_iter_(self) -> int:
        check_is_fitted(self)
        return max(outline_of(result).epochs for result in self._results)

    @property
    def path_(self) -> Path:
        check_is_fitted(self)
        if self._path is None:
            raise AttributeError('path_ needs a fit with l1="cv" or l2="cv"')
        return self._with_classes(self._path)

    @property
    def _model_classes(self) -> tuple[Label, ...] | None:
        """The labels that its scores stand for, if it is a classifier's."""
        has_classes = hasattr(self, "classes_") and self._indicator_type is None
        return tuple(map(as_label, self.classes_)) if has_classes else None

    def _with_classes(self, fitted: T) -> T:
        """The same, but predicting the estimator's own labels."""
        schema = fitted._schema
        if schema.classes or not (classes := self._model_classes):
            return fitted
        labelled = copy.copy(fitted)
        _checks.settle(labelled, _schema=replace(schema, classes=classes))
        return labelled

    @property
    def _models(self) -> list[Model]:
        return [r.whole_model if isinstance(r, LiveResult) else r.model for r in self._results]

    def _linear_part(self, name: str) -> list[Array]:
        check_is_fitted(self)
        if not self._is_linear:
            raise AttributeError(f"a network has no {name}_; its layers are in result_.model")
        return [getattr(model, name) for model in self._models]

    def _coefs(self) -> list[Array]:
        """For ``coef_``. scikit-learn's selectors take its entries for X's columns, and offer no
        hook to say otherwise. Without it they turn to `feature_importances_`."""
        coefs, reader = self._linear_part("coef"), sys._getframe(2).f_globals.get("__name__", "")
        is_coded = coefs[0].shape[-1] != self.n_features_in_
        if is_coded and reader.startswith("sklearn.feature_selection"):
            raise AttributeError("coef_ is by coded column; select by feature_importances_")
        return coefs

    @property
    def feature_importances_(self) -> Array:
        sizes = np.abs(np.vstack(self._linear_part("coef"))).sum(axis=0)
        columns = self._schema.columns
        if not columns or columns.width == len(columns.numbers):
            return np.asarray(sizes)
        largest = np.array([sizes[span].max(initial=0) for span in columns.spans.values()])
        indicated = list(columns.indicated)
        largest[indicated] = np.maximum(largest[indicated], sizes[columns.starts[-1] :])
        return largest

    def _require_offset_to_score(self, offset: Data) -> None:
        check_is_fitted(self)
        if offset is None and self._schema.has_offset:
            raise ValueError(
                "the model was fitted with an offset, so it needs offset= here too. A search or "
                "cross-validation passes it to score after "
                "sklearn.set_config(enable_metadata_routing=True), if the estimator has "
                ".set_fit_request(offset=True).set_score_request(offset=True)"
            )

    @property
    def _schema(self) -> Schema:
        first = self._results[0]
        return first.schema if isinstance(first, LiveResult) else first.model._schema

    @property
    def _is_linear(self) -> bool:
        return isinstance(self._results[0].model, LinearModel)
