"""The interpreter with and without the guards of the chain rule."""

import numpy as np
import pytest

from talweg import graph
from talweg.backends.interpreter import Interpreter
from talweg.graph import elementwise as e

A, B = graph.leaf("a", (2,)), graph.leaf("b", (2,))


@pytest.mark.parametrize(("guarded", "lost"), [(True, 0), (False, np.nan)])
def test_zero_wins_over_infinity_only_if_guarded(guarded, lost):
    outputs = [e.chain(A, B), graph.sum_(e.chain(A, B))]
    run = Interpreter([A, B], outputs, np.dtype(float), guarded)
    products, total = run(np.array([0.0, 2.0]), np.array([np.inf, 3.0]))
    np.testing.assert_equal([*products, total], [lost, 6, lost + 6])
