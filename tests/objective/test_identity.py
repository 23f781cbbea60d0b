"""The same problem keeps its identity when its last bits change, and no other has it."""

import json
import tracemalloc

import dask.array as da
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import talweg as tw
from talweg.objective import Parameters, build
from talweg.objective.identity import difference, identify

random = np.random.default_rng(0)
ROWS = 40_000  # several pieces
X = random.normal(size=(ROWS, 4)) * [1, 1e-9, 1e6, 60] + [0, 0, 0, 1.7e9]
Y, WEIGHTS = random.normal(size=ROWS), random.uniform(1, 2, ROWS)
UPPER = np.array([np.inf, 1e-9, 1e300, 5])
USUAL = {"start": np.array([1.0, 0, 3, 4]), "data": (X, Y), "sample_weight": WEIGHTS}
USUAL |= {"l1": 0.1, "l2": [1e9, 1e-9, 0, 0], "lower": np.full(4, -np.inf), "upper": UPPER}


def identity(**changes):
    options = USUAL | changes
    parameters = Parameters(options.pop("start"))
    objective = build(lambda w, *row: 0.0, parameters, **options)
    found = identify(objective, [parameters.start], options["data"] is not None)
    return json.loads(json.dumps(found, allow_nan=False))


def of_table(table, weights=None):
    return identity(data=(table,), sample_weight=weights)


def changed(array, place, value):
    array = array.copy()
    array[place] = value
    return array


def rounded_otherwise(array, seed=0):
    ulps = np.random.default_rng(seed).integers(-4, 5, array.shape).astype(array.dtype)
    return array * (1 + ulps * np.finfo(array.dtype).eps)


@pytest.mark.parametrize(
    ("changes", "part"),
    [
        ({"data": (changed(X, (31_000, 1), 0), Y)}, "data"),
        ({"data": (changed(X, (7, 3), X[7, 3] + 1), Y)}, "data"),
        ({"data": (X, changed(Y, -1, Y[-1] + 1e-6))}, "data"),
        ({"data": (X[::-1], Y[::-1])}, "data"),
        ({"data": (X[:, ::-1], Y)}, "data"),
        ({"data": (X, Y, Y)}, "data"),
        ({"data": (X[1:], Y[1:]), "sample_weight": WEIGHTS[1:]}, "data"),
        ({"sample_weight": None}, "sample_weight"),
        ({"sample_weight": np.roll(WEIGHTS, 1)}, "sample_weight"),
        ({"reduction": "sum"}, "reduction"),
        ({"l1": 0.1000001}, "penalty"),
        ({"l1": USUAL["l2"], "l2": 0.1}, "penalty"),
        ({"l2": [1e9, 2e-9, 0, 0]}, "penalty"),
        ({"upper": changed(UPPER, 1, 2e-9)}, "set of bounds"),
        ({"upper": changed(UPPER, 0, 0)}, "set of bounds"),
        ({"start": [1, 1e-9, 3, 4]}, "start"),
        (
            {"start": {"a": USUAL["start"]}, "l2": 0, "lower": None, "upper": None},
            "set of parameters",
        ),
        ({"dtype": np.float32}, "dtype"),
    ],
)
def test_another_problem_is_named(changes, part):
    assert difference(identity(), identity(**changes)) == part


def test_other_last_bits_are_the_same_problem():
    other = identity(
        data=(rounded_otherwise(X), (Y + 100) - 100),
        sample_weight=WEIGHTS * (1 + 4e-16),
        start=[1, 1e-17, 3, 4],
        l1=1 - 0.9,
    )
    assert other != identity() and difference(identity(), other) is None


def test_a_sketch_is_a_fourier_coefficient():
    """Stored identities rest on this definition, so it must never change."""
    (sketch,) = of_table(Y)["data"]["sketches"]
    expected = np.sum(Y * np.exp(1j * np.pi * (5**0.5 - 1) * np.arange(ROWS)))
    assert sketch["real"][0] + 1j * sketch["imaginary"][0] == pytest.approx(expected, rel=1e-8)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.integers(0, 2**32),
    st.sampled_from([(2,), (70_000,), (300, 600), (9, 2, 3)]),
    st.sampled_from([np.float64, np.float32, np.complex128]),
)
def test_rounding_passes_but_no_changed_or_swapped_row(seed, shape, dtype):
    random = np.random.default_rng(seed)
    table = (random.normal(size=shape) * 10.0 ** random.integers(-20, 20)).astype(dtype)
    a, b = random.choice(len(table), 2, replace=False)
    saved = of_table(table)
    assert difference(saved, of_table(rounded_otherwise(table, seed))) is None
    assert difference(saved, of_table(changed(table, a, table[b]))) == "data"
    assert difference(saved, of_table(changed(table, [a, b], table[[b, a]]))) == "data"


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_what_is_not_finite_hides_nothing(form):
    table, weights = np.array([[np.nan, 1], [np.inf, 2], [1e-9, -np.inf]]), [0, 1, 1]
    saved = of_table(form(table), weights)
    assert difference(saved, of_table(rounded_otherwise(table), weights)) is None
    for place, value in [((2, 0), 2e-9), ((1, 0), -np.inf), ((1, 0), 0), ((0, 0), np.inf)]:
        assert difference(saved, of_table(form(changed(table, place, value)), weights)) == "data"


@pytest.mark.parametrize(
    "form",
    [
        np.asfortranarray,
        sparse.csr_array,
        lambda table: table.astype(">i4"),
        lambda table: da.from_array(table, chunks=(7001, -1)),
    ],
)
def test_how_rows_are_stored_does_not_matter(form):
    counts = np.random.default_rng(1).poisson(0.3, (ROWS, 5)).astype(float)
    saved = of_table(counts, WEIGHTS)
    assert difference(saved, of_table(form(counts), WEIGHTS)) is None
    assert difference(saved, of_table(form(changed(counts, (-1, 4), 9)), WEIGHTS)) == "data"


def test_rows_that_the_tracer_finds_do_not_count():
    def cost(w):
        return np.mean((w - Y) ** 2)

    traced, called = tw.compile(cost, 0.0), tw.compile(cost, 0.0, gradient="finite differences")
    assert traced.cost.rows == ROWS
    assert identify(traced, [np.zeros(1)], False) == identify(called, [np.zeros(1)], False)


def test_a_table_is_read_in_pieces():
    table = np.ones((1_000_000, 8), np.float32)
    objective = tw.compile(lambda w, x: w * x[0], 0.0, table)
    tracemalloc.start()
    identify(objective, [np.zeros(1)], True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < table.nbytes / 10
