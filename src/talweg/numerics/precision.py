"""The errors of a cost's arithmetic and of its derivatives, before any noise is measured."""

from typing import NamedTuple

from talweg.objective import Cost


class Precision(NamedTuple):
    """Relative errors. Those of curvature are for a Hessian scaled to a unit diagonal."""

    value: float
    gradient: float
    curvature: float
    weakness: float  # a smaller eigenvalue has few digits, and is measured again on its own
    resolution: float  # a smaller one cannot be told from zero even then
    tolerance: float  # the tightest that the check can decide

    @staticmethod
    def of(cost: Cost) -> "Precision":
        return _SINGLE if cost.setting.dtype.itemsize < 8 else _DOUBLE[cost.differentiation]


# Central differences keep two thirds of the digits, and second differences half.
_DOUBLE = {
    "exact": Precision(2.2e-16, 1e-14, 1e-14, 1e-7, 1e-21, 1e-15),
    "user": Precision(2.2e-16, 1e-14, 1e-9, 1e-6, 1e-14, 1e-13),
    "finite differences": Precision(2.2e-16, 1e-10, 1e-7, 1e-5, 1e-14, 1e-10),
}
EXACT = _DOUBLE["exact"]
_SINGLE = Precision(1.2e-7, 1e-7, 1e-7, 1e-3, 1e-11, 1e-6)
