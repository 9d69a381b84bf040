"""A graph's derivatives, and its translation into instructions on registers."""

import itertools
import math
from collections.abc import Sequence

from gdcore._binding.core import NativeCode
from gdcore._tracing.graph import CONSTANT, MOST_VALUES, PARAMETER, Graph
from gdcore._tracing.operations import OPERATIONS
from gdcore._tracing.values import Value, apply, lift

MOST_DERIVED = 20 * MOST_VALUES  # values of a function, together with its derivatives


def differentiate(graph: Graph, seeds: Sequence[tuple[int, int]], by: Sequence[int]) -> list[int]:
    """In reverse mode. Each seed is a node, and the node of its slope."""
    zero, one, varying = graph.constant(0.0), graph.constant(1.0), set(by)
    for number in range(len(graph.nodes)):
        if not varying.isdisjoint(_operands(graph, number)):
            varying.add(number)
    slopes: dict[int, Value] = {}

    def add(node: int, slope: Value) -> None:
        slopes[node] = apply("count", slopes[node], slope) if node in slopes else slope

    for node, slope in seeds:
        add(node, Value(graph, slope))
    for number in sorted(varying, reverse=True):
        kind, operands = graph.nodes[number][0], _operands(graph, number)
        if number not in slopes or kind < 0 or not (rule := OPERATIONS[kind].derivatives):
            continue
        factors = rule(apply, *(Value(graph, each) for each in (number, *operands)))
        for operand, given in zip(operands, factors, strict=True):
            factor, outer = lift(graph, given), slopes[number]
            if operand in varying and factor.nodes != zero:
                needed = [each for each in (outer, factor) if each.nodes != one] or [outer]
                is_plain = math.isfinite(graph.value_of(factor.nodes) or math.nan)  # and so quicker
                product = "multiply" if is_plain else "chain"
                add(operand, apply(product, *needed) if len(needed) == 2 else needed[0])
    return [slopes[node].nodes if node in slopes else zero for node in by]


def ancestors(graph: Graph, results: Sequence[int]) -> set[int]:
    """The results, and all that they are computed from."""
    needed = set(results)
    for number in range(max(results, default=-1), -1, -1):
        if number in needed:
            needed.update(_operands(graph, number))
    return needed


def assemble(
    graph: Graph, inputs: Sequence[int], first: Sequence[int], second: Sequence[int]
) -> NativeCode:
    """Orders the nodes by stage, and gives each a register. `first` and `second` are results."""
    early, needed = ancestors(graph, first), sorted(ancestors(graph, [*first, *second]))
    constants = [node for node in needed if graph.nodes[node][0] == CONSTANT]
    uniform = {node for node in needed if graph.nodes[node][0] in (CONSTANT, PARAMETER)}
    stages: list[list[int]] = [[], [], []]
    for node in needed:
        if operands := _operands(graph, node):
            if uniform.issuperset(operands):
                uniform.add(node)
            stages[0 if node in uniform else 1 if node in early else 2].append(node)
    order = [node for stage in stages for node in stage]
    last_users = {operand: node for node in order for operand in _operands(graph, node)}
    lasting = {*uniform, *inputs, *first, *second}
    lasting.update(operand for operand in early if last_users.get(operand) not in early)
    registers = {node: register for register, node in enumerate([*constants, *inputs])}
    count, instructions = len(registers), []
    free: list[int] = []  # the one that was freed last is sure to be in the cache
    for node in order:
        if not free:
            free.append(count)
            count += 1
        registers[node], operands = free.pop(), _operands(graph, node)
        three = [registers[each] for each in (operands * 3)[:3]]
        instructions.append((graph.nodes[node][0], registers[node], *three))
        for operand in dict.fromkeys(operands):
            if last_users[operand] == node and operand not in lasting:
                free.append(registers[operand])
    return NativeCode(
        instructions,
        [0, *itertools.accumulate(map(len, stages))],
        [graph.value_of(node) for node in constants],
        count,
        [registers[node] for node in (*first, *second)],
    )


def _operands(graph: Graph, number: int) -> list[int]:
    kind, *operands = graph.nodes[number]
    return operands[: OPERATIONS[kind].arity] if kind >= 0 else []
