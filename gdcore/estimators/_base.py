"""What the two estimators share: from parameters to calls of `minimize`."""

import copy
import functools
import operator
from collections.abc import Sequence
from typing import Literal, Self, cast

import numpy as np
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from gdcore import _checks, losses
from gdcore._batches import Shuffle
from gdcore._binding import core
from gdcore._dask.collections import gather, is_dask, persist, without_rows
from gdcore._dask.rowwise import map_rows
from gdcore._data.census import Missing, Unseen
from gdcore._data.sparse import is_sparse
from gdcore._data.tables import as_frame, column_names, is_table
from gdcore._diagnostics.inference.options import Errors, Weights
from gdcore._diagnostics.summary import summarize
from gdcore._diagnostics.summary_table import Summary
from gdcore._driver.by_target import results_by_target
from gdcore._driver.result import Result
from gdcore._objectives.linear import Linear
from gdcore._objectives.linear.penalty_options import CoefBounds
from gdcore._objectives.model import Link
from gdcore._objectives.network import Network
from gdcore._objectives.supervised import Supervised
from gdcore._rules import FirstOrderRule
from gdcore._solvers.stochastic.stream_table import Writes
from gdcore._types import Array, Data
from gdcore.estimators._each_task import fit_each
from gdcore.estimators._examples import Examples, checked_features, checked_targets, is_plain
from gdcore.estimators._growth import Growth
from gdcore.estimators._live import LiveResult, outline_of, whole
from gdcore.estimators._penalties import Penalties
from gdcore.estimators._stream import Stream
from gdcore.estimators._tasks import Coding, RunOptions, Tasks, answers_of

# For a first-order rule without `epochs`, as in SGDClassifier.
_EPOCHS, _TOL = 1000, 1e-3


class GDEstimator(Penalties):
    """No attribute is set until all the runs of a fit have ended well."""

    loss: losses._LossLike
    coef_bounds: CoefBounds = None  # the defaults here serve pickles that lack them
    fit_intercept: bool
    missing: Missing = "refuse"
    unseen: Unseen = "refuse"
    hidden: int | Sequence[int]
    activation: Literal["relu", "tanh", "logistic"]
    dropout: float
    batch_size: int | None
    epochs: int | None
    tol: float | None
    shuffle: Shuffle
    average: bool
    plateau: tuple[float, int] | None
    early_stopping: bool
    validation_fraction: float
    patience: int
    max_seconds: float | None
    warm_start: bool
    progress: bool
    n_jobs: int | None
    random_state: int | np.random.RandomState | None

    _streams: list[Stream]

    def _store(self, arguments: dict[str, object]) -> None:
        """The arguments of ``__init__``, unchecked until `fit`, as scikit-learn asks."""
        for name, value in arguments.items():
            if value is not self:
                setattr(self, name, value)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.missing == "indicate"
        return tags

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
        classes = getattr(self, "classes_", None)
        estimator = self
        if self.l2 == "auto" and classes is None:  # that penalty is no part of the model
            estimator = copy.copy(self).set_params(l2=0.0)
        examples = self._examples(**rows, fitted=True)
        tasks = estimator._tasks(examples, classes, Coding(self._schema.columns)).apart()
        tables = [
            summarize(objective, whole(result), kind, level, classes)
            for objective, result in zip(tasks, self._earlier(tasks, True)[0], strict=True)
            if result
        ]
        return tables[0] if len(tables) == 1 else Summary._joined(tables, classes)

    def _tasks(self, examples: Examples, classes: Array | None, coding: Coding) -> Tasks:
        raise NotImplementedError

    def _objective(
        self,
        examples: Examples,
        coding: Coding,
        loss: losses._LossLike,
        n_classes: int | None = None,
    ) -> Supervised:
        shared, (l1, l2) = examples._asdict(), self._strengths(self._has_hidden_layers)
        shared.update(
            loss=loss, l2=l2, n_classes=n_classes, missing=self.missing, unseen=self.unseen
        )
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

    def _validation_set(
        self, X: Data, y: Data, sample_weight: Data, offset: Data
    ) -> Examples | None:
        if X is None and y is None and sample_weight is None and offset is None:
            return None
        if X is None or y is None:
            raise ValueError("a validation set needs both X_val and y_val")
        return self._examples(X, y, sample_weight, offset, fitted=False)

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

    def _fit(
        self, examples: Examples, held_out: Examples | None, classes: Array | None = None
    ) -> Self:
        trial = copy.copy(self)
        trial._path = None
        if any(self._searched):
            trial._found = 0.0, 0.0
            linear = cast(Linear, trial._tasks(examples, classes, self._coding_to_fit).objective)
            seed, threads = self._seed(), self._threads()
            trial._search(linear, examples.y, seed=seed, progress=self.progress, threads=threads)
        self.__dict__ = trial._fit_at_strengths(examples, held_out, classes).__dict__
        return self

    def _fit_at_strengths(
        self, examples: Examples, held_out: Examples | None, classes: Array | None
    ) -> Self:
        given = examples, held_out, classes
        options = self._options() | {"epochs": self.epochs, "tol": self.tol, "seed": self._seed()}
        # This also names a bad row before any split.
        tasks = self._tasks(examples, classes, self._coding_to_fit)
        if _checks.flag("early_stopping", self.early_stopping):
            options["patience"] = self.patience
            if held_out is None:
                share = _checks.number("validation_fraction", self.validation_fraction, 0, 1, "()")
                examples, held_out = examples.split(share, options["seed"], classes is not None)
                tasks = self._tasks(examples, classes, Coding(tasks.objective._columns))
        if self.epochs is None and isinstance(self.optimizer, FirstOrderRule):
            options["epochs"] = _EPOCHS
            if self.tol is None and not self.early_stopping:
                options["tol"] = _TOL
        # Under a rule or a validation set, each class against the rest stops by its own losses.
        own_stops = tasks.listed and (isinstance(self.optimizer, FirstOrderRule) or bool(held_out))
        apart = own_stops or self._has_hidden_layers or (self._warm and len(self._results) > 1)
        tasks = tasks.apart() if apart else tasks
        earlier, _ = self._earlier(tasks, self._warm)
        coding = Coding(tasks.objective._columns)
        held = self._tasks(held_out, classes, coding) if held_out else None
        held = held.apart() if held and apart else held
        results, streams = zip(
            *fit_each(tasks, held, earlier, self.max_seconds, options), strict=True
        )
        new_X = None if self._warm else examples.X
        self._set_fitted(tasks.objective, list(results), list(streams), new_X)
        return self._steadied(tasks.objective, lambda trial: trial._fit_at_strengths(*given))

    def _partial_fit(self, examples: Examples, classes: Array | None = None) -> Self:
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
        tasks = self._tasks(examples, classes, coding)
        if automatic or tasks.listed or (fitted and len(self._results) > 1):
            tasks = tasks.apart()
        chunk, moments = tasks.objective, self._moments
        if isinstance(chunk, Linear) and chunk._moments and moments:  # one row has no variance
            growth = Growth.between(self._schema, chunk)
            chunk._fit_penalty_to_columns(growth.moments(moments) if growth else moments)
        earlier, earlier_streams = self._earlier(tasks, fitted)
        options = self._options() | {"epochs": 1, "tol": None, "patience": None}
        results: list[Result | LiveResult] = []
        streams: list[Stream] = []
        writes: Writes = []
        for task, (objective, previous) in enumerate(zip(tasks, earlier, strict=True)):
            seed = outline_of(previous)._state.settings.seed if previous else self._seed()
            result, stream = earlier_streams[task].advance(
                objective, previous, options | {"seed": seed}, writes
            )
            results.append(result)
            streams.append(stream)
        trial = object.__new__(type(self))
        trial.__dict__.update(vars(self))
        trial._set_fitted(chunk, results, streams, None if fitted else examples.X)
        writes.append(functools.partial(self.__dict__.update, vars(trial)))
        list(map(operator.call, writes))  # in one call, which an interrupt cannot divide
        return self

    def _earlier(
        self, tasks: Tasks, fitted: bool
    ) -> tuple[Sequence[Result | LiveResult | None], list[Stream]]:
        """The result and the stream that each task goes on from."""
        if not fitted:
            return [None] * len(tasks), [Stream()] * len(tasks)
        results, streams, objective = self._results, self._streams, tasks.objective
        if growth := Growth.between(self._schema, objective):
            streams = [growth.stream(*pair) for pair in zip(streams, results, strict=True)]
            results = [growth.result(result) for result in results]
        is_joint = self._schema.outputs > 1 and not self._schema.loss._multiclass
        if is_joint and len(tasks) > 1 and isinstance(objective, Linear):
            results = results_by_target(whole(results[0]), objective._matching(results[0].model))
            streams = [streams[0].target(number) for number in range(len(results))]
        if len(tasks) != len(results) or self._is_linear != isinstance(objective, Linear):
            raise ValueError(
                "loss, hidden or y's shape has changed the kind of model; fit a clone instead"
            )
        return results, streams

    def _set_fitted(
        self,
        objective: Supervised,
        results: Sequence[Result | LiveResult],
        streams: list[Stream],
        new_X: Data,
    ) -> Self:
        if is_plain(new_X):
            self.n_features_in_ = new_X.shape[1]
            self.__dict__.pop("feature_names_in_", None)
        elif new_X is not None:
            validate_data(self, without_rows(new_X), skip_check_array=True)
        self._results, self._streams = results, streams
        self._found = objective._penalty.l1, objective._penalty.l2
        has_moments = isinstance(objective, Linear) and not objective._words
        self._moments = cast(Linear, objective)._moments if has_moments else None
        return self

    def _options(self) -> RunOptions:
        return RunOptions(
            optimizer=self.optimizer,
            batch_size=self.batch_size,
            shuffle=self.shuffle,
            average=self.average,
            plateau=self.plateau,
            progress=self.progress,
            threads=self._threads(),
        )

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
