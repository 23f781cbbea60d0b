"""Writes the nests of one step, and the loops of a graph, whose turns are steps of their own."""

from collections.abc import Sequence

from talweg.backends.native.access import counters
from talweg.backends.native.ir import Value
from talweg.backends.native.memory import Point, Viewed, register
from talweg.backends.native.nests import write_nest
from talweg.backends.native.schedule import Nest, Schedule
from talweg.backends.native.storage import Storage
from talweg.backends.native.tiling import Machine, Tiling, sweep
from talweg.graph import Node
from talweg.graph.loops import Output


def write_step(
    plan: Schedule, machine: Machine, storage: Storage, numbers: Sequence[Node]
) -> list[Value]:
    """`storage` has the leaves, and room for the records. Returns the next values of the `numbers`
    among the state, which are carried in registers."""
    nests, targets = plan
    for node, target in targets.items():
        if isinstance(target, Node) and target.size > 1:
            storage[node] = storage[target]
    last_reader = {node: nest for nest in nests for node in nest.reads}
    for nest in nests:
        spent = [node for node in nest.reads if last_reader[node] is nest]
        (_write_loop if nest.inner else write_nest)(nest, machine, storage)
        for node in spent:
            storage.release(node)
    new = {target: node for node, target in targets.items()}
    return [_number(storage[new.get(node, node)], node) for node in numbers]


def _number(array: Viewed, node: Node) -> Value:
    return array.load([{}] * node.ndim, Point({}))


def _write_loop(nest: Nest, machine: Machine, outer: Storage) -> None:
    run, plan, code = [task.node for task in nest.tasks], nest.inner, outer.code
    assert plan
    body, storage = run[0].detail.body, outer.nested()
    given = dict(zip(body.leaves, run[0].inputs, strict=True))
    homes = {node: Output(body, node, True).of(run[0].inputs) for node in body.state}
    records = [node for node in run if not node.detail.final]
    numbers = [node for node in body.state if node.size == 1]
    code.settle()
    for node in body.invariants + body.state:
        source = storage[node] = Viewed(given[node], outer)
        if node.size == 1:
            storage[node] = register(_number(source, node))
        elif node in body.state:
            storage[node] = outer.allocate(homes[node], padded=False)
            _copy(source, node, machine, storage)
    for node in records:
        outer.allocate(node)

    def turn(count: Value | None, carried: list[Value]) -> list[Value]:
        storage.update(zip(numbers, map(register, carried), strict=True))
        place = body.turns - 1 - count if body.backwards else count
        storage.update({node: Viewed(given[node], outer, place) for node in body.items})
        for node, target in plan.targets.items():
            if isinstance(target, int):
                storage[node] = Viewed(records[target], outer, place)
        return write_step(plan, machine, storage, numbers)

    first = [_number(storage[node], node) for node in numbers]
    if body.turns:
        last = code.loop(0, body.turns, 1, turn, first)
    else:
        last = code.repeat(lambda carried: turn(None, carried), first)
    code.settle()
    outer.update(zip(map(homes.__getitem__, numbers), map(register, last), strict=True))
    for node in homes.values():
        if node not in run:
            outer.release(node)


def _copy(source: Viewed, node: Node, machine: Machine, storage: Storage) -> None:
    index, domain = counters(node.shape), [length for length in node.shape if length != 1]

    def move(points: list[Point], carried: list[Value]) -> list[Value]:
        for point in points:
            storage[node].store(index, point, source.load(index, point))
        return carried

    tiling = Tiling(len(domain) - 1, min(machine.lanes, domain[-1]), {})
    sweep(storage.code, range(len(domain)), domain, tiling, [Point({})], [], move)
