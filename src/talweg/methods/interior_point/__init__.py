"""The primal-dual interior-point method, for constraints."""

from talweg.methods.interior_point.method import InteriorPoint

__all__ = ["InteriorPoint"]
