"""The stand-ins that a traced function gets for its numbers and vectors.

They take part in NumPy's protocols, and write each operation on a single number into a `Graph`.
"""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np

from gdcore._tracing.graph import COLUMN, ENTRY, PARAMETER, Graph
from gdcore._tracing.operations import COMPARISONS, NUMBERS
from gdcore._types import Array, Data

_MOST_MULTIPLIED = 8  # the largest whole power that is taken by multiplying
_MANY_ROWS = 10  # from which an array as long as the data is unlikely to be so by chance


def _refusal(what: str, remedy: str) -> Callable[..., NoReturn]:
    def refuse(*_: object) -> NoReturn:
        raise TypeError(f"{what} cannot be traced; {remedy}")

    return refuse


def _operator(name: str, reflected: bool = False) -> Callable[..., "Value"]:
    if reflected:
        return lambda self, other: apply(name, other, self)
    return lambda *operands: apply(name, *operands)


class Value:
    """`nodes` is one node's number, or an array of them."""

    def __init__(self, graph: Graph, nodes: Data) -> None:
        self.graph = graph
        self.nodes: Data = nodes if type(nodes) is int or nodes.ndim else int(nodes)

    def __repr__(self) -> str:
        return f"<traced value of shape {self.shape}>"

    @property
    def shape(self) -> tuple[int, ...]:
        return getattr(self.nodes, "shape", ())

    ndim = property(lambda self: len(self.shape))
    size = property(lambda self: math.prod(self.shape))
    T = property(lambda self: Value(self.graph, np.transpose(self.nodes)))

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a single number has no length; the function gets one row at a time")
        return self.shape[0]

    def __iter__(self) -> Iterator["Value"]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, key: Data) -> "Value":
        if any(isinstance(each, Value) for each in _as_tuple(key)):
            raise TypeError(
                "a column can index only the first axis of an array of parameters, as in "
                'p["table"][row["id"]]; index first, and compute afterwards'
            )
        return Value(self.graph, np.asarray(self.nodes)[key])

    def reshape(self, *shape: Data) -> "Value":
        return Value(self.graph, np.asarray(self.nodes).reshape(*shape))

    def sum(self, axis: int | None = None) -> "Value":
        nodes = np.ravel(self.nodes) if axis is None else np.moveaxis(self.nodes, axis, 0)
        terms = [Value(self.graph, each) for each in nodes] or [lift(self.graph, 0.0)]
        return functools.reduce(functools.partial(apply, "count"), terms)

    def mean(self, axis: int | None = None) -> "Value":
        return apply("divide", self.sum(axis), self.size if axis is None else self.shape[axis])

    def dot(self, other: Data) -> "Value":
        return _dot(self, other)

    def clip(self, min: Data = None, max: Data = None) -> "Value":
        above = self if min is None else apply("maximum", self, min)
        return above if max is None else apply("minimum", above, max)

    def __getattr__(self, name: str) -> Callable[..., "Value"]:
        """NumPy applies a function to an array of objects by calling their methods."""
        if name not in _ELEMENTWISE:
            raise AttributeError(f"a traced value has no {name!r}; {_KNOWN}")
        return functools.partial(apply, name, self)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Data, **options: Data) -> Data:
        name = ufunc.__name__
        if method != "__call__" or options or not (name in _ELEMENTWISE or name == "matmul"):
            detail = "" if method == "__call__" else f".{method}"
            detail += "".join(f" with {option}=" for option in options)
            raise TypeError(f"{name}{detail} cannot be traced; {_KNOWN}")
        return _dot(*inputs) if name == "matmul" else apply(name, *inputs)

    def __array_function__(self, function: Data, _: Data, args: Data, options: Data) -> Data:
        if function.__name__ not in _FUNCTIONS:
            raise TypeError(f"np.{function.__name__} cannot be traced; {_KNOWN}")
        return _FUNCTIONS[function.__name__](self.graph, *args, **options)

    __bool__ = _refusal(
        "if, and, or, and Python's own min and max",
        "write np.where, &, |, np.minimum or np.maximum",
    )
    __float__ = __int__ = _refusal(
        "float(), int() and the functions of math", "write np.exp for math.exp, and so on"
    )
    __setitem__ = _refusal("assigning to an element", "gather the numbers in a list")
    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", True)
    __pow__, __rpow__ = _operator("power"), _operator("power", True)
    __neg__, __pos__, __abs__ = _operator("negative"), _operator("positive"), _operator("absolute")
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")  # type: ignore[assignment]
    __and__ = __rand__ = _operator("logical_and")
    __or__ = __ror__ = _operator("logical_or")
    __invert__ = _operator("logical_not")
    __mod__ = __rmod__ = __floordiv__ = __rfloordiv__ = _refusal(
        "% and //", "compute them beforehand, as a column of X"
    )
    __matmul__ = dot

    def __rmatmul__(self, other: Data) -> "Value":
        return _dot(other, self)


class Parameters(Value):
    """Consecutive ones. They become nodes only when they are used, as a table may be huge."""

    def __init__(self, graph: Graph, start: int, shape: tuple[int, ...]) -> None:
        self.graph, self._start, self._shape = graph, start, shape

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @functools.cached_property
    def nodes(self) -> Data:
        return leaves(self.graph, self._shape, lambda i: (PARAMETER, self._start + i))

    def reshape(self, *shape: Data) -> "Parameters":
        reshaped = np.broadcast_to(0, self.size).reshape(*shape)
        return Parameters(self.graph, self._start, reshaped.shape)

    def __getitem__(self, key: Data) -> Value:
        if type(key) is int and len(self._shape) == 1 and 0 <= key < self._shape[0]:
            return Value(self.graph, self.graph.add(PARAMETER, self._start + key))
        first, *rest = _as_tuple(key) or (None,)
        graph, inner = self.graph, self._shape[1:]
        if self._shape and isinstance(first, Value):
            rows = [self._look_up(column) for column in np.ravel(first.nodes).tolist()]
            found = Value(graph, np.reshape(rows, first.shape + inner))
            return found[(*[slice(None)] * first.ndim, *rest)] if rest else found
        if self._shape and type(first) is int and -len(self) <= first < len(self):
            part = Parameters(graph, self._start + first % len(self) * math.prod(inner), inner)
            return part[tuple(rest)] if rest else part
        if self._shape and isinstance(key, slice) and key.step is None:
            span = range(len(self))[key]
            start = self._start + span.start * math.prod(inner)
            return Parameters(graph, start, (len(span), *inner))
        return super().__getitem__(key)

    def _look_up(self, column: int) -> Data:
        graph, inner = self.graph, self._shape[1:]
        if graph.nodes[column][0] != COLUMN or not self.size:
            raise TypeError(
                "an index must be a column of X as it is, into an array that is not empty; "
                "compute it beforehand, as a column of integers from 0"
            )
        lookup = self._start, len(self), math.prod(inner), column
        number = graph.lookups.setdefault(lookup, len(graph.lookups))
        return leaves(graph, inner, lambda i: (ENTRY, number, i))


def leaves(graph: Graph, shape: tuple[int, ...], node_at: Callable[[int], Data]) -> Data:
    """The `nodes` of a value, from the node of each element."""
    if not shape:
        return graph.add(*node_at(0))
    graph.require_room(size := math.prod(shape))
    return np.array([graph.add(*node_at(i)) for i in range(size)], np.int64).reshape(shape)


def lift(graph: Graph, given: Data) -> Value:
    """From a traced value, a number, or an array or lists of either."""
    if isinstance(given, Value):
        if given.graph is not graph:
            raise ValueError("the function uses a value that it kept from an earlier call")
        return given
    if isinstance(given, (int, float)):
        return Value(graph, graph.constant(float(given)))
    if isinstance(given, list | tuple):
        return Value(graph, np.array([lift(graph, each).nodes for each in given], np.int64))
    array = np.asarray(given)
    is_traced = array.dtype == object and (array.ndim or isinstance(array.item(), Value))
    if not (is_traced or array.dtype.kind in "biuf"):
        raise TypeError(f"a traced function computes with real numbers, not with {given!r:.60}")
    graph.require_room(array.size)
    return lift(graph, array.tolist())


def apply(name: str, *operands: Data) -> Value:
    """An elementwise function, with NumPy's broadcasting."""
    first, function = operands[0], _ELEMENTWISE[name]
    graph = first.graph if isinstance(first, Value) else _graph_of(operands)
    nodes = []
    for each in operands:
        if not isinstance(each, (Value, float, int)):
            _refuse_whole_column(graph, operands)
        nodes.append(lift(graph, each).nodes)
    if np.ndarray not in map(type, nodes):
        return Value(graph, function(graph, *nodes))
    graph.require_room((together := np.broadcast(*nodes)).size)
    results = [function(graph, *map(int, each)) for each in together]
    return Value(graph, np.array(results, np.int64).reshape(together.shape))


def _graph_of(operands: tuple[Data, ...]) -> Graph:
    return next(each.graph for each in operands if isinstance(each, Value))


def _refuse_whole_column(graph: Graph, operands: tuple[Data, ...]) -> None:
    for each in operands if graph.rows >= _MANY_ROWS else ():
        if not isinstance(each, Value) and graph.rows in getattr(each, "shape", ()):
            shapes = [other.shape for other in operands if isinstance(other, Value)]
            if not any(graph.rows in shape for shape in shapes):
                raise ValueError(
                    f"the function uses an array of shape {each.shape}, as long as the data, but "
                    "it is for one row: make that array a column of X. If it is a constant, "
                    "write it as a list"
                )


def _as_tuple(key: Data) -> tuple[Data, ...]:
    return key if isinstance(key, tuple) else (key,)


def _dot(a: Data, b: Data) -> Value:
    _refuse_whole_column(graph := _graph_of((a, b)), (a, b))
    a, b = lift(graph, a), lift(graph, b)
    if not (a.ndim and b.ndim):
        return apply("multiply", a, b)
    if b.ndim > 2 or a.shape[-1] != len(b):
        raise ValueError(f"the shapes {a.shape} and {b.shape} cannot be multiplied as matrices")
    return apply("multiply", a if b.ndim == 1 else a[..., None], b).sum(-b.ndim)


def _joining(join: Callable[..., Array]) -> Callable[..., Value]:
    return lambda g, parts, **axis: Value(g, join([lift(g, each).nodes for each in parts], **axis))


def _do(graph: Graph, name: str, *operands: float) -> int:
    """One operation of the table. An int is a node, and a float a constant."""
    nodes = [each if isinstance(each, int) else graph.constant(each) for each in operands]
    return graph.add(NUMBERS[name], *nodes)


def _add(graph: Graph, a: int, b: int) -> int:
    """As in NumPy, the sum of two truth values is their "or"."""
    if graph.nodes[a][0] in COMPARISONS and graph.nodes[b][0] in COMPARISONS:
        return _more_are_true(0.0, graph, a, b)
    return _do(graph, "add", a, b)


def _is_true(graph: Graph, a: int) -> int:
    if graph.nodes[a][0] in COMPARISONS:
        return a
    return _do(graph, "equal", _do(graph, "equal", a, 0.0), 0.0)


def _more_are_true(than: float, graph: Graph, a: int, b: int) -> int:
    return _do(graph, "less", than, _do(graph, "add", _is_true(graph, a), _is_true(graph, b)))


def _sign(graph: Graph, a: int) -> int:
    sign = _do(graph, "subtract", _do(graph, "less", 0.0, a), _do(graph, "less", a, 0.0))
    return _do(graph, "where", _do(graph, "equal", a, a), sign, math.nan)


def _power(graph: Graph, base: int, exponent: int) -> int:
    value = graph.value_of(exponent)
    if value == 0.5:
        return _do(graph, "sqrt", base)
    if value is None or not (value.is_integer() and abs(value) <= _MOST_MULTIPLIED):
        return _do(graph, "power", base, exponent)
    if value < 0:
        return _do(graph, "divide", 1.0, _power(graph, base, graph.constant(-value)))
    if value < 2:
        return base if value else graph.constant(1.0)
    half = _power(graph, base, graph.constant(value // 2))
    square = _do(graph, "multiply", half, half)
    return _do(graph, "multiply", square, base) if value % 2 else square


def _direct(name: str) -> Callable[..., int]:
    number = NUMBERS[name]
    return lambda graph, *nodes: graph.add(number, *nodes)


# On single nodes, by NumPy's names: the table's operations, and what is made of them.
_ELEMENTWISE: dict[str, Callable[..., int]] = {name: _direct(name) for name in NUMBERS} | {
    "add": _add,
    "count": _direct("add"),  # a plain sum, even of truth values
    "power": _power,
    "negative": lambda g, a: _do(g, "multiply", a, -1.0),
    "positive": lambda g, a: a,
    "square": lambda g, a: _do(g, "multiply", a, a),
    "greater": lambda g, a, b: _do(g, "less", b, a),
    "greater_equal": lambda g, a, b: _do(g, "less_equal", b, a),
    "not_equal": lambda g, a, b: _do(g, "equal", _do(g, "equal", a, b), 0.0),
    "sign": _sign,
    "logical_not": lambda g, a: _do(g, "equal", a, 0.0),
    "logical_and": functools.partial(_more_are_true, 1.0),
    "logical_or": functools.partial(_more_are_true, 0.0),
    "log10": lambda g, a: _do(g, "divide", _do(g, "log", a), math.log(10)),
    "tan": lambda g, a: _do(g, "divide", _do(g, "sin", a), _do(g, "cos", a)),
    "arctan": lambda g, a: _do(g, "arctan2", a, 1.0),
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "where": lambda g, condition, x, y: apply("where", condition, x, y),
    "clip": lambda g, a, a_min=None, a_max=None: lift(g, a).clip(a_min, a_max),
    "sum": lambda g, a, axis=None: a.sum(axis),
    "mean": lambda g, a, axis=None: a.mean(axis),
    "dot": lambda g, a, b: _dot(a, b),
    "stack": _joining(np.stack),
    "concatenate": _joining(np.concatenate),
}
_KNOWN = (
    "write it with arithmetic, powers, comparisons, where, minimum, maximum, clip, abs, sign, exp, "
    "expm1, log, log1p, log10, logaddexp, sqrt, sin, cos, tan, arctan, arctan2, tanh, @, dot, sum, "
    "mean, stack, concatenate, or SciPy's expit and erf"
)
