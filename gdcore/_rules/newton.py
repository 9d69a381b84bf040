"""The settings of Newton's method."""

from dataclasses import KW_ONLY, dataclass
from typing import Literal

from gdcore import _checks
from gdcore._storage import storable
from gdcore._types import Rate


@storable("newton")
@dataclass(frozen=True)
class Newton:
    """Newton's method, for `minimize` only: ``θ -= η (H + δI)⁻¹ g``.

    Parameters
    ----------
    lr : float or schedule
        η, the first length that the line search tries.
    damping : float or "auto"
        δ. "auto" adapts it, and scales it to each parameter's curvature.
    line_search : bool
        Shorten a step until it lowers the loss. Without it, and with a number for `damping`,
        the step is exactly the formula.

    Examples
    --------
    >>> gd.Newton(damping=0, line_search=False)
    Newton(lr=1.0, damping=0.0, line_search=False)
    """

    _kind = "newton"

    lr: Rate = 1.0
    _: KW_ONLY
    damping: float | Literal["auto"] = "auto"
    line_search: bool = True

    def __post_init__(self) -> None:
        automatic = isinstance(self.damping, str) and self.damping == "auto"
        _checks.settle(
            self,
            lr=self.lr if callable(self.lr) else _checks.number("lr", self.lr),
            damping=self.damping if automatic else _checks.number("damping", self.damping),
            line_search=_checks.flag("line_search", self.line_search),
        )
