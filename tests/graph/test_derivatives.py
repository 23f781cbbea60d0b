"""Every operation's first and second derivatives against finite differences."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from talweg import graph
from talweg.backends.interpreter import evaluate
from talweg.graph import Kind, Labels, routines, special
from talweg.graph import elementwise as e
from talweg.graph.node import OPERATORS
from tests import graphs

X = graph.leaf("x", (3, 3))
POINT = np.array([[0.9, 0.21, 0.13], [0.27, 0.8, 0.34], [0.16, 0.38, 0.7]])
PICKS = graph.constant([[2, 0], [2, 1]])


def assert_derivative(output, x, point, others=None):
    """Compare the gradient of a random projection of `output` with central differences."""
    weights = np.random.default_rng(0).normal(size=output.shape)
    scalar = graph.sum_(graph.constant(weights) * output)
    direction, step = np.random.default_rng(1).normal(size=x.shape), 1e-6

    def at(node, point):
        return evaluate([node], {x: point, **(others or {})})[0]

    expected = (at(scalar, point + step * direction) - at(scalar, point - step * direction)) / 2
    found = np.sum(at(graph.gradient(scalar, [x])[0], point) * direction)
    assert found == pytest.approx(expected / step, rel=1e-5, abs=1e-6)


def transposed(x):
    return graph.transpose(x, (1, 0))


UNARY = """negative absolute sign floor rint square sqrt cbrt exp expm1 log log1p softplus sigmoid
sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arctanh gammaln erf erfc log_ndtr
plus_zero share total ndtri j0 j1 erfcx dawsn erfinv exp1 expi"""
BINARY = """add subtract multiply chain divide floor_divide remainder maximum minimum power arctan2
absorb hypot less less_equal equal gammainc gammaincc stdtr kv"""
CASES = {
    **{name: OPERATORS[name] for name in UNARY.split()},
    **{
        name: lambda x, name=name: OPERATORS[name](x, 0.37 * graph.slice_(x, (1, range(3))))
        for name in BINARY.split()
    },
    **{
        name: lambda x, name=name: OPERATORS[name](x, 2)
        for name in ("jv", "yv", "iv", "spherical_jn")
    },
    "to_single": lambda x: x * e.to_single(e.floor(graph.sum_(x)) + 0.1),
    "roundoff": lambda x: x * e.roundoff(2.0**52),
    "lambertw_real": lambda x: special.lambertw_real(x, transposed(x), 0),
    "lambertw_imag": lambda x: special.lambertw_imag(x, transposed(x), -1),
    "arccosh": lambda x: e.arccosh(x + 1),
    "polygamma": lambda x: e.polygamma(x, 1),
    "small powers": lambda x: sum(e.power(x, n) for n in (-2, 0, 0.5, 1, 3, 6)),
    "select": lambda x: e.select(x > 0.3, x * x, e.exp(x)),
    "logical_and": lambda x: x * ((x > 0.2) & (x < 0.5)),
    "logical_or": lambda x: x * ((x < 0.2) | (x > 0.5)),
    "logical_not": lambda x: x * ~(x > 0.3),
    "cast": lambda x: x * e.cast(5 * x + 0.01, Kind.INTEGER),
    "sum": lambda x: graph.sum_(x, (1,)),
    "sum of a product": lambda x: graph.sum_(x * graph.slice_(x, (range(3), range(1))), (1,)),
    "max": lambda x: graph.max_(x, (0,)),
    "contract": lambda x: graph.contract(x, x, Labels("ij", "kj", "ki")),
    "batched contract": lambda x: graph.contract(x, e.sin(x), Labels("ij", "ji", "i")),
    "reshape": lambda x: graph.reshape(transposed(x), (9,)),
    "broadcast": lambda x: graph.broadcast(graph.reshape(x, (3, 1, 3)), (2, 3, 4, 3)),
    "slice": lambda x: graph.slice_(x, (range(2, -1, -2), 1)),
    "assemble": lambda x: graph.concatenate([x, e.sin(x)], 1),
    "gather": lambda x: graph.gather(x, PICKS),
    "gather by two": lambda x: graph.gather(x, PICKS, graph.constant(1)),
    "scatter": lambda x: graph.scatter(x, graph.constant([1, 0, 1]), (2, 3)),
    "windows": lambda x: graph.windows(graph.windows(x, (1, 2)), (0, 2)),
    "overlap_add": lambda x: graph.overlap_add(x, 0),
    "fourier": lambda x: routines.fourier(graph.stack([x, e.sin(x)])),
    "solve": lambda x: routines.solve(x, e.sin(x)),
    "solve with a shared matrix": lambda x: routines.solve(graph.constant(POINT), x),
    "solve for many": lambda x: routines.solve(x, graph.concatenate([e.sin(x), e.cos(x)], 1)),
    **{name: getattr(routines, name) for name in ("inverse", "cholesky", "log_abs_det", "cumsum")},
}


def test_every_elementwise_operation_has_a_case():
    assert set(OPERATORS) - {
        "copy",
        "random_bits",
        "held",
        "recurrence",
        "tangent_error",
        "worst",
    } <= set(CASES)


@pytest.mark.parametrize("name", CASES)
def test_first_and_second_derivatives(name):
    output = e.sin(CASES[name](X))
    assert_derivative(output, X, POINT)
    assert_derivative(graph.gradient(graph.sum_(output), [X])[0], X, POINT)


@pytest.mark.parametrize("name", CASES)
def test_a_batch_is_its_members(name):
    output, points = CASES[name](X), np.stack([POINT, POINT.T], axis=-1)
    outputs = [output, *graph.gradient(graph.sum_(e.sin(output)), [X])]
    many = graph.leaf("many", points.shape)
    found = evaluate(graph.batch(outputs, {X: many}, 2), {many: points})
    for k in range(2):
        for batched, single in zip(found, evaluate(outputs, {X: points[..., k]}), strict=True):
            np.testing.assert_allclose(batched[..., k], single, atol=1e-13)


def obeys_superposition(node, group):
    leaves = [
        graph.leaf(k, x.shape, max(x.kind, Kind.INTEGER) if k in group else x.kind)
        for k, x in enumerate(node.inputs)
    ]
    output, random = node.operation.rebuild(node, leaves), np.random.default_rng(0)
    held = evaluate(node.inputs, {X: POINT})
    unit = 0.37 if node.inputs[group[0]].kind is Kind.REAL else 1
    a, b = ({k: unit * random.integers(-9, 9, leaves[k].shape) for k in group} for _ in range(2))

    def at(moved):
        return evaluate([output], {x: moved.get(k, held[k]) for k, x in enumerate(leaves)})[0]

    with np.errstate(invalid="ignore"):
        return np.allclose(at({k: 2 * a[k] - 3 * b[k] for k in group}), 2 * at(a) - 3 * at(b))


@pytest.mark.parametrize("name", CASES)
def test_an_operation_is_linear_just_where_it_says(name):
    for node in graph.walk([CASES[name](X)]):
        groups = node.operation.linear_groups(node)
        assert all(obeys_superposition(node, group) for group in groups), node
        if not groups and node.kind is Kind.REAL and node.inputs and node.size > 1:
            assert not obeys_superposition(node, range(len(node.inputs))), node


def test_the_checker_catches_a_wrong_rule(monkeypatch):
    monkeypatch.setattr(e.tanh, "partials", (lambda y, x: 1.0 - y,))
    with pytest.raises(AssertionError):
        assert_derivative(e.tanh(X), X, POINT)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(0, 2**32))
def test_random_graphs(seed):
    random = np.random.default_rng(seed)
    x, other = (graph.leaf(name, graphs.shape(random)) for name in "xc")
    output = graphs.scalar(random, [other, x])
    assert_derivative(
        output, x, random.normal(size=x.shape), {other: random.normal(size=other.shape)}
    )


def slope(output, x, value):
    return evaluate(graph.gradient(output, [x]), {x: value})[0]


def test_kinks_split_evenly():
    x = graph.leaf("x", (2,))
    assert slope(graph.sum_(e.absolute(x)), x, [0, -1]).tolist() == [0, -1]
    assert slope(graph.sum_(e.maximum(x, 1.0)), x, [1, 2]).tolist() == [0.5, 1]
    assert slope(graph.max_(x), x, [3, 3]).tolist() == [0.5, 0.5]


def test_a_branch_not_taken_stays_out_of_the_gradient():
    w, data = graph.leaf("w", (2,)), graph.constant([[1.0, np.e], [-1.0, 0.0]])
    z = graph.contract(e.log(data), w, Labels("ij", "j", "i"))
    cost = graph.sum_(e.select(graph.constant([True, False]), e.sqrt(z), 0))
    assert slope(cost, w, [1, 4]).tolist() == [0, 0.25]


def test_a_zero_factor_keeps_its_curvature():
    x = graph.leaf("x")
    assert slope(graph.gradient(e.square(e.sin(x)), [x])[0], x, 0) == 2


def test_long_chains_need_no_recursion():
    x = y = graph.leaf("x")
    for _ in range(5000):
        y = y + x
    assert slope(y, x, 1) == 5001
