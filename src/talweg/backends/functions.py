"""A graph without rows as a function: machine code, or NumPy with only its loops compiled."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from talweg import graph
from talweg.backends import cost_model
from talweg.backends.interpreter import Interpreter
from talweg.backends.loop import Loop, Span
from talweg.graph import Node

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

    def run(*values: Any) -> list[Any]:
        results = [np.empty(shape, dtype) for shape, dtype in forms]
        cost_model.runner(loop, (), False, True)(contiguous(values), (), results, Span())
        return [result[()] for result in results]

    return run


def contiguous(values: Sequence[Any]) -> list[Any]:
    return [np.asarray(value, order="C")[()] for value in values]


def _compiled_if_long(run: Sequence[Node], real: np.dtype, guarded: bool) -> Function | None:
    if not cost_model.is_long(run):
        return None
    inputs = [graph.leaf(("input", k), x.shape, x.kind) for k, x in enumerate(run[0].inputs)]
    return _compiled_loop(tuple(node.detail.of(inputs) for node in run), real, guarded)


@lru_cache(maxsize=64)
def _compiled_loop(run: tuple[Node, ...], real: np.dtype, guarded: bool) -> Function:
    return compiled(run[0].inputs, run, real, guarded)
