"""Linear recurrences that SciPy solves: recursive filters, and Lyapunov's equation."""

from __future__ import annotations

import numpy as np

from talweg import graph
from talweg.graph import Node, constant, loops, reshape, routines
from talweg.trace.functions.arithmetic import real
from talweg.trace.functions.reductions import flat, part
from talweg.trace.rules import rule

_LARGEST_LYAPUNOV = 50  # rows; the system has their square


@rule("lfilter", "scipy.signal")
def _lfilter(
    b: Node, a: Node, x: Node, axis: int = -1, zi: Node | None = None
) -> Node | tuple[Node, Node]:
    """The transposed direct form II, whose state `zi` is."""
    order, signal = max(a.size, b.size) - 1, graph.move_axis(real(x), axis, 0)
    rest = signal.shape[1:]

    def normalised(c: Node) -> Node:
        padded = graph.assemble([flat(c) / part(flat(a), 0)], (order + 1,), [(range(c.size),)])
        return reshape(padded, (order + 1, *[1] * len(rest)))

    b, a = normalised(b), normalised(a)
    state, sample = graph.leaf("state of a filter", (order, *rest)), graph.leaf("sample", rest)
    first = graph.move_axis(real(zi), axis, 0) if zi else constant(0.0)
    first = graph.broadcast(first, state.shape)
    if not order:
        output, last = part(b, 0) * signal, first
    else:
        y = part(b, 0) * sample + part(state, 0)
        shifted = graph.concatenate([part(state, slice(1, None)), graph.full((1, *rest), 0)])
        new = shifted + part(b, slice(1, None)) * sample - part(a, slice(1, None)) * y
        finals, (output,) = loops.scan(
            signal.shape[0], {state: first}, {state: new}, {sample: signal}, [y]
        )
        last = finals[state]
    output, last = (graph.move_axis(each, 0, axis) for each in (output, last))
    return (output, last) if zi else output


@rule("solve_discrete_lyapunov", "scipy.linalg")
def _lyapunov(a: Node, q: Node, method: str | None = None) -> Node:
    """X = A·X·Aᵀ + Q, as a linear system in the elements of X."""
    if (n := a.shape[0]) > _LARGEST_LYAPUNOV:
        raise ValueError(f"solve_discrete_lyapunov traces for up to {_LARGEST_LYAPUNOV} rows")
    products = reshape(reshape(a, (n, 1, n, 1)) * reshape(a, (1, n, 1, n)), (n * n, n * n))
    elements = routines.solve(constant(np.eye(n * n)) - products, reshape(q, (n * n, 1)))
    return reshape(elements, (n, n))
