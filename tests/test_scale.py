"""Small versions of the runs in benchmarks/scale.py."""

import functools
import gc
import sys
import tracemalloc

import numpy as np
import pytest

import talweg as tw
from benchmarks import scale
from talweg.graph import node


@pytest.mark.parametrize(("options", "error"), [({}, 1e-8), ({"method": "sgd"}, 0.05)])
def test_a_memmap_is_read_in_place(tmp_path, options, error):
    np.save(tmp_path / "rows.npy", scale.block(0, 400_000))
    table = np.load(tmp_path / "rows.npy", mmap_mode="r")
    arguments = scale.logistic, np.zeros(scale.COLUMNS), (table[:, :-1], table[:, -1])
    tracemalloc.start()
    result = tw.minimize(*arguments, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.converged
    assert scale.newton_step(table, result.params) < error
    assert peak < table.nbytes / 3


ROWS, GROUPS = 300_000, 101
GROUP, T = np.arange(ROWS) % GROUPS, np.linspace(0, 1, ROWS)
SQUARES, SUMS = np.bincount(GROUP, T**2), np.bincount(GROUP, T)


@pytest.mark.parametrize(
    ("function", "data", "hessian"),
    [
        (  # a function outside the sum
            lambda w: np.log(np.sum(np.exp(w[GROUP] * T))),
            None,
            np.diag(SQUARES) / ROWS - np.outer(SUMS, SUMS) / ROWS**2,
        ),
        (  # rows that read each other
            lambda w: np.var(w[GROUP] * T),
            None,
            2 * (np.diag(SQUARES) / ROWS - np.outer(SUMS, SUMS) / ROWS**2),
        ),
        (  # a long term that all rows share
            lambda w, x: (x @ w) ** 2 + np.sum(np.exp(w[GROUP] * T)),
            np.eye(GROUPS),
            np.diag(SQUARES + 2 / GROUPS),
        ),
    ],
)
def test_a_hessian_holds_no_array_of_rows_by_parameters(function, data, hessian):
    objective = tw.compile(function, np.zeros(GROUPS), data)
    objective.value_and_gradient(np.zeros(GROUPS))
    tracemalloc.start()
    found = objective.hessian(np.zeros(GROUPS))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_allclose(found, hessian, atol=1e-12)
    assert peak < 8 * ROWS * GROUPS


def test_only_bounded_caches_keep_graphs():
    def nodes_left_after(numbers):
        for number in numbers:
            result = tw.minimize(scale.different_cost(number), 0.9, np.linspace(0.1, 0.5, 20))
            assert result.params == pytest.approx(1)
        del result
        for name in [name for name in sys.modules if name.startswith("talweg.")]:
            for value in vars(sys.modules[name]).values():
                if isinstance(value, functools._lru_cache_wrapper) and value.cache_info().maxsize:
                    value.cache_clear()
        gc.collect()
        return len(node._nodes)

    assert nodes_left_after(range(100, 103)) >= nodes_left_after(range(200, 220))
