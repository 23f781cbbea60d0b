"""Each path of a block, and each turn of a loop, begins from the right state, wherever that is."""

import collections
import functools
import types

import numpy as np
import pytest

from talweg import graph
from talweg.trace import Untraceable, trace
from tests.trace.test_stand_ins import REALS, assert_same

STATE, BUFFER = {"total": 0.0}, np.zeros(12)
MODEL = types.SimpleNamespace(yes=[0.0], no=[0.0])
ONLY_ELSE, ONLY_IF = [0.0], [0.0]
Box = collections.namedtuple("Box", "items")
counter = 0.0


def add_to(items, value):
    items[0] = 0.9 * items[0] + value


def count(value):
    global counter
    counter = 0.9 * counter + value


def in_a_global_dict(w, x):
    STATE["total"] = 0.0
    for k in range(12):
        if x > k:
            STATE["total"] += w
    return STATE["total"]


def in_a_global_array(w, x):
    BUFFER[:] = 0
    for k in range(12):
        if x > k:
            BUFFER[k] = w
    return BUFFER.sum()


def in_a_global_of_a_helper(w, x):
    global counter
    counter = 0.0
    for k in range(12):
        if x > k:
            count(w)
    return counter


def drained(items):
    value, items[0] = items[0], 0.0
    return value


def in_globals_that_one_path_reads_first(w, x):
    for k in range(12):
        if x > k:
            add_to(ONLY_IF, w)
        else:
            add_to(ONLY_ELSE, k)
    return drained(ONLY_IF) + 3 * drained(ONLY_ELSE)


def in_attributes_that_one_path_reads_first(w, x):
    model = MODEL
    for k in range(12):
        if x > k:
            add_to(model.yes, w)
        else:
            add_to(model.no, k)
    return drained(model.yes) + 3 * drained(model.no)


def by_a_default(items):
    def add(value, items=items):
        add_to(items, value)

    return add


def by_a_partial(items):
    return functools.partial(add_to, items)


def by_a_named_tuple(items):
    box = Box(items)
    return lambda value: add_to(box.items, value)


def by_a_method(items):
    return items.fill


@pytest.mark.parametrize(
    "cost",
    [
        in_a_global_dict,
        in_a_global_array,
        in_a_global_of_a_helper,
        in_globals_that_one_path_reads_first,
        in_attributes_that_one_path_reads_first,
    ],
)
def test_a_branch_changes_state_outside_the_function(cost):
    assert_same(cost, REALS)


@pytest.mark.parametrize("way", [by_a_default, by_a_partial, by_a_named_tuple, by_a_method])
def test_state_that_is_reached_indirectly(way):
    def branches(w, x):
        change = way(items := np.zeros(1))
        for k in range(12):
            if x > k:
                change(w * k)
        return items[0]

    def turns(change, value):
        for k in range(300):
            change(value * k)

    def loops(w, x):
        turns(way(items := np.zeros(1)), w * x)
        return items[0]

    assert_same(branches, REALS)
    assert_same(loops, REALS)
    assert trace(loops, graph.leaf("w"), graph.leaf("x")).has_lifted


@pytest.mark.parametrize("is_random", [False, True])
def test_only_the_path_that_is_taken_advances_an_iterator(is_random):
    def cost(w, x):
        source, total = np.random.default_rng(0) if is_random else iter(range(1, 9)), 0.0
        for k in range(12):
            if x > k:
                total += w
        if x > 1:
            total += source.normal() if is_random else next(source)
        return total + (source.normal() if is_random else next(source))

    assert_same(cost, REALS)


@pytest.mark.parametrize(
    "clip", [lambda a: np.clip(a, 0, 2, a), lambda a: a.clip(0, 2, a), lambda a: np.round(a, 0, a)]
)
def test_an_output_given_by_position_leaves_earlier_uses_alone(clip):
    def cost(w, x):
        a = np.array([-1.2, 1.0, 3.7])
        before = np.sum(w * a)
        clip(a)
        return before + np.sum(x * a)

    assert_same(cost, REALS)


def test_a_class_that_sets_attributes_its_own_way_is_refused():
    class Doubling:
        def __setattr__(self, name, value):
            object.__setattr__(self, name, 2 * value)

    def cost(w):
        box.rate = w
        return box.rate

    box = Doubling()
    with pytest.raises(Untraceable, match="Doubling has its own __setattr__"):
        trace(cost, graph.leaf("w"))
