"""Turns a Python function, written for NumPy, into a graph.

`tracing.trace` runs a clone of the function (`cloning`) in which every array, library and built-in
function is a *stand-in* (`array`, `libraries`, `python`). A value is *symbolic*, or computed, if it
depends on the function's arguments, and *known* otherwise. A call on known values is simply made.
Any other goes to its rule (`rules`, `functions/`), which builds nodes. A stand-in means what the
real value means, or else it *refuses*, and the trace ends in `Untraceable`.

`control_flow/` follows the branches, `loops/` turns long loops into loops of the graph, and
`solvers/` does so for SciPy's integrators and root finders. They share one `Recording`.
"""

from talweg.trace import functions as functions  # fills the table of rules
from talweg.trace.recording import ELEMENTS_PER_CALL, IndexCheck, Untraceable, Watch
from talweg.trace.tracing import Trace, trace

__all__ = ["ELEMENTS_PER_CALL", "IndexCheck", "Trace", "Untraceable", "Watch", "trace"]
