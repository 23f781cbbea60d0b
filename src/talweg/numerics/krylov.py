"""A Hessian that is too large for a matrix, known by its products with vectors.

Steihaug, "The conjugate gradient method and trust regions in large scale optimization" (1983), for
the step. Bradley and Murray, "Matrix-free approximate equilibration" (2011), for the scales.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from talweg.numerics import work
from talweg.numerics.curvature import Curvature, Direction, Inertia, Scaling, Trial, stand_in_scale
from talweg.numerics.dense import Dense
from talweg.numerics.problem import Point, Problem
from talweg.numerics.tolerances import negligible

_ROUNDS = 10  # of equilibration. Each halves the error in a scale's exponent.
_LEAST_PRODUCTS = 6  # in a search, since a weak direction shows in none of the first residuals
_FLAT = 1e-6  # a scaled curvature along which a search for Newton's step may see no slope
_SOARS = 1e3  # times its least, in a squared residual


class _Turn(NamedTuple):
    direction: np.ndarray
    length: float
    residual: np.ndarray  # after that step
    before: float  # the residual's scaled square
    after: float


class Krylov(Curvature):
    """A search ends once it shows a decrease that matters and has cut its squared residual to the
    share `forcing`. One that shows none goes on until its residual could hide none."""

    most_faces, is_iterative = 4, True

    def __init__(
        self, problem: Problem, point: Point, forcing: float, scaling: Scaling | None = None
    ) -> None:
        self._problem, self._point, self._forcing = problem, point, forcing
        self.x, self.value, self.free = point.x, point.value, problem.free(point)
        self.natural, inert = equilibrate(problem, point)
        self.inert = inert & self.free
        self.felt = self.natural * (self.free & ~inert)
        self.scale = scaling(self.natural) if scaling else self.natural
        spread, tol = self.spread(point.x), problem.tolerance
        self._enough = negligible(problem, point, spread, spread)
        # A residual r can hide a decrease of r²/λ, so it must be far below what counts.
        self._residual = min(self._enough, tol * spread) * max(min(tol**0.7, 1e-4), 1e-10)
        self._downward: Direction | None = None  # the lowest that a search has met, of length one

    def times(self, vector: np.ndarray) -> np.ndarray:
        return self._problem.curvature(self.x, vector[:, None])[:, 0] * self.free

    def solve(self, slope: np.ndarray, radius: float = math.inf) -> Trial:
        return self._search(slope, self.free, radius, self._enough, self._residual)

    def solve_face(
        self, slope: np.ndarray, step: np.ndarray, moving: np.ndarray, damping: float, radius: float
    ) -> np.ndarray:
        rest = slope + self.times(step)
        return step + self._search(rest, moving, radius, self._enough, self._residual).step

    def inertia(self) -> Inertia:
        """A saddle can hide from the gradient, but not from a random vector: conjugate gradients
        cannot solve for one without meeting the negative curvature (Royer and Wright 2018)."""
        problem, live, tally = self._problem, self.free & ~self.inert, self._problem.tally
        weakest = None
        if self._downward is None:
            most = max(2 * _LEAST_PRODUCTS, tally.work / 10, work.unnoticed_passes(problem))
            random = np.random.default_rng(problem.seed).standard_normal(len(self.x)) * self.scale
            # Each eigenvector's share of the squared residual is about one.
            step, decrease, *_ = self._search(random, live, math.inf, math.inf, 1e-3, most)
            if 2 * decrease < _FLAT * (size := self.length(step)) ** 2:
                weakest = Direction(step / size, 2 * decrease / size**2)
        downward = self._downward
        if downward and downward.curvature < -problem.precision.curvature:
            return Inertia([downward], [], [])
        fled = [] if problem.is_quadratic else self._fled((tally.limit - tally.work) / 2)
        if fled is None and (price := work.last_matrix(problem, self._point)) < math.inf:
            tally.grant(price)
            return Dense(problem, self._point, scaling=lambda _: self.scale).inertia()
        return Inertia([], fled or [*filter(None, [downward or weakest])], [])

    def whiten(self, gradient: np.ndarray) -> np.ndarray:
        return gradient / self.scale * (self.free & ~self.inert)

    unwhiten = whiten  # type: ignore[assignment]

    def reach(self, x: np.ndarray) -> np.ndarray:
        signs = np.random.default_rng(self._problem.seed).choice([-1.0, 1.0], (2, len(x)))
        terms = np.maximum(*(np.abs(self.times(x * each)) for each in signs))
        return np.maximum(np.abs(x), terms / self.natural / self.natural)

    def _search(
        self,
        slope: np.ndarray,
        moving: np.ndarray,
        radius: float,
        enough: float,
        residual_aim: float,
        most: float = math.inf,
    ) -> Trial:
        """The step lengthens and gains at every turn."""
        step, decrease, first = np.zeros(len(slope)), 0.0, 0.0
        for count, turn in enumerate(self._turns(-slope, moving, most), 1):
            direction, length, before = turn.direction, turn.length, turn.before
            if (whole := self.length(step + length * direction)) > radius:
                part = self._to_boundary(step, direction, radius)
                decrease += part * before * (1 - 0.5 * part / length)
                return Trial(step + part * direction, decrease, 1.0, radius / whole)
            step, decrease = step + length * direction, decrease + 0.5 * length * before
            first, left = first or before, turn.after
            if left <= 1e-20 * first or (count >= _LEAST_PRODUCTS and left <= residual_aim):
                break
            if decrease > enough and (self._forcing >= 1 or left <= self._forcing * first):
                break
        return Trial(step, decrease)

    def _fled(self, most: float) -> list[Direction] | None:
        """The level part of x, unless it is slight; None if `most` products do not decide.

        Descending ½·xᵀHx removes the parts of x that H bends, the stiffest first. A run that fled
        along a level direction has put most of some parameter's size into what is left.
        """
        live, error = self.free & ~self.inert, self._problem.precision.curvature
        vector = self.x * live
        for penalty in self._problem.l1, self._problem.cost.setting.l2:
            vector = vector if penalty is None else vector * (penalty == 0)  # the rest cannot flee
        if not (whole := self.length(vector)):
            return []
        slight = np.maximum(np.abs(vector), whole / max(live.sum(), 1) ** 0.5 / self.scale) / 2
        found, least = list[Direction](), math.inf
        for count, turn in enumerate(self._turns(-self.times(vector), live, math.inf)):
            if count >= most:
                return None
            vector = vector + turn.length * turn.direction
            # The residual soars once the search turns to what is all but level.
            if (np.abs(vector) <= slight).all() or turn.after > _SOARS * least:
                break
            size = self.length(vector)
            if (value := -float(vector @ turn.residual) / size**2) < _FLAT and turn.after < least:
                main = np.where(np.abs(vector) * self.scale > error**0.5 * size, vector, 0.0)
                found, least = [Direction(main / size, value if value > error else 0.0)], turn.after
            if least <= (error * whole) ** 2:
                break
        return found

    def _turns(self, residual: np.ndarray, moving: np.ndarray, most: float) -> Iterator[_Turn]:
        """Of preconditioned conjugate gradients, up to a direction that does not curve upwards."""
        inverse = moving / (self.scale * self.scale)
        direction = inverse * residual
        before = float(residual @ direction)
        for _ in range(int(min(most, 3 * len(residual) + _LEAST_PRODUCTS))):
            if not before > 0:
                return
            product = self.times(direction)
            bend = convex = float(direction @ product)
            if not bend > 0:
                square = self.length(direction) ** 2
                convex = self._problem.precision.resolution * square - bend
                if bend < (self._downward.curvature if self._downward else math.inf) * square:
                    self._downward = Direction(direction / square**0.5, bend / square)
            residual = residual - before / convex * product
            scaled = inverse * residual
            after = float(residual @ scaled)
            yield _Turn(direction, before / convex, residual, before, after)
            if not bend > 0:
                return
            direction, before = scaled + after / before * direction, after

    def _to_boundary(self, step: np.ndarray, direction: np.ndarray, radius: float) -> float:
        here, length = step * self.scale / radius, self.length(direction)
        along = float(here @ (direction * self.scale)) / length
        return (math.sqrt(along**2 + max(1 - here @ here, 0)) - along) * radius / length


class _Scales(NamedTuple):
    scale: np.ndarray
    inert: np.ndarray


def equilibrate(
    problem: Problem, point: Point, guess: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Scales d that give each row of H / (d·dᵀ) a length near one, and which rows are all zero."""
    if problem.is_quadratic:
        scale, inert = problem.recall(_Scales) or problem.keep(_measure_scales(problem, point))
    else:
        scale, inert = _measure_scales(problem, point, guess)
    return np.where(inert, stand_in_scale(problem, point), scale), inert


def _measure_scales(problem: Problem, point: Point, guess: np.ndarray | None = None) -> _Scales:
    """A row times random signs estimates its length. Each round takes out the root of what is
    left of it, so that even units 1e16 apart are soon level.
    """
    random, size = np.random.default_rng(problem.seed), len(point.x)
    scale = np.ones(size) if guess is None else guess.copy()
    inert, restless, level = np.ones(size, bool), np.ones(size, bool), False
    for round_ in range(_ROUNDS + 1):
        squares = np.zeros(size)
        for signs in random.integers(0, 2, (2, size), np.int8) * 2.0 - 1:
            squares += np.square(problem.curvature(point.x, (signs / scale)[:, None])[:, 0] / scale)
        inert &= squares == 0
        change = np.where(squares > 0, np.sqrt(np.sqrt(squares / 2)), 1.0)
        if level:  # a row can cancel by chance, and a scale that is too small does most harm
            scale *= np.maximum(change, 1.0)
            break
        level = bool(np.mean((change > 2.5) | (change < 0.4)) < 0.02 and change.max() < 4)
        restless &= (change < 0.1) | (change > 4)  # in every round so far, and so not by chance
        level &= not restless.any()
        level |= round_ == _ROUNDS - 1
        scale *= np.maximum(change, 0.7) if level else change
    return _Scales(scale, inert)
