import numpy as np
import pytest

from talweg import graph
from talweg.backends import cost_model
from talweg.backends.interpreter import evaluate
from talweg.backends.loop import Loop, Span
from talweg.graph import Kind
from talweg.graph.random import random_bits, random_fraction

KEY = graph.leaf("key", (), Kind.INTEGER)


def split_mix(state, count):
    """The sequential generator, on Python's integers."""
    for _ in range(count):
        z = state = (state + 0x9E3779B97F4A7C15) % 2**64
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
        yield z ^ z >> 31


@pytest.mark.parametrize("native", [False, True])
@pytest.mark.parametrize(("key", "digits"), [(0, 64), (1234567, 52), (-5, 23)])
def test_both_back_ends_give_the_stream_of_splitmix64(native, key, digits):
    bits = random_bits(KEY, graph.constant(np.arange(37)), digits)
    state = graph.leaf("bits", bits.shape, Kind.INTEGER)
    loop, found = Loop(np.dtype(float), (KEY,), (state,), (bits,)), np.zeros(37, np.int64)
    run = cost_model.runner(loop, (), False, native)
    assert (run != loop.interpret) == native
    run([np.int64(key)], (), [found], Span())
    assert found.view(np.uint64).tolist() == [z >> 64 - digits for z in split_mix(key, 37)]


@pytest.mark.parametrize("real", [np.float32, np.float64])
@pytest.mark.parametrize("extreme", [0, -1])
def test_a_fraction_is_never_zero_or_one(real, extreme):
    fraction = random_fraction(KEY, graph.constant(0), np.dtype(real))
    (bits,) = (node for node in graph.walk([fraction]) if node.operation is random_bits)
    assert 0 < evaluate([fraction], {bits: extreme % 2**bits.detail}, real)[0] < 1
