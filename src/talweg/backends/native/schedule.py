"""Fuses the nodes of a loop's step into a few nests of loops.

Elementwise nodes and reductions over one domain share a nest, and pass their values in registers.
Only what another nest reads is stored.
"""

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

from talweg import graph
from talweg.backends.native.access import Access, Task, regroups, tasks
from talweg.graph import Kind, Node, elementwise, loops
from talweg.graph.elementwise import Elementwise
from talweg.graph.factorisations import written_out
from talweg.graph.node import make
from talweg.graph.sparse import SparseProduct, columns_times
from talweg.graph.views import View

COPY = Elementwise("copy", lambda x: x)  # its detail is its purpose: C_ORDER, or its target
C_ORDER = "C order"
_MOST_TERMS = 256  # of an update that is multiplied out; shared terms can double at every level

# Operations that jump, or whose domain ends, and the arithmetic that carries a last bit to them.
_ABRUPT = {"less", "less_equal", "equal", "maximum", "minimum", "sign", "cast", "floor", "rint"}
_ABRUPT |= {"floor_divide", "remainder", "sqrt", "power", "arcsin", "arccos", "arccosh"}
_ARITHMETIC = {"add", "subtract", "negative", "multiply", "square", "divide", "absolute", "sum"}


@dataclass
class Nest:
    tasks: list[Task]
    stored: set[Node] = field(default_factory=set)
    rounded: set[Node] = field(default_factory=set)  # products that no addition may absorb
    inner: "Schedule | None" = None  # of one turn, if the tasks are the outputs of a loop

    @property
    def domain(self) -> tuple[int, ...]:
        return self.tasks[0].domain

    @property
    def reads(self) -> list[Node]:
        return [operand.node for task in self.tasks for operand in task.operands]

    @property
    def reduced(self) -> frozenset[int]:
        return frozenset().union(*[task.reduced for task in self.tasks])


class Schedule(NamedTuple):
    nests: list[Nest]
    targets: dict[Node, Any]  # the nodes that are written straight into a state leaf or a record

    def reads(self) -> Iterator[Node]:
        """What the nests read, in loops too."""
        for nest in self.nests:
            yield from nest.reads
            yield from nest.inner.reads() if nest.inner else ()


def copy(x: Node, purpose: Any) -> Node:
    return make(COPY, (x,), x.shape, x.kind, purpose)


def is_pointwise(node: Node) -> bool:
    return isinstance(node.operation, Elementwise) or node.operation is graph.gather


def deposits(node: Node) -> bool:
    """Whether `node` is made by adding its tasks' values into zeros."""
    return node.operation in (graph.scatter, graph.assemble, graph.overlap_add) or isinstance(
        node.operation, SparseProduct
    )


@lru_cache(maxsize=64)
def adds_into_zeros(node: Node) -> bool:
    """Whether it `deposits`, other than as the parts of a stack do, each into its own place."""
    if node.operation is not graph.assemble or sum(x.size for x in node.inputs) != node.size:
        return deposits(node)
    spans = [
        [x if isinstance(x, range) else range(x, x + 1) for x in own] for own in node.detail[1]
    ]
    return not any(
        all(x.step == 1 for x in axis) and all(a.stop <= b.start for a, b in pairwise(axis))
        for axis in zip(*spans, strict=True)
    )


def multiplies_matrices(task: Task) -> bool:
    """Whether both operands of a contraction are reused, so that it pays to tile it."""
    node = task.node
    return node.operation is graph.contract and all(x.ndim < len(task.domain) for x in node.inputs)


def schedule(state: Sequence[Node], results: Sequence[Node], strided: Container[Node]) -> Schedule:
    """Nests that turn each state leaf into its update, and write record k to the target k.

    `results` are the updates and then the records. The leaves in `strided` may lie in any order.
    """

    def in_c_order(node: Node) -> Node:
        if not node.size:
            raise NotImplementedError("an empty array")
        if regroups(node) and (node.inputs[0].inputs or node.inputs[0] in strided):
            return graph.reshape(copy(node.inputs[0], C_ORDER), node.shape)
        return node

    new = graph.rewrite(loops.trimmed(graph.rewrite(results, rule=written_out)), rule=in_c_order)
    copies = [copy(node, k) for k, node in enumerate(new[len(state) :])]
    targets: dict[Node, Any] = {}
    for leaf, update in zip(state, new, strict=False):
        if terms := _sparse_terms(leaf, update):
            targets.update(dict.fromkeys(terms, leaf))
        elif update is not leaf:
            copies.append(copy(update, leaf))
    nests = _fuse([*copies, *[x for node in targets for x in node.inputs]])
    nests += [Nest(tasks(node)) for node in targets]
    for position, nest in enumerate(nests[:]):
        for node in [task.node for task in nest.tasks if task.node in copies]:
            if isinstance(node.detail, Node) and _is_still_needed(node.detail, nests[position:]):
                node = copy(node, node.detail)  # so it waits in scratch memory until the end
                nests.append(Nest(tasks(node)))
            targets[node] = node.detail
    _mark_stored(nests, list(targets))
    _mark_rounded(nests)
    for nest in nests:
        if (run := [task.node for task in nest.tasks])[0].operation.is_joint:
            body = run[0].detail.body
            nest.inner = schedule(body.state, loops.computed(run), body.items + body.invariants)
    return Schedule(nests, targets)


def _sparse_terms(leaf: Node, update: Node) -> list[Node]:
    """The scatters that `update` adds to `leaf`, if that is all: they can be added in place."""
    terms: list[Node] = []
    kept = 0
    pending = [(update, graph.constant(1.0))]
    for _ in range(_MOST_TERMS):
        if not pending:
            return terms if kept == 1 else []
        node, factor = pending.pop()
        operation, inputs = node.operation, node.inputs
        if node.shape != leaf.shape or leaf.size == 1:
            return []
        if node is leaf and graph.uniform(factor) == 1:
            kept += 1
        elif operation in (elementwise.add, elementwise.subtract):
            sign = 1.0 if operation is elementwise.add else -1.0
            pending += [(inputs[0], factor), (inputs[1], sign * factor)]
        elif operation is elementwise.negative:
            pending.append((inputs[0], -factor))
        elif operation is elementwise.multiply and () in (inputs[0].shape, inputs[1].shape):
            number, array = sorted(inputs, key=lambda x: x.ndim)
            pending.append((array, factor * number))
        elif operation in (graph.scatter, columns_times):
            # Its values are copied before any state changes, which also makes it a new node.
            scaled = list(inputs)
            k = int(operation is columns_times)
            scaled[k] = copy(factor * inputs[k], (leaf, len(terms)))
            terms.append(operation.rebuild(node, scaled))
        else:
            return []
    return []


def _is_still_needed(leaf: Node, nests: Sequence[Nest]) -> bool:
    """Whether the first of `nests` would destroy, by writing `leaf`, what some of them read."""
    return leaf.size > 1 and any(
        operand.node is leaf and (nest is not nests[0] or not operand.is_aligned(nest.domain))
        for nest in nests
        for task in nest.tasks
        for operand in task.operands
    )


def _fuse(outputs: Sequence[Node]) -> list[Nest]:
    """Give each node a level, and make one nest of the nodes with one level and one domain.

    Reductions run as early as they can. Pointwise nodes run as late as they can, which is where
    their values are used.
    """
    work = {
        node: tasks(node)
        for node in graph.walk(outputs)
        if node.inputs and not isinstance(node.operation, View)
    }
    levels: dict[Node, int] = {}
    readers: dict[Node, list[tuple[Node, int]]] = defaultdict(list)
    reduced: dict[Any, frozenset[int]] = {}
    for node, own in work.items():
        level = 0
        for task in own:
            for operand in task.operands:
                if operand.node in work:
                    gap = 0 if _can_follow(task, operand) else 1
                    readers[operand.node].append((node, gap))
                    level = max(level, levels[operand.node] + gap)
        task = own[0]
        while task.reduced and not multiplies_matrices(task):
            if reduced.setdefault((level, task.domain), task.reduced) == task.reduced:
                break
            level += 1
        levels[node] = level
    end = max(levels.values(), default=0)
    for node in reversed(work):
        if is_pointwise(node):
            levels[node] = min([levels[reader] - gap for reader, gap in readers[node]], default=end)
    nests: dict[Any, Nest] = {}
    for node, own in work.items():
        for k, task in enumerate(own):
            alone = deposits(node) or multiplies_matrices(task)
            group: Any = (node, k) if alone else task.domain
            group = (node.detail.body, node.inputs) if node.operation.is_joint else group
            key = (levels[node], bool(group), group)
            nests.setdefault(key, Nest([])).tasks.append(task)
    return [nests[key] for key in sorted(nests, key=lambda key: key[:2])]


def _can_follow(task: Task, operand: Access) -> bool:
    """Whether `task` can read `operand` at the level that computes it. Numbers come first there."""
    if not is_pointwise(operand.node):
        return False
    if operand.node.size == 1:
        return True
    alone = deposits(task.node) or multiplies_matrices(task) or task.node.operation.is_joint
    return not alone and operand.is_aligned(task.domain)


def _mark_stored(nests: Sequence[Nest], outputs: Sequence[Node]) -> None:
    home = {task.node: nest for nest in nests for task in nest.tasks}
    for nest in nests:
        nest.stored.update(task.node for task in nest.tasks if not is_pointwise(task.node))
        for task in nest.tasks:
            for operand in task.operands:
                if home.get(operand.node, nest) is not nest:
                    home[operand.node].stored.add(operand.node)
    for node in outputs:
        home[node].stored.add(node)


def _mark_rounded(nests: Sequence[Nest]) -> None:
    """A fused multiply-add does not round its product, so `a*w - b*w` is not zero for a == b.

    Where that last bit could decide a comparison, a bin or a root, we round as NumPy does.
    """
    delicate: set[Node] = set()
    for nest in reversed(nests):
        for task in reversed(nest.tasks):
            node, name = task.node, task.node.operation.name
            if name in _ABRUPT or (node in delicate and name in _ARITHMETIC):
                delicate.update(operand.node for operand in task.operands)
            if node in delicate and node.kind is Kind.REAL and name in ("multiply", "square"):
                nest.rounded.add(node)
