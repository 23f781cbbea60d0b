"""Loops in a graph: `scan` over a fixed number of turns, and `while_`.

A turn is one iteration. `body` says how a loop is represented, `fission` builds one, and
`operation` gives it the rules of `derivatives` and `batching`.
"""

from talweg.graph.loops.body import Body, Output, computed, trimmed, within
from talweg.graph.loops.fission import scan, while_
from talweg.graph.loops.operation import recurrence

__all__ = ["Body", "Output", "computed", "recurrence", "scan", "trimmed", "while_", "within"]
