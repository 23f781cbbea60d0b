"""talweg as a `method` of `scipy.optimize.minimize`."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from talweg.driver.loop import Iterate
from talweg.driver.minimize import minimize
from talweg.optimality.verdict import Status

# As in SciPy's own methods: 0 is success, 1 a spent budget, 2 lost progress and 99 a stop.
_CODES = {
    Status.CONVERGED: 0,
    Status.BUDGET: 1,
    Status.STALLED: 2,
    Status.DIVERGED: 3,
    Status.UNBOUNDED: 4,
    Status.STOPPED: 99,
}
_OPTIONS = frozenset(
    {"method", "learning_rate", "l1", "l2", "starts", "max_iter", "max_time", "gradient"}
    | {"seed", "progress", "checkpoint", "dtype", "threads"}
)


def scipy_method(
    fun: Callable[..., Any],
    x0: np.ndarray,
    args: tuple[Any, ...] = (),
    *,
    jac: Callable[..., Any] | None = None,
    hess: Any = None,
    hessp: Any = None,
    bounds: Any = None,
    constraints: Any = (),
    callback: Callable[..., Any] | None = None,
    tol: float | None = None,
    maxiter: int | None = None,
    disp: bool = False,
    **options: Any,
) -> Any:
    """Use as `scipy.optimize.minimize(f, x0, method=tw.scipy_method)`.

    `options` takes `maxiter`, `disp` and the arguments of `tw.minimize` that need no data. talweg's
    own `Result` is the entry `talweg` of the `OptimizeResult`.
    """
    from scipy.optimize import OptimizeResult, OptimizeWarning

    if constraints:
        raise ValueError(
            "talweg takes bounds, but no general constraints. "
            "Use method='SLSQP' or 'trust-constr', or add a penalty to the cost."
        )
    unused = sorted(options.keys() - _OPTIONS)
    unused += [name for name, given in (("hess", hess), ("hessp", hessp)) if given is not None]
    if unused:
        warnings.warn(f"talweg does not use: {', '.join(unused)}.", OptimizeWarning, stacklevel=3)
    settings = {name: value for name, value in options.items() if name in _OPTIONS}
    settings.setdefault("max_iter", maxiter)
    if jac is not None:
        settings["gradient"] = _bind(jac, args)
    if bounds is not None:
        settings["lower"], settings["upper"] = _sides(bounds, len(x0))
    if callback is not None:
        settings["callback"] = _adapt(callback)
    result = minimize(_bind(fun, args), x0, tol=tol, **settings)
    if disp:
        print(result.message)
    return OptimizeResult(
        x=result.params,
        fun=result.cost,
        jac=result.gradient,
        success=result.converged,
        status=_CODES[result.status],
        message=result.message,
        nit=result.iterations,
        nfev=result.evaluations,
        njev=result.evaluations,
        talweg=result,
    )


def _bind(function: Callable[..., Any], args: tuple[Any, ...]) -> Callable[..., Any]:
    return (lambda w: function(w, *args)) if args else function


def _sides(bounds: Any, size: int) -> list[np.ndarray]:
    """The lower and upper bounds, from a `Bounds` or from pairs in which None means open."""
    if hasattr(bounds, "lb"):
        sides = [np.asarray(bounds.lb, float), np.asarray(bounds.ub, float)]
    else:
        pairs = [
            (-np.inf if low is None else low, np.inf if high is None else high)
            for low, high in bounds
        ]
        sides = list(np.array(pairs, float).reshape(-1, 2).T)
    if any(side.size not in (1, size) for side in sides):
        raise ValueError(f"There are {sides[0].size} bounds for {size} parameters.")
    return [np.broadcast_to(side, size) for side in sides]


def _adapt(callback: Callable[..., Any]) -> Callable[[Iterate], bool]:
    """SciPy's two forms, `callback(x)` and `callback(intermediate_result)`. StopIteration stops."""
    from scipy.optimize import OptimizeResult

    try:
        wants_result = set(inspect.signature(callback).parameters) == {"intermediate_result"}
    except ValueError:  # a built-in without a signature
        wants_result = False

    def adapted(state: Iterate) -> bool:
        try:
            if wants_result:
                fields = {"x": state.params, "fun": state.cost, "nit": state.iteration}
                callback(intermediate_result=OptimizeResult(fields))
            else:
                callback(state.params)
        except StopIteration:
            return True
        return False

    return adapted
