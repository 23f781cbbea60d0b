"""`curve_fit`, with the arguments and the return values of SciPy's."""

import inspect
import math
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from talweg.data.missing import unmasked
from talweg.data.validation import computed
from talweg.driver.lanes.curves import fit_in_a_lane
from talweg.driver.minimize import quietly
from talweg.numerics.arguments import whole
from talweg.objective import Parameters, Setting
from talweg.objective.residuals import ResidualCost, sum_of_squares
from talweg.results.inference import Minimum
from talweg.results.result import Result

# SciPy's robust losses, as functions of the squared residual.
_LOSSES: dict[str, Callable[[Any], Any]] = {
    "soft_l1": lambda z: 2 * z / (np.sqrt(1 + z) + 1),
    "huber": lambda z: np.where(z <= 1, z, 2 * np.sqrt(np.maximum(z, 1)) - 1),
    "cauchy": np.log1p,
    "arctan": np.arctan,
}
_OPEN = -np.inf, np.inf
_ASYMMETRY = 1e-3  # of a correlation, which a matrix that was printed with few digits may have
_BUDGETS = "maxfev", "max_nfev"
# Settings of SciPy's algorithms, which say nothing of where the minimum is.
_UNUSED = (
    "ftol", "xtol", "gtol", "epsfcn", "factor", "diag", "col_deriv", "x_scale", "diff_step",
    "tr_solver", "tr_options", "jac_sparsity", "verbose", "workers",
)  # fmt: skip
_KEYWORDS = {"loss", "f_scale", *_BUDGETS, *_UNUSED}


class Estimate(NamedTuple):
    x: np.ndarray
    covariance: np.ndarray  # if `sigma` is the noise itself
    cost: float
    freedom: int
    evaluations: int
    message: str


def curve_fit(
    f: Callable[..., Any],
    xdata: Any,
    ydata: Any,
    p0: Any = None,
    sigma: Any = None,
    absolute_sigma: bool = False,
    check_finite: bool | None = None,
    bounds: Any = _OPEN,
    method: str | None = None,
    jac: Any = None,
    *,
    full_output: bool = False,
    nan_policy: str | None = None,
    **kwargs: Any,
) -> tuple[Any, ...]:
    """Fit `f(xdata, *params)` to `ydata` by least squares. Returns the parameters and their
    covariance, as `scipy.optimize.curve_fit` does, or raises `RuntimeError` with the verdict.

    >>> tw.curve_fit(lambda x, a, b: a * x + b, [0, 1, 2, 3], [1, 3, 5, 8])[0]
    array([2.3, 0.8])

    `loss` and `f_scale` mean what they do in SciPy, and `maxfev` or `max_nfev` limits the
    iterations. `method`, `jac`, the tolerances and the other settings of SciPy's algorithms are
    accepted and have no effect.
    """
    for name in kwargs.keys() - _KEYWORDS:
        raise (ValueError if name == "args" else TypeError)(f"curve_fit takes no {name!r}.")
    if method not in (None, "lm", "trf", "dogbox"):
        raise ValueError(f'method must be "lm", "trf" or "dogbox", not {method!r}.')
    start, lower, upper = _start_and_bounds(f, p0, bounds)
    if method == "lm" and lower is not None:
        raise ValueError('As in SciPy, method="lm" takes no bounds. Leave method out.')
    x, y, sigma = _observations(computed(xdata), ydata, sigma, check_finite, nan_policy)
    residuals = _residuals(f, x, y, sigma)
    budget = next((kwargs[name] for name in _BUDGETS if kwargs.get(name)), None)
    budget = None if budget is None else whole("maxfev", budget, 1)
    loss, found = kwargs.get("loss", "linear"), None
    if loss == "linear" and (quick := fit_in_a_lane(f, x, y, sigma, start, lower, upper, budget)):
        found = Estimate(*quick, "converged: this is a minimum.")
    if not found:
        if start.size > (points := _count_points(f, x, y, start)) and lower is None:
            raise TypeError(
                f"The number of func parameters={start.size} must not exceed the number of data "
                f"points={points}."
            )
        cost = _cost(residuals, loss, kwargs.get("f_scale", 1.0))
        result = quietly(cost, start, lower=lower, upper=upper, max_iter=budget)
        found = _estimate(result, residuals)
    if not absolute_sigma:
        found.covariance[:] *= found.cost / found.freedom if found.freedom > 0 else np.nan
    if not np.isfinite(found.covariance).all():
        from scipy.optimize import OptimizeWarning

        found.covariance[:] = np.inf
        warnings.warn("Covariance of the parameters could not be estimated", OptimizeWarning, 2)
    if not full_output:
        return found.x, found.covariance
    return found.x, found.covariance, _information(residuals, found, lower), found.message, 1


def _start_and_bounds(f: Callable[..., Any], p0: Any, bounds: Any) -> tuple[np.ndarray, Any, Any]:
    """The bounds are None if there are none. Without `p0`, the start is 1 or well within them."""
    if p0 is not None:
        start = np.array(p0, float).ravel()
    elif (count := _count_arguments(f) - 1) > 0:
        start = np.ones(count)
    else:
        raise ValueError("Unable to determine number of fit parameters. Give p0.")
    if bounds is _OPEN:
        return start, None, None
    sides = (bounds.lb, bounds.ub) if hasattr(bounds, "lb") else bounds
    if len(sides) != 2 or any(np.size(side) not in (1, start.size) for side in sides):
        raise ValueError(f"bounds must be (lower, upper), each one number or {start.size}.")
    lower, upper = (np.full(start.size, side, float) for side in sides)
    if not ((lower != -np.inf) | (upper != np.inf)).any():
        return start, None, None
    if not (lower <= upper).all():
        raise ValueError("Each lower bound must be a number that is not above its upper bound.")
    if p0 is None:
        below, above = np.isfinite(lower), np.isfinite(upper)
        with np.errstate(invalid="ignore"):
            choices = [(lower + upper) / 2, lower + 1, upper - 1]
        start = np.select([below & above, below, above], choices, start)
    for k in np.flatnonzero((start < lower) | (start > upper))[:1]:
        raise ValueError(f"Initial guess is outside of provided bounds: p0[{k}] is {start[k]:g}.")
    return start, lower, upper


def _count_arguments(f: Callable[..., Any]) -> int:
    kinds = [parameter.kind for parameter in inspect.signature(f).parameters.values()]
    return sum(kind <= inspect.Parameter.POSITIONAL_OR_KEYWORD for kind in kinds)


def _observations(
    xdata: Any, ydata: Any, sigma: Any, check_finite: bool | None, nan_policy: str | None
) -> tuple[Any, np.ndarray, np.ndarray | None]:
    """An `xdata` that is no list, tuple or array goes to the model as it is."""
    if nan_policy not in (None, "raise", "omit"):
        if nan_policy == "propagate":
            raise ValueError("`nan_policy='propagate'` is not supported by this function.")
        raise ValueError("nan_policy must be one of {None, 'raise', 'omit'}.")
    is_array = isinstance(xdata, list | tuple | np.ndarray)
    x, y = _reals(xdata, "xdata") if is_array else xdata, _reals(ydata, "ydata")
    sigma = None if sigma is None else _reals(sigma, "sigma")
    if sigma is not None and sigma.size > 1 and sigma.shape not in (y.shape, (y.size, y.size)):
        raise ValueError(f"`sigma` has incorrect shape: {sigma.shape}, for {y.size} points.")
    if check_finite or (check_finite is None and nan_policy is None):
        _require(np.isfinite, "The input must not contain infs or NaNs", x if is_array else 0, y)
    elif nan_policy == "raise":
        _require(lambda array: ~np.isnan(array), "The input contains nan values", x, y)
    elif nan_policy == "omit":
        gaps = np.isnan(np.asarray(x, float))
        if not (kept := ~(gaps.any(axis=tuple(range(gaps.ndim - 1))) | np.isnan(y))).all():
            x, y = np.asarray(x)[..., kept], y[kept]
            if sigma is not None and sigma.size > 1:
                sigma = sigma[np.ix_(*[kept] * sigma.ndim)]
    if not y.size:
        raise ValueError("`ydata` must not be empty!")
    return x, y, sigma


def _reals(values: Any, name: str) -> np.ndarray:
    array = np.asarray(unmasked(values, name))
    if array.dtype.kind == "c":
        raise TypeError(f"{name} is complex. Use least_squares, which takes complex residuals.")
    return array.astype(float, copy=False)


def _count_points(f: Callable[..., Any], x: Any, y: np.ndarray, start: np.ndarray) -> int:
    """Only a lone `y` may be broadcast: a column would meet every prediction in a row."""
    with np.errstate(all="ignore"):
        predicted = f(x, *start)
    if predicted is None:
        raise TypeError("f must return numbers, not None. Is a return statement missing?")
    shape, size = np.shape(predicted), -1
    with suppress(ValueError):
        size = math.prod(np.broadcast_shapes(shape, y.shape))
    if y.size not in (size, 1):
        raise ValueError(
            f"f returns the shape {shape}, but ydata has the shape {y.shape}. "
            "There must be one prediction for each point."
        )
    return size


def _require(test: Callable[[Any], Any], complaint: str, x: Any, y: Any) -> None:
    for name, array in (("xdata", np.asarray(x, float)), ("ydata", y)):
        if not (passes := test(array)).all():
            place = [*map(int, np.unravel_index(np.argmin(passes), array.shape))]
            raise ValueError(
                f"{complaint}: {name}{place} is {array[*place]}. "
                'Drop such points, as nan_policy="omit" does for NaN.'
            )


def _residuals(
    f: Callable[..., Any], x: Any, y: np.ndarray, sigma: np.ndarray | None
) -> Callable[[Any], Any]:
    """The function of the parameters whose values are independent, with one variance."""
    if sigma is None:
        return lambda w: f(x, *w) - y
    if sigma.size == 1 or sigma.shape == y.shape:
        for k in np.flatnonzero(~(np.abs(sigma) > 0))[:1]:
            raise ValueError(f"sigma must not be zero or NaN, but is {sigma.flat[k]} at point {k}.")
        weights = 1 / (sigma if sigma.size > 1 else np.full(y.shape, sigma.item()))
        return lambda w: weights * (f(x, *w) - y)
    try:
        whitening = np.linalg.inv(np.linalg.cholesky(sigma))
    except np.linalg.LinAlgError:
        raise ValueError("`sigma` must be positive definite.") from None
    roots = np.sqrt(sigma.diagonal())
    for i, j in np.argwhere(~(abs(sigma - sigma.T) <= _ASYMMETRY * np.outer(roots, roots)))[:1]:
        raise ValueError(
            f"A matrix `sigma` is a covariance, and must be symmetric, but sigma[{i}, {j}] is "
            f"{sigma[i, j]:g} and sigma[{j}, {i}] is {sigma[j, i]:g}."
        )
    return lambda w: whitening @ (f(x, *w) - y)


def _cost(residuals: Callable[[Any], Any], loss: Any, scale: float) -> Callable[[Any], Any]:
    if loss == "linear":
        return sum_of_squares(residuals)
    if loss not in _LOSSES:
        raise ValueError(f"loss must be one of linear, {', '.join(_LOSSES)}, not {loss!r:.80}.")
    rho = _LOSSES[loss]
    return lambda w: scale**2 * np.sum(rho((np.asarray(residuals(w)) / scale) ** 2))


def _estimate(result: Result, residuals: Callable[[Any], Any]) -> Estimate:
    """As in SciPy, a parameter on a bound has the covariance that it would have without."""
    if not result.converged:
        raise RuntimeError(f"Optimal parameters not found: {result.message}")
    problem = result._problem
    assert problem
    lower, upper = problem.box
    fixed = lower == upper
    opened = np.where(fixed, lower, -np.inf), np.where(fixed, upper, np.inf)
    with np.errstate(all="ignore"):
        minimum = Minimum(replace(problem, lower=opened[0], upper=opened[1]), result._point, True)
        covariance = minimum.covariance("chi_square").among(np.arange(len(fixed)))
    covariance[fixed] = covariance[:, fixed] = 0
    freedom = np.size(residuals(result.params.copy())) - int(np.count_nonzero(~fixed))
    return Estimate(
        result.params, covariance, result.cost, freedom, result.evaluations, result.message
    )


def _information(residuals: Callable[[Any], Any], found: Estimate, bounds: Any) -> dict[str, Any]:
    """SciPy's `infodict`. Without bounds it has MINPACK's factorisation of the Jacobian."""
    from scipy.linalg import qr

    setting = Setting(Parameters(found.x), None, 1.0, None, np.dtype(float), 1)
    cost = ResidualCost(setting, sum_of_squares(residuals))
    information = {"nfev": found.evaluations, "fvec": cost.residuals(found.x)}
    if bounds is None:
        q, r, order = qr(cost.jacobian(found.x).T, mode="economic", pivoting=True)
        stored = np.pad(r.T, ((0, 0), (0, len(q) - len(r))))
        information |= {"fjac": stored, "ipvt": order, "qtf": q.T @ information["fvec"]}
    return information
