"""Turns a Python function, written for NumPy, into a graph."""

from talweg.trace import functions as functions  # fills the table of rules
from talweg.trace.recording import IndexCheck, Untraceable
from talweg.trace.tracing import Trace, trace

__all__ = ["IndexCheck", "Trace", "Untraceable", "trace"]
