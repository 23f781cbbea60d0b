"""Quantiles of Student's t. Loading SciPy's would take longer than a small fit by the command."""

import math

_MANY = 300  # degrees of freedom, from which the expansion has ten digits at the usual levels
_STEPS = 100


def quantile(share: float, freedom: float) -> float:
    """For a `share` from ½, and a whole or infinite number of degrees of freedom."""
    if freedom >= _MANY:
        return _by_expansion(share, freedom)
    # With t = √ν·tan θ, the density of θ goes with its cosine to the power ν − 1. The area under
    # that is concave, so Newton's method comes up to the angle from below.
    power, angle = int(freedom) - 1, 0.0
    wanted = (2 * share - 1) * _area(math.pi / 2, power)
    for _ in range(_STEPS):
        if (lack := wanted - _area(angle, power)) <= 1e-15 * wanted:
            break
        angle += lack / math.cos(angle) ** power
    return math.sqrt(freedom) * math.tan(angle)


def _area(angle: float, power: int) -> float:
    """Under a power of the cosine, from 0 to `angle`, by the reduction formula."""
    sine, cosine = math.sin(angle), math.cos(angle)
    area = sine if power % 2 else angle
    for n in range(2 + power % 2, power + 1, 2):
        area = (cosine ** (n - 1) * sine + (n - 1) * area) / n
    return area


def _by_expansion(share: float, freedom: float) -> float:
    """Fisher's, in powers of 1/ν (Abramowitz and Stegun, 26.7.5)."""
    from statistics import NormalDist

    z = NormalDist().inv_cdf(share)
    terms = (
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
    )
    return z + sum(term / freedom**k for k, term in enumerate(terms, 1))
