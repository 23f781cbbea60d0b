"""Products with a traced cost's Hessian, and the programs that they take."""

import numpy as np
import pytest
import scipy.optimize

import talweg as tw
from talweg.objective.programs import quantities


@pytest.mark.parametrize(("size", "programs"), [(7, 0), (41, 2)])
def test_only_a_tiny_cost_has_one_program_for_all_products(size, programs):
    x, directions = np.linspace(-1, 2, size), np.random.default_rng(0).normal(size=(size, 3))
    cost = tw.compile(scipy.optimize.rosen, x).cost
    quantities.program.cache_clear()
    cost.hessian(x)
    built = quantities.program.cache_info().misses
    for block in (directions[:, :1], directions):
        np.testing.assert_allclose(cost.curvature(x, block), scipy.optimize.rosen_hess(x) @ block)
    assert quantities.program.cache_info().misses - built == programs
