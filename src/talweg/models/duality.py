"""Methods for wide linear models under `l2`, whose convexity lets a duality gap end the run.

The general check would take more passes than the fit. Here the gap bounds the decrease that is
left.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from talweg import graph
from talweg.backends.loop import Loop, Span, aligned
from talweg.data import sampling
from talweg.data.table import Data
from talweg.graph import Kind, Labels, Node
from talweg.graph import elementwise as e
from talweg.graph.sparse import columns_times, is_sparse, rows_times
from talweg.methods.auto import Auto, AutoState
from talweg.methods.lbfgs import LBFGS, LBFGSState
from talweg.methods.method import Method, Step
from talweg.models.linear import Linear
from talweg.numerics.problem import Point, Problem
from talweg.numerics.work import FEW, MOST_DENSE
from talweg.optimality import verdict

TOLERANCE = 1e-4  # of the gap, which is mostly a hundred times the decrease that is really left
_RENEWAL = 8  # iterations between preconditioners, at the least
_ROWS_EACH = 16  # in a preconditioner's sample, for each column
_MOST_ELEMENTS = 1 << 24  # of its blocks
_HEAD_START = 8  # past L-BFGS's first look at the diagonal, which takes as long as a fit of text
_TRIAL = 300  # iterations
_EPOCHS = 4  # of coordinate ascent between two gaps


@dataclass
class TrialState:
    inner: Any
    best: Point
    steps: int = 0


@dataclass(frozen=True, eq=False)
class Trial(Method[TrialState]):
    """A method that badly scaled columns can defeat, and after it the default one."""

    first: Method[Any]
    takes_shortcuts = True

    def patience(self) -> float:
        return _TRIAL + Auto().patience()

    def begin(self, problem: Problem, point: Point) -> TrialState:
        has_failed = problem.recall(Trial)
        return TrialState((Auto() if has_failed else self.first).begin(problem, point), point)

    def advance(self, problem: Problem, point: Point, state: TrialState, limit: int) -> Step:
        if not isinstance(state.inner, AutoState):
            state.steps += 1
            step = self.first.advance(problem, point, state.inner, limit)
            state.best = step.point if step.point.value < state.best.value else state.best
            if not step.halt and (state.steps < _TRIAL or step.decrement == 0):
                return step
            point = state.best
            problem.forget(verdict.Proof)
            problem.keep(self)
            state.inner = Auto().begin(problem, point)
            return Step(point, decrement=math.inf)
        return Auto().advance(problem, point, state.inner, limit)


def _proved(problem: Problem, step: Step, gap: float) -> Step:
    """The step, with the verdict on its point left for the check."""
    allowed = TOLERANCE * step.point.magnitude
    if gap <= allowed:
        found = verdict.minimum(
            f"the cost is convex, and its duality gap is {gap:.2g}, within {allowed:.2g} "
            f"({TOLERANCE:g} times its size; give tol for more digits)"
        )
    else:
        found = verdict.no_minimum(f"the duality gap is {gap:.2g}, above {allowed:.2g}")
    problem.keep(verdict.Proof(step.point.x, found))
    return step._replace(decrement=0.0 if gap <= allowed else math.inf)


@dataclass(frozen=True, eq=False)
class Primal(Method[LBFGSState]):
    """L-BFGS for a smooth loss. On dense rows, each score's own Hessian preconditions it."""

    model: Linear

    def begin(self, problem: Problem, point: Point) -> LBFGSState:
        state = LBFGS().begin(problem, point)
        if not isinstance(self.model.x, np.ndarray):
            state.steps = _HEAD_START
        return state

    def advance(self, problem: Problem, point: Point, state: LBFGSState, limit: int) -> Step:
        if (period := self._period(point.x.size)) and (
            state.steps % period == 0 and (state.steps or period == _RENEWAL)
        ):
            state.preconditioner, state.pairs = _Blocks(self.model, point.x), 0  # type: ignore[assignment]
        step = LBFGS().advance(problem, point, state, limit)
        return step if step.halt else _proved(problem, step, self._gap(step.point))

    def _period(self, size: int) -> int:
        """The iterations that take as long as a preconditioner, or 0 if there is to be none."""
        rows, columns = self.model.x.shape
        if not isinstance(self.model.x, np.ndarray) or size * columns > _MOST_ELEMENTS:
            return 0
        products = columns * (min(rows, _ROWS_EACH * columns) + 4 * columns)
        return max(_RENEWAL, products // (16 * rows))

    def _gap(self, point: Point) -> float:
        """‖∇W‖²/(2·l2) where the biases are at their best. Those move by at most the longest row
        times the weights' move, and else lie a Newton step away."""
        slopes, model = self.model.table(point.gradient), self.model
        reach = math.sqrt(model.squared_lengths.max())
        gap = (np.linalg.norm(slopes[:-1]) + reach * np.linalg.norm(slopes[-1])) ** 2 / (
            2 * model.l2
        )
        if gap <= TOLERANCE * point.magnitude:
            gap += np.sum(slopes[-1] ** 2 / model.curvatures(point.x).sum(axis=0))
        return float(gap)


class _Blocks:
    """The inverse of the Hessian without its blocks between different scores, as a matrix to @."""

    ndim = 2

    def __init__(self, model: Linear, vector: np.ndarray) -> None:
        self._model, columns, blocks = model, model.x.shape[1], []
        for curvatures in model.curvatures(vector).T:
            # A row's chance to be drawn is in proportion to its curvature.
            chances = np.minimum(curvatures * (_ROWS_EACH * columns / curvatures.sum()), 1)
            drawn, weights = sampling.draw(chances, 0)
            roots = np.sqrt(curvatures[drawn] * weights)[:, None]
            rows = np.hstack([model.x[drawn] * roots, roots])
            blocks.append(rows.T @ rows)
        matrices, diagonal = np.array(blocks), np.arange(columns + 1)
        matrices[:, diagonal, diagonal] *= 1 + 1e-10  # lest a constant column repeat the bias
        matrices[:, diagonal, diagonal] += np.append(np.full(columns, model.l2), 1e-100)
        self._inverses = np.linalg.inv(matrices)

    def __matmul__(self, vector: np.ndarray) -> np.ndarray:
        table = self._model.table(vector)
        if self._model.loss.name != "softmax":
            return self._solved(table).ravel()
        # A shift of all scores changes no probability, so only the penalties curve along it.
        shift = table.mean(axis=1, keepdims=True)
        moves = self._solved(table - shift)
        shift[:-1] /= self._model.l2
        return (moves - moves.mean(axis=1, keepdims=True) + shift).ravel()

    def _solved(self, table: np.ndarray) -> np.ndarray:
        return (self._inverses @ table.T[:, :, None])[:, :, 0].T


@dataclass
class DualState:
    duals: np.ndarray  # α, for each row and score
    weights: np.ndarray
    bias: np.ndarray
    floor: float = -math.inf  # the highest value of the dual so far
    steps: int = 0


@dataclass(frozen=True, eq=False)
class Dual(Method[DualState]):
    """Coordinate ascent on the dual of the hinge loss (Hsieh and others 2008).

    For signs s, W = Σ α·s·x with 0 ≤ α ≤ share/l2. A free bias asks that Σ α·s = 0, which the
    method of multipliers brings about: the bias is the weight of a constant column, whose penalty
    is centred anew after each epoch.
    """

    model: Linear

    @staticmethod
    def suits(model: Linear, size: int) -> bool:
        """Up to some size Newton's method on rounded kinks is quick, and it minds no scales."""
        from talweg.backends.native import jit

        return size > (MOST_DENSE if isinstance(model.x, np.ndarray) else FEW) and jit.is_allowed()

    @cached_property
    def _data(self) -> Data:
        model = self.model
        classes = np.arange(model.y.max() + 1) if model.y.max() > 1 else 1
        signs = np.where(model.y[:, None] == classes, 1.0, -1.0)
        lengths = model.squared_lengths + self._constant
        return Data((model.x, signs, np.arange(len(signs)), model.shares / model.l2, lengths))

    @cached_property
    def _constant(self) -> float:
        """The square of the constant column."""
        return 0.1 * float(self.model.shares @ self.model.squared_lengths) or 1.0

    def begin(self, problem: Problem, point: Point) -> DualState:
        table, real = self.model.table(point.x), np.dtype(float)
        duals = aligned((len(self.model.y), table.shape[1]), real, 0)
        return DualState(
            duals, aligned(table[:-1].shape, real, 0), aligned(table[-1].shape, real, 0)
        )

    def advance(self, problem: Problem, point: Point, state: DualState, limit: int) -> Step:
        data, random = self._data, np.random.default_rng([problem.seed, state.steps])
        loop, signs = _ascent(data.leaves(), data.rows), data.tables[1]
        for _ in range(_EPOCHS):
            span = Span(data.rows, 0, data.rows, order=random.permutation(data.rows))
            arrays = [state.duals, state.weights, state.bias]
            data.run(loop, [np.float64(self._constant)], arrays, span, native=True)
            state.bias += self._constant * np.einsum("ij,ij->j", state.duals, signs)
        state.steps, problem.tally.passes = state.steps + 1, problem.tally.passes + _EPOCHS
        point = problem.evaluate(np.append(state.weights, state.bias))
        state.floor = max(state.floor, self._floor(state.duals))
        return _proved(problem, Step(point), max(point.value - state.floor, 0))

    def _floor(self, duals: np.ndarray) -> float:
        """The dual's value, once the heavier side has been scaled down so that Σ α·s = 0."""
        signs = self._data.tables[1]
        sums = [np.sum(duals * (signs == side), axis=0) for side in (1, -1)]
        scales = [np.nan_to_num(np.minimum(*sums) / each) for each in sums]
        duals = duals * np.where(signs > 0, *scales)
        weights = self.model.x.T @ (duals * signs)
        return self.model.l2 * float(duals.sum() - np.vdot(weights, weights) / 2)


@lru_cache(maxsize=16)
def _ascent(leaves: tuple[Node, ...], count: int) -> Loop:
    """The step that maximises the dual along the α of one row."""
    rows = tuple(graph.leaf(each.detail, (*each.shape, 1), each.kind) for each in leaves)
    x, signs, index, cap, length = rows
    signs, constant = graph.reshape(signs, (1, signs.size)), graph.leaf("square of the constant")
    duals, weights = graph.leaf("duals", (count, signs.size)), graph.leaf("W", (x.size, signs.size))
    bias, old, dense = (
        graph.leaf("b", (signs.size,)),
        graph.gather(duals, index),
        e.cast(x, Kind.REAL),
    )
    if is_sparse(x):
        scores = rows_times(x, weights)
    else:
        scores = graph.contract(dense, weights, Labels("it", "ik", "tk"))
    change = e.minimum(e.maximum(old + (1.0 - signs * (scores + bias)) / length, 0.0), cap) - old
    if is_sparse(x):
        move = columns_times(x, change * signs)
    else:
        move = graph.contract(dense, change * signs, Labels("it", "tk", "ik"))
    updates = (
        duals + graph.scatter(change, index, duals.shape),
        weights + move,
        bias + constant * graph.reshape(change * signs, bias.shape),
    )
    return Loop(np.dtype(float), (constant,), (duals, weights, bias), updates, rows)
