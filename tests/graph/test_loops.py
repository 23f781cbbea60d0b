"""Random loops against the same turns written out, in values, derivatives and batches."""

import numpy as np
import pytest

from talweg import graph
from talweg.backends import functions
from talweg.backends.interpreter import Interpreter
from talweg.graph import Kind, loops, routines
from talweg.graph import elementwise as e
from talweg.graph.factorisations import written_out
from talweg.graph.loops import derivatives, fission
from tests import graphs

REAL = np.dtype(float)
SHAPES = [(), (), (3,), (5,), (2, 3), (1,)]
W, ROW, INDEX = graph.leaf("w", (4,)), graph.leaf("row", (2,)), graph.leaf("k", (), Kind.INTEGER)


def mixed(random, pool, shape):
    """A bounded function of some of the pool."""
    first, second = (graphs.pick(random, pool) for _ in range(2))
    node = graphs.step(random, first, second, [INDEX])
    node = node if node.size <= 40 else graph.sum_(node) / node.size
    return e.tanh(graphs.fit(random, node, shape) + graphs.fit(random, second, shape))


def both_ways(random, given, depth):
    """The outputs of a random loop on the nodes `given`, and those of its turns written out."""
    state = [graph.leaf(("state", depth, k), graphs.pick(random, SHAPES)) for k in range(3)]
    item, turns = (
        graph.leaf(("item", depth), graphs.pick(random, SHAPES)),
        int(random.integers(1, 6)),
    )
    initial = {x: mixed(random, given, x.shape) for x in state}
    items = mixed(random, given, (turns, *item.shape))
    is_while, backwards = random.random() < 0.35, random.random() < 0.3
    pool = [*given, *state] + [item] * (not is_while)
    pool += [mixed(random, pool, graphs.pick(random, SHAPES))]
    inner, written = both_ways(random, pool, depth - 1) if depth else ([], [])
    pool += inner
    updates = {x: mixed(random, pool, x.shape) + x * int(random.random() < 0.4) for x in state}
    updates[state[0]] = state[0] + mixed(random, pool[1:], state[0].shape)
    records = [] if is_while else [mixed(random, pool, shape) for shape in [(), (2,)]]
    if is_while:
        count, going = graph.leaf(("count", depth)), graph.leaf(("going", depth), (), Kind.BOOL)
        limit, turns, backwards = 2 * mixed(random, given, ()) + 1, 3, False
        initial |= {count: graph.constant(0.0), going: limit > 0}
        updates |= {count: count + 1, going: count + 1 < limit}
        finals, stacked = loops.while_(initial, updates), []
    else:
        forward = random.random() < 0.2
        finals, stacked = loops.scan(
            turns, initial, updates, {item: items}, records, backwards, forward
        )
    plain = graph.rewrite([*updates.values(), *records], dict(zip(inner, written, strict=True)))
    current, history = dict(initial), {}
    for k in range(turns)[:: -1 if backwards else 1]:
        known = current | {item: graph.slice_(items, (k, *map(range, item.shape)))}
        new = graph.rewrite(plain, known)
        history[k], go = new[len(updates) :], current[going] if is_while else graph.constant(True)
        current = {x: e.select(go, y, current[x]) for x, y in zip(updates, new, strict=False)}
    expected = [graph.stack([history[k][j] for k in range(turns)]) for j in range(len(records))]
    used = [x for x in state if random.random() < 0.6] or state[:1]
    return [*map(finals.get, used), *stacked], [*map(current.get, used), *expected]


def with_derivatives(outputs, rows):
    cost = sum(graph.sum_(e.sin(node)) for node in outputs)
    if rows.shape != ROW.shape:
        cost = graph.sum_(graph.batch([cost], {ROW: rows}, rows.shape[-1])[0])
    direction = graph.leaf("direction", W.shape)
    slopes = graph.gradient(cost, [W, rows])
    products = graph.pull_back({slopes[0]: direction}, [W, rows])
    tangents = graph.push_forward([cost], {W: graph.constant([1.0, 2, 3, 4])})
    directions = {direction: graph.constant(np.eye(4, 3))}
    return [cost, *slopes, *tangents, *graph.batch(products, directions, 3)]


@pytest.mark.parametrize("seed", range(48))
def test_a_loop_is_its_turns(seed, monkeypatch):
    if seed % 4 == 3:  # as if it were too large to be split
        for module in (fission, derivatives):
            monkeypatch.setattr(module, "LARGEST", 0)
            monkeypatch.setattr(module, "SEVERAL", 0)
    if seed % 4 == 2:
        monkeypatch.setattr(derivatives, "_MANY_TURNS", 0)
    random = np.random.default_rng(seed)
    looped, written = both_ways(random, [W, ROW], depth=int(seed % 6 == 5))
    rows = graph.leaf("rows", (2, 5)) if seed % 3 == 1 else ROW
    inputs = [W, rows, INDEX]
    values = [random.normal(size=4), random.normal(size=rows.shape), np.int64(1)]
    expected = Interpreter(inputs, with_derivatives(written, rows), REAL)(*values)
    outputs = with_derivatives(looped, rows)
    for make in (Interpreter, functions.compiled)[: 2 if seed < 16 else 1]:
        for found, wanted in zip(make(inputs, outputs, REAL)(*values), expected, strict=True):
            np.testing.assert_allclose(found, wanted, rtol=1e-8, atol=1e-10)


def test_a_loop_that_only_adds_is_a_sum():
    total, x, xs = graph.leaf("total"), graph.leaf("x"), graph.leaf("xs", (100,))
    term = e.square(x - graph.leaf("mean"))
    finals, _ = loops.scan(100, {total: graph.constant(0.0)}, {total: total + term}, {x: xs})
    assert finals[total] is graph.sum_(e.square(xs - graph.leaf("mean")))


ROUTINES = {
    routines.inverse: np.linalg.inv,
    routines.det: np.linalg.det,
    routines.det_sign: lambda a: np.linalg.slogdet(a)[0],
    routines.log_abs_det: lambda a: np.linalg.slogdet(a)[1],
    routines.cholesky: np.linalg.cholesky,
    routines.cumsum: lambda a: a.cumsum(0),
}


@pytest.mark.parametrize("routine", ROUTINES, ids=lambda routine: routine.name)
@pytest.mark.parametrize("size", [1, 2, 5])
def test_routines_written_out(routine, size):
    matrices = np.random.default_rng(size).normal(size=(3, size, size))
    if routine is routines.cholesky:
        matrices = matrices @ matrices.mT + np.triu(matrices, 1)  # that half is not read
    elif size > 1:
        matrices[0, 0, 0] = 0
    a = graph.leaf("a", (size, size, 3))
    assert routine not in {x.operation for x in graph.walk([written_out(routine(a))])}
    (found,) = functions.compiled([a], [routine(a)], REAL)(np.moveaxis(matrices, 0, -1))
    expected = [*map(ROUTINES[routine], matrices)]
    np.testing.assert_allclose(np.moveaxis(found, -1, 0), expected, rtol=1e-11, atol=1e-13)


def test_a_written_solve_is_backward_stable_and_knows_failure():
    a, b = graph.leaf("a", (8, 8)), graph.leaf("b", (8, 1))
    run = functions.compiled([a, b], [routines.solve(a, b), routines.cholesky(a)], REAL)
    hilbert = 1 / (1 + np.add.outer(np.arange(8.0), np.arange(8)))
    right = hilbert @ np.ones((8, 1))
    assert abs(hilbert @ run(hilbert, right)[0] - right).max() < 1e-14
    assert all(np.isnan(each).all() for each in run(np.ones((8, 8)), right))
