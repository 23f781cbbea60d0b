import math

import numpy as np
import pytest
from scipy import special

from talweg.trace.fingerprint import fingerprint

FACTOR, TABLE = 2.0, np.ones(3)


def helper(x):
    return sum(FACTOR * math.sqrt(each) for each in x)


def shifted(offset):
    return lambda x, power=2: np.sum(special.erf(helper(x) + offset)) ** power


def importing(x):
    import tests

    return tests.factor * x


def test_it_follows_every_number_that_is_reached(monkeypatch):
    before = fingerprint(shifted(0.0))
    assert before is not None and before == fingerprint(shifted(0.0))
    assert len({before, *[fingerprint(shifted(each)) for each in (0, -0.0, 1.0)]}) == 4
    monkeypatch.setitem(globals(), "FACTOR", 3.0)
    assert fingerprint(shifted(0.0)) != before


@pytest.mark.parametrize(
    "function",
    [shifted(np.ones(100_000)[:3]), shifted([1]), importing, lambda x: pytest.factor, TABLE.dot],
)
def test_what_could_change_unseen_has_none(function):
    assert fingerprint(function) is None
