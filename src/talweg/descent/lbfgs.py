"""Limited-memory BFGS with a Wolfe search, bent by the bounds and the l1 term."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from talweg.descent.krylov import equilibrate
from talweg.descent.method import Claim, State, Step
from talweg.descent.newton import may_run_away
from talweg.descent.precision import precision, rounding
from talweg.descent.problem import Point, Problem
from talweg.descent.wolfe import wolfe

_REFRESH = 20, 80, 320, 1280  # the iterations at which the diagonal is estimated anew


@dataclass(frozen=True)
class LBFGS:
    """Quasi-Newton steps from the last `memory` moves and the changes of gradient along them.

    Liu and Nocedal (1989). The first guess at the Hessian is an estimate of its diagonal.
    """

    memory: int = 10

    def __post_init__(self) -> None:
        if not isinstance(self.memory, int | np.integer) or self.memory < 1:
            raise ValueError(f"memory must be a whole number above 0, not {self.memory!r}.")

    def budget(self, problem: Problem) -> int:
        return 10_000

    def begin(self, problem: Problem, point: Point, tolerance: float) -> State:
        return self.begin_with(problem, point, tolerance, diagonal(problem, point))

    def begin_with(
        self, problem: Problem, point: Point, tolerance: float, inverse: np.ndarray
    ) -> State:
        """The state for a first guess at the inverse Hessian: a matrix, or its diagonal."""
        return {
            "tolerance": tolerance and max(tolerance, precision(problem).tolerance),
            "inverse": inverse,
            "moves": np.zeros((self.memory, len(point.x))),
            "changes": np.zeros((self.memory, len(point.x))),
            "pairs": 0,
            "ceiling": point.value,
            "first_magnitude": point.magnitude,
            "steps": 0,
            "claimed_at": 0,
            "decrease": math.inf,
        }

    def advance(self, problem: Problem, point: Point, state: State, limit: int) -> Step:
        slope, piece = problem.slope(point), problem.piece(point)
        direction = _direction(state, slope, point.x, piece)
        decrease = state["decrease"] = -0.5 * float(slope @ direction)
        reached, rate, inverse = point, 1.0, state["inverse"]
        if decrease > 0:
            if not state["pairs"] and inverse.ndim == 1 and point.magnitude:
                rate = min(1.0, point.magnitude / decrease)
            spread = np.square(point.x).dot(1 / inverse) if inverse.ndim == 1 else 0.0
            noise = rounding(problem, point, spread)
            reached, rate = wolfe(problem, point, direction, rate, piece, state["ceiling"], noise)
        if reached is point:
            if not state["pairs"]:
                return Step(point, 0.0, Claim.STUCK, 0)
            state["pairs"], state["inverse"] = 0, diagonal(problem, point)
            return self.advance(problem, point, state, limit)

        move, change = reached.x - point.x, reached.gradient - point.gradient
        if 0 < move @ change < math.inf:
            slot = state["pairs"] % self.memory
            state["moves"][slot], state["changes"][slot] = move, change
            state["pairs"] += 1
        steps = state["steps"] = state["steps"] + 1
        if steps in _REFRESH and inverse.ndim == 1:
            state["inverse"] = diagonal(problem, reached)
        return Step(reached, rate, _claim(problem, reached, state, move))


def diagonal(problem: Problem, point: Point) -> np.ndarray:
    """A diagonal guess at the inverse Hessian."""
    scale, _ = equilibrate(problem, point)
    return 1 / (scale * scale)


def _claim(problem: Problem, point: Point, state: State, move: np.ndarray) -> Claim | None:
    tolerance, steps, last = state["tolerance"], state["steps"], state["claimed_at"]
    # The estimate knows nothing of directions not yet explored, so aim well below the tolerance.
    aim = tolerance * 1e-4
    near = state["decrease"] <= aim * point.magnitude or (
        np.abs(move).max() <= aim * max(np.abs(point.x).max(), np.abs(problem.start).max())
        and (np.abs(move) <= tolerance * problem.sizes(point.x)).mean() > 0.5
    )
    due = near and steps >= last + state.get("refusals", 0) + last // 8
    if not (tolerance and (due or may_run_away(point, state))):
        return None
    state["claimed_at"] = steps
    return Claim.DONE


def _direction(
    state: State, slope: np.ndarray, x: np.ndarray, piece: tuple[np.ndarray, np.ndarray] | None
) -> np.ndarray:
    """The two-loop recursion, over the parameters that are free to move."""
    count, inverse = state["pairs"], state["inverse"]
    memory = len(state["moves"])
    free = None if piece is None else (piece[0] < piece[1])
    pairs = []
    for age in range(min(count, memory)):
        slot = (count - 1 - age) % memory
        move, change = state["moves"][slot], state["changes"][slot]
        if free is not None:
            move, change = np.where(free, move, 0.0), np.where(free, change, 0.0)
        if (bend := float(move @ change)) > 0:
            pairs.append((move, change, bend))

    direction, shares = -slope, []
    for move, change, bend in pairs:
        shares.append(float(move @ direction) / bend)
        direction -= shares[-1] * change
    if inverse.ndim == 2:
        direction = inverse @ direction
    else:
        direction *= inverse
        if pairs:
            _, change, bend = pairs[0]
            direction *= bend / float(change @ (inverse * change))
    for (move, change, bend), share in zip(reversed(pairs), reversed(shares), strict=True):
        direction += (share - float(change @ direction) / bend) * move
    if piece is not None:
        direction[np.where(direction < 0, x <= piece[0], x >= piece[1])] = 0
    return direction
