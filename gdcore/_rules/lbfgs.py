"""The settings of L-BFGS."""

from dataclasses import dataclass

from gdcore import _checks
from gdcore._storage import storable


@storable("lbfgs")
@dataclass(frozen=True)
class LBFGS:
    """Limited-memory BFGS with a line search, for `minimize` only. It takes bounds.

    Parameters
    ----------
    memory : int
        How many of the latest steps it learns the curvature from. Each costs two float64
        arrays like x. It is SciPy's ``maxcor`` and torch's ``history_size``.

    Examples
    --------
    >>> def bowl(x):
    ...     return np.sum((x - 3) ** 2), 2 * (x - 3)
    >>> gd.minimize(bowl, np.zeros(2), optimizer=gd.LBFGS(memory=5)).x.round(6)
    array([3., 3.])
    """

    _kind = "lbfgs"

    memory: int = 20

    def __post_init__(self) -> None:
        _checks.settle(self, memory=_checks.integer("memory", self.memory, 1))
