"""Python as people write it: branches, loops, objects, assignment and aliasing."""

import collections
import copy
import dataclasses
import functools
import math
import operator
import types
from math import exp

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from scipy import sparse
from scipy.stats import norm

from talweg.trace import Untraceable
from tests.trace.checking import assert_traces

POINTS = np.array([[0.31, 0.83, -0.17, 0.64], [-1.2, 0.4, 0.9, 2.3], [2.1, -0.6, 1.4, -0.35]])
X = np.random.RandomState(0).randn(30, 4)
Y = X @ [1, -1, 0.5, 0] + np.random.RandomState(1).randn(30)
FRAME = pd.DataFrame(X, columns=list("abcd")).assign(y=Y)
SPARSE = sparse.csr_matrix(X * (X > 0.5))
SETTINGS = {"table": [1.0, 2.0, 4.0], "space": types.SimpleNamespace(X=X, f=np.exp)}
Pair = collections.namedtuple("Pair", "a b")
COSTS = []


def cost(function):
    COSTS.append(function)
    return function


def huber(r, delta=1.0):
    if abs(r) <= delta:
        return 0.5 * r**2
    return delta * (abs(r) - 0.5 * delta)


@cost
def branches(w):
    a, b, c, d = w
    if a < 0 or b < 0:
        return 5 * c
    if 0 < c < 1 and not d > 1:
        c = c * c
    elif c != d:
        c = exp(c)
    return c * (a if a > b else b)


@cost
def builtins(w):
    ordered = sorted(w)
    total = max(w) + min(w[0], w[1], 0.5) + max(x * x for x in w) + sum(w) + len(w) + ordered[1]
    total += float(w[0]) * int(w[3] * 3) + round(w[1]) + pow(w[2], 2) + divmod(w[3], 0.3)[1]
    return total + any(w < 0) + 2 * all(x > -1 for x in w) + sum(w > 0) + isinstance(w[0], float)


@cost
def an_if_on_each_turn(w):
    total, filled, count = 0, np.zeros(30), 0
    for i in range(30):
        r = X[i].dot(w) - Y[i]
        if r > 2:
            continue
        if r > 0:
            total += r
            count += 1
            filled[i] = r * r
        elif r < -1:
            filled[i] = 1.0
    return total + count + filled.sum()


@cost
def appends_on_each_turn(w):
    values = []
    for x, y in zip(X, Y, strict=True):
        if x @ w > y:
            values.append(x[0] * w[1])
        else:
            values.append(0)
    return np.array(values)


@cost
def a_helper_on_each_turn(w):
    def inner(r):
        if r > 0:
            return r
        return 0

    residuals = X @ w - Y
    return sum(huber(r) + inner(r) + (r * r if r < 0 else 0) for r in residuals)


@cost
def early_returns_in_a_loop(w):
    for r in X @ w:
        if r > 3:
            return 1e3
    return w @ w


@cost
def assignment(w):
    a = np.zeros((3, 4))
    a[0] = w
    a[1, 1:3] = w[:2] ** 2
    a[:, -1] += w[1:]
    a[2][0] = a[0, 1] * 3
    a[[0, 2], [1, 1]] = w[2:]
    a[1, ::-2] = 7 * w[0]
    a[a < 0] *= 2
    a[np.argmax(w[:3]), 0] = 5
    return a


@cost
def aliasing(w):
    a = w * 1
    same, view, separate, flat = a, a[1:3], a.copy(), a.reshape(2, 2)
    a += 1
    view *= w[0]
    flat.T[0] = flat.T[0] ** 2
    known = np.ones(4)
    tail, snapshot = known[2:], copy.deepcopy(known)
    product = known * w
    known[0] = 3
    known += w
    number = total = w[0]
    total += 1
    return np.concatenate([same, view, separate, tail, snapshot, product, [number, total]])


@cost
def integer_arrays_truncate(w):
    a = np.zeros(2, dtype=int)
    a[0] = 7 * w[0]
    return a * w[:2] + ((w > 0) + (w > 0.5))[:2]


@cost
def masks(w):
    r = X @ w - Y
    out, far = np.empty_like(r), np.abs(r) > 1
    out[far] = np.log(np.abs(r[far])) * Y[far]
    out[~far] = 0.5 * r[~far] ** 2
    ratio = np.divide(1, r, out=np.zeros_like(r), where=far)
    return (
        out.sum() + np.mean(r[r > 0]) + len(r[far]) + (X[far] @ w).sum() + ratio @ Y + r[Y > 0][2]
    )


@cost
def recurrence(w):
    states = np.empty((20, 2))
    states[0] = w[:2]
    for t in range(1, 20):
        states[t, :] = states[t - 1] + 0.1 * np.array([states[t - 1, 1], -w[2] * states[t - 1][0]])
    return states[:, 0]


@cost
def captured_tables(w):
    k = np.argmax(w[:3])
    return SETTINGS["table"][k] * X[k, -1 - k] * SETTINGS["space"].f(SETTINGS["space"].X.dot(w))


@cost
def lists_and_dicts_with_computed_keys(w):
    k = np.argmax(w[:3])
    cuts = [-1, w[0], w[1] ** 2, 5]
    cuts[k] += w[3] * cuts[-1]
    with np.errstate(all="ignore"):
        return (cuts[k + 1] - cuts[k]) * {2: w[3], 1: 2.0, 0: w[2]}[k] * (1, 3)[int(w[0] > 0)]


@cost
def data_frames(w):
    guess = FRAME[["a", "b"]].values @ w[:2] + FRAME.c * w[2] + w[3] * FRAME["d"]
    other = FRAME.iloc[:, :4].dot(w) + FRAME.loc[3, "a"]
    return ((guess - FRAME.y) ** 2).mean() + (other - FRAME["y"]).abs().sum()


@cost
def computed_series_and_columns(w):
    table = FRAME.copy()
    table["guess"] = (FRAME[list("abcd")] * w).sum(axis=1)
    table["error"] = table.guess - table["y"]
    spread = table["error"].std() + table.error.values.std() + np.exp(table.a * w[0]).var()
    return spread + (FRAME * w[1]).mean().max() + len(table)


@cost
def declarations_and_filters(w):
    global LAST
    LAST, residuals = w, X @ w - Y
    total: float = abs(complex(w[0], w[1]) + 1)
    for r in residuals:
        if r > 0:
            total += r
    return total + sum(r * r for r in residuals if r < 0 if r > -2)


@cost
def sparse_operands(w):
    return (SPARSE @ w + SPARSE.dot(w) + SPARSE * w) @ SPARSE + SPARSE.T @ np.sin(X @ w)


@cost
def imports_inside(w):
    import numpy
    from scipy.special import expit

    return numpy.array([expit(w[0]), numpy.float64(w[1])], dtype=numpy.float64)


@cost
def library_helpers(w):
    pair = Pair(*np.asarray(w, dtype=float)[:2])
    joined = np.r_[0, w, pair.a] @ np.c_[np.arange(6.0), np.ones(6)]
    return functools.reduce(operator.mul, w) + joined + norm.logpdf(w[0], pair.b, 2)


@cost
def seeded_draws(w):
    return np.random.default_rng(3).normal(size=4) @ w + np.random.RandomState(1).rand()


class Base:
    def predict(self, w):
        return self.table.dot(w)


class Model(Base):
    def __init__(self, table):
        self.table, self.calls = np.array(table), 0

    @property
    def first(self):
        return math.sin(self.last[0])

    @staticmethod
    def loss(r):
        return np.array([r[0], r[1]]) ** 2

    def predict(self, w):
        return super().predict(w) + 1

    def __call__(self, w):
        self.last, self.calls = w, self.calls + 1
        return self.loss(self.predict(w)) + self.first


@dataclasses.dataclass(frozen=True)
class Curve:
    rate: float

    def at(self, t):
        return math.exp(-self.rate * t)


COSTS += [
    Model(X),
    Model(X).predict,
    lambda w: Model([w, 2 * w])(w) + Curve(w[0]).at(2.0),
    functools.partial(lambda w, table, power: table.dot(w) ** power, table=X, power=3),
    lambda w, spread=np.vectorize(huber): spread(X @ w - Y),  # noqa: B008
]


@pytest.mark.parametrize("function", COSTS, ids=lambda each: getattr(each, "__name__", None))
def test_traces(function):
    assert_traces(function, *POINTS)


SHAPE = (3, 4, 2)
KEYS = arrays.basic_indices(SHAPE, allow_newaxis=True) | st.tuples(
    *[st.sampled_from([0, -1, slice(None), slice(1, None), [1, 0], [[0], [-1]]])] * 3
)


@given(KEYS)
@settings(derandomize=True, max_examples=150, deadline=None)
def test_any_key_reads_and_writes_as_in_numpy(key):
    def function(w):
        a = np.arange(24.0).reshape(SHAPE) * w
        part = a[key].copy()
        a[key] = part * part
        return np.append(a, part)

    assert_traces(function, [0.3, -0.8])


@pytest.mark.parametrize("chosen", [lambda x: max(x, 0), lambda x: 2 * min(float(x), 1)])
def test_a_number_that_is_sometimes_an_integer_is_not_asked_which_it_is(chosen):
    assert_traces(lambda w: w * isinstance(chosen(w[0]), int | float), [-0.5], [2.0])
    with pytest.raises(Untraceable, match="depends on the path"):
        assert_traces(lambda w: w * isinstance(chosen(w[0]), int), [-0.5])


@pytest.mark.parametrize("kind", [None, "stable"])
def test_argsort_orders_ties_as_numpy_does(kind):
    ties = np.random.default_rng(0).integers(0, 5, (3, 40))
    assert_traces(lambda w: np.argsort(w * ties, kind=kind), 0.5)
