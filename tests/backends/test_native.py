"""Native code against the interpreter, which defines what a graph means."""

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from llvmlite import binding

from talweg import graph
from talweg.backends.loop import RATE, ROW_COUNT, Loop, Span, live
from talweg.backends.native import jit, llvm
from talweg.backends.native.arguments import layouts
from talweg.backends.native.kernel import Writer
from talweg.graph import Kind, Labels
from talweg.graph import elementwise as e
from talweg.graph.sparse import rows_times, sparse_leaf
from tests import graphs

DOUBLE = np.dtype(float)


def assert_agrees(loop, fixed, tables, state, span, tolerance=1e-10):
    native = jit.compiled(loop, layouts(tables), span.order is not None)
    outcomes = []
    for run in (loop.interpret, native):
        arrays = [np.array(array, order="C") for array in state]
        records = run(fixed, tables, arrays, span)
        outcomes.append([*arrays, *records])
    for expected, found in zip(*outcomes, strict=True):
        scale = max(1, abs(expected).max())
        np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * scale)


def table(random, rows, shape):
    """Rows in one of the dtypes and layouts that users bring."""
    dtype = graphs.pick(random, [float, float, np.float32, np.int16, np.uint8, bool])
    values = abs(random.normal(size=(2 * rows, *shape)) * 2).astype(dtype)
    return graphs.pick(
        random, [values[:rows], values[::-2], np.asfortranarray(values[:rows]), values[1::2]]
    )


def random_descent(random):
    """Gradient steps on a random cost, with the arguments to run them."""
    rows, tile = int(random.integers(40, 90)), graphs.pick(random, [1, 3, 8, 16, 37])
    state = [graph.leaf(("w", k), graphs.shape(random)) for k in range(2)]
    row = [graph.leaf("x", graphs.shape(random)[-2:]), graph.leaf("i", (), Kind.INTEGER)]
    fixed = graph.leaf("c", graphs.shape(random))
    tiles = {x: graph.leaf(x.detail, (*x.shape, tile), x.kind) for x in row}
    cost = graphs.scalar(random, [fixed, state[0], *row, state[1]])
    value = graph.sum_(e.select(live(tile), graph.batch([cost], tiles, tile)[0], 0)) / ROW_COUNT
    slopes = graph.gradient(value, state)
    updates = [w - RATE * slope for w, slope in zip(state, slopes, strict=True)]
    updates = graph.unguarded(updates) if random.random() < 0.7 else updates
    leaves = (fixed,), tuple(state), tuple(updates), tuple(tiles.values())
    loop = Loop(DOUBLE, *leaves, tile, (value, state[0]))
    order = random.permutation(rows) if random.random() < 0.5 else None
    span = Span(5, int(random.integers(20)), rows, 1, order, np.linspace(0, 1e-4, 5), 2)
    tables = [table(random, rows, row[0].shape), random.integers(-1, 6, rows, np.int32)]
    values = [np.asarray(random.normal(size=node.shape)) for node in (fixed, *state)]
    return loop, values[:1], tables, values[1:], span


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 2**32))
def test_random_graphs_shapes_and_row_counts(seed):
    assert_agrees(*random_descent(np.random.default_rng(seed)))


@pytest.mark.parametrize("real", [np.float64, np.float32])
@pytest.mark.parametrize(
    "sizes", [(2, 3, 2), (32, 20, 64), (7, 130, 33), (100, 9, 10), (64, 64, 64)]
)
@pytest.mark.parametrize("labels", ["ik kj ij", "ki kj ij", "ik jk ij", "ik jk ji", "bik kjb ijb"])
def test_matrix_products(sizes, labels, real):
    random, lengths = np.random.default_rng(0), dict(zip("ikjb", (*sizes, 3), strict=True))
    a, b, c = (graph.leaf(own, tuple(map(lengths.get, own))) for own in labels.split())
    loop = Loop(np.dtype(real), (a, b), (c,), (graph.contract(a, b, Labels(*labels.split())),))
    values = [random.normal(size=node.shape).astype(real) for node in (a, b, c)]
    assert_agrees(loop, values[:2], [], values[2:], Span(), 30 * np.finfo(real).eps)


def test_state_is_read_before_it_is_written():
    a, b = graph.leaf("a", (20, 20)), graph.leaf("b", (20, 20))
    loop = Loop(DOUBLE, (), (a, b), (graph.transpose(a, (1, 0)) + b, a))
    assert_agrees(loop, [], [], np.random.default_rng(0).normal(size=(2, 20, 20)), Span(3))


@pytest.mark.parametrize("tile", [1, 4])
@pytest.mark.parametrize("outputs", [(), (11,)])
def test_sparse_rows(tile, outputs):
    random = np.random.default_rng(0)
    matrix = scipy.sparse.csr_array(random.normal(size=(30, 50)) * (random.random((30, 50)) < 0.05))
    w, rows = graph.leaf("w", (50, *outputs)), graph.leaf(sparse_leaf(0, 50).detail, (50, tile))
    (slope,) = graph.gradient(graph.sum_(e.sin(rows_times(rows, w))), [w])
    loop = Loop(DOUBLE, (), (w,), (w - RATE * slope,), (rows,), tile)
    span = Span(40, 0, 30, 0, random.permutation(30), np.full(40, 0.1))
    assert_agrees(loop, [], [matrix], [random.normal(size=w.shape)], span)


@pytest.mark.parametrize(
    ("processor", "register"),
    [
        (llvm.Processor("aarch64-unknown-linux-gnu", "neoverse-n1", "+neon"), ".2d"),
        (llvm.Processor("x86_64-unknown-linux-gnu", "skylake-avx512", "+avx512f"), "%zmm"),
        (llvm.Processor("x86_64-unknown-linux-gnu", "haswell", "+avx"), "%ymm"),
    ],
)
def test_compiles_for_other_processors(processor, register):
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    for seed in range(3):
        loop, _, tables, _, span = random_descent(np.random.default_rng(seed))
        code = Writer(loop, layouts(tables), span.order is not None, processor.machine(loop))
        module = llvm.module(code.source, binding.get_global_context())
        assert register in processor.target().emit_assembly(module)
