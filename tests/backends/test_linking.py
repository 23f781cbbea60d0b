import numpy as np
import pytest
from scipy import special

from talweg import graph
from talweg.backends.loop import Loop, Span
from talweg.backends.native import jit, linking
from talweg.graph import elementwise as e


def refuse(file):
    raise NotImplementedError


@pytest.mark.parametrize("by_llvm", [False, True])
def test_both_loaders_find_constants_and_libraries(by_llvm, monkeypatch):
    if by_llvm:
        monkeypatch.setattr(linking, "linked", refuse)
    x, y = graph.leaf("x", (1000,)), graph.leaf("y", (2000,))
    values = e.exp(x) + e.tan(x) + e.gammaln(-x)
    spread = graph.assemble([values], y.shape, [(range(0, 2000, 2),)])  # calls memset
    kernel = jit.compiled.__wrapped__(Loop(np.dtype(float), (x,), (y,), (spread,)), (), False)
    assert hasattr(kernel.function, "memory") == (linking.SUITS_HOST and not by_llvm)
    given, found = np.linspace(0.1, 0.9, 1000), np.ones(2000)
    kernel([given], (), [found], Span())
    np.testing.assert_allclose(found[::2], np.exp(given) + np.tan(given) + special.gammaln(-given))
    assert not found[1::2].any()
