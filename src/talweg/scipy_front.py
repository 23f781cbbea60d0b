"""talweg as a `method` of `scipy.optimize.minimize`."""

from __future__ import annotations

import inspect
import math
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from talweg.driver.limits import Iterate
from talweg.driver.minimize import minimize
from talweg.driver.starts import NotFinite
from talweg.methods import LBFGS
from talweg.numerics.problem import Problem
from talweg.numerics.tolerances import TOLERANCE
from talweg.optimality.verdict import Status
from talweg.results.result import Result

# As in SciPy's own methods: 0 is success, 1 a spent budget, 2 lost progress and 99 a stop.
_CODES = {
    Status.CONVERGED: 0,
    Status.BUDGET: 1,
    Status.STALLED: 2,
    Status.DIVERGED: 3,
    Status.UNBOUNDED: 4,
    Status.INFEASIBLE: 5,
    Status.STOPPED: 99,
}
_OPTIONS = frozenset(
    {"method", "learning_rate", "l1", "l2", "starts", "max_iter", "max_time", "gradient"}
    | {"fixed", "seed", "progress", "checkpoint", "dtype", "threads"}
)
# These tune the differences, the line search, the first step, an early stop or the printing of BFGS
# and L-BFGS-B. None of them changes what a minimum is.
_IGNORED = frozenset(
    {"eps", "finite_diff_rel_step", "workers", "c1", "c2", "maxls", "hess_inv0", "xrtol", "iprint"}
)
_LOOSEST = 0.1  # a relative tolerance that leaves the cost one digit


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
    ftol: float | None = None,
    gtol: float | None = None,
    norm: float = math.inf,
    maxiter: float | None = None,
    maxfun: float | None = None,
    maxcor: int | None = None,
    return_all: bool = False,
    disp: bool = False,
    **options: Any,
) -> Any:
    """Use as `scipy.optimize.minimize(f, x0, method=tw.scipy_method)`.

    `options` takes those of BFGS and L-BFGS-B, and the arguments of `tw.minimize` that need no
    data. talweg's own `Result` is the entry `talweg` of the `OptimizeResult`.

    >>> from scipy.optimize import minimize, rosen
    >>> minimize(rosen, [-1.2, 1.0], method=tw.scipy_method).x.round(6)
    array([1., 1.])
    """
    from scipy.optimize import OptimizeWarning

    from talweg.scipy_result import ScipyResult

    unused = sorted(options.keys() - _OPTIONS - _IGNORED)
    unused += [name for name, given in (("hess", hess), ("hessp", hessp)) if given is not None]
    if unused:
        warnings.warn(f"talweg does not use: {', '.join(unused)}.", OptimizeWarning, stacklevel=3)
    settings = {name: value for name, value in options.items() if name in _OPTIONS}
    settings["constraints"] = constraints
    if maxiter is not None:
        settings.setdefault("max_iter", math.ceil(min(max(maxiter, 0), sys.maxsize)))
    if maxcor is not None and settings.get("method") == "lbfgs":
        settings["method"] = LBFGS(maxcor)
    if bounds is not None:
        settings["lower"], settings["upper"] = _sides(bounds, len(x0))
    cost = _Counted(fun, args)
    gradient = None if jac is None else _Counted(jac, args)
    if gradient is not None:
        is_joint = type(fun).__name__ == "MemoizeJac"  # what SciPy makes of jac=True
        settings["gradient"] = _flattened(gradient, cost if is_joint else None)
    adapted = None if callback is None else _adapt(callback)
    watch = _Watch(cost, adapted, maxfun, [] if return_all else None)
    if callback is not None or maxfun is not None or return_all:
        settings["callback"] = watch

    try:
        result = minimize(cost, x0, tol=_tolerance(tol, ftol, gtol), **settings)
    except ValueError as error:
        if not isinstance(error.__context__, NotFinite):
            raise
        result = _at_start(cost.problems[-1], error)
    if watch.ending is not None and result.status is Status.STOPPED:
        result.status, result.message = watch.ending
    found = ScipyResult(
        x=result.params,
        fun=result.cost,
        jac=_known_gradient(result),
        success=result.converged,
        status=_CODES[result.status],
        message=result.message,
        nit=result.iterations,
        nfev=cost.evaluations,
        njev=cost.derivatives if gradient is None else gradient.calls,
        talweg=result,
    )
    if result.multipliers:
        found.multipliers, found.maxcv = _as_slsqp(result), result.violation
    elif gtol and result.converged:
        left = np.linalg.norm(cost.problems[-1].slope(result._point), norm)
        if left > gtol:
            found.message += f" The gradient's norm is {left:.2g}, which is above gtol."
    if watch.points is not None:
        found.allvecs = [result.history.params[0], *watch.points]
    if disp:
        print(found.message)
    return found


class _Counted:
    """`function(x, *args)` of a vector, which is not called twice in a row at one point.

    The tracer looks through it, at `__wrapped__`. `minimize` gives `_meter` each problem that it
    makes of it.
    """

    def __init__(self, function: Callable[..., Any], args: tuple[Any, ...]) -> None:
        self.__wrapped__ = (lambda x: function(x, *args)) if args else function
        self.__code__ = getattr(function, "__code__", None)  # messages name the user's line
        self.calls = 0
        self.problems: list[Problem] = []
        self._last: tuple[bytes, Any] = b"", None

    def __call__(self, x: np.ndarray) -> Any:
        if (point := x.tobytes()) != self._last[0]:
            self.calls += 1
            self._last = point, self.__wrapped__(x)
        return self._last[1]

    def _meter(self, problem: Problem) -> None:
        self.problems.append(problem)

    @property
    def evaluations(self) -> int:
        """The calls of the function, and the passes of its trace."""
        return self.calls + math.ceil(sum(p.tally.passes for p in self.problems if p.is_exact))

    @property
    def derivatives(self) -> int:
        """The passes for a gradient or a curvature."""
        return math.ceil(sum(p.tally.passes - p.tally.values for p in self.problems))


def _tolerance(tol: float | None, ftol: float | None, gtol: float | None) -> float | None:
    """`ftol` is a relative decrease, as talweg's `tol` is, and SciPy's `tol` stands in for it.

    The decrease that a gradient leaves goes with its square. `gtol` depends on the cost's units, so
    it may only tighten. A zero in either asks for all digits, not for the whole budget.
    """
    if ftol is not None:
        tol = max(ftol, sys.float_info.epsilon)
    if gtol is not None:
        tol = min(TOLERANCE if tol is None else tol, max(gtol * gtol, sys.float_info.epsilon))
    return None if tol is None else min(tol, _LOOSEST)


def _flattened(gradient: _Counted, joint: _Counted | None) -> Callable[[np.ndarray], np.ndarray]:
    """If one function gives the cost too, it is called as the `joint` cost, and so counted."""

    def flattened(x: np.ndarray) -> np.ndarray:
        if joint is not None:
            joint(x.copy())
        return np.ravel(gradient(x))

    return flattened


def _sides(bounds: Any, size: int) -> list[np.ndarray]:
    """The lower and upper bounds, from a `Bounds` or from pairs in which None means open."""
    if hasattr(bounds, "lb"):
        sides = [np.asarray(bounds.lb, float), np.asarray(bounds.ub, float)]
    else:
        pairs = [(_bound(low, -np.inf), _bound(high, np.inf)) for low, high in bounds]
        sides = list(np.array(pairs, float).reshape(-1, 2).T)
    if any(side.size not in (1, size) for side in sides):
        raise ValueError(f"There are {sides[0].size} bounds for {size} parameters.")
    return [np.broadcast_to(side, size) for side in sides]


def _bound(bound: Any, infinity: float) -> Any:
    if bound is None:
        return infinity
    return bound.item() if isinstance(bound, np.ndarray) else bound


def _at_start(problem: Problem, error: ValueError) -> Result:
    """SciPy's global methods start anywhere, and expect a failure to be a result."""
    with np.errstate(all="ignore"):
        point = problem.evaluate(problem.start)
        if problem.usable(point):  # the fault is in one of `starts`
            raise error
    result = Result.unstarted(problem.cost.setting.parameters, point.value, 0, [])
    result.gradient = point.gradient
    result.status, result.message = Status.STALLED, f"stalled: {error}"
    return result


def _as_slsqp(result: Result) -> np.ndarray:
    """All the multipliers in one array, with those of the equalities first."""
    assert result._problem and result._problem.constraints
    rows = result._problem.constraints
    return np.concatenate(result.multipliers)[np.argsort(rows.lower < rows.upper, kind="stable")]


def _known_gradient(result: Result) -> np.ndarray:
    """Differences stay within the bounds, so they cannot tell the slope of a fixed parameter."""
    problem = result._problem
    if problem is None or problem.cost.differentiation != "finite differences":
        return result.gradient
    return np.where(np.equal(*problem.box), np.nan, result.gradient)


@dataclass
class _Watch:
    """After each iteration: keeps the point, tells the callback, and holds the run to `maxfun`."""

    cost: _Counted
    callback: Callable[[Iterate], object] | None
    maxfun: float | None
    points: list[np.ndarray] | None
    ending: tuple[Status, str] | None = None

    def __call__(self, state: Iterate) -> bool:
        if self.points is not None:
            self.points.append(state.params.copy())
        try:
            if self.callback is not None:
                self.callback(state)
        except StopIteration:
            self.ending = Status.STOPPED, "`callback` raised `StopIteration`."
            return True
        if self.maxfun is not None and self.cost.evaluations > self.maxfun:
            self.ending = Status.BUDGET, f"budget: maxfun={self.maxfun:g} ran out. Raise maxfun."
        return self.ending is not None


def _adapt(callback: Callable[..., Any]) -> Callable[[Iterate], object]:
    """SciPy's two forms, `callback(x)` and `callback(intermediate_result)`."""
    from scipy.optimize import OptimizeResult

    try:
        wants_result = set(inspect.signature(callback).parameters) == {"intermediate_result"}
    except ValueError:  # a built-in without a signature
        wants_result = False
    if not wants_result:
        return lambda state: callback(state.params)
    return lambda state: callback(
        intermediate_result=OptimizeResult(x=state.params, fun=state.cost, nit=state.iteration)
    )
