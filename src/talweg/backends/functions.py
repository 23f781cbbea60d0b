"""A graph without rows as a function: machine code, or NumPy with only its loops compiled."""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np

from talweg import graph
from talweg.backends import cost_model
from talweg.backends.interpreter import Interpreter
from talweg.backends.loop import Loop, Span
from talweg.graph import Node, Shape

_MOST_REMEMBERED = 1 << 16  # elements that go into and come out of a loop

Function = Callable[..., list[Any]]


def interpreted(
    inputs: Sequence[Node], outputs: Sequence[Node], real: np.dtype, guarded: bool = True
) -> Function:
    """NumPy runs whole arrays well, but not turns, so long loops are compiled all the same."""
    return Interpreter(inputs, outputs, real, guarded, _compiled_if_long)


def compiled(
    inputs: Sequence[Node], outputs: Sequence[Node], real: np.dtype, guarded: bool = True
) -> Function:
    """The leaves are numbered, so that equal work shares machine code."""
    fixed = [graph.leaf(("fixed", k), node.shape, node.kind) for k, node in enumerate(inputs)]
    state = [graph.leaf(("state", k), node.shape, node.kind) for k, node in enumerate(outputs)]
    updates = graph.rewrite(outputs, dict(zip(inputs, fixed, strict=True)))
    updates = updates if guarded else graph.unguarded(updates)
    loop = Loop(real, tuple(fixed), tuple(state), tuple(updates))
    forms = [(node.shape, node.kind.dtype(real)) for node in outputs]
    is_one_loop = all(node.operation.is_joint and node.inputs == tuple(inputs) for node in outputs)
    otherwise = cache(
        lambda: (Interpreter if is_one_loop else interpreted)(inputs, outputs, real, guarded)
    )

    def run(*values: Any) -> list[Any]:
        if (kernel := cost_model.runner(loop, (), False, True)) == loop.interpret:
            return otherwise()(*values)  # it holds an operation that has no instruction
        results = [np.empty(shape, dtype) for shape, dtype in forms]
        kernel(contiguous(values), (), results, Span())
        return [result[()] for result in results]

    return run


def contiguous(values: Sequence[Any]) -> list[Any]:
    return [np.asarray(value, order="C")[()] for value in values]


def _compiled_if_long(run: Sequence[Node], real: np.dtype, guarded: bool) -> Function | None:
    """The outputs are sorted, so that programs share the code in whatever order they ask."""
    if not cost_model.is_long(run):
        return None
    inputs = [graph.leaf(("input", k), x.shape, x.kind) for k, x in enumerate(run[0].inputs)]
    body = run[0].detail.body
    places = {x: k for k, x in enumerate(graph.walk([*body.leaves, *graph.loops.computed(run)]))}
    ordered = sorted(run, key=lambda node: (places[node.detail.value], node.detail.final))
    function = _compiled_loop(tuple(node.detail.of(inputs) for node in ordered), real, guarded)
    picks = [*map(ordered.index, run)]
    return lambda *values: [*map(function(*values).__getitem__, picks)]


@lru_cache(maxsize=64)
def _compiled_loop(run: tuple[Node, ...], real: np.dtype, guarded: bool) -> Function:
    """A solver's Jacobian is asked for again at the same point, so the latest results are kept."""
    inputs = run[0].inputs
    function = compiled(inputs, run, real, guarded)
    if not run[0].detail.body.by_tangents or sum(x.size for x in inputs + run) > _MOST_REMEMBERED:
        return function
    forms = tuple((node.shape, node.kind.dtype(real)) for node in inputs)
    return lambda *values: _remembered(function, forms, *[value.tobytes() for value in values])


@lru_cache(maxsize=4)  # the solvers of one cost
def _remembered(
    function: Function, forms: tuple[tuple[Shape, Any], ...], *values: bytes
) -> list[Any]:
    return function(*[np.ndarray(*form, x) for form, x in zip(forms, values, strict=True)])
