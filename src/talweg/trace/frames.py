"""What pandas objects and `np.matrix` do differently from arrays, as far as it traces.

A computed value remembers that it would be one of them by its *flavour*. Whatever else differs,
such as alignment by labels, shows when the graph is compared with the function.
"""

from typing import Any

from talweg.graph import Node, broadcast
from talweg.trace.recording import refuse
from talweg.trace.rules import is_symbolic, lift

FLAVOURS = {"Series": "pandas", "DataFrame": "pandas", "Frame": "pandas", "matrix": "matrix"}
PANDAS_DEFAULTS = {
    **{name: {"axis": 0} for name in ("sum", "mean", "prod", "min", "max", "cumsum", "cumprod")},
    **{name: {"axis": 0, "ddof": 1} for name in ("std", "var")},
}


class Frame:
    """A data frame with computed columns. It can only be read and written column by column."""

    def __init__(self, known: Any, computed: dict[str, Node]) -> None:
        self.known, self.computed, self.shape = known, computed, known.shape

    def copy(self) -> "Frame":
        return Frame(self.known.copy(), dict(self.computed))

    def __setitem__(self, name: str, value: Any) -> None:
        if is_symbolic(value):
            self.computed[name], value = broadcast(lift(value), self.shape[:1]), float("nan")
        else:
            self.computed.pop(name, None)
        self.known[name] = value
        self.shape = self.known.shape

    def __getitem__(self, name: Any) -> Any:
        if not (isinstance(name, str) and name in self.known):
            refuse("a data frame with computed columns is used whole", "Take its columns by name")
        return self.computed.get(name) or self.known[name]

    def __getattr__(self, name: str) -> Any:
        return self[name]
