"""A linear model with its rows, for the methods that use that structure."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from talweg.models.losses import Loss


@dataclass(eq=False)
class Linear:
    """The mean loss of x·W + b, plus l1·Σ|W| + ½·l2·‖W‖². A vector holds W and then b."""

    x: Any  # an array or a CSR matrix
    y: np.ndarray
    weight: np.ndarray | None
    offset: np.ndarray | None
    loss: Loss
    l1: float
    l2: float

    @cached_property
    def shares(self) -> np.ndarray:
        weight = np.ones(len(self.y)) if self.weight is None else self.weight
        return weight / weight.sum()

    @cached_property
    def squared_lengths(self) -> np.ndarray:
        if isinstance(self.x, np.ndarray):
            return np.einsum("ij,ij->i", self.x, self.x, dtype=float)
        squares = type(self.x)(
            (np.square(self.x.data, dtype=float), self.x.indices, self.x.indptr), self.x.shape
        )
        return squares @ np.ones(self.x.shape[1])

    def table(self, vector: np.ndarray) -> np.ndarray:
        """W, with b as a last row."""
        return vector.reshape(self.x.shape[1] + 1, -1)

    def curvatures(self, vector: np.ndarray) -> np.ndarray:
        """Of each row's share of the cost, along each of its scores."""
        assert self.loss.curvature
        scores = self.x @ (table := self.table(vector))[:-1] + table[-1]
        scores += 0 if self.offset is None else self.offset.reshape(len(scores), -1)
        return self.shares[:, None] * self.loss.curvature(scores, self.y.reshape(len(scores), -1))
