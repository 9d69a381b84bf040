"""What the driver and the solvers may ask of any objective."""

import math
from collections.abc import Callable
from typing import Self

import numpy as np

from gdcore._binding.core import NativeProblem
from gdcore._data.arrays import as_array, as_floats
from gdcore._data.nested import Leaf, Structure, structure_of
from gdcore._objectives.model import Model
from gdcore._penalty import Penalty
from gdcore._types import Array, Data, DType
from gdcore.losses import _Loss


class BaseObjective:
    """Private methods take and give x flat, C-ordered and of `_dtype`."""

    n_samples: int | None

    _shape: tuple[int, ...]  # of x, as the user sees it
    _structure: Structure | None = None  # of an x that is not NumPy's; a tree's `_shape` is flat
    _dtype: DType
    _counted = 0  # evaluations, by this prepared copy
    _threads = 0  # the most to use, or 0 for the default
    _smooth = True  # apart from L1, and as far as is known
    _kink = "its loss"  # for messages: what makes it not smooth
    _convex = False  # as far as is known
    _dropout = 0.0
    _calls_user = False  # an evaluation runs the user's own function
    _most_rows = 0  # that this function gets at once, or 0 for any number
    _is_bounded = False  # the run has bounds, outside which it must not be called
    _hessian: Callable[[Array], Data] | None = None  # the user's own, of x in its `_shape`
    _penalty = Penalty()
    _mean_weight = 1.0
    _unit_weight: float | None = None  # the weight that counts as 1 in a run, if not the mean

    @property
    def _size(self) -> int:
        return math.prod(self._shape)

    @property
    def _n_coefs(self) -> int:
        """The leading parameters, which the penalty covers."""
        return self._size

    @property
    def _loss(self) -> _Loss | None:
        """The loss of each row, for a built-in objective."""
        return None

    @property
    def _sparse_steps(self) -> bool:
        """Whether a step can skip the parameters of columns that its batch lacks."""
        return False

    def _verify_data(self, *, indices: bool = True) -> None:
        """Refuses the user's arrays if they have changed so that a kernel would overrun them.

        Call it whenever the user's code has run. `indices` costs a pass over a sparse X's indices.
        """

    @property
    def _evaluations(self) -> int:
        """Of a batch or of all the rows, since it was prepared."""
        return self._counted

    def _count(self, evaluations: int) -> None:
        """Solvers report those that they make in compiled code."""
        self._counted += evaluations

    def _native(self) -> NativeProblem:
        """The compiled problem that the kernels evaluate."""
        raise NotImplementedError

    def _with(self, **attributes: object) -> Self:
        """A copy that shares everything else."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), **attributes)
        return twin

    def _prepared(self, x: Data, threads: int = 0) -> Self:
        """A copy for one caller, with `_shape`, `_dtype` and `_threads` set; x may be None."""
        return self._with(_threads=threads, _counted=0)

    def _take_form_of(self, x: Data, allows_float32: bool = True) -> None:
        """For an objective whose x is whatever the user's start is."""
        self._structure = structure = structure_of("x0", x)
        if structure:
            is_float32 = allows_float32 and all(leaf.is_float32 for leaf in structure.leaves)
            self._shape = structure.shape if isinstance(structure, Leaf) else (structure.size,)
            self._dtype = np.dtype(np.float32 if is_float32 else np.float64)
        else:
            start = as_floats("x0", x, None if allows_float32 else np.float64)
            self._shape, self._dtype = start.shape, start.dtype
        if not self._size:
            raise ValueError("x0 is empty")

    def _default_start(self, seed: int) -> Array | None:
        return None

    def _model(self, x: Array) -> Model | None:
        return None

    def _fingerprint(self) -> int | None:
        """A cheap number that other data is almost sure to change."""
        return None

    def _matching(self, model: Model | None) -> Self:
        """This objective with its data coded as the model's was."""
        return self

    def _warn_if_rounded(self) -> None:
        """Called by solvers that compute in `_dtype`, which may be too coarse for the targets."""

    def _gradient_variance(self, x: Array) -> float:
        """The mean squared distance of the rows' gradients from their mean.

        Welford's update works with distances from the running mean, and so never cancels.
        """
        rows, mean, scatter = self.n_samples or 1, np.zeros(x.size), 0.0
        for row in range(rows):
            distance = self._evaluate(x, np.array([row], np.int64))[1] - mean
            mean += distance / (row + 1)
            scatter += float(np.square(distance).sum()) * row / (row + 1)
        return scatter / rows

    def _flat(self, name: str, x: Data) -> Array:
        """A user's x, checked. It may be their own array."""
        if self._structure:
            return self._structure.flatten(name, x, self._dtype)
        array = as_floats(name, x, self._dtype)
        if array.shape != self._shape:
            raise ValueError(
                f"{name} has shape {array.shape}, but the objective's is {self._shape}"
            )
        return array.reshape(-1)

    def _shaped(self, flat: Array) -> Data:
        """The reverse of `_flat`, for x or for a gradient."""
        return self._structure.rebuild(flat) if self._structure else flat.reshape(self._shape)

    def _evaluate(self, x: Array, rows: Array | None = None) -> tuple[float, Array]:
        self._count(1)
        gradient = np.empty(self._size, self._dtype)
        x = np.ascontiguousarray(x, self._dtype)
        value, penalty = self._native().evaluate(x, rows, gradient, self._threads)
        return value + penalty, gradient

    def _value(self, x: Array, *, penalized: bool = True) -> float:
        self._count(1)
        x = np.ascontiguousarray(x, self._dtype)
        value, penalty = self._native().evaluate(x, None, None, self._threads)
        return value + penalty if penalized else value

    def value_and_grad(self, x: Data, rows: Data = None) -> tuple[float, Data]:
        """The objective and its gradient at x, over all the rows or only some.

        The value has both penalties. The gradient has L2's but not L1's, which has none at zero.

        Parameters
        ----------
        x : array
        rows : array of int, optional
            A batch. A row's weight counts relative to the mean weight of all the rows.

        Returns
        -------
        value : float
        gradient : array like x
        """
        self._verify_data(indices=rows is None)  # the binding checks those of a batch
        prepared = self._prepared(x)
        value, gradient = prepared._evaluate(prepared._flat("x", x), self._batch_rows(rows))
        return value, prepared._shaped(gradient)

    def _batch_rows(self, rows: Data) -> Array | None:
        if rows is None:
            return None
        if self.n_samples is None:
            raise ValueError("rows needs an objective with n_samples")
        index = as_array("rows", rows)
        if index.ndim != 1 or not index.size or index.dtype.kind not in "iu":
            raise ValueError("rows must be a list or 1-D array of at least one integer")
        if not 0 <= index.min() <= index.max() < self.n_samples:
            raise ValueError(f"rows must lie in 0 to {self.n_samples - 1}")
        return index.astype(np.int64)
