"""Whether the noise is what a kind of error assumes, as the cost's form and its residuals show."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from talweg.graph import elementwise as e
from talweg.results.covariance import Undefined
from talweg.results.observations import Observations
from talweg.results.reading import factors
from talweg.results.reading.squares import Squares

MULTIPLES = {"likelihood": 1, "chi_square": 2}  # of −log L, that each kind takes the cost to be
_IMPLAUSIBLE = 5  # standard deviations of χ²
_USUAL = 3  # the same
_MATERIAL = 2  # standard deviations of s², within which it is uncertain anyway


class ReducedChiSquare(NamedTuple):
    """The variance of Gaussian residuals, as a multiple of the one that is assumed."""

    value: float
    freedom: int

    @property
    def deviation(self) -> float:
        """From 1, in standard deviations. The cube root is nearly normal (Wilson and Hilferty)."""
        variance = 2 / (9 * self.freedom)
        return abs(self.value ** (1 / 3) - 1 + variance) / math.sqrt(variance)

    def support(self, other: float) -> float:
        """The log of the likelihood ratio by which it favours that true multiple over 1."""
        return self.freedom * (self.value - self.value / other - math.log(other)) / 2


def _reduced(observations: Observations, kind: str, rank: int) -> ReducedChiSquare | None:
    squares = observations.squares
    if not squares or (freedom := observations.residual_freedom(squares, rank)) <= 0:
        return None
    chi_square = 2 / MULTIPLES[kind] * squares.total / observations.cost.setting.scale
    return ReducedChiSquare(chi_square / freedom, freedom)


def require_constant(squares: Squares, freedom: int) -> None:
    """A residual that no parameter moves may be a real one, as at a dose of zero, or what a mask
    or padding has left. If they change s², they must be of the others' size, by Fisher's F test."""
    total, (inert, inert_total) = squares.total, squares.inert
    if not (inert and freedom > inert and total > inert_total):
        return
    from scipy.special import fdtr, ndtr

    rest = freedom - inert
    variance = (total - inert_total) / rest
    below = fdtr(inert, rest, inert_total / inert / variance)
    matters = ReducedChiSquare(total / freedom / variance, rest).deviation > _MATERIAL
    if matters and min(below, 1 - below) < ndtr(-_IMPLAUSIBLE):
        raise Undefined(
            f"{inert:,} residuals do not depend on the parameters, and differ in size from the "
            "others. If they are padding, leave them out"
        )


def is_concentrated(observations: Observations) -> bool:
    """Whether the cost is n/2·log Σr², which is a likelihood with the variance eliminated."""
    written, squares = observations.written, observations.squares
    if not (written and squares) or [node.operation for node in written.around] != [e.log]:
        return False
    return math.isclose(2 * written.outer_slope * squares.total, squares.residuals)


def check_size(observations: Observations, kind: str, rank: int) -> list[str]:
    """Notes, if the residuals of a sum of squares are not of the size that the kind implies."""
    squares, found = observations.squares, _reduced(observations, kind, rank)
    if not (squares and found):
        return []
    is_implausible = found.deviation > _IMPLAUSIBLE
    under_other_kind = 2.0 if kind == "likelihood" else 0.5
    if not (is_implausible or found.support(under_other_kind) > factors.STRONG):
        return []
    misfit = f"the residuals are {found.value**0.5:.3g} times the noise that the cost implies"
    if is_implausible and kind == "likelihood" and squares.weight == 0.5 and not squares.is_scaled:
        raise Undefined(misfit)
    return [f"The standard errors ({kind}) hold only if σ is right, but {misfit}."]


def check_factor(
    observations: Observations, kind: str, size: int, shares: Callable[[], factors.Shares | None]
) -> list[str]:
    """That a cost of `size` parameters is the kind's multiple of −log L, and notes on doubts."""
    written, squares = observations.written, observations.squares
    if written and (written.around or factors.is_product(written)):
        raise Undefined(
            "the cost is a product, or the root, the logarithm or the exponential of a sum"
        )

    def is_variance(divisor: float) -> bool:
        """What looks like a count or a half is σ² if the residuals have that size."""
        found = _reduced(observations, kind, size)
        return bool(
            found and found.deviation < _USUAL and found.support(1 / divisor) < -factors.STRONG
        )

    is_mean = written and factors.is_mean(written, squares)
    if is_mean and not (squares and is_variance(squares.residuals)):
        raise Undefined("the cost looks like a mean. Write it with np.sum")
    if squares:
        found = {2 * squares.weight} if squares.weight else set()
    elif not written:
        whole = "χ²" if kind == "chi_square" else "negative log-likelihood"
        note = f"The cost is taken as the whole {whole}: a sum, not a mean."
        return [] if observations.has_rows else [note]
    elif factors.is_plain_quadratic(written):
        found = factors.multiples(written)
    else:
        return factors.check(written, MULTIPLES[kind], shares)
    if kind == "likelihood" and found == {2}:
        raise Undefined("the sum of squares lacks the factor 1/(2σ²) of a Gaussian log-likelihood")
    if kind == "chi_square" and found == {1} and not is_variance(2):
        raise Undefined("the sum of squares has the factor ½ of a Gaussian log-likelihood")
    return []
