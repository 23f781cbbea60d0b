import math

import pytest
from scipy import stats

from talweg.results.student import quantile


@pytest.mark.parametrize("freedom", [1, 2, 3, 4, 17, 100, 299, 300, 10**9, math.inf])
def test_quantiles_are_scipy_s(freedom):
    shares = [0.5, 0.6, 0.975, 0.9995, 1 - 3e-7]
    found = [quantile(share, freedom) for share in shares]
    assert found == pytest.approx(stats.t.ppf(shares, freedom), rel=1e-7)
