"""`Nonlinear`."""

import copy
import itertools
import math
import zlib
from collections.abc import Callable, Iterator
from typing import Self

import numpy as np

from gdcore import _checks, losses
from gdcore._binding.core import TracedProblem
from gdcore._data.fingerprint import fingerprint
from gdcore._objectives.base import BaseObjective
from gdcore._objectives.model import Schema
from gdcore._objectives.nonlinear.columns import RowFields, checked_index
from gdcore._objectives.nonlinear.fits import Fits, read_fits
from gdcore._objectives.nonlinear.model import NonlinearModel
from gdcore._penalty import Penalty
from gdcore._storage import storable
from gdcore._tracing.graph import Graph
from gdcore._tracing.model import CompiledModel, compile_model
from gdcore._tracing.program import Program, Row, Shape, trace
from gdcore._tracing.values import Parameters
from gdcore._types import Array, Data, DTypeLike

MOST_DENSE = 1000  # parameters of a fit, for a Jacobian with a column for each
_PIECE = 2**20  # of the rows' slopes, that are held at once


@storable(
    "nonlinear",
    model="_function",
    X="_X",
    y="_y",
    loss="_given_loss",
    penalty="_penalty",
    sample_weight="_sample_weight",
)
class Nonlinear(BaseObjective):
    """The mean loss of a model that you write in NumPy, plus ``l2 / 2 * ‖x‖²``.

    The model is traced, differentiated and then run in the kernels. Whatever else it uses, such
    as a global variable, keeps the value that it had in the objective's first use.

    Parameters
    ----------
    model : callable
        ``model(p, row)`` gives one row's score, or for softmax a vector of them. p has the form of
        ``x0``, which `minimize` needs; the rules compute in float32 if that is float32. An integer
        column may index an array of p.
    X : array of shape (n,) or (n, d), dict of such arrays, or table
        A row is a number, a vector, or is read as ``row["name"]``. C-ordered floats are not copied.
    y : array of shape (n,), or (n, K) for K independent fits, optional
        Without it, the model gives the row's loss itself. For K fits, each array of ``x0`` has a
        first axis of K, and the objective is the sum of theirs. A fit is left out if its y has a
        NaN in a row with weight.
    loss : str, function or object from `gdcore.losses`
        As for `Linear`.
    l2 : float
        The penalty, on all the parameters.
    sample_weight : array of shape (n,), or like y, optional

    Examples
    --------
    >>> t = np.arange(4.0)
    >>> problem = gd.Nonlinear(lambda p, t: p["a"] * np.exp(-p["k"] * t), t, 8 / 2**t)
    >>> fit = gd.minimize(problem, {"a": 1.0, "k": 1.0})
    >>> fit.model.predict([4.0, 5.0]).round(6)
    array([0.5 , 0.25])
    """

    n_samples: int
    _program: Program  # this and the next three are set once it is prepared
    _shapes: list[Shape]  # of one fit's arrays
    _places: Array | None  # in x, of each fit's parameters, if there are several fits
    _indices: list[Array]

    def __init__(
        self,
        model: Callable[[Data, Data], Data],
        X: Data,
        y: Data = None,
        loss: losses._LossLike = "squared",
        *,
        l2: float = 0,
        sample_weight: Data = None,
    ) -> None:
        if not callable(model):
            raise TypeError(f"model must be a function model(p, row), not {model!r:.80}")
        self._function, self._X, self._y, self._sample_weight = model, X, y, sample_weight
        self._given_loss, self._penalty = losses._resolve(loss), Penalty(_checks.number("l2", l2))
        if y is None and self._given_loss != losses._resolve("squared"):
            raise ValueError(f"loss={loss!r} needs y; without y, the model gives the loss itself")
        self._derive()

    def _derive(self) -> None:
        self._fields = RowFields(self._X)
        self.n_samples = rows = self._fields.rows
        y = np.zeros(rows) if self._y is None else self._y
        self._data: Fits = read_fits(y, self._given_loss, rows, self._sample_weight)
        self._fits, self._mean_weight = len(self._data.is_live), self._data.targets.mean_weight
        self._traces: list[tuple[object, Program]] = []  # for each form of x; copies share them

    def __repr__(self) -> str:
        fits = f", {self._fits:,} fits" if self._fits > 1 else ""
        loss = f", {self._loss!r}" if self._loss else ""
        return f"<Nonlinear on {self.n_samples} rows{fits}{loss}>"

    @property
    def _loss(self) -> losses._Loss | None:
        return None if self._y is None else self._given_loss

    @property
    def _smooth(self) -> bool:  # type: ignore[override]
        return self._given_loss._smooth

    @property
    def _sparse_steps(self) -> bool:
        return any(each.first_row >= 0 for each in self._compiled().lookups)

    def _prepared(self, x: Data, threads: int = 0) -> Self:
        if x is None:
            raise ValueError("a Nonlinear needs a start, which gives p its form: pass x0")
        prepared = super()._prepared(x, threads)
        prepared._take_form_of(x)
        prepared._shapes = prepared._shapes_of_one_fit()
        prepared._places = prepared._places_of_fits() if self._fits > 1 else None
        form = prepared._structure, prepared._shapes
        program = next((program for known, program in self._traces if known == form), None)
        if program is None:
            program = prepared._traced()
            self._traces.append((form, program))
        prepared._program, prepared._indices = program, self._fields.indices(program)
        return prepared

    def _shapes_of_one_fit(self) -> list[Shape]:
        structure, fits = self._structure, self._fits
        shapes = [leaf.shape for leaf in structure.leaves] if structure else [self._shape]
        if fits == 1:
            return shapes
        labels = structure.labels("x0") if structure else ["x0"]
        for label, shape in zip(labels, shapes, strict=True):
            if shape[:1] != (fits,):
                raise ValueError(
                    f"y has {fits} columns, one for each fit, so {label} needs a first axis of "
                    f"{fits}, not the shape {shape}; np.full({(fits, *shape)}, start) repeats one"
                )
        return [shape[1:] for shape in shapes]

    def _places_of_fits(self) -> Array:
        """x has one array after another, and each of those has one fit after another."""
        ends = np.cumsum([self._fits * math.prod(shape) for shape in self._shapes])
        arrays = np.split(np.arange(self._size), ends[:-1])
        return np.hstack([each.reshape(self._fits, -1) for each in arrays])

    def _traced(self) -> Program:
        starts = [0, *itertools.accumulate(map(math.prod, self._shapes))]

        def call(graph: Graph, row: Row) -> Data:
            arrays = map(Parameters, itertools.repeat(graph), starts, self._shapes)
            p = self._structure.assemble(arrays) if self._structure else next(arrays)
            return self._function(p, row[None] if None in self._fields.shapes else row)

        program = trace(call, self._fields.shapes, starts[-1], self.n_samples)
        outputs, targets = len(program.results), self._data.targets
        if targets.loss._multiclass and outputs < targets.outputs:
            raise ValueError(
                f"softmax needs a score for each of the {targets.outputs} classes, but the model "
                f"gives {outputs}"
            )
        if outputs > 1 and not targets.loss._multiclass:
            raise ValueError(
                f'the model gives {outputs} numbers for one row, but only loss="softmax" takes '
                "more than one; it gets a single row, so sum over any vector"
            )
        return program

    def _compiled(self, dense: bool = False) -> CompiledModel:
        """`dense` code has a derivative for each parameter, as that of several fits always does."""
        dense = dense or self._fits > 1
        if dense and self._program.size > MOST_DENSE:
            raise ValueError(
                f"standard errors and several fits at once take at most {MOST_DENSE:,} parameters "
                f"for a fit, but there are {self._program.size:,}"
            )
        return compile_model(self._program, dense)

    def _native(self, dense: bool = False, dtype: DTypeLike | None = None) -> TracedProblem:
        code_and_rows = self._compiled(dense), self._fields, self._indices, dtype or self._dtype
        return TracedProblem(*code_and_rows, self._penalty, self._data, self._loss, self._places)

    def _with_data(self, data: Fits) -> Self:
        twin = copy.copy(self)
        twin._data, twin._counted = data, 0
        return twin

    def _by_fit(self, x: Array) -> Array:
        """A new table, with a row of parameters for each fit."""
        return x[None].copy() if self._places is None else x[self._places]

    def _from_fits(self, points: Array) -> Array:
        if self._places is None:
            return np.array(points[0], self._dtype)
        x = np.empty(self._size, self._dtype)
        x[self._places] = points
        return x

    def _names(self) -> list[str]:
        """Of one fit's parameters, as in ``"rate"``, ``"peak.width[1]"`` and ``"p[0]"``."""
        labels = self._structure.labels("") if self._structure else [""]
        paths = [label.replace("['", ".").replace("']", "") for label in labels]
        paths = [path[1:] if path.startswith(".") else f"p{path}" for path in paths]
        return [
            path + (str(list(index)) if index else "")
            for path, shape in zip(paths, self._shapes, strict=True)
            for index in np.ndindex(shape)
        ]

    def _row_gradients(self, x: Array, dense: bool) -> Iterator[tuple[slice, slice, Array]]:
        """Some fits and rows at a time, and their weighted gradients: (fits, variables, rows)."""
        native, points = self._native(dense, np.float64), self._by_fit(x).astype(np.float64)
        most_rows = _PIECE // (native.answer(points[:1], 0, slice(1), True, 1).size + 1) + 1
        most_fits = most_rows // self.n_samples + 1
        for fit in range(0, self._fits, most_fits):
            for row in range(0, self.n_samples, most_rows):
                fits, rows = slice(fit, fit + most_fits), slice(row, row + most_rows)
                yield fits, rows, native.answer(points[fits], fit, rows, True, self._threads)

    def _gradient_variance(self, x: Array) -> float:
        from scipy.sparse import csr_array

        compiled, size = self._compiled(), self._program.size
        unpenalized = copy.copy(self)
        unpenalized._penalty, unpenalized._dtype = Penalty(), np.dtype(np.float64)
        mean, total = self._by_fit(unpenalized._evaluate(x)[1]).ravel(), 0.0
        untouched = np.full(x.size, self.n_samples)
        for fits, rows, values in self._row_gradients(x, dense=False):
            count = values.shape[-1]
            places = [np.repeat(compiled.parameters[:, None], count, axis=1)]
            for table in compiled.lookups:
                index = self._indices[table.number][rows]
                places.append(table.start + index * table.width + np.arange(table.width)[:, None])
            columns = np.arange(self._fits)[fits, None, None] * size + np.vstack(places)
            where = np.broadcast_to(np.arange(count), values.shape).ravel(), columns.ravel()
            gradients = csr_array((values.ravel(), where), (count, x.size))  # which adds up repeats
            total += float(np.square(gradients.data - mean[gradients.indices]).sum())
            np.subtract.at(untouched, gradients.indices, 1)
        return (total + float(untouched @ np.square(mean))) / self.n_samples

    def _verify_data(self, *, indices: bool = True) -> None:
        if hasattr(self, "_program"):
            self._native()  # which checks the arrays' sizes
            for index, lookup in zip(self._indices, self._program.lookups, strict=True):
                checked_index("an index", index, lookup[1])

    def _fingerprint(self) -> int:
        compiled, targets = self._compiled(), self._data.targets
        columns = {key: self._fields.numbers(key) for key, _, _ in compiled.columns}
        sums = [fingerprint(each, targets) for each in (*columns.values(), *self._indices)]
        return zlib.crc32(repr(sums).encode(), compiled.checksum)

    def _model(self, x: Array) -> NonlinearModel:
        program, targets = self._program, self._data.targets
        outputs = self._fits * len(program.results)
        schema = Schema(len(program.fields), None, targets.loss, outputs, targets.labels, False)
        return NonlinearModel(schema, program, self._by_fit(x), self._data.is_live)
