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
