"""The operation whose nodes are the outputs of loops."""

from collections.abc import Callable, Container, Mapping, Sequence
from functools import lru_cache

from talweg.graph.loops import batching, derivatives
from talweg.graph.loops.body import Body, Output
from talweg.graph.node import OPERATORS, Joint, Kind, Node, rewrite
from talweg.graph.views import uniform, zeros_like


class Recurrence(Joint):
    name = "recurrence"

    def rebuild(self, node: Node, inputs: Sequence[Node]) -> Node:
        """A loop that only passes zeros on vanishes, as an adjoint of zero residuals does."""
        body, value, _ = node.detail
        zeros = tuple(x.kind is Kind.REAL and uniform(x) == 0 for x in inputs)
        if any(zeros) and uniform(rewrite([value], _zeros(body, zeros))[0]) == 0:
            return zeros_like(node)
        return node.detail.of(inputs)

    def batch(self, node: Node, inputs: Sequence[Node], size: int) -> Node:
        return batching.batched(node, inputs, size)

    def push_both(self, node: Node, tangents: Sequence[Node | None]) -> tuple[Node, Node | None]:
        return derivatives.pushed(node, tangents)

    def pull_all(
        self, adjoints: Mapping[Node, Node], active: Container[Node], variables: Sequence[Node]
    ) -> list[tuple[Node, Node]]:
        return derivatives.pulled(adjoints, active, variables)

    def rewritten(self, node: Node, transform: Callable[[tuple[Node, ...]], list[Node]]) -> Node:
        body, value, final = node.detail
        body = _rewritten(body, transform)
        return Output(body, transform((value,))[0], final).of(node.inputs)


@lru_cache(maxsize=256)
def _zeros(body: Body, given: tuple[bool, ...]) -> dict[Node, Node]:
    """The leaves that are zero in every turn."""
    zeros = {x: zeros_like(x) for x in body.flagged(given)}
    while True:
        pairs = zip(body.state, rewrite(body.updates, zeros), strict=True)
        if not (changed := [x for x, update in pairs if x in zeros and uniform(update) != 0]):
            return zeros
        zeros = {x: zero for x, zero in zeros.items() if x not in changed}


@lru_cache(maxsize=256)
def _rewritten(body: Body, transform: Callable[[tuple[Node, ...]], list[Node]]) -> Body:
    origin = body.origin and _rewritten(body.origin, transform)
    return body._replace(updates=tuple(transform(body.updates)), origin=origin)


recurrence = OPERATORS["recurrence"] = Recurrence()
