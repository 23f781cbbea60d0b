"""A covariance matrix, of which only the wanted parts are computed."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

import numpy as np

from talweg.results.student import quantile

_UNSEEN = 0.01  # the share of a quantity that may lie along axes whose variance is not known


class Undefined(Exception):
    """Why there are no errors of some kind."""


class Inverse(Protocol):
    """Of a Hessian that may be singular."""

    @property
    def rank(self) -> int: ...

    def is_loose(self, gradients: np.ndarray | None = None) -> np.ndarray:
        """Which parameters the cost leaves open, or which quantities with these gradients."""


@dataclass(kw_only=True)
class Covariance(ABC):
    """The parameters that are `held` have no error, and count as known in the others' errors."""

    information: Inverse | None = None
    dispersion: float = math.nan  # the covariance as a multiple of H⁻¹, if it is one
    freedom: float = math.inf  # of Student's t
    widening: float = 1.0  # of an interval, by which errors that are known to be short are made up
    held: np.ndarray | bool = False
    notes: list[str] = field(default_factory=list)
    measures: dict[str, float] = field(default_factory=dict)

    @abstractmethod
    def _variances(self, gradients: np.ndarray | None) -> np.ndarray:
        """Of the quantities that have these gradients, or else of the parameters."""

    @abstractmethod
    def _block(self, which: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def column(self, position: int) -> np.ndarray:
        """Of H⁻¹: how the best values of the others follow one parameter."""

    @cached_property
    def errors(self) -> np.ndarray:
        loose = self.information.is_loose() if self.information else True
        return np.where(loose | self.held, np.nan, np.sqrt(self._variances(None)))

    def errors_of(self, gradients: np.ndarray) -> np.ndarray:
        """Of the quantities that have these gradients, one in each row."""
        loose = self.information.is_loose(gradients) if self.information else True
        errors = np.sqrt(self._variances(gradients))
        is_held = (errors == 0) & ((gradients != 0) & self.held).any(axis=1)
        return np.where(loose | is_held, np.nan, errors)

    def among(self, which: np.ndarray) -> np.ndarray:
        """The matrix over some parameters."""
        matrix, unknown = self._block(which), np.isnan(self.errors[which])
        matrix[unknown] = matrix[:, unknown] = np.nan
        return matrix

    def intervals(self, estimates: np.ndarray, level: float) -> np.ndarray:
        """The lower ends of Wald's intervals, and the upper ones."""
        return estimates + np.outer([-1, 1], self.reach(level) * self.errors)

    def reach(self, level: float) -> float:
        """How many standard errors a two-sided interval spans on each side."""
        return self.widening * quantile((1 + level) / 2, self.freedom)


@dataclass(kw_only=True)
class DenseCovariance(Covariance):
    """axes·diag(variances)·axesᵀ, where H⁻¹ = axes·axesᵀ. A variance that is not known is NaN.

    Unlike the matrix, its factor keeps the digits of a function of strongly correlated parameters.
    """

    axes: np.ndarray
    variances: np.ndarray

    @classmethod
    def none(cls, size: int, note: str) -> Covariance:
        return cls(axes=np.ones((size, 1)), variances=np.full(1, np.nan), notes=[note])

    def _variances(self, gradients: np.ndarray | None) -> np.ndarray:
        squares = (self.axes if gradients is None else gradients @ self.axes) ** 2
        is_unseen = squares @ np.isnan(self.variances) > _UNSEEN * squares.sum(axis=1)
        return np.where(is_unseen, np.nan, squares @ np.nan_to_num(self.variances))

    def _block(self, which: np.ndarray) -> np.ndarray:
        factor = self.axes[which] * np.sqrt(np.nan_to_num(self.variances))
        return factor @ factor.T

    def column(self, position: int) -> np.ndarray:
        return self.axes @ self.axes[position]
