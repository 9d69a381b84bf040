"""gdcore's optimizers as methods of `scipy.optimize.minimize`."""

import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from gdcore import _checks
from gdcore._driver.minimize import minimize
from gdcore._driver.result import Result
from gdcore._errors import DivergenceError, warn
from gdcore._objectives.function import Objective
from gdcore._objectives.numeric_gradient import NumericGradient
from gdcore._rules import FirstOrderRule, Newton
from gdcore._solvers.bounds import from_scipy
from gdcore._solvers.settings import Method, Settings
from gdcore._types import Array, Data

if TYPE_CHECKING:
    from scipy.optimize import Bounds, OptimizeResult

_Function: TypeAlias = Callable[..., Data]  # of x and the user's `args`
_Bounds: TypeAlias = "Bounds | Sequence[tuple[float | None, float | None]] | None"

# SciPy's callers expect a run to end by itself, which a first-order rule otherwise does not.
_FIRST_ORDER_DEFAULTS: dict[str, Any] = {"epochs": 10_000, "tol": 1e-6}
_MOST_PLATEAUS = 5  # that a run leaves before it gives up
_VISIBLE_FALL = 1e-6  # as a share of the value
_PLATEAU = "stopped on a plateau, where {} has no effect; try another start"
_KEYWORDS = inspect.signature(minimize).parameters.keys() - {"objective", "optimizer"}


def scipy_method(optimizer: Method = "auto") -> Callable[..., "OptimizeResult"]:
    """Wrap an optimizer as a ``method`` for `scipy.optimize.minimize`.

    SciPy's ``args``, ``jac``, ``hess``, ``bounds``, ``tol`` and ``callback`` are honoured, and
    ``constraints`` are refused. Without ``jac``, the gradient comes from differences.
    ``options`` takes ``maxiter``, ``maxfun``, ``disp`` and any other keyword of `minimize`; the
    rest are ignored with SciPy's ``OptimizeWarning``. A first-order rule defaults to
    ``maxiter=10_000`` and ``tol=1e-6``.

    Parameters
    ----------
    optimizer : rule or "auto"
        As for `minimize`.

    Returns
    -------
    callable
        A method whose result has ``status`` 0 if it converged, 1 if it stopped short, 2 if it
        diverged and 99 if the callback raised ``StopIteration``.

    Examples
    --------
    >>> import gdcore as gd
    >>> from scipy.optimize import minimize, rosen, rosen_der
    >>> method = gd.scipy_method(gd.Adam(lr=0.02))
    >>> found = minimize(rosen, [-1.2, 1.0], jac=rosen_der, method=method)
    >>> found.success, found.x.round(2)
    (True, array([1., 1.]))
    """
    return _Method(Settings(optimizer).optimizer)


@dataclass(frozen=True)
class _Method:
    optimizer: Method

    def __call__(
        self,
        fun: _Function,
        x0: Array,
        *,
        args: tuple[object, ...] = (),
        jac: _Function | None = None,
        hess: Data = None,
        hessp: object = None,
        bounds: _Bounds = None,
        constraints: object = (),
        callback: _Function | None = None,
        maxfun: float | None = None,
        **options: object,
    ) -> "OptimizeResult":
        if constraints:
            raise ValueError("constraints are not supported, only bounds")
        if hessp is not None and hess is None:
            raise ValueError("hessp is not supported: give hess, or neither")
        low, high = from_scipy([(None, None)] if bounds is None else bounds, x0.size)
        most_calls = math.inf if maxfun is None else _count("maxfun", maxfun)
        counts, is_halted = {"nfev": 0, "njev": 0, "nhev": 0}, False
        names = set(inspect.signature(callback).parameters) if callback else set()

        def value_at(x: Array) -> float:
            counts["nfev"] += 1
            value = fun(x.copy(), *args)
            return float(value if isinstance(value, float) else np.asarray(value).item())

        def evaluate(x: Array) -> tuple[float, Array]:
            value = value_at(x)
            counts["njev"] += 1
            return value, differences(x, value) if jac is None else np.atleast_1d(jac(x, *args))

        def hessian(x: Array) -> Data:
            counts["nhev"] += 1
            return hess(x, *args)

        def should_stop(result: Result) -> bool:
            nonlocal is_halted
            try:
                if callback and names == {"intermediate_result"}:
                    callback(intermediate_result=_scipy_result(x=result.x, fun=result.loss))
                elif callback:
                    callback(result.x)
            except StopIteration:
                is_halted = True
            return is_halted or counts["nfev"] >= most_calls

        is_first_order = isinstance(self.optimizer, FirstOrderRule)
        may_be_rough = not isinstance(self.optimizer, Newton)  # which takes differences in turn
        is_probed = may_be_rough and not (is_first_order or callable(hess))
        differences = NumericGradient(value_at, (low, high), may_be_rough, is_probed)
        settings = (_FIRST_ORDER_DEFAULTS if is_first_order else {}) | _keywords(options)
        settings["bounds"] = None if np.all((low == -np.inf) & (high == np.inf)) else (low, high)
        settings["callback"] = should_stop if callback or maxfun is not None else None
        # A hess that is not callable asks for an estimate, which is what the solvers make anyway.
        objective = Objective(evaluate, hessian=hessian if callable(hess) else None)

        def run(start: Array) -> Result:
            return minimize(objective, start, optimizer=self.optimizer, **settings)

        try:
            result = run(x0)
            if jac is None and not is_first_order:
                result = _look_further(result, x0, run, differences)
            message, status = result.message, 0 if result.converged else 99 if is_halted else 1
            if status == 1 and counts["nfev"] >= most_calls:
                message = f"reached maxfun={most_calls}"
        except DivergenceError as error:
            result, message, status = error.result, str(error), 2
        found = {"x": result.x, "fun": result.loss, "jac": result.gradient, "nit": result.epochs}
        return _scipy_result(success=status == 0, status=status, message=message, **found, **counts)


def _look_further(
    result: Result, x0: Array, run: Callable[[Array], Result], differences: NumericGradient
) -> Result:
    """Runs again from where differences were blind, until nothing lower is in sight."""
    for _ in range(_MOST_PLATEAUS):
        if not result.converged:
            return result
        # A value that has fallen to its rounding error may fall by any share of itself.
        first = result.history["loss"][0] if result.epochs else 0
        noise = _VISIBLE_FALL * abs(result.loss) + _VISIBLE_FALL**3 * abs(first)
        with np.errstate(all="ignore"):
            starts = list(differences.other_starts(result.x, result.loss))
        lower = next((each for each in map(run, starts) if each.loss < result.loss - noise), None)
        if lower is None:
            with np.errstate(all="ignore"):
                faded = differences.faded_parameter(result.x, result.loss, x0)
            return result if faded is None else _on_plateau(result, f"parameter {faded}")
        result = lower
    return _on_plateau(result, "a parameter") if result.converged else result


def _on_plateau(result: Result, parameter: str) -> Result:
    return replace(result, converged=False, message=_PLATEAU.format(parameter))


def _keywords(options: dict[str, Any]) -> dict[str, Any]:
    """SciPy's options as keywords of `minimize`."""
    from scipy.optimize import OptimizeWarning

    given = {name: value for name, value in options.items() if value is not None}
    if "maxiter" in given:
        given["epochs"] = _count("maxiter", given.pop("maxiter"))
    if "disp" in given:
        given["progress"] = bool(given.pop("disp") > 0)
    if unknown := sorted(given.keys() - _KEYWORDS):
        warn(f"Unknown solver options: {', '.join(unknown)}", OptimizeWarning)
    return {name: value for name, value in given.items() if name in _KEYWORDS}


def _count(name: str, value: float) -> int:
    """SciPy takes a limit such as 1e3, or infinity."""
    if value == math.inf:
        return _checks.LARGEST_COUNT
    return min(int(_checks.number(name, value)), _checks.LARGEST_COUNT)


def _scipy_result(**fields: object) -> "OptimizeResult":
    from scipy.optimize import OptimizeResult

    return OptimizeResult(**fields)
