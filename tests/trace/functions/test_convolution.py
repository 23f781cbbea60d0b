"""Windows, convolutions, filters and transforms against NumPy's and SciPy's, at random shapes."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage, signal

import talweg as tw
from talweg import graph
from talweg.backends import cost_model
from talweg.backends.native import jit
from talweg.trace import Untraceable, trace
from tests.trace.checking import assert_traces, traced

SHAPES = st.tuples(st.integers(1, 5), st.integers(1, 5))
QUICKLY = settings(max_examples=40, deadline=None, derandomize=True)
BY_TRANSFORMS = signal.fftconvolve, signal.oaconvolve
PLANAR = [signal.convolve2d, signal.correlate2d]


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
@pytest.mark.parametrize("f", [signal.convolve, signal.correlate, *BY_TRANSFORMS, *PLANAR])
@given(SHAPES, SHAPES, st.sampled_from(["fill", "wrap", "symm"]))
@QUICKLY
def test_convolutions(f, mode, first, second, boundary):
    if mode == "valid":
        first, second = [np.minimum(first, second), np.maximum(first, second)][:: (-1) ** first[0]]
    options = {"boundary": boundary, "fillvalue": 0.5} if f in PLANAR else {}
    a, b = normal(*first), normal(*second) + 1
    assert_traces(lambda w: f(a * w[0] + w[1], b * w[2] + w[3], mode, **options), normal(4))


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
@pytest.mark.parametrize("f", [signal.convolve, signal.correlate, signal.fftconvolve])
def test_a_large_convolution_goes_through_transforms(f, mode):
    a, b = normal(70, 61), normal(20, 23)

    def function(w):
        return f(a * w[0] + w[1], b * w[2], mode) / 100

    assert_traces(function, normal(3))
    nodes = graph.walk(trace(function, graph.leaf("w", (3,))).outputs)
    assert max(node.size for node in nodes) < 10 * a.size


def test_a_direct_convolution_too_large_to_hold_goes_through_transforms():
    a, b = normal(6000), normal(3000)
    assert_traces(lambda w: np.convolve(a * w[0], b + w[1]) / 100, normal(2))
    nodes = graph.walk(trace(lambda w: np.convolve(a, w), graph.leaf("w", b.shape)).outputs)
    assert max(node.size for node in nodes) < 10 * a.size


@pytest.mark.parametrize("name", ["fftn", "ifftn", "rfftn", "irfftn"])
@given(SHAPES, SHAPES, st.permutations([0, 1]), st.sampled_from([None, "ortho", "forward"]))
@QUICKLY
def test_transforms(name, shape, lengths, axes, norm):
    a, b = normal(*shape), normal(*shape)[::-1] * (1 if name == "rfftn" else 1j)

    def function(w):
        z = getattr(np.fft, name)(a * w[0] + b * w[1], lengths, axes, norm)
        return np.array([z.real, z.imag])

    assert_traces(function, normal(2))


@pytest.mark.parametrize("mode", ["reflect", "mirror", "nearest", "wrap", "constant"])
@pytest.mark.parametrize("shape", [(9, 7), (300, 6)])
def test_a_gaussian_filter_of_computed_width(mode, shape):
    x = normal(*shape)
    options = {"mode": mode, "cval": 0.3}
    assert_traces(lambda w: ndimage.gaussian_filter(x, w, **options), [1.2, 0.7], [0.4, -1])
    assert_traces(lambda w: ndimage.gaussian_filter(x * w[1], (3, 0), **options), [1.2, 0.7])
    assert_traces(lambda w: ndimage.gaussian_filter1d(x, w[0], 0, **options), [1.2], [2.05])


def test_a_width_that_reaches_past_the_axis_is_still_fitted():
    x = np.arange(8.0) ** 2
    y = ndimage.gaussian_filter1d(x, 3.0)
    assert np.isnan(traced(lambda w: ndimage.gaussian_filter1d(x, w), ())(3.0)[0]).all()
    with pytest.warns(UserWarning, match="Finite differences"):
        result = tw.minimize(lambda w: np.sum((ndimage.gaussian_filter1d(x, w) - y) ** 2), 1.0)
    assert result.params == pytest.approx(3)


def test_a_filter_of_integers_is_refused():
    with pytest.raises(Untraceable, match="integers"):
        traced(lambda w: ndimage.gaussian_filter(w.astype(int), 1), (5,))


def test_windows_see_an_assignment():
    def function(w):
        x = 2 * w
        windows = sliding_window_view(x, 3)
        x[2] = w[0] ** 2
        return windows

    assert_traces(function, normal(6))


LAYERS = {
    "windows": lambda x, k: np.einsum("hwij,ij->hw", sliding_window_view(x, k.shape), k),
    "correlate": lambda x, k: signal.correlate(x, k, "valid"),
    "convolve2d": lambda x, k: signal.convolve2d(x, k, "same", "symm"),
    "pooling": lambda x, k: (
        sliding_window_view(x * k[0, 0], (2, 2))[::2, ::2].max((2, 3)) + k[1, 1]
    ),
}


@pytest.mark.parametrize("layer", LAYERS.values(), ids=LAYERS)
def test_two_layers_in_machine_code(layer, monkeypatch):
    runners, compiled = [], jit.compiled
    monkeypatch.setattr(cost_model, "START", -np.inf)
    monkeypatch.setattr(jit, "compiled", lambda *a: runners.append(compiled(*a)) or runners[-1])
    images, start, direction = normal(37, 9, 11), normal(2, 3, 2), normal(12).reshape(2, 3, 2)

    def cost(w, image):
        return np.sum(layer(np.tanh(layer(image, w[0])), w[1]) ** 2)

    def mean(w):
        return np.mean([cost(w, image) for image in images])

    value, slopes = tw.compile(cost, start, (images,), gradient="exact").value_and_gradient(start)
    assert runners
    assert all(runners)
    assert value == pytest.approx(mean(start), rel=1e-12)
    change = mean(start + 1e-6 * direction) - mean(start - 1e-6 * direction)
    assert np.sum(slopes * direction) == pytest.approx(change / 2e-6, rel=1e-6)
