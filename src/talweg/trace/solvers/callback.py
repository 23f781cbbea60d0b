"""Traces the function that a solver is given, once for all the points at which it is called."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from talweg import graph
from talweg.backends.interpreter import evaluate
from talweg.graph import Kind, Node, Shape
from talweg.graph import elementwise as e
from talweg.trace.array import wrap
from talweg.trace.control_flow.paths import explore, is_raised_on_purpose, select_defined
from talweg.trace.conversions import unwrap
from talweg.trace.flavours import EITHER
from talweg.trace.loops.scope import failed, scope
from talweg.trace.precision import is_fixed
from talweg.trace.recording import active, number, refusal
from talweg.trace.rules import lift

_STEPS = (e.less, e.less_equal, e.floor, e.rint, e.sign, e.floor_divide, e.remainder)
_SIZES = (1, 1e-3, 10, 1e3, -10)  # of the values at which two sides of a step are compared


def zeros(leaves: Iterable[Node]) -> dict[Node, Node]:
    """A first state for a solver's loop."""
    return {leaf: graph.full(leaf.shape, 0, leaf.kind) for leaf in leaves}


class Callback(NamedTuple):
    """A function as a graph: its `value`, with `leaves` for its arguments."""

    leaves: tuple[Node, ...]
    value: Node

    def __call__(self, *arguments: Node) -> Node:
        return graph.rewrite([self.value], dict(zip(self.leaves, arguments, strict=True)))[0]

    def jacobian(self, *arguments: Node) -> Node:
        """By the last argument, a vector."""
        last = self.leaves[-1]
        direction = self.leaf("direction", last)
        tangent = graph.push_forward([self.value], {last: direction})
        (matrix,) = graph.batch(tangent, {direction: graph.constant(np.eye(last.size))}, last.size)
        return Callback(self.leaves, matrix)(*arguments)

    def leaf(self, name: str, like: Any) -> Node:
        """One for the state of a solver, whose callback may hold another solver."""
        like = like if isinstance(like, Node) else graph.constant(like)
        return graph.leaf((name, self.leaves[0].detail), like.shape, like.kind)

    def is_constant(self) -> bool:
        return active.get().turns.is_constant(self.value, self.leaves)

    def jumps(self, moving: Sequence[Node]) -> bool:
        """Whether it may jump at a place that depends on the parameters, given the leaves that do.
        The derivative of its integral would then lack the term for the jump's motion.

        No step is proved harmless here, so where there is one the slope is checked later.
        """
        recording = active.get()
        order = graph.walk([self.value])
        inside = graph.dependents(order, self.leaves)
        outside = [x for node in inside for x in node.inputs if x not in inside and not is_fixed(x)]
        moves = graph.dependents(order, [*moving, *outside])
        steps = {x for x in inside & moves if x.operation in _STEPS} - recording.seams
        if steps or any(x.kind is not Kind.REAL or x.operation.is_joint for x in inside & moves):
            recording.note_steps()
        for node in (node for node in order if not steps.isdisjoint(node.inputs)):
            if node.operation is e.logical_not:
                steps.add(node)
            elif (
                node.operation is not e.select
                or not steps.isdisjoint(node.inputs[1:])
                or not _is_continuous(node)
            ):
                return True
        return self.value in steps


def _is_continuous(choice: Node) -> bool:
    """Whether the two sides meet where the condition changes, as tried at random values."""
    test, yes, no = choice.inputs
    a, b = (test.inputs[0] if test.operation is e.logical_not else test).inputs
    if a.kind is not Kind.REAL:
        return False
    random = np.random.default_rng(0)
    for old, new in ((a, b), (b, a)):
        if old.size >= new.size and old.operation is not graph.constant:
            sides = graph.rewrite([yes, no], {old: graph.broadcast(new, old.shape)})
            if _agree(sides, random):
                return True
    return False


def _agree(sides: list[Node], random: "np.random.Generator") -> bool:
    turns = active.get().turns
    leaves = [x for x in graph.walk(sides) if x.operation is graph.leaf]
    captured = {x: turns.values([x])[0] for x in leaves if turns.is_constant(x)}
    for size in _SIZES:
        trial = {x: size * random.uniform(0.2, 0.9, x.shape) for x in leaves}
        first, second = evaluate(sides, trial | captured)
        if not np.allclose(first, second, rtol=1e-12, atol=0, equal_nan=True):
            return False
    return True


def traced(function: Callable[..., Any], *shapes: Shape, roots: Sequence[Any]) -> Callback:
    """What the function changes through `roots` is put back. Where it raises, it is NaN."""
    recording = active.get()
    name = "argument", recording.turns.depth
    leaves = tuple(graph.leaf((name, k), shape) for k, shape in enumerate(shapes))
    recording.varying |= dict.fromkeys(leaves, True)
    with scope(roots) as before:

        def run() -> Node | None:
            before.restore()
            decided = len(recording.reached)
            try:
                result = function(*[wrap(x, None if x.shape else EITHER) for x in leaves])
            except Exception as error:
                if len(recording.reached) == decided or not is_raised_on_purpose(error):
                    raise
                recording.exclude(number(True))
                return None
            return e.cast(_joined(unwrap(result)), Kind.REAL)

        value = explore(run, select_defined)
        value = e.select(failed(), np.nan, value)
        before.restore()
    cause = "a value from inside a solver's function is used outside it"
    recording.leaked |= dict.fromkeys(leaves, refusal(cause, "Return it instead"))
    return Callback(leaves, value)


def _joined(result: Any) -> Node:
    """The solvers take a list of arrays of one element for a list of numbers."""
    if type(result) in (list, tuple) and result and type(result[0]) is not list:
        parts = [*map(lift, result)]
        if all(part.size == 1 for part in parts):
            return graph.stack([graph.reshape(part, ()) for part in parts])
    return lift(result)
