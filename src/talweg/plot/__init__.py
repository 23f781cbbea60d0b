"""Pictures of descents and of fitted models. They draw on Matplotlib axes, and return them."""

try:
    import matplotlib  # noqa: F401
except ImportError as error:
    raise ImportError("Pictures need Matplotlib: pip install matplotlib") from error

from talweg.plot.animation import animate
from talweg.plot.boundaries import boundary
from talweg.plot.fits import confusion, fitted, model, residuals
from talweg.plot.landscapes import contour, curve
from talweg.plot.pages import check, report, save
from talweg.plot.profiles import profile
from talweg.plot.runs import compare, history, result
from talweg.plot.sweeps import sweep

__all__ = [
    "animate",
    "boundary",
    "check",
    "compare",
    "confusion",
    "contour",
    "curve",
    "fitted",
    "history",
    "model",
    "profile",
    "report",
    "residuals",
    "result",
    "save",
    "sweep",
]
