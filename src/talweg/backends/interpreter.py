"""Runs a graph with NumPy, one call for each node. This defines what a graph means."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from operator import itemgetter
from typing import Any

import numpy as np

from talweg.graph import Node, loops, siblings, walk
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
        self,
        inputs: Sequence[Node],
        outputs: Sequence[Node],
        real: np.dtype,
        guarded: bool = True,
        compiler: Callable[[list[Node], np.dtype, bool], Any] | None = None,
    ) -> None:
        """Unless `guarded`, this runs `graph.unguarded(outputs)`, without building that.

        `compiler` may give a function for the siblings of a loop, to be called in its place.
        """
        slots = {node: slot for slot, node in enumerate(inputs)}
        order = [node for node in walk(outputs, stop=slots) if node not in slots]
        if runs := {run[0]: run for run in siblings(order)}:
            outputs = loops.trimmed(outputs, slots)
            order = [node for node in walk(outputs, stop=slots) if node not in slots]
            runs = {run[0]: run for run in siblings(order)}
        if any(node.size > 4096 for node in order):
            _keep_freed_memory()
        last_use = {each: node for node in order for each in node.inputs}
        kept = set(outputs)
        self._memory: list[Any] = []
        self._steps: list[tuple[Any, int, int, int, list[int]]] = []
        picks: dict[Node, tuple[Any, list[int]]] = {}
        free: list[int] = []  # reusing a slot releases its array while it is still in the cache
        for node in order:
            building.check()
            arguments = [slots[each] for each in node.inputs]
            if run := runs.get(node):  # its results wait in a slot of their own
                whole = compiler and compiler(run, real, guarded)
                whole = whole or _turn_by_turn(run, real, guarded, compiler)
                self._add_step(whole, place := len(inputs) + len(self._memory), arguments)
                self._memory.append(None)
                picks |= {each: (itemgetter(k), [place]) for k, each in enumerate(run)}
            if node in picks:
                function, arguments = picks[node]
            else:
                meaning = node.operation.function if guarded else node.operation.unguarded
                function = meaning(node, real)
            for each in dict.fromkeys(node.inputs):
                if last_use[each] is node and each.inputs and each not in kept:
                    free.append(slots[each])
            if free and node.inputs:
                slots[node] = free.pop()
            else:
                slots[node] = len(inputs) + len(self._memory)
                self._memory.append(None if node.inputs else function())
            if node.inputs:
                self._add_step(function, slots[node], arguments)
        self._outputs = [slots[node] for node in outputs]

    def _add_step(self, function: Any, slot: int, arguments: list[int]) -> None:
        first, second = (*arguments, -1)[:2]
        self._steps.append((function, slot, first, second, arguments[2:]))

    def run(self, *values: Any) -> list[Any]:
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

    __call__ = np.errstate(all="ignore")(run)


def _turn_by_turn(run: list[Node], real: np.dtype, guarded: bool, compiler: Any) -> Any:
    """The meaning of a loop: a function from its inputs to the values of these siblings."""
    body = run[0].detail.body
    turn = Interpreter(body.leaves, loops.computed(run), real, guarded, compiler).run
    count, fixed = len(body.state), len(body.state) + len(body.items)

    def looped(*values: Any) -> list[Any]:
        state, items, invariants = [*values[:count]], values[count:fixed], values[fixed:]
        arrays = [np.empty(x.shape, x.kind.dtype(real)) for x in run if not x.detail.final]
        while not body.turns and state[-1]:
            state = turn(*state, *invariants)
        for k in range(body.turns or 0)[:: -1 if body.backwards else 1]:
            results = turn(*state, *[item[k] for item in items], *invariants)
            state = results[:count]
            for array, value in zip(arrays, results[count:], strict=True):
                array[k] = value
        finals, records = dict(zip(body.state, state, strict=True)), iter(arrays)
        return [finals[x.detail.value] if x.detail.final else next(records) for x in run]

    return looped


def evaluate(outputs: Sequence[Node], values: Mapping[Node, Any], real: Any = float) -> list[Any]:
    """Run a graph once, on anything that NumPy can convert."""
    real = np.dtype(real)
    arrays = [np.asarray(value, node.kind.dtype(real))[()] for node, value in values.items()]
    return Interpreter(list(values), outputs, real)(*arrays)
