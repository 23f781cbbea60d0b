"""Turns a Python function, written for NumPy, into a graph."""

from talweg.trace import functions as functions  # fills the table of rules
from talweg.trace.recording import ELEMENTS_PER_CALL, IndexCheck, Untraceable, Watch
from talweg.trace.tracing import Trace, trace

__all__ = ["ELEMENTS_PER_CALL", "IndexCheck", "Trace", "Untraceable", "Watch", "trace"]
