from collections.abc import Sequence

from gdcore._types import Array

class SelectedRows:
    def __init__(self, index: Array, values: Array, outer: int, rows: int, inner: int) -> None: ...

class Stepper:
    counts: list[int]
    steps: int
    def __init__(
        self,
        arrays: list[Array],
        states: list[list[Array]],
        noises: list[tuple[int, Array | None]],
        rule_numbers: list[int],
        settings: list[dict[str, str | float]],
        clip_norm: float,
        check_finite: bool,
        threads: int,
    ) -> None: ...
    @property
    def norm(self) -> float: ...
    def scalars(self, i: int) -> list[float]: ...
    def set_scalars(self, i: int, values: Sequence[float]) -> None: ...
    def set_rates(self, number: int, lr: float, momentum: float, next_momentum: float) -> None: ...
    def usable(self, i: int, gradient: object) -> bool: ...
    def step(self, gradients: Sequence[object]) -> bool: ...
