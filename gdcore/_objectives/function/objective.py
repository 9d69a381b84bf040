"""`Objective`: the user's own function."""

import functools
from collections.abc import Callable
from typing import Self, TypeAlias

import numpy as np

from gdcore import _checks, _limits
from gdcore._binding.core import FunctionProblem
from gdcore._data.arrays import as_floats
from gdcore._objectives.base import BaseObjective
from gdcore._objectives.function import c_function
from gdcore._storage import storable
from gdcore._types import Array, Data

ObjectiveLike: TypeAlias = BaseObjective | Callable[..., object]


@storable("function", "n_samples", fun="_fun", hessian="_hessian", thread_safe="_thread_safe")
class Objective(BaseObjective):
    """A function to minimize, written in Python or in C.

    Parameters
    ----------
    fun : callable
        ``fun(x)`` returns ``(value, gradient)``. With `n_samples`, ``fun(x, rows)`` returns their
        means over the int64 array `rows`. x is a copy, in the shape of ``x0``; it is float32 if
        ``x0`` is, and else float64. For a nested ``x0``, x and the gradient are nested alike.

        A ``scipy.LowLevelCallable``, a ctypes function or a numba ``cfunc`` runs without the GIL,
        always in float64. It returns 0, or anything else to stop the run with an error::

            int fun(const double *x, int64_t size, const int64_t *rows, int64_t count,
                    double *value, double *gradient, void *data)

        `value` and `gradient` arrive as zeros, and to write neither is an error. Without
        `n_samples`, `rows` is null. `data` is the ``user_data`` of a ``LowLevelCallable``. No
        exception can leave a C function.
    n_samples : int, optional
        The number of rows, which makes minibatches possible. A run in batches never passes more
        rows than a batch has.
    hessian : callable, optional
        ``hessian(x)`` returns the Hessian of the whole objective, for `Newton` and "auto".
    thread_safe : bool
        Lets several threads call a compiled `fun` at once, each on a block of a batch's rows. The
        bits are the same at any thread count.

    Examples
    --------
    >>> data = np.array([1.0, 2.0, 6.0])
    >>> def spread(x, rows):
    ...     return np.mean((x - data[rows]) ** 2) / 2, np.mean(x - data[rows])
    >>> objective = gd.Objective(spread, n_samples=3)
    >>> mean = gd.SGD(gd.schedules.InverseTime(1.0, decay=1))
    >>> gd.minimize(objective, 0.0, optimizer=mean, batch_size=1, epochs=1).x.round(9)
    np.float64(3.0)
    """

    _calls_user = True
    _calls: Array  # one int64, which the binding adds to

    def __init__(
        self,
        fun: object,
        *,
        n_samples: int | None = None,
        hessian: Callable[[Array], Data] | None = None,
        thread_safe: bool = False,
    ) -> None:
        self._fun: Data = fun  # called only if it is not compiled
        if not (self._compiled or callable(fun)):
            raise TypeError(f"the objective must be a function or a model such as Linear: {fun!r}")
        if not (hessian is None or callable(hessian)):
            raise TypeError(f"hessian must be a function of x, not {hessian!r}")
        self._hessian = hessian
        self.n_samples = None if n_samples is None else _checks.integer("n_samples", n_samples, 1)
        self._thread_safe = _checks.flag("thread_safe", thread_safe)
        if thread_safe and not (self._compiled and n_samples):
            raise ValueError(
                "thread_safe shares a batch's rows among threads, so it needs n_samples and a "
                "compiled function, such as a numba cfunc"
            )
        self._derive()

    def _derive(self) -> None:
        vars(self).setdefault("_thread_safe", False)  # which older documents lack
        _limits.require_memory(16 * (self.n_samples or 0), f"n_samples={self.n_samples}")
        self._every_row = np.arange(self.n_samples, dtype=np.int64) if self.n_samples else None

    def __getstate__(self) -> dict[str, object]:
        # An address means nothing in another process.
        return {name: value for name, value in vars(self).items() if name != "_compiled"}

    @functools.cached_property
    def _compiled(self) -> tuple[int, int] | None:
        return c_function.locate(self._fun)

    def _prepared(self, x: Data, threads: int = 0) -> Self:
        if x is None:
            raise ValueError("a function needs a start: pass x0")
        prepared = super()._prepared(x, threads)
        prepared._calls = np.zeros(1, np.int64)
        prepared._take_form_of(x, allows_float32=not self._compiled)
        return prepared

    @property
    def _evaluations(self) -> int:
        """The binding counts the very calls, whatever solvers report."""
        return int(self._calls[0])

    def _native(self) -> FunctionProblem:
        fun = self._compiled or (self._call_nested if self._structure else self._fun)
        arrays = np.zeros(self._shape, self._dtype), self._every_row, self._calls
        problem = FunctionProblem(
            fun, _checked_answer, *arrays, self._thread_safe, self._is_bounded
        )
        problem.most_rows = self._most_rows
        return problem

    def _call_nested(self, x: Array, *rows: Array) -> tuple[Data, Array]:
        value, gradient = _value_and_gradient(self._fun(self._shaped(x), *rows))
        return value, self._flat("the objective's gradient", gradient).reshape(self._shape)


def as_objective(objective: object) -> BaseObjective:
    if not isinstance(objective, BaseObjective):
        return Objective(objective)
    objective._verify_data()
    return objective


def _value_and_gradient(answer: object) -> tuple[Data, Data]:
    if not (isinstance(answer, tuple | list) and len(answer) == 2) or answer[0] is None:
        raise TypeError(
            f"the objective must return (value, gradient), not {answer!r:.80}; "
            "for a function without a gradient, gd.scipy_method takes differences"
        )
    if answer[1] is None:
        raise TypeError("the objective returned None for its gradient")
    return answer[0], answer[1]


def _checked_answer(answer: object, like: Array) -> tuple[float, Array]:
    value, gradient = _value_and_gradient(answer)
    value = as_floats("the objective's value", value)
    if value.size != 1:
        raise ValueError(f"the objective's value must be one number, but has shape {value.shape}")
    gradient = as_floats("the objective's gradient", gradient, like.dtype)
    if gradient.shape != like.shape and not gradient.size == like.size == 1:
        raise ValueError(
            f"the objective's gradient has shape {gradient.shape}, but x has {like.shape}"
        )
    return value.item(), gradient
