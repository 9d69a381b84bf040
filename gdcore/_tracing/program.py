"""`Program`: what tracing a function leaves. It is plain data, so a file can hold it."""

import functools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NoReturn, TypeAlias

from gdcore._storage import storable
from gdcore._storage.validation import require
from gdcore._tracing.graph import (
    COLUMN,
    CONSTANT,
    ENTRY,
    MOST_VALUES,
    PARAMETER,
    Graph,
    Lookup,
    Node,
)
from gdcore._tracing.operations import OPERATIONS
from gdcore._tracing.values import Value, leaves, lift
from gdcore._types import Data

Key: TypeAlias = str | int | None  # a column's name; None for an X that is one array
Shape: TypeAlias = tuple[int, ...]


@storable("traced_program", "nodes constants lookups results fields size")
@dataclass(frozen=True, repr=False)
class Program:
    nodes: tuple[Node, ...]
    constants: tuple[str, ...]
    lookups: tuple[Lookup, ...]
    results: tuple[int, ...]
    fields: tuple[tuple[Key, Shape], ...]  # those of the row that it reads
    size: int  # of x

    def __repr__(self) -> str:
        return f"<traced function of {sum(node[0] >= 0 for node in self.nodes)} operations>"

    def __hash__(self) -> int:
        return hash((len(self.nodes), self.results[:1], self.size))  # quick, however long it is

    def replay(self, graph: Graph, leaf: Callable[[Node], int] | None = None) -> list[int]:
        """Writes it into a graph, and returns the results. `leaf` may replace the inputs."""
        self._validate()
        numbers: list[int] = []
        for kind, *operands in self.nodes:
            if kind >= 0:
                number = graph.add(kind, *(numbers[i] for i in operands[: OPERATIONS[kind].arity]))
            elif kind == CONSTANT:
                number = graph.constant(float.fromhex(self.constants[operands[0]]))
            else:
                node = kind, operands[0], operands[1], 0
                number = leaf(node) if leaf else graph.add(*node)
            numbers.append(number)
        return [numbers[result] for result in self.results]

    def _validate(self) -> None:
        count = len(self.nodes)
        entries = sum(width for _, _, width, _ in self.lookups)
        if max(count, entries, len(self.results)) > MOST_VALUES:
            raise ValueError(f"a program may have at most {MOST_VALUES:,} values")
        for constant in self.constants:
            require(len(constant) < 32 and float.fromhex(constant).hex() == constant, "a constant")
        for _, shape in self.fields:
            require(len(shape) <= 1 and min(shape, default=0) >= 0, "a field and its shape")
        for number, node in enumerate(self.nodes):
            limits = self._limits(number, node)
            is_sound = all(0 <= a < limit for a, limit in zip(node[1:], limits, strict=False))
            require(is_sound and not any(node[1 + len(limits) :]), "a value and its operands")
        for start, rows, width, column in self.lookups:
            is_inside = min(rows, width) > 0 and 0 <= start <= self.size - rows * width
            is_column = 0 <= column < count and self.nodes[column][0] == COLUMN
            require(is_inside and is_column, "a table and its index")
        is_known = all(0 <= result < count for result in self.results)
        require(self.results and is_known, "the results and the values")

    def _limits(self, number: int, node: Node) -> list[int]:
        """For each of the numbers that a node of this kind has."""
        kind, first = node[:2]
        if 0 <= kind < len(OPERATIONS):
            return [number] * OPERATIONS[kind].arity
        if kind == COLUMN and 0 <= first < len(self.fields):
            return [len(self.fields), math.prod(self.fields[first][1])]
        if kind == ENTRY and 0 <= first < len(self.lookups):
            return [len(self.lookups), self.lookups[first][2]]
        return [{CONSTANT: len(self.constants), PARAMETER: self.size}.get(kind, 0)]


class Row:
    """The fields of a row. Each becomes an input when it is first read."""

    def __init__(self, graph: Graph, shapes: Mapping[Key, Shape]) -> None:
        self._graph, self._shapes = graph, shapes
        self._read: dict[Key, int] = {}

    def __getitem__(self, key: Key) -> Value:
        if key not in self._shapes:
            raise ValueError(f"X has no column {key!r}; it has {list(self._shapes)!r:.200}")
        field, graph = self._read.setdefault(key, len(self._read)), self._graph
        return Value(graph, leaves(graph, self._shapes[key], lambda i: (COLUMN, field, i)))

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"a row has no attribute {name!r}; read a column as row[{name!r}]")

    def __iter__(self) -> NoReturn:
        raise TypeError('the row of a table is no vector; read its columns as row["name"]')


def trace(
    function: Callable[[Graph, Row], Data], shapes: Mapping[Key, Shape], size: int, rows: int = 0
) -> Program:
    """Unless its program is one seen lately, the function runs twice, and must do the same."""
    program = _trace_once(function, shapes, size, rows)
    known = _first_seen(program)
    if known is program and program != _trace_once(function, shapes, size, rows):
        _first_seen.cache_clear()
        raise ValueError(
            "the function gave different results in two calls, as with random numbers. It is "
            "traced once for all rows, so draw them beforehand, as a column of X"
        )
    return known


@functools.lru_cache(64)
def _first_seen(program: Program) -> Program:
    return program


def _trace_once(
    function: Callable[[Graph, Row], Data], shapes: Mapping[Key, Shape], size: int, rows: int
) -> Program:
    graph = Graph(rows=rows)
    row = Row(graph, shapes)
    try:
        answer = function(graph, row)
    except IndexError as error:
        raise ValueError(
            f"the function's indexing failed: {error}. It gets one row at a time, and a column "
            "can index only an array of parameters"
        ) from error
    except ValueError as error:  # NumPy's own, from writing a traced value into an array of floats
        if isinstance(error.__cause__, TypeError) and "cannot be traced" in str(error.__cause__):
            raise TypeError(
                "writing into an array cannot be traced; make a list instead"
            ) from error
        raise
    if answer is None:
        raise TypeError("the function returned None")
    result = lift(graph, answer)
    if result.ndim > 1 or not result.size:
        raise ValueError(f"the function must give a number or a vector, not shape {result.shape}")
    # This may still add nodes, if the answer is a parameter itself.
    results = tuple(result.nodes.tolist()) if result.ndim else (result.nodes,)
    return Program(
        tuple(graph.nodes),
        tuple(graph.constants),
        tuple(graph.lookups),
        results,
        tuple((key, shapes[key]) for key in row._read),
        size,
    )
