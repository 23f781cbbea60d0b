"""`least_squares`: `minimize`, for a cost that is given by its residuals."""

from collections.abc import Callable
from typing import Any

from talweg.driver.minimize import minimize
from talweg.objective.residuals import sum_of_squares
from talweg.results.result import Result


def least_squares(
    residuals: Callable[..., Any], start: Any, data: Any = None, **options: Any
) -> Result:
    """Minimise Σr², where `residuals(w, *row)` gives the r of one row, or `residuals(w)` all.

    >>> tw.least_squares(lambda w, x, y: w * x - y, 0.0, ([1, 2], [3, 6])).params
    np.float64(3.0)

    `options` are those of `minimize`, with `reduction="sum"`. The result's errors are of the kind
    "least_squares" by default. A complex residual counts as two. Residuals that cannot be traced
    get Gauss-Newton steps and errors all the same, from a Jacobian of differences.
    """
    options.setdefault("reduction", "sum")
    result = minimize(sum_of_squares(residuals), start, data, **options)
    for each in result.minima:
        each._kind = "least_squares"
    return result
