"""The graph of a lane's turn. It depends on the count of parameters, and not on the cost."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from talweg.backends.cache import on_disk
from talweg.driver.lanes.turn import Found, Lane, turn
from talweg.graph import Kind, Node, leaf
from talweg.graph.elementwise import cast
from talweg.methods.newton_step import Search
from talweg.numerics.curvature import Trial
from talweg.numerics.precision import EXACT
from talweg.numerics.problem import Point, Problem
from talweg.objective.rewrites.structure import Form
from talweg.trace.unrolled import Unrolled, nodes_of, unrolling

VECTORS = "start", "lower", "upper", "l1"  # the settings that a turn reads
_FLAGS = "gauss_newton", "is_definite", "has_crossed"


class Variant(NamedTuple):
    """All that the turn's code depends on."""

    size: int
    form: Form
    gauss_newton: bool
    vectors: tuple[str, ...]  # those of VECTORS that the problem has
    tolerance: float


class Turn(NamedTuple):
    """Each tuple of leaves stands for the rows of an array whose columns are the lanes."""

    state: tuple[Node, ...]
    found: tuple[Node, ...]  # in the order of the outputs of the cost's program
    vectors: tuple[Node, ...]
    updates: tuple[Node, ...]


class _Traced(Problem):
    """The settings of a problem, without its cost."""

    def __init__(self, variant: Variant, vectors: dict[str, Any]) -> None:
        self.start, self.lower, self.upper, self.l1 = (vectors.get(name) for name in VECTORS)  # type: ignore[assignment]
        self.precision, self.tolerance, self.is_exact = EXACT, variant.tolerance, True
        self.is_quadratic, self.is_piecewise_linear, self.is_smooth = variant.form

    def usable(self, point: Point) -> Any:
        return np.isfinite(point.value + self.slope(point).sum())


def symmetric(size: int, numbers: Iterator[int]) -> np.ndarray:
    matrix = np.zeros((size, size), int)
    matrix[np.tril_indices(size)] = [*itertools.islice(numbers, size * (size + 1) // 2)]
    return np.maximum(matrix, matrix.T)


def found_rows(size: int, gauss_newton: bool, numbers: Iterator[int] | None = None) -> Found:
    """Which row holds each number of the outputs of a cost's program. They do not include x."""
    numbers = numbers or itertools.count()
    value, magnitude, own, shared, *gradient = itertools.islice(numbers, 4 + size)
    matrices = [symmetric(size, numbers) for _ in range(1 + gauss_newton)]
    return Found(None, value, np.array(gradient), magnitude, own, shared, *matrices)


def count_found(size: int, gauss_newton: bool) -> int:
    return 4 + size + (1 + gauss_newton) * size * (size + 1) // 2


@lru_cache(maxsize=64)
def state_rows(size: int, gauss_newton: bool) -> tuple[Any, int]:
    """Which row holds each number of a lane, and how many there are. A real is a constant.

    The point at which the cost is wanted comes first.
    """
    numbers = itertools.count()

    def take(count: int) -> list[int]:
        return [*itertools.islice(numbers, count)]

    def vector() -> Any:
        return np.array(take(size))

    x, end = vector(), found_rows(size, gauss_newton, numbers)._replace(x=vector())
    trial = Trial(vector(), *take(3))
    stage, radius, ratio, *rest = take(8)
    search = Search(stage, radius, x, end, ratio, trial, *rest)  # type: ignore[arg-type]
    point = Found(vector(), next(numbers), vector(), *take(3))
    lane = Lane(search, point, symmetric(size, numbers), vector(), vector(), vector(), *take(6))
    return lane, next(numbers)


def _mapped(function: Callable[..., Any], rows: Any, *others: Any) -> Any:
    if isinstance(rows, tuple):
        parts = zip(rows, *others, strict=True)
        return type(rows)(*[_mapped(function, *each) for each in parts])
    return rows if rows is None or isinstance(rows, float) else function(rows, *others)


def _leaves(name: str, count: int) -> np.ndarray:
    return np.array([leaf((name, k)) for k in range(count)], object)


@lru_cache(maxsize=64)
@on_disk
def traced(variant: Variant) -> Turn:
    size, (rows, count) = variant.size, state_rows(variant.size, variant.gauss_newton)
    measured = found_rows(size, variant.gauss_newton)
    state, outputs = (
        _leaves("lane", count),
        _leaves("found", count_found(size, variant.gauss_newton)),
    )
    vectors = _leaves("setting", len(variant.vectors) * size)
    updates = state.copy()

    def update(places: Any, value: Any) -> None:
        for place, node in np.broadcast(places, nodes_of(value)):
            updates[place] = cast(node, Kind.REAL)

    with unrolling():
        named = zip(variant.vectors, map(Unrolled, vectors.reshape(-1, size)), strict=True)
        problem = _Traced(variant, dict(named))
        lane = _mapped(lambda places: Unrolled(state[places]), rows)
        flags = {name: getattr(lane, name) > 0 for name in _FLAGS}
        found = _mapped(lambda places: Unrolled(outputs[places]), measured)
        penalty = 0.0 if problem.l1 is None else np.abs(lane.search.x).dot(problem.l1)
        found = found._replace(
            x=lane.search.x, value=found.value + penalty, magnitude=found.magnitude + penalty
        )
        _mapped(update, rows, turn(problem, lane._replace(**flags), found))
    return Turn(tuple(state), tuple(outputs), tuple(vectors), tuple(updates))
