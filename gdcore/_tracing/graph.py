"""A straight-line computation on single numbers, in which each value appears once."""

from typing import TypeAlias

MOST_VALUES = 50_000  # in a traced function

# A node is a kind and three numbers. The kinds from 0 up are operations on earlier nodes.
Node: TypeAlias = tuple[int, int, int, int]
CONSTANT = -1  # its number among the constants
PARAMETER = -2  # its place in x
COLUMN = -3  # the number of a field of the row, and an element of that
ENTRY = -4  # the number of a lookup, and an element of the table's row
SEED = -5  # the number of a score, whose slope this is

# A table that a column indexes: its start in x, its rows, its width, and that column's node.
Lookup: TypeAlias = tuple[int, int, int, int]


class Graph:
    """Its tables are dicts, which number their keys in order."""

    def __init__(self, limit: int = MOST_VALUES, rows: int = 0) -> None:
        """`rows` is the length of the data, if that is known."""
        self.limit, self.rows = limit, rows
        self.nodes: list[Node] = []
        self.constants: dict[str, int] = {}  # in hexadecimal, which keeps a NaN and a zero's sign
        self.lookups: dict[Lookup, int] = {}
        self._numbers: dict[Node, int] = {}
        self._values: dict[int, float] = {}

    def add(self, kind: int, a: int, b: int = 0, c: int = 0) -> int:
        node = kind, a, b, c
        number = self._numbers.setdefault(node, count := len(self.nodes))
        if number == count:
            if count == self.limit:
                self.require_room(1)
            self.nodes.append(node)
        return number

    def constant(self, value: float) -> int:
        place = self.constants.setdefault(value.hex(), len(self.constants))
        self._values[place] = value
        return self.add(CONSTANT, place)

    def value_of(self, number: int) -> float | None:
        """That of a constant, and else None."""
        kind, place, _, _ = self.nodes[number]
        return self._values[place] if kind == CONSTANT else None

    def require_room(self, count: int) -> None:
        if len(self.nodes) + count > self.limit:
            raise ValueError(
                f"the function takes more than {self.limit:,} values and operations for one row, "
                "which is the limit; loops and vectors are unrolled. Write it for a single row, "
                "and index a large table of parameters by a column"
            )
