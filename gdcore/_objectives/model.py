"""What all fitted models share. They hold no training data."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from gdcore._binding import core
from gdcore._dask.collections import is_dask
from gdcore._dask.rowwise import map_rows
from gdcore._data.encoding import encode_few_rows, require_width
from gdcore._data.features import Features
from gdcore._data.fields import plain_numbers
from gdcore._data.levels import Label
from gdcore._data.tables import Columns, column_names, is_table
from gdcore._data.targets import read_offset
from gdcore._objectives.export import encode
from gdcore._objectives.layers import Layers, suits_kernels
from gdcore._objectives.row_blocks import MANY_ROWS, block_size, by_blocks
from gdcore._storage import files, storable
from gdcore._storage.validation import require
from gdcore._types import Array, Data, DType, Matrix
from gdcore.losses import _Loss

Link: TypeAlias = Callable[[Array], Array]  # from the scores of some rows to their answers

_FEW_ROWS = 64  # for which each microsecond of a call counts
_LARGE = 2**18  # entries, from which `find_not_finite` takes threads


@storable("schema", "width columns loss outputs labels has_offset classes")
@dataclass(frozen=True)
class Schema:
    """A model's input columns and outputs, apart from its weights."""

    width: int
    columns: Columns | None
    loss: _Loss
    outputs: int
    labels: tuple[int, int] | None
    has_offset: bool
    classes: tuple[Label, ...] | None = None  # an estimator's, in the place of `labels`

    @property
    def is_against_rest(self) -> bool:
        """Whether each score was fitted to one class against the rest."""
        return bool(self.classes) and self.outputs > 1 and not self.loss._multiclass

    def _validate(self) -> None:
        if self.classes is not None:
            is_count = self.loss._classifies and len(self.classes) == max(self.outputs, 2)
            require(is_count, "the classes and the scores")
        if self.columns:
            require(self.columns.width == self.width, "the columns and their number")


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    _schema: Schema

    @property
    def _layers(self) -> Layers:
        raise NotImplementedError

    @property
    def _dtype(self) -> DType:
        return self._layers.coefs[0].dtype

    @property
    def _units(self) -> list[int]:
        """Of each layer."""
        return [self._schema.outputs]

    def _scores(self, matrix: Matrix, threads: int | None = None) -> Array:
        return self._layers.scores(matrix, threads)

    @property
    def _fitted_targets(self) -> Array | None:
        """For several targets, whether each had data to fit."""
        schema = self._schema
        is_one = schema.outputs == 1 or schema.loss._multiclass
        return None if is_one else np.ones(schema.outputs, bool)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self._schema.width} features, {self._schema.loss!r}>"

    @property
    def feature_names(self) -> list[str] | None:
        """For a model of a table, the name of each coded column, as in ``"colour=red"``."""
        return self._schema.columns.coded_names if self._schema.columns else None

    def decision_function(self, X: Data, offset: Data = None) -> Array:
        """The scores: one for each row, or one for each row and class or target.

        A model that was fitted with an `offset` needs one here. Like `predict` and
        `predict_proba`, this answers a Dask collection with a lazy Dask array.
        """
        if is_dask(X):
            return map_rows(self.decision_function, X, offset=offset)
        return self._answers(X, offset)

    def _answers(self, X: Data, offset: Data, link: Link = np.asarray, threads: int = 0) -> Array:
        """A large X that needs no coding is read once: its scores are checked, or else each
        block is while it is in the cache. Threads for a check would also contend with BLAS's."""
        shape: Data = getattr(X, "shape", ())
        if len(shape) == 2 and (shape[0] >= MANY_ROWS or shape[0] * shape[1] >= _LARGE):
            with suppress(ValueError):  # the usual way fills the gap, or names it by its column
                if (array := self._unchecked(X, offset)) is not None:
                    return self._coded_answers(array, offset, link, threads, is_checked=False)
        return self._coded_answers(self._inputs(X, offset), offset, link, threads)

    def _unchecked(self, X: Data, offset: Data) -> Array | None:
        """X, if it is an array or a table of just the model's numbers. It may have gaps."""
        columns = self._schema.columns
        if columns and is_table(X) and columns.are_just(column_names(X)):
            X = plain_numbers(X) if self._layers.shows_gaps else None
        if type(X) is not np.ndarray or len(X) <= 2:
            return None
        first = X[:2].copy() if X.flags.f_contiguous and self._layers.shows_gaps else X[:2]
        return X if self._inputs(first, offset) is first else None

    def _coded_answers(
        self, matrix: Matrix, offset: Data, link: Link, threads: int, *, is_checked: bool = True
    ) -> Array:
        schema, rows = self._schema, matrix.shape[0]
        if is_checked and offset is None and rows < _FEW_ROWS:
            return link(self._scores(matrix))
        if offset is not None:
            dtype = np.result_type(matrix.dtype, self._dtype)
            offset = read_offset(offset, rows, schema.outputs, dtype, schema.loss)
        score, size = self._scores, block_size(matrix, self._units)
        shows_gaps = not is_checked and self._layers.shows_gaps
        if len(self._units) == 1 and suits_kernels(matrix, schema.outputs):
            score, size = self._layers.scores, None
        elif size and not isinstance(matrix, np.ndarray):
            score = self._layers.for_sparse_blocks(matrix.dtype).scores

        def answer(block: Matrix, rows: slice) -> Array:
            with np.errstate(invalid=None if is_checked else "ignore"):
                scores = score(block, 1 if size else threads)
            if not is_checked and core.find_not_finite(scores if shows_gaps else block, 1) >= 0:
                raise ValueError("X has a gap")
            if offset is not None:
                scores += offset[rows]
            return link(scores)

        return by_blocks(answer, matrix, size, threads) if size else answer(matrix, slice(None))

    def _inputs(self, X: Data, offset: Data) -> Matrix:
        schema = self._schema
        matrix: Matrix = None
        if schema.columns and self._dtype == np.float64 and is_table(X):
            matrix = encode_few_rows(schema.columns, X)
        if matrix is None:
            matrix = Features(X).for_prediction(schema.columns)
        require_width(matrix.shape[1], schema.width)
        if schema.has_offset and offset is None:
            raise ValueError("the model was fitted with an offset, so it needs offset= here too")
        return matrix

    def predict(self, X: Data, offset: Data = None) -> Array:
        """The mean for a regression, and the label for classes."""
        if is_dask(X):
            return map_rows(self.predict, X, offset=offset)
        return self._answers(X, offset, self._predictions)

    def _predictions(self, scores: Array) -> Array:
        schema = self._schema
        predicted = scores.argmax(1) if schema.is_against_rest else schema.loss._predict(scores)
        labels = schema.classes or schema.labels
        return np.array(labels)[predicted] if labels else predicted

    def predict_proba(self, X: Data, offset: Data = None) -> Array:
        """The probabilities of a logistic or softmax model, with a column for each class.

        With several labels, each column has the probability that its label is 1.
        """
        if not (loss := self._schema.loss)._gives_probabilities:
            raise ValueError(f"the loss {loss!r} gives no probabilities")
        if is_dask(X):
            return map_rows(self.predict_proba, X, offset=offset)
        link = loss._shares_against_rest if self._schema.is_against_rest else loss._probabilities
        return self._answers(X, offset, link)

    def export(self, path: files.FilePath) -> None:
        """Write the model to one flat file, for ``gd_model_load`` in the C library.

        The file is replaced whole or not at all. It has the names and levels of a table's columns.
        """
        target, schema = files.destination("path", path), self._schema
        labels = schema.classes or schema.labels
        flat = encode(self._layers, schema.loss, labels, schema.has_offset, schema.columns)
        files.replace_whole(target, lambda file: file.write(flat))
