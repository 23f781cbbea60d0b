"""What Newton's method, the check and the standard errors ask of a Hessian, however it is held."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from talweg.numerics.problem import Point, Problem
from talweg.numerics.tolerances import VISIBLE, rounding, sizes
from talweg.trace.unrolled import branching

NEARBY = 1e-6  # of the cost's size: the most that the model may change between two such points

Scaling = Callable[[np.ndarray], np.ndarray]  # from the natural scales to those of a trust region


class Direction(NamedTuple):
    vector: np.ndarray
    curvature: float  # the second derivative along it


class Inertia(NamedTuple):
    """Directions without a curvature that is surely positive, the lowest first."""

    negative: list[Direction]
    null: list[Direction]  # zero, within the Hessian's error
    weak: list[Direction]  # positive, but far below the rest


class Trial(NamedTuple):
    """A step on the quadratic model."""

    step: np.ndarray
    decrease: float  # that the model predicts
    damping: float = 0.0
    share: float = 1.0  # of the Newton step's length


class Curvature(ABC):
    """The Hessian H of J at a point, over the parameters that are free there.

    Steps are taken on a convex model, whose matrix is H where that is positive definite, and their
    length is ‖scale·step‖. Vectors have an entry for every parameter.
    """

    x: np.ndarray
    value: float  # of J there
    free: np.ndarray
    natural: np.ndarray  # about √|Hᵢᵢ|, which takes the units out
    scale: np.ndarray  # at least `natural`
    felt: np.ndarray  # `natural`, but zero where a parameter is held or inert
    inert: np.ndarray  # the free parameters whose rows of H are zero
    most_faces: int  # the bounds that one step may meet in turn
    is_iterative = False  # so that a step may stop short of Newton's, and takes passes

    @abstractmethod
    def times(self, vector: np.ndarray) -> np.ndarray:
        """The model's matrix times `vector`."""

    @abstractmethod
    def solve(self, slope: np.ndarray, radius: float = math.inf) -> Trial:
        """The lowest point of the model with this slope, within about `radius`."""

    @abstractmethod
    def solve_face(
        self, slope: np.ndarray, step: np.ndarray, moving: np.ndarray, damping: float, radius: float
    ) -> np.ndarray:
        """`step`, with only the `moving` parameters aimed anew."""

    @abstractmethod
    def inertia(self) -> Inertia: ...

    @abstractmethod
    def whiten(self, gradient: np.ndarray) -> np.ndarray:
        """A gradient in coordinates where the positive curvatures are about one."""

    @abstractmethod
    def unwhiten(self, move: np.ndarray) -> np.ndarray:
        """A move in those coordinates, as a move of the parameters."""

    @abstractmethod
    def reach(self, x: np.ndarray) -> np.ndarray:
        """(|H|·|x|)ᵢ / Hᵢᵢ: each parameter's size, with those of the ones it is coupled to."""

    def bend(self, step: np.ndarray, surprise: np.ndarray, damping: float) -> np.ndarray | None:
        """The move from the end of `step` back to a valley's floor, if that is cheap to find."""
        return None

    def restore_scale(self) -> None:  # noqa: B027
        """Drop a method's own scales, where they make directions look weak."""

    def renewed(self, problem: Problem, point: Point) -> Curvature | None:
        """The same kind at another point, if a method that could afford one can afford another."""
        return None

    def spread(self, x: np.ndarray) -> float:
        """Σ Hᵢᵢ·xᵢ²: about how much the cost changes when parameters do by their own sizes."""
        scaled = self.felt * x
        return scaled.dot(scaled)

    def holds_at(self, problem: Problem, point: Point) -> bool:
        """Whether `point` is so near that its own Hessian would be the same to three digits.

        A Hessian from a plateau calls any move short, so the cost itself must agree.
        """
        if point.x is self.x:
            return True
        if not (problem.is_free or np.array_equal(self.free, problem.free(point))):
            return False
        if problem.is_quadratic:
            return True
        spread = self.spread(point.x)
        change = abs(point.value - self.value) - VISIBLE * rounding(problem, point, spread)
        return max(self.energy(point.x - self.x), change) <= NEARBY * min(point.magnitude, spread)

    def energy(self, move: np.ndarray) -> float:
        """moveᵀ·|H|·move, or an estimate that takes no pass and is seldom lower."""
        return self.length(move) ** 2

    def length(self, step: np.ndarray) -> float:
        scaled = self.scale * step
        return scaled.dot(scaled) ** 0.5


@branching
def stand_in_scale(problem: Problem, point: Point) -> np.ndarray:
    """√curvature for parameters that have none: that at which their size spans the cost's."""
    magnitude = point.magnitude or 1.0
    sizeless, run = (point.x == 0) & (problem.start == 0), magnitude / np.abs(point.gradient)
    size = np.where(sizeless & np.isfinite(run), run, sizes(problem, point.x))
    return np.minimum(magnitude**0.5 / size, 1e150)  # so that its square is finite
