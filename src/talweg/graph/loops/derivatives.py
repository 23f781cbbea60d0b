"""The derivatives of a loop, which are loops again.

Forward mode adds a tangent to each state. Reverse mode runs the adjoint recurrence from the last
turn to the first, on values that the loop has recorded. A loop of unknown length cannot record,
so its adjoints come from its Jacobian, for which forward mode takes all directions as a batch.
"""

from collections.abc import Container, Mapping, Sequence
from functools import lru_cache
from itertools import accumulate

import numpy as np

from talweg.graph.elementwise import Marker
from talweg.graph.loops.body import Body, Output, frontier, leaves_behind
from talweg.graph.loops.fission import LARGEST, SEVERAL, scan
from talweg.graph.node import Node, constant, dependents, leaf, rewrite, walk
from talweg.graph.reductions import Labels, contract, sum_
from talweg.graph.transforms import batch, differentiable, pull_back, push_forward, pushed_nodes
from talweg.graph.views import reshape, slice_, uniform, widen, zeros_like

# Over many turns, small steps are sooner done in the loop than written out and read again.
_MANY_TURNS = 1000
_SMALL_STEP = 32  # elements
_LANES = 8  # fewer directions are made up to a power of two, which vector registers hold whole


def pushed(node: Node, tangents: Sequence[Node | None]) -> tuple[Node, Node | None]:
    """An output and its tangent, as siblings."""
    body, value, final = node.detail
    dual, new, slopes = _pushed_body(body, tuple(each is not None for each in tangents))
    given = dict(zip(body.leaves, node.inputs, strict=True))
    for old, tangent in zip(body.leaves, tangents, strict=True):
        if old in slopes:
            given[slopes[old]] = tangent or zeros_like(old)
    inputs = [given[each] for each in dual.leaves]
    new, slopes = pushed_nodes([value], slopes, new)
    primal = Output(dual, new.get(value, value), final).of(inputs)
    return primal, Output(dual, slopes[value], final).of(inputs) if value in slopes else None


@lru_cache(maxsize=256)
def _pushed_body(
    body: Body, given: tuple[bool, ...]
) -> tuple[Body, dict[Node, Node], dict[Node, Node]]:
    """The body with tangents, what has become of its nodes, and their tangents."""
    reached: set[Node] = set()
    more = body.flagged(given)
    while more:
        reached |= more
        leaves = {x: leaf(("tangent", len(body.leaves), x.detail), x.shape) for x in reached}
        new, slopes = pushed_nodes(body.updates, leaves)
        more = body.state_updated_by(slopes) - reached
    state, items, invariants = (
        (*[leaves[x] for x in own if x in leaves], *own) for own in body.groups
    )
    pairs = zip(body.state, body.updates, strict=True)
    updates = [slopes.get(y) or zeros_like(x) for x, y in pairs if x in leaves]
    updates += [new.get(each, each) for each in body.updates]
    return body.with_nodes(state, items, invariants, updates), new, slopes


def pulled(
    adjoints: Mapping[Node, Node], active: Container[Node], variables: Sequence[Node]
) -> list[tuple[Node, Node]]:
    """Nodes with their shares of the `adjoints` of some siblings."""
    first = next(iter(adjoints))
    body, inputs = first.detail.body, first.inputs
    given = dict(zip(body.leaves, inputs, strict=True))
    moving = frozenset(x for x in given if given[x] in active)
    if body.by_tangents:
        ends = {*variables, *[x for x in walk(inputs) if isinstance(x.operation, Marker)]}
        sources = [x for x in walk(inputs, stop=ends) if x in ends and x in active]
        if sum(x.size for x in sources) < _directions(body, moving):
            return list(zip(sources, _by_jacobian(adjoints, sources), strict=True))
    outputs = tuple(node.detail for node in adjoints)
    shares = _shares(outputs, moving)
    values = {_argument(body, x): given[x] for x in given}
    values |= zip(_seeds(outputs), adjoints.values(), strict=True)
    parts = rewrite([*shares.values()], values)
    return [(given[x], part) for x, part in zip(shares, parts, strict=True)]


def _directions(body: Body, moving: frozenset[Node]) -> int:
    """How many numbers move in one case of a batch."""
    names = {node.detail for node in moving}
    while body.origin:
        body = body.origin
    return sum(_argument(body, node).size for node in body.leaves if node.detail in names)


def _argument(body: Body, node: Node) -> Node:
    """What stands for the input that goes with a leaf."""
    shape = (body.turns or 0, *node.shape) if node in body.items else node.shape
    return leaf(("argument", node.detail), shape, node.kind)


def _arguments(body: Body) -> list[Node]:
    return [_argument(body, node) for node in body.leaves]


def _seeds(outputs: Sequence[Output]) -> list[Node]:
    """What stands for their adjoints."""
    return [leaf(("seed", k), output.shape) for k, output in enumerate(outputs)]


@lru_cache(maxsize=256)
def _shares(outputs: tuple[Output, ...], moving: frozenset[Node]) -> dict[Node, Node]:
    """The adjoint of the input behind each `moving` leaf, from `_arguments` and `_seeds`."""
    body = outputs[0].body
    if not body.by_tangents:
        return _reversed(outputs, moving)
    if body.origin:
        return _of_batch(outputs, moving, body.origin)
    nodes, leaves = [each.of(_arguments(body)) for each in outputs], _among(body.leaves, moving)
    seeds = dict(zip(nodes, _seeds(outputs), strict=True))
    return dict(zip(leaves, _by_jacobian(seeds, [_argument(body, x) for x in leaves]), strict=True))


def _among(nodes: Sequence[Node], chosen: Container[Node]) -> list[Node]:
    return [node for node in nodes if node in chosen]


def _by_jacobian(adjoints: Mapping[Node, Node], sources: Sequence[Node]) -> list[Node]:
    """The adjoints of `sources`, from a tangent for each of their elements."""
    stops = list(accumulate(node.size for node in sources))
    count = stops[-1]

    def pieces(vector: Node) -> list[Node]:
        pairs = zip(sources, stops, strict=True)
        return [reshape(slice_(vector, (range(k - x.size, k),)), x.shape) for x, k in pairs]

    direction = leaf("direction of a Jacobian", (count,))
    tangents = push_forward([*adjoints], dict(zip(sources, pieces(direction), strict=True)))
    width = 1 << (count - 1).bit_length() if count < _LANES else count
    jacobians = batch(tangents, {direction: constant(np.eye(count, width))}, width)
    parts = [
        contract(reshape(a, (a.size,)), reshape(j, (a.size, width)), Labels("a", "ab", "b", True))
        for a, j in zip(adjoints.values(), jacobians, strict=True)
    ]
    return pieces(sum(parts[1:], parts[0]))


def _of_batch(outputs: Sequence[Output], moving: frozenset[Node], origin: Body) -> dict[Node, Node]:
    """The cases of a batch are independent, so one direction serves the same number in each."""
    body = outputs[0].body
    named = {node.detail: node for node in body.leaves}
    narrow = {named[node.detail]: node for node in origin.leaves}
    size = next(new.shape[-1] for new, old in narrow.items() if new is not old)
    single = tuple(Output(origin, narrow[value], final) for _, value, final in outputs)
    shares = _shares(single, frozenset(map(narrow.__getitem__, moving)))
    wide = {_argument(origin, old): _argument(body, new) for new, old in narrow.items()}
    for old, new in zip(_seeds(single), _seeds(outputs), strict=True):
        wide[old] = widen(old, new / size if new is old else new, size)
    parts = batch([*shares.values()], {x: y for x, y in wide.items() if x is not y}, size)
    return {
        named[old.detail]: sum_(part, (part.ndim - 1,)) if old in body.leaves else part
        for old, part in zip(shares, parts, strict=True)
    }


def _reversed(outputs: Sequence[Output], moving: frozenset[Node]) -> dict[Node, Node]:
    """`_shares` by the adjoint recurrence, whose state also sums the invariants' adjoints."""
    body = outputs[0].body
    relevant = frozenset().union(*[leaves_behind(body, output.value) for output in outputs])
    active = _active(body, moving) & relevant
    state, items, invariants = (_among(own, active) for own in body.groups)
    carried = {x: leaf(("adjoint", x.detail), x.shape) for x in state + invariants}
    initial = {adjoint: zeros_like(adjoint) for adjoint in carried.values()}
    given: dict[Node, Node] = {}
    pairs = [(y, carried[x]) for x, y in zip(body.state, body.updates, strict=True) if x in active]
    for (_, value, final), seed in zip(outputs, _seeds(outputs), strict=True):
        if not final:
            given[item := leaf(("adjoint", seed.detail), value.shape)] = seed
            pairs.append((value, item))
        elif value in active:
            initial[carried[value]] = seed
    seeds: dict[Node, Node] = {}
    for value, adjoint in pairs:
        seeds[value] = seeds[value] + adjoint if value in seeds else adjoint
    leaves = state + items + invariants
    slopes = dict(zip(leaves, pull_back(seeds, leaves), strict=True))
    inputs = _arguments(body)
    given |= {x: Output(body, x).of(inputs) for x in _residuals(body, [*slopes.values()])}
    given |= {x: _argument(body, x) for x in body.items}
    updates = {carried[x]: slopes[x] for x in state}
    updates |= {carried[x]: carried[x] + slopes[x] for x in invariants}
    records = [slopes[x] for x in items]
    turns = body.turns or 0
    splits = turns < _MANY_TURNS or any(x.size > _SMALL_STEP for x in walk(slopes.values(), given))
    finals, recorded = scan(
        turns, initial, updates, given, records, backwards=not body.backwards, splits=splits
    )
    shares = {x: finals[adjoint] for x, adjoint in carried.items() if x in moving}
    shares |= zip(items, recorded, strict=True)
    parts = rewrite([*shares.values()], {x: _argument(body, x) for x in body.invariants})
    return {x: part for x, part in zip(shares, parts, strict=True) if uniform(part) != 0}


def _active(body: Body, moving: frozenset[Node]) -> set[Node]:
    """The leaves that have a derivative in some turn."""
    order, reached, more = walk(body.updates), set[Node](), set(moving)
    while more:
        reached |= more
        more = body.state_updated_by(differentiable(order, reached)) - reached
    return reached


def _residuals(body: Body, slopes: Sequence[Node]) -> list[Node]:
    """What the loop records for its adjoint: the values that it reads, or if those are many times
    larger, the state from which it computes them again."""
    read = frontier(slopes, dependents(walk(body.updates), body.state))
    size, state_size = (sum(node.size for node in nodes) for nodes in (read, body.state))
    if size * (body.turns or 0) <= LARGEST or size <= SEVERAL * state_size:
        return read
    return frontier(slopes, body.state)
