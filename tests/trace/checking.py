"""Compares a traced function with the function itself, run by NumPy."""

import numpy as np

from talweg import graph
from talweg.backends.interpreter import evaluate
from talweg.trace import trace


def is_traced():
    """Lets a cost differ from its trace on purpose: a clone has globals of its own."""
    return "__file__" not in globals()


def traced(function, shape):
    """The graph's value and gradient, as a function."""
    w = graph.leaf("w", shape)
    result = trace(function, w)
    (output,) = result.outputs
    output = graph.elementwise.cast(output, graph.Kind.REAL)
    outputs = [output, *graph.gradient(graph.sum_(output * weights(output.shape)), [w])]
    return lambda x: evaluate(outputs, {w: x} | result.captured)


def weights(shape):
    return graph.constant(np.cos(np.arange(np.prod(shape))).reshape(shape))


def assert_traces(function, *points):
    """The graph has the function's shape and values, and the slopes of its central differences."""
    run = traced(function, np.shape(points[0]))
    for x in map(np.array, points):
        value, gradient = run(x)
        expected = np.asarray(function(x.copy()), float)
        assert value.shape == expected.shape
        np.testing.assert_allclose(value, expected, rtol=1e-10, atol=1e-12)
        steps = 1e-6 * np.eye(x.size).reshape(x.size, *x.shape)
        changes = [np.asarray(function(x + h), float) - function(x - h) for h in steps]
        slopes = [np.sum(change * weights(value.shape).detail) / 2e-6 for change in changes]
        scale = max(1, np.abs(slopes).max(), np.abs(expected).max())
        np.testing.assert_allclose(np.ravel(gradient), slopes, atol=2e-7 * scale)
