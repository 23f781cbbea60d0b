from collections import Counter, namedtuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from talweg import graph
from talweg.backends.loop import Loop
from talweg.graph import Kind, Labels
from talweg.graph import elementwise as e
from talweg.graph.node import OPERATIONS
from talweg.graph.serialisation import Unserialisable, dumps, loads
from tests.backends.test_native import random_descent

PLAIN = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.binary(),
    lambda inner: st.lists(inner) | st.lists(inner).map(tuple) | st.dictionaries(st.text(), inner),
    max_leaves=8,
)


@given(PLAIN)
@settings(derandomize=True, max_examples=60)
def test_plain_values_come_back(value):
    assert repr(loads(dumps(value))) == repr(value)


def test_values_that_differ_have_other_text():
    values = [0, 0.0, -0.0, False, "0", b"0", (0,), [0], frozenset({0}), range(1), Kind.BOOL]
    values += [np.float32(0), np.int32(0), np.zeros(()), np.zeros(1), np.zeros((1, 1)), e.exp]
    values += [np.dtype(float), Labels("i", "i", ""), ("i", "i", "", False), ["node", 0]]
    values += [graph.leaf(0), graph.leaf(0, (1,)), graph.leaf(0, (), Kind.BOOL), graph.constant(0)]
    assert len(set(map(dumps, values))) == len(values)
    assert [repr(loads(dumps(value))) for value in values] == list(map(repr, values))


@pytest.mark.parametrize("seed", range(10))
def test_a_loop_comes_back_with_the_same_nodes(seed):
    loop = random_descent(np.random.default_rng(seed))[0]
    assert loads(dumps(loop)) == loop


def test_a_deep_graph_comes_back_after_it_is_gone():
    def deep():
        node = graph.leaf("deep")
        for _ in range(3000):
            node = e.sin(node)
        return node

    text = dumps(deep())
    assert loads(text) is deep()


def test_a_detail_may_hold_graphs():
    x, y = graph.leaf("x"), graph.leaf("y")

    def holding(body):
        return graph.leaf(("body", Loop(np.dtype(float), (), (x,), (body,)))) * y

    node = holding(e.exp(holding(x + 1)))
    assert loads(dumps(node)) is node
    assert dumps(node) != dumps(holding(e.exp(holding(x + 2))))


@pytest.mark.parametrize(
    "value", [np.exp, object(), np.array([None]), namedtuple("Foreign", "a")(1), Counter(), {1}]
)
def test_what_text_may_not_hold_is_refused(value):
    with pytest.raises(Unserialisable):
        dumps((1, [value]))


def test_a_graph_that_holds_a_function_is_refused():
    with pytest.raises(Unserialisable):
        dumps(graph.leaf(("callback", lambda: 0)) + 1)


def test_only_our_plain_classes_are_made():
    for module, name in [("pathlib", "Path"), ("talweg.files", "Path"), ("talweg", "Objective")]:
        with pytest.raises(Unserialisable):
            loads(f'[[], ["class", "{module}", "{name}"]]'.encode())


def test_every_operation_has_a_name_of_its_own():
    assert loads(dumps(OPERATIONS)) == OPERATIONS
