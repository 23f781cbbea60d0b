"""The rules: each function of NumPy, math and SciPy that traces, composed from the primitives."""

from talweg.trace.functions import arithmetic, products, reductions, shapes

__all__ = ["arithmetic", "products", "reductions", "shapes"]
