"""Chooses the axis along which a nest is vectorised, and how much of it stays in registers."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from talweg.backends.cost_model import is_slow
from talweg.backends.native.access import Access, Task
from talweg.backends.native.ir import Code, Value
from talweg.backends.native.memory import Point
from talweg.backends.native.schedule import Nest, deposits, multiplies_matrices
from talweg.graph import Node
from talweg.graph.sparse import SparseProduct

_FEW_REUSES = 5  # of a loaded vector, below which a product outruns the second-level cache


class Machine(NamedTuple):
    lanes: int  # of a vector register, in the kernel's real type
    registers: int


class Part(NamedTuple):
    """Some whole blocks along one axis. The last part takes what they leave over, too."""

    axis: int
    start: Value
    stop: Value
    is_last: Value


class Tiling(NamedTuple):
    axis: int | None
    lanes: int
    blocks: dict[Any, int]  # for some axes, how many vectors or scalars one iteration takes
    overlaps: bool = False  # whether a short last vector reaches back over its neighbour
    part: Part | None = None  # all that is to be swept

    def step(self, axis: int) -> int:
        return (self.lanes if axis == self.axis else 1) * self.blocks.get(axis, 1)


def is_scattered(task: Task, access: Access, axis: int | None, arrays: Mapping[Node, Any]) -> bool:
    """Whether the lanes along `axis` need a load or a store each."""
    if axis is None or access.node not in arrays:
        return False
    if any(task.operands[lookup.operand].follows(axis) for lookup in access.lookups):
        return True
    array = arrays[access.node]
    step = array.step(access.index, axis)
    return step != 0 and step != array.dtype.itemsize


def instructions(
    nest: Nest, axis: int | None, machine: Machine, arrays: Mapping[Node, Any]
) -> float:
    """Roughly how many a nest takes, with its vectors along `axis`."""
    domain, first = nest.domain, nest.tasks[0]
    lanes = 1 if axis is None else min(machine.lanes, domain[axis])
    length = 1 if axis is None else domain[axis]
    iterations = math.prod(domain) / length * math.ceil(length / lanes)
    outputs = sum(task.node.size for task in nest.tasks if task.reduced)
    cost = outputs * (2 * math.log2(lanes) + 1 if axis in nest.reduced else 1 / lanes)
    if multiplies_matrices(first):
        # An operand that lies the wrong way is copied first. So, most likely, is such a result.
        copied = [x for x in first.operands if is_scattered(first, x, axis, arrays)]
        cost += sum(math.prod(n for k, n in enumerate(domain) if x.follows(k)) for x in copied)
        return cost + iterations / 2 + (0 if axis in first.target[-1] else outputs)
    for task in nest.tasks:
        cost += iterations * (20 if is_slow(task.node) else 1)
        for access in (*task.operands, Access(task.node, task.target)):
            if is_scattered(task, access, axis, arrays):
                cost += iterations * lanes * 1.2
    return cost


def _divisor(count: int, most: int) -> int:
    """A block size that leaves no remainder, if a large enough one does."""
    exact = [size for size in range(most, most // 2, -1) if count % size == 0]
    return count if count <= most else exact[0] if exact else most


def _register_block(
    product: Task, axis: int | None, kept: Sequence[int], counts: Sequence[int], registers: int
) -> dict[int, int]:
    """Each load should serve several multiplications, so a block of results stays in registers.

    The block extends along one axis of each operand that the other lacks. It is square where both
    are loaded as vectors, and otherwise long on the side whose numbers are broadcast.
    """
    room, blocks = registers * 3 // 4, {}  # the other registers hold the operands
    apart = [k for k in kept if sum(x.follows(k) for x in product.operands) == 1]
    sides = [own for x in product.operands if (own := [k for k in apart if x.follows(k)])]
    is_square = axis not in kept or (axis not in apart and len(sides) == 2)
    if not is_square and axis is not None:
        blocks[axis] = _divisor(counts[axis], 4 if room > 12 else 3)
    for own in (own for own in sides if axis not in own):
        best = max(own, key=lambda k: counts[k])
        most = min(room // math.prod(blocks.values()), 4 if is_square else 12)
        blocks[best] = _divisor(counts[best], most)
        if blocks[best] < _FEW_REUSES and counts[best] >= 8 * most:
            blocks[best] = most  # a remainder costs less than waiting for the cache
    return blocks


def tile(nest: Nest, machine: Machine, arrays: Mapping[Node, Any]) -> Tiling:
    domain, first = nest.domain, nest.tasks[0]
    axes = list(range(len(domain)))[::-1]
    if isinstance(first.node.operation, SparseProduct):
        axes = axes[:-1]
    elif deposits(first.node):  # lanes must not add into one element
        axes = [axis for axis in axes if any(axis in position for position in first.target)]
    axis = min([*axes, None], key=lambda axis: instructions(nest, axis, machine, arrays))
    lanes = 1 if axis is None else min(machine.lanes, domain[axis])
    counts = [math.ceil(n / lanes) if k == axis else n for k, n in enumerate(domain)]
    kept = [k for k in axes if k not in nest.reduced]
    blocks: dict[int, int] = {}
    if multiplies_matrices(first):
        blocks = _register_block(first, axis, kept, counts, machine.registers)
    elif nest.reduced and len(nest.tasks) <= 4 and not any(is_slow(t.node) for t in nest.tasks):
        # A light sum would wait for its own last addition, so several run side by side.
        scattered = any(is_scattered(t, x, axis, arrays) for t in nest.tasks for x in t.operands)
        along = axis if axis in kept or not kept else kept[0]
        if along is not None and not scattered:
            blocks[along] = _divisor(counts[along], 8 if axis in kept else 4)
    # A vector of an odd length is loaded in pieces, which only a product does often enough to feel.
    return Tiling(axis, lanes, blocks, multiplies_matrices(first) and axis in kept)


def sweep(
    code: Code,
    axes: Sequence[int],
    domain: Sequence[int],
    tiling: Tiling,
    points: list[Point],
    carried: Sequence[Value],
    body: Callable[[list[Point], list[Value]], Sequence[Value]],
) -> Sequence[Value]:
    """Loops over `axes`. Each iteration hands `body` the block of points that it covers."""
    if not axes:
        return body(points, list(carried))
    axis, length = axes[0], domain[axes[0]]
    lanes = tiling.lanes if axis == tiling.axis else 1
    step, part = tiling.step(axis), tiling.part

    def block(counter: Value | None, start: int, stop: int, carried: Any) -> Sequence[Value]:
        starts = range(start, stop, lanes)
        if axis != tiling.axis:
            places = [(at, 0) for at in starts]
        elif tiling.overlaps:
            places = [(min(at, stop - lanes), lanes) for at in starts]
        else:
            places = [(at, min(lanes, stop - at)) for at in starts]
        inner = [point.at(axis, counter, *place) for point in points for place in places]
        return sweep(code, axes[1:], domain, tiling, inner, carried, body)

    done = length // step * step
    if part and part.axis == axis:
        code.loop(part.start, part.stop, step, lambda i, _: block(i, 0, step, ()))
        if done < length:
            once = part.is_last.convert("zext", "i64")
            code.loop(0, once, 1, lambda *_: block(None, done, length, ()))
        return carried
    if done > step:
        carried = code.loop(0, done, step, lambda i, old: block(i, 0, step, old), carried)
    elif done:
        carried = block(None, 0, done, carried)
    return block(None, done, length, carried) if done < length else carried
