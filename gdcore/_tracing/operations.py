"""The table of operations. `_kernels/interpreter/` has their kernels, under the same numbers.

Stored programs hold those numbers too, so a new row goes at the end.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple


class Operation(NamedTuple):
    name: str  # that of NumPy's or SciPy's function, where there is one
    arity: int
    # Given `do`, which applies an operation by name, the result and the operands: the derivative by
    # each operand. A comparison has none.
    derivatives: Callable[..., tuple[Any, ...]] | None


def _share(do: Callable[..., Any], a: Any, b: Any) -> tuple[Any, Any]:
    """1 for the lesser and 0 for the other. A tie is split, as a smooth whole may need."""
    first = (do("less", a, b) * 0.5) + (do("less_equal", a, b) * 0.5)
    return first, 1 - first


def _of_arctan2(do: Callable[..., Any], out: Any, a: Any, b: Any) -> tuple[Any, Any]:
    inverse = 1 / (a * a + b * b)
    return do("chain", b, inverse), do("chain", -a, inverse)


OPERATIONS = [
    Operation("add", 2, lambda do, out, a, b: (1, 1)),
    Operation("subtract", 2, lambda do, out, a, b: (1, -1)),
    Operation("multiply", 2, lambda do, out, a, b: (b, a)),
    Operation("divide", 2, lambda do, out, a, b: (1 / b, do("chain", out, -(1 / b)))),
    # The chain rule's product, which is 0 if either factor is. So no NaN leaks from a branch that
    # is not taken, from a row without weight, or from 0 ** p.
    Operation("chain", 2, lambda do, out, a, b: (b, a)),
    Operation("less", 2, None),
    Operation("less_equal", 2, None),
    Operation("equal", 2, None),
    Operation("where", 3, lambda do, out, a, b, c: (0, a != 0, a == 0)),
    Operation("minimum", 2, lambda do, out, a, b: _share(do, a, b)),
    Operation("maximum", 2, lambda do, out, a, b: _share(do, b, a)),
    Operation("absolute", 1, lambda do, out, a: ((a > 0) - (a < 0),)),
    Operation("sqrt", 1, lambda do, out, a: (0.5 / out,)),
    Operation(
        "power",
        2,
        lambda do, out, a, b: (do("chain", b, a ** (b - 1)), do("chain", out, do("log", a))),
    ),
    Operation("exp", 1, lambda do, out, a: (out,)),
    Operation("expm1", 1, lambda do, out, a: (do("exp", a),)),
    Operation("log", 1, lambda do, out, a: (1 / a,)),
    Operation("log1p", 1, lambda do, out, a: (1 / (1 + a),)),
    Operation("logaddexp", 2, lambda do, out, a, b: (do("expit", a - b), do("expit", b - a))),
    Operation("expit", 1, lambda do, out, a: (out * (1 - out),)),
    Operation("sin", 1, lambda do, out, a: (do("cos", a),)),
    Operation("cos", 1, lambda do, out, a: (-do("sin", a),)),
    Operation("arctan2", 2, _of_arctan2),
    Operation("tanh", 1, lambda do, out, a: (1 - out * out,)),
    Operation("erf", 1, lambda do, out, a: (2 / math.sqrt(math.pi) * do("exp", -(a * a)),)),
]
NUMBERS = {operation.name: number for number, operation in enumerate(OPERATIONS)}
COMPARISONS = {NUMBERS[each.name] for each in OPERATIONS if not each.derivatives}
BRANCHES = COMPARISONS | {NUMBERS[name] for name in ("where", "minimum", "maximum", "absolute")}
ROOTS = {NUMBERS["sqrt"], NUMBERS["power"]}  # of a square, they too may have a kink
