"""Steps that touch a few rows of a table, against the textbook's steps on all of it."""

import numpy as np
import pytest

import talweg as tw
from talweg import graph
from talweg.backends import cost_model
from talweg.backends.native.schedule import schedule
from talweg.methods import SGD, Adagrad, Adam, Momentum, RMSprop
from talweg.objective.programs import stepping

WORDS, WIDTH, RATE = 900, 5, 0.05
random = np.random.default_rng(0)
FIRST, OTHERS = random.integers(-3, 12, 43), random.integers(0, 9, (43, 2))  # with many repeats
TARGET = random.normal(size=43)
START = {"table": random.normal(size=(WORDS, WIDTH)), "grid": np.zeros((WORDS, 9)), "bias": 0.0}


def cost(w, first, others, y):
    score = w["table"][others].sum(axis=0) @ w["table"][first] + w["grid"][first, others[0]]
    return (score + w["bias"] - y) ** 2 / 2


def slopes(w, rows):
    found = {name: np.zeros(np.shape(value)) for name, value in w.items()}
    for first, others, y in zip(FIRST[rows], OTHERS[rows], TARGET[rows], strict=True):
        context, own = w["table"][others].sum(axis=0), w["table"][first]
        error = (context @ own + w["grid"][first, others[0]] + w["bias"] - y) / len(TARGET[rows])
        found["table"][first] += error * context
        np.add.at(found["table"], others, error * own)
        found["grid"][first, others[0]] += error
        found["bias"] += error
    return found


def textbook(rule, batch, epochs):
    w, squares = dict(START), dict.fromkeys(START, 0.0)
    for start in [*range(0, len(TARGET), batch)] * epochs:
        found = slopes(w, slice(start, start + batch))
        norm = np.sqrt(sum(np.sum(each**2) for each in found.values()))
        for name, slope in found.items():
            slope = slope * min(1, (rule.clip_norm or np.inf) / norm)
            squares[name] += slope**2
            divisor = np.sqrt(squares[name]) + 1e-8 if isinstance(rule, Adagrad) else 1
            w[name] = w[name] - RATE * slope / divisor
    return w


def fit(rule, batch, monkeypatch, native=True):
    """The result, and whether its steps pass over a whole table."""
    loops = []
    monkeypatch.setattr(stepping, "_compiles", lambda loop, _: loops.append(loop) or native)
    options = {"batch_size": batch, "learning_rate": RATE, "shuffle": False, "max_iter": 2}
    result = tw.minimize(cost, START, (FIRST, OTHERS, TARGET), method=rule, tol=0, **options)
    assert cost_model.runner(loops[0], (FIRST, OTHERS, TARGET), False, True) != loops[0].interpret
    plan = schedule(loops[0].state, loops[0].updates, loops[0].rows)
    zeroed = [x.node for nest in plan.nests for x in nest.tasks if x.node not in plan.targets]
    sizes = [np.prod(nest.domain) for nest in plan.nests]
    sizes += [node.size for node in zeroed if node.operation is graph.scatter]
    return result, max(sizes) >= WORDS


@pytest.mark.parametrize("native", [False, True])
@pytest.mark.parametrize("batch", [1, 8])
@pytest.mark.parametrize("rule", [Adagrad(), Adagrad(clip_norm=1.0), SGD(clip_norm=1.0)], ids=repr)
def test_a_step_costs_what_it_touches(rule, batch, native, monkeypatch):
    result, is_dense = fit(rule, batch, monkeypatch, native)
    assert not is_dense
    for name, expected in textbook(rule, batch, 2).items():
        np.testing.assert_allclose(result.params[name], expected, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("rule", [Momentum(), RMSprop(), Adam()], ids=repr)
def test_a_rule_that_moves_every_row_takes_whole_steps(rule, monkeypatch):
    assert fit(rule, 8, monkeypatch)[1]
