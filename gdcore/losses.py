"""The losses. Those with a parameter or a function are public; the others are named by strings.

Each is a function of a row's score z and its target y. Its arithmetic and most of its traits are in
``_kernels/losses/losses.pyx``, where the C library finds them too.
"""

import enum
import functools
import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar, Generic, Literal, NamedTuple, Self, TypeAlias, TypeVar, cast

import numpy as np

from gdcore import _checks
from gdcore._binding.core import describe_loss
from gdcore._storage import storable, version1 as _version1
from gdcore._tracing.loss import CompiledLoss, call_loss, compile_loss, trace_loss
from gdcore._tracing.program import Program
from gdcore._types import Array, Data

__all__ = ["Custom", "Huber", "NegativeBinomial", "Quantile", "Tweedie"]

_T = TypeVar("_T")

# These are in the order of the kernels' enums, which explain them.
_Support = enum.Enum("_Support", "REAL NONNEGATIVE POSITIVE PROBABILITY BINARY CLASS", start=0)
_Link = enum.Enum("_Link", "IDENTITY LOG LOGIT MARGIN", start=0)
_Shape = enum.Enum("_Shape", "QUADRATIC CURVED PIECEWISE KINKED", start=0)
_Dispersion = enum.Enum("_Dispersion", "NO_LIKELIHOOD UNIT ESTIMATED", start=0)


class _Row(NamedTuple):  # of the kernels' table
    support: _Support
    link: _Link
    shape: _Shape
    dispersion: _Dispersion
    convex: bool


@functools.lru_cache
def _row_of(name: str, parameter: float) -> _Row:
    support, link, shape, dispersion, convex = describe_loss(name, parameter)
    return _Row(_Support(support), _Link(link), _Shape(shape), _Dispersion(dispersion), convex)


@dataclass
class _Trait(Generic[_T]):
    """A property of a loss that follows from its row."""

    derive: Callable[[_Row], _T]

    def __get__(self, loss: "_Loss", owner: object) -> _T:
        return self.derive(loss._row) if loss else cast(_T, self)  # the class has no row


@dataclass(frozen=True, repr=False)
class _Loss:
    _name: ClassVar[str]  # in the kernels' table
    # Multiplying y and z by c multiplies the loss by this power of c; see `_in_units_of`.
    _unit_power: ClassVar[int] = 0
    _takes_any_y: ClassVar[bool] = False  # so y must keep its origin and unit; see `_for_scores_in`

    _support = _Trait(lambda row: row.support)
    _link = _Trait(lambda row: row.link)
    _convex = _Trait(lambda row: row.convex)
    _smooth = _Trait(lambda row: row.shape is not _Shape.KINKED)  # its slope is continuous
    _constant_curvature = _Trait(lambda row: row.shape is _Shape.QUADRATIC)
    _log_link = _Trait(lambda row: row.link is _Link.LOG)
    _classifies = _Trait(lambda row: row.link in (_Link.LOGIT, _Link.MARGIN))
    _gives_probabilities = _Trait(lambda row: row.link is _Link.LOGIT)
    # A row has a score for each class, and its loss takes them all together.
    _multiclass = _Trait(lambda row: row.support is _Support.CLASS)
    # It is a negative log-likelihood. The factor on y's variance is None if it must be estimated.
    _is_likelihood = _Trait(lambda row: row.dispersion is not _Dispersion.NO_LIKELIHOOD)
    _dispersion = _Trait(lambda row: 1.0 if row.dispersion is _Dispersion.UNIT else None)

    def __repr__(self) -> str:
        return repr(self._name)

    @property
    def _parameter(self) -> float:
        """The one field of a loss that has one."""
        return float(next(iter(vars(self).values()), 0.0))

    @property
    def _capsule(self) -> object:
        """The code of a loss that is not in the kernels' table."""
        return None

    @property
    def _row(self) -> _Row:
        return _row_of(self._name, self._parameter)

    def _in_units_of(self, unit: float) -> Self:
        """The loss that has the same optimum when y and z are divided by `unit`."""
        return self

    def _for_scores_in(self, centre: float, unit: float) -> tuple["_Loss", float]:
        """The loss to train on when scores lie around `centre` and are divided by `unit`, and
        the factor by which it is smaller."""
        return self._in_units_of(unit), unit**self._unit_power

    def _score_for(self, mean: float) -> float:
        """The link: the score from which a regression predicts this mean, or 0 if none does."""
        if self._log_link:
            return float(np.log(mean)) if 0 < mean < math.inf else 0.0
        return mean

    def _predict(self, scores: Array) -> Array:
        """The mean or quantile for a regression, and for classes the index of the likeliest."""
        if not self._classifies:
            return np.exp(scores) if self._log_link else scores
        return np.asarray(scores.argmax(axis=1) if self._multiclass else scores > 0, np.intp)

    def _probabilities(self, scores: Array, *, log: bool = False) -> Array:
        """With a column for each class, or for each of several labels."""
        import scipy.special as special

        if self._multiclass:
            return np.asarray((special.log_softmax if log else special.softmax)(scores, axis=1))
        both = scores if scores.ndim == 2 else np.column_stack([-scores, scores])
        with np.errstate(over="ignore"):  # SciPy's expit has no vector instructions
            return np.asarray(special.log_expit(both) if log else 1 / (1 + np.exp(-both)))

    def _shares_against_rest(self, scores: Array, *, log: bool = False) -> Array:
        """Each class's own probability, as a share of their sum."""
        return _NAMED["softmax"]._probabilities(self._probabilities(scores, log=True), log=log)


def _named(name: str) -> _Loss:
    """A loss without a parameter. It has a class of its own, since that is what a file names."""

    @storable(f"{name}_loss")
    class Named(_Loss):
        _name = name
        _row = _row_of(name, 0.0)
        _unit_power = {"squared": 2, "absolute": 1}.get(name, 0)

    return Named()


_NAMED = {
    name: _named(name)
    for name in ("squared", "logistic", "softmax", "poisson", "hinge", "squared_hinge", "absolute")
}


_LossLike: TypeAlias = str | _Loss | Callable[[Data, Data], Data]


def _resolve(loss: _LossLike) -> _Loss:
    if isinstance(loss, _Loss):
        return loss
    if callable(loss) and not isinstance(loss, type):
        return Custom(loss)
    if not isinstance(loss, str):
        raise TypeError(
            f"loss must be a name, a function or an object from gdcore.losses, not {loss!r}"
        )
    if loss not in _NAMED:
        hint = "; the gamma loss is Tweedie(2)" if loss == "gamma" else ""
        raise ValueError(
            f"loss must be one of {', '.join(map(repr, _NAMED))}, or a {', '.join(__all__[:-1])} "
            f"or {__all__[-1]} from gdcore.losses, not {str(loss)!r}{hint}"
        )
    return _NAMED[loss]


@storable("huber_loss")
@dataclass(frozen=True)
class Huber(_Loss):
    """``r² / 2`` for a residual r within `delta`, and ``delta (|r| - delta / 2)`` beyond.

    Examples
    --------
    >>> gd.Linear([[0.0]], [3.0], gd.losses.Huber(1.0)).value_and_grad([0, 0])[0]
    2.5
    """

    delta: float = 1.0

    _name = "huber"
    _unit_power = 2

    def __post_init__(self) -> None:
        _checks.settle(self, delta=_checks.positive("delta", self.delta))

    def _in_units_of(self, unit: float) -> Self:
        return type(self)(self.delta / unit)


@storable("quantile_loss")
@dataclass(frozen=True)
class Quantile(_Loss):
    """The pinball loss, ``max(q (y - z), (q - 1) (y - z))``, which fits the `q` quantile.

    Examples
    --------
    >>> gd.Linear([[0.0]], [2.0], gd.losses.Quantile(0.75)).value_and_grad([0, 0])[0]
    1.5
    """

    q: float = 0.5

    _name = "quantile"
    _unit_power = 1

    def __post_init__(self) -> None:
        _checks.settle(self, q=_checks.number("q", self.q, 0, 1, "()"))


@storable("tweedie_loss")
@dataclass(frozen=True)
class Tweedie(_Loss):
    """``exp((2 - p) z) / (2 - p) - y exp((1 - p) z) / (1 - p)``, for the mean ``exp(z)``.

    The `power` p is at most 0 or at least 1. At 1 this is the Poisson loss, and at 2 the gamma
    loss ``z + y exp(-z)``.

    Examples
    --------
    >>> gd.Linear([[0.0]], [1.0], gd.losses.Tweedie(1.5)).value_and_grad([0, 0])[0]
    4.0
    """

    power: float = 1.5

    _name = "tweedie"

    def __post_init__(self) -> None:
        _checks.settle(self, power=_checks.number("power", self.power, -math.inf, ends="()"))
        if 0 < self.power < 1:
            raise ValueError(f"no Tweedie distribution has a power of {self.power}, inside (0, 1)")


@storable("negative_binomial_loss")
@dataclass(frozen=True)
class NegativeBinomial(_Loss):
    """``(y + 1 / alpha) log(1 + alpha μ) - y z``, for counts with the mean ``μ = exp(z)``.

    Their variance is ``μ + alpha μ²``, as in statsmodels. `alpha` is fixed, not estimated; as it
    tends to 0, this becomes the Poisson loss.

    Examples
    --------
    >>> gd.Linear([[0.0]], [4.0], gd.losses.NegativeBinomial(0.5)).value_and_grad([0, 0])[1][1:]
    array([-2.])
    """

    alpha: float = 1.0

    _name = "negative_binomial"

    def __post_init__(self) -> None:
        _checks.settle(self, alpha=_checks.positive("alpha", self.alpha))


@storable("custom_loss")
@dataclass(frozen=True)
class Custom(_Loss):
    """A loss of your own, written in NumPy for one row. It is traced at once, and run compiled.

    Only the trace is kept, so files and pickles hold none of your code.

    Parameters
    ----------
    fun : callable
        ``fun(z, y)`` is the loss of a score z for the target y.
    link : "identity", "log" or "logit"
        The prediction is z, or ``exp(z)``, or the class 1 with the probability ``expit(z)``. Under
        "logit", the function gets two classes as 0 and 1, however they are labelled.

    Examples
    --------
    >>> cauchy = gd.losses.Custom(lambda z, y: np.log1p((z - y) ** 2))
    >>> gd.Linear([[0.0]], [1.0], cauchy).value_and_grad([0, 0])[1][1:]
    array([-1.])
    """

    fun: Callable[[Data, Data], Data] | Program
    _: KW_ONLY
    link: Literal["identity", "log", "logit"] = "identity"

    _name = "custom"
    _takes_any_y = True

    def __post_init__(self) -> None:
        _checks.choice("link", self.link, ("identity", "log", "logit"))
        if not isinstance(self.fun, Program):
            if not callable(self.fun):
                raise TypeError(f"fun must be a function fun(z, y), not {self.fun!r}")
            _checks.settle(self, fun=trace_loss(self.fun))
        _ = self._compiled

    def __getstate__(self) -> dict[str, object]:
        return {"fun": self.fun, "link": self.link}

    @functools.cached_property
    def _compiled(self) -> CompiledLoss:
        return compile_loss(self.fun, self.link)

    @property
    def _capsule(self) -> object:
        return self._compiled.capsule

    @property
    def _row(self) -> _Row:
        """Its link is the one that was asked for, whether or not the function follows it."""
        support = _Support.PROBABILITY if self.link == "logit" else _Support.REAL
        shape = _Shape.PIECEWISE if self._compiled.smooth else _Shape.KINKED
        link, convex = _Link[self.link.upper()], self._compiled.convex
        return _Row(support, link, shape, _Dispersion.NO_LIKELIHOOD, convex)

    def _for_scores_in(self, centre: float, unit: float) -> tuple[_Loss, float]:
        if self.link != "identity":
            return self, 1.0
        program, z = cast(Program, self.fun), centre + unit * np.array([-1.0, 0.0, 1.0])
        below, at, above = self._compiled.code.apply(z, np.full(3, centre))[0].tolist()
        rise = below + above - 2 * at
        rise = rise if 0 < rise < math.inf else 1.0
        return Custom(lambda z, y: call_loss(program, z * unit, y) / rise), rise


_version1.provide_classes(__name__)
