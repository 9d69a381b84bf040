"""A model's program as code for the kernels, with the list of what that code reads."""

import functools
import math
import zlib
from typing import NamedTuple

import numpy as np

from gdcore._binding.core import NativeCode
from gdcore._tracing.assembly import MOST_DERIVED, ancestors, assemble, differentiate
from gdcore._tracing.graph import COLUMN, ENTRY, PARAMETER, SEED, Graph, Node
from gdcore._tracing.operations import NUMBERS
from gdcore._tracing.program import Key, Program
from gdcore._types import Array


class Table(NamedTuple):
    """A lookup that the code makes."""

    number: int  # in the program
    start: int
    rows: int
    width: int
    first_row: int  # among those of all the sparse tables, or -1


class CompiledModel(NamedTuple):
    code: NativeCode
    size: int
    outputs: int
    parameters: Array  # the places in x that are read for every row
    is_named: Array  # whether the function uses each of those itself, and not through an index
    columns: list[tuple[Key, int, int]]  # each is a field's name and width, and an element
    lookups: list[Table]
    dense_ranges: Array
    checksum: int  # of the program


@functools.lru_cache(64)
def compile_model(program: Program, dense: bool) -> CompiledModel:
    """The parameters of `dense` code are all of x: it picks a table's row by comparing."""
    graph = Graph(MOST_DERIVED)
    scores = program.replay(graph, functools.partial(_picked, program, graph) if dense else None)
    needed = [graph.nodes[number] for number in sorted(ancestors(graph, scores))]
    read = sorted(place for kind, place, _, _ in needed if kind == PARAMETER)
    parameters = range(program.size) if dense else read
    columns = [(field, element) for kind, field, element, _ in needed if kind == COLUMN]
    numbers = sorted({number for kind, number, _, _ in needed if kind == ENTRY})
    lookups, ranges = _tables(program, numbers, read)
    variables = [graph.add(PARAMETER, place) for place in parameters]
    entries = [graph.add(ENTRY, each.number, j) for each in lookups for j in range(each.width)]
    seeds = [graph.add(SEED, k) for k in range(len(scores))]
    slopes = differentiate(graph, list(zip(scores, seeds, strict=True)), variables + entries)
    inputs = variables + [graph.add(COLUMN, *column) for column in columns] + entries + seeds
    named = {place for kind, place, _, _ in program.nodes if kind == PARAMETER}
    fields = [(key, math.prod(shape)) for key, shape in program.fields]
    return CompiledModel(
        assemble(graph, inputs, scores, slopes),
        program.size,
        len(scores),
        np.array(parameters, np.int64),
        np.isin(parameters, list(named.intersection(read))),
        [(*fields[field], element) for field, element in columns],
        lookups,
        np.array(ranges, np.int64),
        zlib.crc32(repr((program.nodes, program.constants)).encode()),
    )


def _picked(program: Program, graph: Graph, node: Node) -> int:
    if node[0] != ENTRY:
        return graph.add(*node)
    start, rows, width, column = program.lookups[node[1]]
    index, picked = graph.add(*program.nodes[column]), graph.constant(0.0)
    for row in range(rows):
        is_chosen = graph.add(NUMBERS["equal"], index, graph.constant(float(row)))
        entry = graph.add(PARAMETER, start + row * width + node[2])
        picked = graph.add(NUMBERS["where"], is_chosen, entry, picked)
    return picked


def _tables(program: Program, numbers: list[int], read: list[int]) -> tuple[list[Table], list[int]]:
    """The lookups, and the ranges of x that lie outside the sparse tables.

    A table is sparse unless some of its parameters are also reached in another way.
    """
    shapes = list(dict.fromkeys(program.lookups[number][:3] for number in numbers))
    spans = [(start, start + rows * width) for start, rows, width in shapes]
    others = spans + [(place, place + 1) for place in read]
    first_rows, count, ends = {}, 0, []
    for shape, (start, end) in zip(shapes, spans, strict=True):
        if sum(low < end and start < high for low, high in others) == 1:
            first_rows[shape], count = count, count + shape[1]
            ends += [start, end]
    lookups = [
        Table(number, *program.lookups[number][:3], first_rows.get(program.lookups[number][:3], -1))
        for number in numbers
    ]
    return lookups, sorted([0, *ends, program.size])
