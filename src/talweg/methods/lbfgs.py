"""Limited-memory BFGS (Liu and Nocedal 1989), bent by the bounds and the l1 term.

The inverse Hessian is γ·M, updated by the last moves s and changes of gradient y, with
γ = sᵀy / yᵀMy. The preconditioner M is the identity until another fits those pairs better.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from talweg.methods.method import Method, Step, stuck
from talweg.numerics.krylov import equilibrate
from talweg.numerics.line_search import wolfe
from talweg.numerics.problem import Point, Problem

_REVIEWS = 8, 32, 128, 512, 2048  # the iterations at which the Hessian's diagonal is tried as M⁻¹
_GOOD, _BETTER, _FAR_BETTER = 0.1, 1.3, 30.0  # a fit, and factors between two
_ASYMMETRY = 0.03  # between two pairs, up to which the cost counts as quadratic over both
_PARALLEL = 1e-4  # the squared sine between two moves, below which their difference is noise
_UNEXPLORED = 1e4  # the decrement may be so many times its estimate, in directions not yet tried


@dataclass
class LBFGSState:
    moves: np.ndarray
    changes: np.ndarray
    preconditioner: np.ndarray | None = None  # a matrix, or its diagonal
    pairs: int = 0  # so far, of which the last are kept in a ring
    steps: int = 0

    @property
    def has_matrix(self) -> bool:
        return self.preconditioner is not None and self.preconditioner.ndim == 2

    def learn(self, point: Point, reached: Point) -> None:
        """Keep the pair between two points, made conjugate to the last one.

        On a quadratic, that gives the pairs of exact line searches at no cost, and so the steps of
        conjugate gradients. It is done wherever the two pairs could have one symmetric Hessian.
        """
        move, change = reached.x - point.x, reached.gradient - point.gradient
        if not 0 < (bend := float(move @ change)) < math.inf:
            return
        slot = self.pairs % len(self.moves)
        if self.pairs:
            last_move, last_change = self.moves[slot - 1], self.changes[slot - 1]
            last_bend, shared = last_move @ last_change, move @ last_change
            cosines = np.array([shared, last_move @ change]) / math.sqrt(bend * last_bend)
            if np.ptp(cosines) < _ASYMMETRY and 1 - cosines.prod() > _PARALLEL:
                share = shared / last_bend
                pair = move - share * last_move, change - share * last_change
                if pair[0] @ pair[1] > 0:  # as it must be, but for rounding
                    move, change = pair
        self.moves[slot], self.changes[slot] = move, change
        self.pairs += 1


@dataclass(frozen=True)
class LBFGS(Method[LBFGSState]):
    """Quasi-Newton steps from the last `memory` moves and the changes of gradient along them.

    >>> method = tw.methods.LBFGS(memory=5)
    >>> tw.minimize(lambda w: np.cosh(w - [1, 2]).sum(), [0, 0], method=method).params.round(3)
    array([1., 2.])
    """

    memory: int = 10
    takes_shortcuts = True

    def __post_init__(self) -> None:
        if not isinstance(self.memory, int | np.integer) or self.memory < 1:
            raise ValueError(f"memory must be a whole number above 0, not {self.memory!r}.")

    def begin(self, problem: Problem, point: Point) -> LBFGSState:
        return LBFGSState(np.zeros(shape := (self.memory, len(point.x))), np.zeros(shape))

    def advance(self, problem: Problem, point: Point, state: LBFGSState, limit: int) -> Step:
        slope = problem.slope(point)
        direction = _direction(problem, point, state, slope)
        decrement = -0.5 * float(slope @ direction)
        reached, rate = point, 1.0
        if 0 < decrement < math.inf:
            if not state.pairs and state.preconditioner is None:
                # Move by the parameters' length, or by as much as the cost's size allows.
                own = float(np.linalg.norm(point.x) / np.linalg.norm(direction))
                rate = min(own or math.inf, point.magnitude / decrement or math.inf)
                rate = rate if rate < math.inf else 1.0
            reached, rate = wolfe(problem, point, direction, rate)
        if reached is point:
            if not slope.any() or (not state.pairs and state.preconditioner is not None):
                return stuck(point)
            state.pairs, state.preconditioner = 0, _diagonal(problem, point)
            return self.advance(problem, point, state, limit)

        state.learn(point, reached)
        state.steps += 1
        if state.steps in _REVIEWS and not state.has_matrix:
            _review(problem, reached, state)
        return Step(reached, rate, _UNEXPLORED * decrement)


def _review(problem: Problem, point: Point, state: LBFGSState) -> None:
    """Take the Hessian's diagonal as M⁻¹ if it fits the pairs well, or else far better.

    One that fits poorly does harm: in a network it blows up the weights that are seldom used.
    """
    fit = _fit(state, None)
    if state.preconditioner is not None:
        state.preconditioner = _diagonal(problem, point, state.preconditioner)
    elif _BETTER * fit < 1:
        diagonal = _diagonal(problem, point)
        if _fit(state, diagonal) > min(max(_BETTER * fit, _GOOD), _FAR_BETTER * fit):
            state.preconditioner = diagonal


def _diagonal(problem: Problem, point: Point, last: np.ndarray | None = None) -> np.ndarray:
    return equilibrate(problem, point, None if last is None else last**-0.5)[0] ** -2


def _fit(state: LBFGSState, diagonal: np.ndarray | None) -> float:
    """How near s is to a multiple of M·y: their mean squared cosine, in the metric of M.

    By Kantorovich's inequality it is at least about 4/κ, for the condition number κ of M·H.
    """
    moves, changes = state.moves[: state.pairs], state.changes[: state.pairs]
    weights = 1.0 if diagonal is None else diagonal
    bends = np.sum(moves * changes, axis=1)
    cosines = (
        bends / np.sum(moves**2 / weights, axis=1) * bends / np.sum(changes**2 * weights, axis=1)
    )
    return math.exp(np.log(cosines).mean()) if state.pairs else 0.0


def _direction(problem: Problem, point: Point, state: LBFGSState, slope: np.ndarray) -> np.ndarray:
    """The two-loop recursion, over the parameters that are free to move."""
    piece, memory, given = problem.piece(point), len(state.moves), state.preconditioner
    free = None if piece is None else (piece[0] < piece[1])
    pairs = []
    for age in range(min(state.pairs, memory)):
        slot = (state.pairs - 1 - age) % memory
        move, change = state.moves[slot], state.changes[slot]
        if free is not None:
            move, change = np.where(free, move, 0.0), np.where(free, change, 0.0)
        if (bend := float(move @ change)) > 0:
            pairs.append((move, change, bend))

    direction, shares = -slope, []
    for move, change, bend in pairs:
        shares.append(float(move @ direction) / bend)
        direction -= shares[-1] * change
    if given is not None and given.ndim == 2:  # a whole Hessian's inverse has the right size
        direction = given @ direction
    else:
        weights = 1.0 if given is None else given
        direction *= weights
        if pairs:
            _, change, bend = pairs[0]
            direction *= bend / (change @ (weights * change))
    for (move, change, bend), share in zip(reversed(pairs), reversed(shares), strict=True):
        direction += (share - float(change @ direction) / bend) * move
    if piece is not None:
        direction[np.where(direction < 0, point.x <= piece[0], point.x >= piece[1])] = 0
    return direction
