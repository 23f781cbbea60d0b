"""Random programs through the tracer and both back ends, against NumPy and finite differences,
and by hand the cases that random values do not reach."""

import platform
import tracemalloc

import numpy as np
import pytest
from scipy import sparse

import talweg as tw
from talweg.backends.native import llvm
from talweg.objective import traced
from talweg.objective.cost import Cost
from tests.programs import draw, widened

pytestmark = pytest.mark.filterwarnings(
    "ignore::RuntimeWarning",  # from branches not taken
    "ignore:Integer rows reach the cost as int64",
)
ALWAYS = 10**12  # so many calls that compiling pays


def back_ends(cost, start, data=None, **options):
    """The interpreted cost and the compiled one."""
    made = tw.compile(cost, start, data, gradient="exact", threads=1, **options).cost
    return made.changed(calls=0), made.changed(calls=ALWAYS)


def drawn(seed, **options):
    problem = draw(seed)
    data, weights = problem.data or None, problem.weights
    direction = np.random.default_rng(seed).normal(size=problem.x.size) / problem.x.size**0.5
    costs = back_ends(problem.cost, problem.start, data, sample_weight=weights, **options)
    return problem, direction, costs


def assert_close(found, expected, tolerance):
    assert np.max(abs(found - expected)) <= tolerance * (1 + np.max(abs(expected)))


def slope(function, x, direction):
    return (function(x + 1e-6 * direction) - function(x - 1e-6 * direction)) / 2e-6


def descend(w, gradient, rate, count):
    return w - rate * gradient


@pytest.fixture(autouse=True)
def processor(request, monkeypatch):
    """Every other seed compiles for the oldest x86-64 processor, with its narrow vectors."""
    seed = getattr(request.node, "callspec", None) and request.node.callspec.params.get("seed")
    if seed and seed % 2 and platform.machine() in ("x86_64", "AMD64"):
        oldest = llvm.host()._replace(name="x86-64", features="+sse2")
        monkeypatch.setattr(llvm, "host", lambda: oldest)


@pytest.mark.parametrize("seed", [*range(50), *range(1000, 1008)])
def test_value_and_gradient(seed):
    problem, direction, costs = drawn(seed)
    value, change = problem.value(problem.x), slope(problem.value, problem.x, direction)
    for cost in costs:
        found = cost.evaluate(problem.x)
        assert_close(found.value, value, 1e-9)
        assert_close(found.gradient @ direction, change, 1e-5)


@pytest.mark.parametrize("seed", range(100, 110))
def test_single_precision(seed):
    problem, _, costs = drawn(seed, dtype=np.float32)
    for cost in costs:
        assert_close(cost.evaluate(problem.x).value, problem.value(problem.x), 1e-4)


@pytest.mark.parametrize("seed", [*range(200, 220), *range(1100, 1103)])
def test_curvature(seed, monkeypatch):
    monkeypatch.setattr(traced, "_FEW_ELEMENTS", 0)  # so that few rows go by channels too
    problem, direction, costs = drawn(seed)
    x = problem.x
    change = slope(lambda x: costs[0].evaluate(x).gradient, x, direction)
    for cost in costs:
        assert_close(cost.curvature(x, direction[:, None])[:, 0], change, 1e-5)
        if x.size < 100:
            assert_close(cost.hessian(x) @ direction, change, 1e-5)


@pytest.mark.parametrize("seed", [*range(300, 325), *range(1200, 1203)])
def test_steps_are_those_of_a_plain_loop(seed):
    problem, _, (cost, _) = drawn(seed, l2=0.1 * (seed % 2))
    size, rates = (1, 3, 8)[seed % 3], np.full(7, 1e-3)
    order = np.random.default_rng(seed).permutation(cost.rows) if cost.rows > size else None
    expected = problem.x
    Cost.stepper(cost, descend, size)([expected], 0, rates, order, 2)
    for steps in (0, ALWAYS):
        found = problem.x
        cost.stepper(descend, size, steps)([found], 0, rates, order, 2)
        assert_close(found, expected, 1e-11)


def one_rare_row(value, usual=1):
    return np.where(np.arange(40) == 7, value, usual)


REALS = np.random.default_rng(0).normal(size=40)
IDS = one_rare_row(2**24 + 1)  # the first integer that float32 cannot hold
PAIRS = np.c_[IDS, IDS - 1]
RARE = {
    "product of integers": (lambda w, i: w * (i @ np.array([1, 2]) % 5), PAIRS),
    "einsum of integers": (lambda w, i: w * (np.einsum("i,j->", i, i) % 5), PAIRS),
    "sorted integers": (lambda w, i: w * (np.sort(i)[0] % 5), PAIRS),
    "largest integer": (lambda w, i: w * (np.argmax(i[::-1]) + np.argmin(i)), PAIRS),
    "running sum of integers": (lambda w, i: w * (np.cumsum(np.tile(i, 50))[-1] % 7), PAIRS),
    "rounded integer": (lambda w, i: w * (np.round(i) % 5 + np.floor(i) % 5 + np.fmod(i, 5)), IDS),
    "product of flags": (lambda w, x: w * (x @ x), PAIRS > 1_000),
    "sparse flags": (lambda w, x: w * (-x).sum(), sparse.csr_array(PAIRS > 0)),
    "largest is NaN": (lambda w, x: w * np.argmax([1, np.log(x), 2]), one_rare_row(-1.0)),
    "triangle of a vector": (lambda w, x: np.tril(w * x).sum() + np.triu(x, 1).sum(), PAIRS % 5),
    "empty repeat": (lambda w, x: w + np.repeat(x[:0], 2).sum(), PAIRS),
    "equal products": (lambda w, x: 1 + np.sqrt(x[0] * w - x[1] * w), np.c_[REALS, REALS]),
    "equal squares": (lambda w, x: w + np.sqrt(x[0] ** 2 - x[1] ** 2), np.c_[REALS, REALS]),
}


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("name", RARE)
def test_rare_rows(name, dtype):
    function, table = RARE[name]
    expected = np.mean([function(0.7, row) for row in widened(table)])
    for cost in back_ends(function, 0.7, table, dtype=dtype):
        assert cost.evaluate(np.array([0.7])).value == pytest.approx(expected, rel=1e-5)


def test_a_long_product_needs_no_deep_stack():
    def cost(w, x):
        for _ in range(1000):
            x = x * w
        return np.sum(x)

    objective = tw.compile(cost, 1.0, np.ones((5, 3)), gradient="exact")
    assert objective.value_and_gradient(1.0) == pytest.approx((3, 3000))


def test_a_long_list_needs_no_deep_stack():
    def cost(w):
        series = np.array([w**2])
        for _ in range(1000):
            series = np.append(series, w)
        return series[0]

    assert tw.compile(cost, 3.0, gradient="exact").value_and_gradient(3.0) == (9, 6)


def test_a_long_loop_over_many_rows_takes_little_memory():
    def cost(w, x):
        for _ in range(2000):
            x = np.sin(x + w)
        return x

    interpreted, _ = back_ends(cost, 0.0, np.zeros(16_000))
    tracemalloc.start()
    gradient = interpreted.evaluate(np.zeros(1)).gradient
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert gradient == pytest.approx([2000])
    assert peak < 160e6  # one tile of all the rows would keep 256 MB


def test_steps_on_a_table_that_a_loop_has_decayed():
    def cost(w, i):
        for _ in range(60):
            w = w - 0.01 * w
        return w[i]

    x = np.zeros(40)
    back_ends(cost, x, np.arange(40))[0].stepper(descend, 1, ALWAYS)([x], 0, np.ones(40))
    assert x == pytest.approx(np.full(40, -(0.99**60)))


def test_hessian_of_parameters_that_are_read_one_by_one():
    X = np.random.default_rng(0).normal(size=(100, 200))

    def cost(w, x):
        return sum(w[k] * x[k] for k in range(200)) ** 2 / 2

    assert_close(tw.compile(cost, X[0], X).hessian(X[0]), X.T @ X / 100, 1e-12)
