"""A covariance matrix, held as a factor, which keeps the digits of strongly correlated errors."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from talweg.results.information import Information

_UNSEEN = 0.01  # the share of a quantity that may lie along axes whose variance is not known


@dataclass
class Covariance:
    """axes·diag(variances)·axesᵀ, where H⁻¹ = axes·axesᵀ. A variance that is not known is NaN.

    The parameters that are `held` have no error of their own, and count as known in the others'.
    """

    axes: np.ndarray
    variances: np.ndarray
    notes: list[str]
    information: Information | None = None
    dispersion: float = math.nan  # the variance along all axes, if they have the same by theory
    freedom: float = math.inf  # of Student's t
    held: np.ndarray | bool = False
    measures: dict[str, float] = field(default_factory=dict)

    @classmethod
    def none(cls, size: int, *notes: str) -> Covariance:
        return cls(np.ones((size, 1)), np.full(1, np.nan), list(notes))

    @classmethod
    def multiple(
        cls, known: Information, dispersion: float, notes: list[str], freedom: float = math.inf
    ) -> Covariance:
        variances = np.full(known.root.shape[1], dispersion)
        return cls(known.root, variances, notes, known, dispersion, freedom)

    @cached_property
    def errors(self) -> np.ndarray:
        loose = self.information.is_loose() if self.information else True
        return np.where(loose | self.held, np.nan, self._lengths(self.axes))

    def errors_of(self, gradients: np.ndarray) -> np.ndarray:
        """Of the quantities that have these gradients, one in each row."""
        loose = self.information.is_loose(gradients) if self.information else True
        errors = self._lengths(gradients @ self.axes)
        is_held = (errors == 0) & ((gradients != 0) & self.held).any(axis=1)
        return np.where(loose | is_held, np.nan, errors)

    def among(self, which: np.ndarray) -> np.ndarray:
        """The matrix over some parameters."""
        factor = self.axes[which] * np.sqrt(np.nan_to_num(self.variances))
        matrix, unknown = factor @ factor.T, np.isnan(self.errors[which])
        matrix[unknown] = matrix[:, unknown] = np.nan
        return matrix

    def column(self, position: int) -> np.ndarray:
        """Of H⁻¹: how the best values of the others follow one parameter."""
        return self.axes @ self.axes[position]

    def _lengths(self, loadings: np.ndarray) -> np.ndarray:
        squares, unknown = loadings**2, np.isnan(self.variances)
        is_unseen = squares[:, unknown].sum(axis=1) > _UNSEEN * squares.sum(axis=1)
        return np.where(is_unseen, np.nan, np.sqrt(squares @ np.nan_to_num(self.variances)))

    def intervals(self, estimates: np.ndarray, level: float) -> np.ndarray:
        """Wald's lower ends, and his upper ones."""
        return estimates + np.outer([-1, 1], self.reach(level) * self.errors)

    def reach(self, level: float) -> float:
        """How many standard errors a two-sided interval spans on each side."""
        return quantile((1 + level) / 2, self.freedom)


def quantile(share: float, freedom: float) -> float:
    """Of Student's t."""
    if freedom == math.inf:
        from statistics import NormalDist

        return NormalDist().inv_cdf(share)
    from scipy.special import stdtrit

    return float(stdtrit(freedom, share))
