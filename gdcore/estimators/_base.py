"""What the two estimators share: from parameters to calls of `minimize`."""

import functools
import operator
from collections.abc import Sequence
from typing import Self, cast

import numpy as np
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from gdcore import _checks, losses
from gdcore._binding import core
from gdcore._dask.collections import gather, is_dask, persist, without_rows
from gdcore._dask.rowwise import map_rows
from gdcore._data.sparse import is_sparse
from gdcore._data.tables import as_frame, column_names, is_table
from gdcore._diagnostics.inference.options import Errors, Weights
from gdcore._diagnostics.summary import summarize
from gdcore._diagnostics.summary_table import Summary
from gdcore._driver.by_target import results_by_target
from gdcore._driver.result import Result
from gdcore._objectives.linear import Linear
from gdcore._objectives.model import Link
from gdcore._objectives.network import Network
from gdcore._objectives.supervised import Supervised
from gdcore._rules import FirstOrderRule
from gdcore._solvers.stochastic.stream_table import Writes
from gdcore._types import Array, Data
from gdcore.estimators._each_task import fit_each, task_of
from gdcore.estimators._examples import (
    Coding,
    Examples,
    checked_features,
    checked_targets,
    has_several_targets,
    is_plain,
)
from gdcore.estimators._growth import Growth
from gdcore.estimators._joined import answers_of
from gdcore.estimators._live import LiveResult, outline_of, whole
from gdcore.estimators._penalties import Penalties
from gdcore.estimators._settings import RunOptions
from gdcore.estimators._stream import Stream

# For a first-order rule without `epochs`, as in SGDClassifier.
_EPOCHS, _TOL = 1000, 1e-3


class GDEstimator(Penalties):
    """A `_trial` learns, and takes the estimator's place once all its runs have ended well."""

    _streams: list[Stream]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.missing == "indicate"
        return tags

    def fit(
        self,
        X: Data,
        y: Data,
        sample_weight: Data = None,
        *,
        offset: Data = None,
        X_val: Data = None,
        y_val: Data = None,
        sample_weight_val: Data = None,
        offset_val: Data = None,
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array, sparse matrix, DataFrame, or Dask array or DataFrame, of shape (n, d)
            A table's categories and text are one-hot coded.
        y : array of shape (n,), or (n, K) for K targets, or for K labels of 0 and 1
        sample_weight : array of shape (n,), optional
        offset : array of shape (n,), or (n, K) for more than two classes, optional
            Added to the scores, here and in every prediction.
        X_val, y_val, sample_weight_val, offset_val : optional
            A validation set. Its loss joins ``result_.history``, and `early_stopping` watches it.
        """
        examples, held_out = self._examples(X, y, sample_weight, offset, self._warm), None
        if X_val is not None and y_val is not None:
            held_out = self._examples(X_val, y_val, sample_weight_val, offset_val, fitted=False)
        elif any(each is not None for each in (X_val, y_val, sample_weight_val, offset_val)):
            raise ValueError("a validation set needs both X_val and y_val")
        trial = self._trial()
        trial._find_classes(examples.y, y)
        trial._path = None
        if any(self._searched):
            trial._found = 0.0, 0.0
            linear = cast(Linear, trial._objective(examples, self._coding_to_fit))
            seed, threads = self._seed(), self._threads()
            trial._search(linear, examples.y, seed=seed, progress=self.progress, threads=threads)
        self.__dict__ = trial._fit_at_strengths(examples, held_out).__dict__
        return self

    def summary(
        self,
        X: Data,
        y: Data,
        sample_weight: Data = None,
        *,
        offset: Data = None,
        errors: Errors = "model",
        weights: Weights = "frequency",
        clusters: Data = None,
        level: float = 0.95,
    ) -> Summary:
        """The coefficients with their standard errors, as from `gdcore.summary`.

        X, y, `sample_weight` and `offset` must be those that `fit` was given.
        """
        check_is_fitted(self)
        if not self._is_linear:
            raise ValueError("summary is for linear models, and this one has hidden layers")
        rows = persist(X=X, y=y, sample_weight=sample_weight, offset=offset, clusters=clusters)
        kind = errors, weights, rows.pop("clusters")
        classes, estimator = getattr(self, "classes_", None), self._trial()
        if self.l2 == "auto" and classes is None:  # that penalty is no part of the model
            estimator.l2 = 0.0
        examples = self._examples(**rows, fitted=True)
        objective = estimator._objective(examples, Coding(self._schema.columns))
        count = objective._targets.models
        tables = [
            summarize(task_of(objective, number, count), whole(result), kind, level, classes)
            for number, result in enumerate(self._earlier(objective, count)[0])
        ]
        return tables[0] if count == 1 else Summary._joined(tables, classes)

    def _find_classes(self, y: Data, given: Data) -> None:
        """A classifier's first step in `fit`, with y as it has been checked and as it was given."""

    def _objective(self, examples: Examples, coding: Coding) -> Supervised:
        raise NotImplementedError

    def _model_objective(
        self, examples: Examples, coding: Coding, loss: losses._LossLike, **shared: object
    ) -> Supervised:
        """`shared` has further arguments for `Linear` or `Network`."""
        l1, l2 = self._strengths(self._has_hidden_layers)
        shared.update(examples._asdict(), loss=loss, l2=l2)
        shared.update(missing=self.missing, unseen=self.unseen)
        if not self._has_hidden_layers:
            if self.dropout:
                raise ValueError("dropout needs hidden layers, as in hidden=(100,)")
            # A stream's default steps scale the columns themselves.
            is_scaled, weights = coding.is_chunk and self._is_automatic, self.penalty_weights
            if is_scaled and isinstance(weights, str) and weights == "scaled":
                weights = None
            linear = Linear._coded_by(
                coding.columns,
                coding.learns,
                l1=l1,
                penalty_weights=weights,
                coef_bounds=self.coef_bounds,
                intercept=self.fit_intercept,
                **shared,
            )
            return linear if is_scaled else self._scaled(linear, examples.sample_weight is not None)
        if any(self._searched):
            raise ValueError('"cv" is for linear models; for a network, use GridSearchCV')
        if l1 or not self.fit_intercept:
            raise ValueError("with hidden layers, l1 must be 0 and fit_intercept must be True")
        if self.penalty_weights is not None or self.coef_bounds is not None:
            raise ValueError("penalty_weights and coef_bounds are for linear models only")
        return Network._coded_by(
            coding.columns,
            coding.learns,
            hidden=self.hidden,
            activation=self.activation,
            dropout=self.dropout,
            **shared,
        )

    @property
    def _has_hidden_layers(self) -> bool:
        return self.hidden is not None and np.size(self.hidden) > 0

    def _examples(
        self, X: Data, y: Data, sample_weight: Data, offset: Data, fitted: bool
    ) -> Examples:
        """If `fitted`, X must have the columns that the estimator was fitted with."""
        X = self._fitted_features(X) if fitted else checked_features(X, self)
        # The classes, their weights and the fit must all see one computation of a collection.
        read = persist if is_dask(X) else gather
        y = checked_targets(y, self)
        return Examples(**read(X=X, y=y, sample_weight=sample_weight, offset=offset))

    def _has_fitted_form(self, X: Data) -> bool:
        """Whether scikit-learn's checks, which take longer than a few rows do, are sure to pass."""
        names = vars(self).get("feature_names_in_")
        if is_plain(X) or (is_sparse(X) and X.format == "csr" and X.ndim == 2 and X.shape[0]):
            return names is None and X.shape[1] == vars(self).get("n_features_in_")
        return names is not None and is_table(X) and column_names(X) == names.tolist()

    def _fitted_features(self, X: Data) -> Data:
        if self._has_fitted_form(X):
            return X
        check_is_fitted(self)
        names = list(getattr(self, "feature_names_in_", ()))
        X = checked_features(X, self, names)
        header = without_rows(X)
        if is_table(header) and self._schema.columns and names:
            # The model finds a table's columns by name, so their order is free.
            frame = as_frame(header).head(0)
            header = (frame[:, names] if set(names) == set(frame.columns) else frame).to_native()
        validate_data(self, header, reset=False, skip_check_array=True)
        return X

    @property
    def _warm(self) -> bool:
        return _checks.flag("warm_start", self.warm_start) and self.__sklearn_is_fitted__()

    @property
    def _coding_to_fit(self) -> Coding:
        return Coding(self._schema.columns, learns=True) if self._warm else Coding()

    def _fit_at_strengths(self, examples: Examples, held_out: Examples | None) -> Self:
        given, seed = (examples, held_out), self._seed()
        options = self._options(epochs=self.epochs, tol=self.tol, seed=seed)
        objective = self._objective(examples, self._coding_to_fit)  # names a bad row before a split
        if _checks.flag("early_stopping", self.early_stopping):
            options["patience"] = self.patience
            if held_out is None:
                share = _checks.number("validation_fraction", self.validation_fraction, 0, 1, "()")
                examples, held_out = examples.split(share, seed, hasattr(self, "classes_"))
                objective = self._objective(examples, Coding(objective._columns))
        is_rule = isinstance(self.optimizer, FirstOrderRule)
        if self.epochs is None and is_rule:
            options["epochs"] = _EPOCHS
            if self.tol is None and not self.early_stopping:
                options["tol"] = _TOL
        listed = not has_several_targets(examples.y) and objective._targets.models > 1
        # Under a rule or a validation set, each class against the rest stops by its own losses.
        own_stops = listed and (is_rule or held_out)
        apart = own_stops or self._has_hidden_layers or (self._warm and len(self._results) > 1)
        count = objective._targets.models if apart else 1
        earlier = self._earlier(objective, count)[0] if self._warm else [None] * count
        validation = self._objective(held_out, Coding(objective._columns)) if held_out else None
        ends = fit_each(objective, validation, earlier, self.max_seconds, options, listed)
        self._set_fitted(objective, ends, None if self._warm else examples.X)
        return self._steadied(objective, lambda trial: trial._fit_at_strengths(*given))

    def _partial_fit(self, trial: Self, examples: Examples) -> Self:
        if self.early_stopping:
            raise ValueError("early_stopping is for fit; with partial_fit, stop when you choose")
        if self._path is None and any(self._searched):
            raise ValueError('"cv" needs all the data; for partial_fit, give l1 and l2 as numbers')
        automatic = self._is_automatic
        if not (automatic or isinstance(self.optimizer, FirstOrderRule)):
            raise ValueError(
                'partial_fit needs optimizer="auto" or a first-order rule such as gd.Adam(), '
                f"which remember the earlier data, not {self.optimizer!r}"
            )
        if automatic and is_dask(examples.X):
            raise ValueError("partial_fit takes chunks in this process; for Dask's, use fit")
        fitted = self.__sklearn_is_fitted__()
        coding = Coding(self._schema.columns if fitted else None, learns=True, is_chunk=True)
        chunk = trial._objective(examples, coding)
        apart = automatic or not has_several_targets(examples.y)
        count = chunk._targets.models if apart or (fitted and len(self._results) > 1) else 1
        if isinstance(chunk, Linear) and chunk._moments and (moments := self._moments):
            growth = Growth.between(self._schema, chunk)  # one row has no variance of its own
            chunk._fit_penalty_to_columns(growth.moments(moments) if growth else moments)
        earlier = self._earlier(chunk, count) if fitted else ([None] * count, [Stream()] * count)
        writes: Writes = []
        ends = []
        for number, (previous, stream) in enumerate(zip(*earlier, strict=True)):
            seed = outline_of(previous)._state.settings.seed if previous else self._seed()
            options = self._options(epochs=1, tol=None, patience=None, seed=seed)
            ends.append(stream.advance(task_of(chunk, number, count), previous, options, writes))
        trial._set_fitted(chunk, ends, None if fitted else examples.X)
        writes.append(functools.partial(setattr, self, "__dict__", trial.__dict__))
        list(map(operator.call, writes))  # in one call, which an interrupt cannot divide
        return self

    def _earlier(
        self, objective: Supervised, count: int
    ) -> tuple[Sequence[Result | LiveResult], list[Stream]]:
        """The result and the stream that each of so many tasks goes on from."""
        results, streams, schema = self._results, self._streams, self._schema
        if growth := Growth.between(schema, objective):
            streams = [growth.stream(*pair) for pair in zip(streams, results, strict=True)]
            results = [growth.result(result) for result in results]
        is_joint = schema.outputs > 1 and not schema.loss._multiclass
        if is_joint and count > 1 and isinstance(objective, Linear):
            results = results_by_target(whole(results[0]), objective._matching(results[0].model))
            streams = [streams[0].target(number) for number in range(len(results))]
        if count != len(results) or self._is_linear != isinstance(objective, Linear):
            raise ValueError(
                "loss, hidden or y's shape has changed the kind of model; fit a clone instead"
            )
        return results, streams

    def _set_fitted(
        self, objective: Supervised, ends: Sequence[tuple[Result | LiveResult, Stream]], new_X: Data
    ) -> None:
        if is_plain(new_X):
            self.n_features_in_ = new_X.shape[1]
            self.__dict__.pop("feature_names_in_", None)
        elif new_X is not None:
            validate_data(self, without_rows(new_X), skip_check_array=True)
        self._results = [result for result, _ in ends]
        self._streams = [stream for _, stream in ends]
        self._found = objective._penalty.l1, objective._penalty.l2
        has_moments = isinstance(objective, Linear) and not objective._words
        self._moments = cast(Linear, objective)._moments if has_moments else None

    def _options(self, **others: object) -> RunOptions:
        names = "optimizer", "batch_size", "shuffle", "average", "plateau", "progress"
        return {name: getattr(self, name) for name in names} | others | {"threads": self._threads()}

    def _answers(self, link: Link, X: Data, offset: Data) -> Array:
        # Dask's answers are lazy, and must not change with a stream's later chunks.
        models = self._models if is_dask(X) else [result.model for result in self._results]
        answers = functools.partial(answers_of, models, link, self._threads() or 0)
        return map_rows(answers, X, offset=offset)

    def _threads(self) -> int | None:
        if self.n_jobs is None:
            return None
        jobs = _checks.integer("n_jobs", self.n_jobs, -(2**31))
        if not jobs:
            raise ValueError("n_jobs cannot be 0; None or -1 uses every core")
        return jobs if jobs > 0 else max(core.default_threads() + 1 + jobs, 1)

    def _seed(self) -> int:
        if self.random_state is None or isinstance(self.random_state, np.random.RandomState):
            return int(check_random_state(self.random_state).randint(2**31 - 1))
        return _checks.integer("random_state", self.random_state, 0, 2**64 - 1)
