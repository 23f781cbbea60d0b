import itertools

import numpy as np
import pytest

from talweg import graph
from talweg.backends.interpreter import evaluate
from talweg.trace.unrolled import Unrolled, branching, nodes_of, unrolling

LEAVES = [graph.leaf(("number", k)) for k in range(3)]


@branching
def inner(x):
    return x / 2 if x.sum() > 1 else -x


@branching
def outer(x):
    if x[0] > 0 and not x[1] % 3:
        return np.clip(x, -1, 2), True
    for k in (1, 2):
        if x[k] < x[0]:
            return inner(x) * min(x[k], 1.0), (x > 0).any()
    return np.where(x, np.ones(3), x.dot(x)), False


def test_the_trace_has_numpys_value_on_every_path():
    with unrolling():
        nodes = [node for part in outer(Unrolled(np.array(LEAVES))) for node in nodes_of(part).flat]
    for x in itertools.product([-2.0, 0.0, 0.5, 3.0], repeat=3):
        found = evaluate(nodes, dict(zip(LEAVES, x, strict=True)))
        np.testing.assert_array_equal(found, np.r_[outer(np.array(x))])


def test_a_branch_must_be_marked():
    with unrolling(), pytest.raises(TypeError, match="must be marked"):
        bool(Unrolled(LEAVES[0]) > 0)
