"""The rules: each function of NumPy, math and SciPy that traces, composed from the primitives."""

from talweg.trace.functions import (
    algebra,
    arithmetic,
    complexes,
    distributions,
    filling,
    products,
    reductions,
    sequences,
    shapes,
    special,
)

__all__ = [
    "algebra", "arithmetic", "complexes", "distributions", "filling", "products", "reductions",
    "sequences", "shapes", "special",
]  # fmt: skip
