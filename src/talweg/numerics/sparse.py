"""The Hessian as a sparse matrix, with a factorisation that tells its inertia."""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

from talweg.numerics import work
from talweg.numerics.curvature import Curvature, Direction, Inertia, Scaling, Trial, stand_in_scale
from talweg.numerics.ldl import SparseLDL, band_multiplications, multiplications
from talweg.numerics.problem import Point, Problem, finite
from talweg.objective import matrices
from talweg.objective.matrices import Matrix
from talweg.objective.programs.sparse_hessian import SparseHessian, sparse_hessian

_WEAK, _NULL = 1e-3, 1e-3  # as for a dense matrix
_TRACE = 1e-3  # of a step: less of it along level directions does no harm
_COMPILED = 4  # times its count of work, that a pass over rows is faster than NumPy's gathers
_TRIAL = 100  # iterations of L-BFGS, that a factorisation may take at worst to tell its price
_FILLED = 0.1  # of a dense factorisation's multiplications, which LAPACK does ten times as fast
_SHORTEST = 0.01  # share of Newton's step, below which it is damped instead
_GROWTH = 8.0  # of the shift until the matrix is positive definite; its cube while that is tiny
_DAMPINGS, _SLACK = 12, 1.2  # that are tried, until a step is within this many times the radius
_FAR = 1e-2  # of a parameter's size, in a move that is long
_ROUNDS = 3  # of inverse iteration, and eight times as many for a negative curvature


def price(problem: Problem, iterations: float) -> float:
    """Of an iteration with a sparse Hessian, in iterations of L-BFGS.

    It is infinite if there is none, if finding its pattern would take more `iterations`, or if its
    factors fill in and a dense matrix can take its place.
    """
    each = work.iteration(problem) / (_COMPILED if problem.cost.rows else 1)
    if not (hessian := sparse_hessian(problem.cost, iterations * each / work.ANALYSIS)):
        return math.inf
    size, factors = problem.start.size, _factors(problem, hessian)
    if work.FEW < size <= work.MOST_DENSE and factors.work > _FILLED * size**3 / 6:
        return math.inf
    return 3 + (work.ENTRY * hessian.work + factors.work) / each


class _Factors:
    """What all Hessians of a problem share: their pattern, its ordering, and the last factors."""

    def __init__(self, hessian: SparseHessian, affordable: float) -> None:
        """A factorisation that is sure to be `affordable` is tried, and its work is counted."""
        self.hessian, self.owner = hessian, object()
        _, rows, columns = matrices.entries(pattern := hessian.pattern)
        self.upper, every = np.flatnonzero(rows <= columns), np.arange(pattern.shape[0])
        self.rows, self.columns = rows[self.upper], columns[self.upper]
        self.ldl = SparseLDL(
            np.append(self.rows, every), np.append(self.columns, every), len(every)
        )
        if band_multiplications(self.rows, self.columns, len(every)) <= affordable:
            self.ldl.factorise(np.append(np.zeros(len(self.upper)), np.ones(len(every))))
            self.work = work.FACTORISATION * self.ldl.multiplications()
        else:
            self.work = work.FACTORISATION * multiplications(pattern)


def _factors(problem: Problem, hessian: SparseHessian) -> _Factors:
    known = problem.recall(_Factors)
    if known and known.hessian is hessian:
        return known
    return problem.keep(_Factors(hessian, _TRIAL * work.iteration(problem)))


class Sparse(Curvature):
    """The model's matrix is H + shift·D², with D = diag(natural) and about the least shift that
    makes it positive definite. Vectors that are *scaled* have been multiplied by D."""

    most_faces = 4

    def __init__(
        self,
        problem: Problem,
        point: Point,
        gauss_newton: bool = False,
        scaling: Scaling | None = None,
    ) -> None:
        hessian = sparse_hessian(problem.cost, math.inf)
        assert hessian
        self._problem, self._factors = problem, _factors(problem, hessian)
        self.x, self.value, self.free = point.x, point.value, problem.free(point)
        self._root = math.sqrt(point.magnitude)
        found = problem.attempt(hessian, point.x, gauss_newton)
        found = hessian.pattern if found is None else found
        self._matrix = matrices.with_values(found, finite(matrices.stored(found)))
        problem.tally.extra += price(problem, math.inf) * problem.share
        self.natural, inert = _equilibrated(problem, point, self._matrix)
        self.inert = inert & self.free
        self.felt = self.natural * (self.free & ~inert)
        self.scale = scaling(self.natural) if scaling else self.natural
        self._floor = self._shift = 10 * problem.precision.curvature
        while not self._factorise(self.free, self._shift) and self._shift < 1e10:
            self._shift *= _GROWTH**3 if self.is_convex else _GROWTH
        self._factors.owner = self

    @property
    def is_convex(self) -> bool:
        return self._shift <= self._problem.precision.weakness

    def renewed(self, problem: Problem, point: Point) -> Sparse:
        return Sparse(problem, point)

    def times(self, vector: np.ndarray) -> np.ndarray:
        vector = vector * self.free
        return self._matrix @ vector * self.free + self._shift * self.natural**2 * vector

    def energy(self, move: np.ndarray) -> float:
        """Long moves also count one by one: parameters that flee together take no energy."""
        far = move * (np.abs(move) > _FAR * np.abs(self.x))
        return max(float(move.dot(self.times(move))), self.length(far) ** 2)

    def solve(self, slope: np.ndarray, radius: float = math.inf) -> Trial:
        """Damping takes factorisations, and leaves out the smooth moves that such problems need
        most. So Newton's step is only shortened, unless little of it would be left."""
        slopes, stretch = slope * self.free / self.natural, (self.scale / self.natural) ** 2
        move, damping = self._newton(slopes), 0.0
        full = length = self.length(move / self.natural)
        if _SHORTEST * length <= radius < length:
            share = radius / length
            return Trial(
                share * move / self.natural, -share * (1 - share / 2) * move.dot(slopes), 0.0, share
            )
        for _ in range(_DAMPINGS):
            if not (length > _SLACK * radius and self._factors.ldl.negative == 0):
                break
            pull = stretch * move * self.free
            more = (length / radius - 1) * length**2 / pull.dot(self._factors.ldl.solve(pull))
            self._factors.owner = None
            if not self._factorise(self.free, self._shift + (damping + more) * stretch):
                break
            damping, move = damping + more, -self._factors.ldl.solve(slopes)
            length = self.length(move / self.natural)
        decrease = 0.5 * float(damping * length**2 - move.dot(slopes))
        return Trial(
            move / self.natural, decrease, float(damping), length / full if damping else 1.0
        )

    def solve_face(
        self, slope: np.ndarray, step: np.ndarray, moving: np.ndarray, damping: float, radius: float
    ) -> np.ndarray:
        stiffness = damping * (self.scale / self.natural) ** 2
        rest = slope + self.times(step) + damping * self.scale**2 * step
        self._factors.owner = None
        if not self._factorise(moving, self._shift + stiffness):
            return step
        return step - self._factors.ldl.solve(rest * moving / self.natural) / self.natural

    def inertia(self) -> Inertia:
        found, errors = Inertia([], [], []), self._problem.precision
        vector, value = self._lowest
        if value < _WEAK:
            is_null = -errors.weakness < value < _NULL * errors.weakness
            kind = found.null if is_null else found.weak if value > 0 else found.negative
            kind.append(Direction(vector, value * (abs(value) > self._floor)))
        if found.null and not self._problem.is_quadratic:
            found.null.extend(self._fled())
        return found

    def whiten(self, gradient: np.ndarray) -> np.ndarray:
        return gradient / self.scale * (self.felt > 0)

    unwhiten = whiten  # type: ignore[assignment]

    def reach(self, x: np.ndarray) -> np.ndarray:
        size = np.abs(x)
        return np.maximum(size, matrices.absolute(self._matrix) @ size / self.natural**2)

    @cached_property
    def _lowest(self) -> Direction:
        """Inverse iteration from a random vector, which ends among the lowest eigenvectors."""
        live = self.felt > 0
        if not live.any():
            return Direction(0 * self.x, math.inf)
        vector = np.random.default_rng(self._problem.seed).standard_normal(len(live)) * live
        for _ in range(_ROUNDS if self.is_convex else 8 * _ROUNDS):
            vector = self._inverse(vector)
            vector /= np.linalg.norm(vector)
        vector /= self.natural
        return Direction(vector, float(vector.dot(self._matrix @ vector)))

    def _fled(self) -> list[Direction]:
        """The level part of x. A shift above all that is level keeps each such part whole."""
        shift, live = self._problem.precision.weakness, self.felt > 0
        self._factors.owner, vector = None, self.x * self.felt
        if not self._factorise(live, shift):
            return []
        for _ in range(2 * _ROUNDS):
            vector = shift * self._factors.ldl.solve(vector)
        if not (size := np.linalg.norm(vector)) > shift * math.sqrt(self.spread(self.x)):
            return []
        vector /= size * self.natural
        return [Direction(vector, max(float(vector.dot(self._matrix @ vector)), 0.0))]

    def _newton(self, scaled: np.ndarray) -> np.ndarray:
        """Where slope and curvature are both rounding, nothing may move."""
        step = -self._inverse(scaled)
        level = self._floor * self._inverse(step * (self.felt > 0))
        if self._shift > self._floor or not level.dot(level) > _TRACE**2 * step.dot(step):
            return step
        before, level = np.linalg.norm(level), self._floor * self._inverse(level)
        errors, size = self._problem.precision, np.linalg.norm(level)
        error = 10 * errors.gradient * self._root + errors.curvature**0.6 * np.linalg.norm(scaled)
        is_rounding = size > 0.5 * before and self._floor * size <= error
        return step - level * (level.dot(step) / size**2) if is_rounding else step

    def _inverse(self, scaled: np.ndarray) -> np.ndarray:
        if self._factors.owner is not self:
            self._factorise(self.free, self._shift)
            self._factors.owner = self
        ldl = self._factors.ldl
        return ldl.solve(scaled * self.free) if ldl.negative == 0 else 0 * scaled

    def _factorise(self, moving: np.ndarray, shift: np.ndarray | float) -> bool:
        factors, inverse = self._factors, moving / self.natural
        values = self._matrix.data.take(factors.upper)
        values *= inverse.take(factors.rows) * inverse.take(factors.columns)
        factors.ldl.factorise(np.append(values, np.where(moving, shift, 1.0)))
        return factors.ldl.negative == 0


def _equilibrated(problem: Problem, point: Point, matrix: Matrix) -> tuple[np.ndarray, np.ndarray]:
    """Scales that leave no entry of `matrix` much above one, and which of its rows are zero."""
    scale = np.sqrt(np.abs(matrices.on_diagonal(matrix)))
    if scale.all() and np.abs(matrices.scaled(matrix, 1 / scale, 1 / scale).data).max() < 2:
        return scale, np.zeros(len(scale), bool)
    inert = matrices.largest_in_rows(matrix) == 0
    scale = np.where(scale > 0, scale, stand_in_scale(problem, point))
    largest = matrices.largest_in_rows(matrices.scaled(matrix, 1 / scale, 1 / scale))
    return scale * np.sqrt(np.maximum(largest, 1)), inert
