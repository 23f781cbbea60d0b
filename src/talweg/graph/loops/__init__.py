"""Loops in a graph: `scan` over a fixed number of turns, and `while_`."""

from talweg.graph.loops.body import Body, Output, computed, trimmed, within
from talweg.graph.loops.fission import scan, while_
from talweg.graph.loops.operation import recurrence

__all__ = ["Body", "Output", "computed", "recurrence", "scan", "trimmed", "while_", "within"]
