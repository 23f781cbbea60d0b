"""Runs a graph with NumPy, one call for each node. This defines what a graph means."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from talweg.graph import Node, walk
from talweg.graph.deadline import building


@cache
def _keep_freed_memory() -> None:
    """Allocate and free one large block, untouched.

    glibc hands freed memory back to the system once it exceeds twice the largest block freed so
    far. Without this, every tile's arrays would be paged in anew, which is slower than their use.
    """
    np.empty(30 << 20, np.uint8)


class Interpreter:
    """A function from the values of `inputs` to those of `outputs`, which may share memory."""

    def __init__(
        self, inputs: Sequence[Node], outputs: Sequence[Node], real: np.dtype, guarded: bool = True
    ) -> None:
        """Unless `guarded`, this runs `graph.unguarded(outputs)`, without building that."""
        slots = {node: slot for slot, node in enumerate(inputs)}
        order = [node for node in walk(outputs, stop=slots) if node not in slots]
        if any(node.size > 4096 for node in order):
            _keep_freed_memory()
        last_use = {each: node for node in order for each in node.inputs}
        kept = set(outputs)
        self._memory: list[Any] = []
        self._steps = []
        free: list[int] = []  # reusing a slot releases its array while it is still in the cache
        for node in order:
            building.check()
            meaning = node.operation.function if guarded else node.operation.unguarded
            function = meaning(node, real)
            arguments = [slots[each] for each in node.inputs]
            for each in dict.fromkeys(node.inputs):
                if last_use[each] is node and each.inputs and each not in kept:
                    free.append(slots[each])
            if free and node.inputs:
                slots[node] = free.pop()
            else:
                slots[node] = len(inputs) + len(self._memory)
                self._memory.append(None if node.inputs else function())
            if node.inputs:
                first, second = (*arguments, -1)[:2]
                self._steps.append((function, slots[node], first, second, arguments[2:]))
        self._outputs = [slots[node] for node in outputs]

    @np.errstate(all="ignore")
    def __call__(self, *values: Any) -> list[Any]:
        """Values are NumPy arrays or scalars, with their nodes' shapes and dtypes."""
        memory = [*values, *self._memory]
        for function, slot, first, second, rest in self._steps:
            if second < 0:
                memory[slot] = function(memory[first])
            elif rest:
                others = [memory[each] for each in rest]
                memory[slot] = function(memory[first], memory[second], *others)
            else:
                memory[slot] = function(memory[first], memory[second])
        return [memory[slot] for slot in self._outputs]


def evaluate(outputs: Sequence[Node], values: Mapping[Node, Any], real: Any = float) -> list[Any]:
    """Run a graph once, on anything that NumPy can convert."""
    real = np.dtype(real)
    arrays = [np.asarray(value, node.kind.dtype(real))[()] for node, value in values.items()]
    return Interpreter(list(values), outputs, real)(*arrays)
