"""The rules: each function of NumPy, math and SciPy that traces, composed from the primitives."""

from talweg.trace.functions import (  # noqa: F401 (importing them fills the table)
    algebra,
    arithmetic,
    complexes,
    convolution,
    distributions,
    filling,
    filters,
    fourier,
    ordering,
    products,
    reductions,
    sequences,
    shapes,
    special,
)
