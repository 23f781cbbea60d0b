"""Which problems suit lanes, what those take, and what a problem gives them."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from talweg import graph
from talweg.driver.lanes.block import Design, Inputs
from talweg.driver.lanes.tracing import VECTORS, Variant
from talweg.graph.sparse import is_sparse
from talweg.numerics.problem import Problem
from talweg.numerics.tolerances import TOLERANCE
from talweg.objective import TracedCost
from talweg.objective.programs.lanes import Summands
from talweg.objective.rewrites import structure

MOST_PARAMETERS = 12  # The code of a turn grows with the cube of their count.
MOST_ELEMENTS = 1 << 14  # in one fit's widest array
_MOST_NODES = 20_000  # of the cost times the parameters
_COMPILE, _COMPILE_NODE = 4e8, 4e5  # in the back ends' unit of work
_FULL_FIT = 3e6  # the least that the full solver takes


class Job(NamedTuple):
    design: Design
    shared: Inputs
    own: Callable[[np.ndarray], Inputs]  # from the numbers of some fits

    @classmethod
    def of(
        cls, problem: Problem, own: Callable[[np.ndarray], Inputs], names: Any, rows: int = 0
    ) -> Job:
        """Fits like `problem`, but for the inputs with these `names`, and their count of `rows`."""
        cost = problem.cost
        assert isinstance(cost, TracedCost)
        setting, squares = cost.setting, cost.is_least_squares and not problem.is_quadratic
        inputs: dict[Any, Any] = {name: getattr(problem, name) for name in VECTORS}
        inputs |= {"l2": setting.l2, "scale": setting.scale}
        inputs = {name: value for name, value in inputs.items() if value is not None}
        vectors, penalised = tuple(name for name in VECTORS if name in inputs), "l2" in inputs
        columns = setting.data.columns if setting.data else ()
        inputs |= {k: np.moveaxis(column, 0, -1) for k, column in enumerate(columns)}
        tolerance = min(problem.tolerance, TOLERANCE)
        variant = Variant(problem.start.size, structure.form(cost), squares, vectors, tolerance)
        varied = frozenset(name for name in names if isinstance(name, int))
        summands = Summands(cost.formula, squares, guarded=False)
        design = Design(summands, variant, rows or cost.rows, penalised, varied)
        shared = {name: value for name, value in inputs.items() if name not in names}
        return cls(design, shared | cost.captured, own)

    def guarded(self) -> Job:
        """With the slower chain rule, in which zero times NaN is zero."""
        summands = self.design.summands._replace(guarded=True)
        return self._replace(design=self.design._replace(summands=summands))


def padded_rows(rows: int) -> int:
    """One of few counts, so that code is found ready for other data."""
    return max(32, 1 << (rows - 1).bit_length())


def _turn_nodes(problem: Problem) -> int:
    """About: the step's logic, its vectors, and its factorisations, which bounds repeat."""
    size = problem.start.size
    return (700 + 350 * size + 5 * size**3) * (1 if problem.is_free else 2)


def least_fits(problem: Problem, rows: int = 0) -> float:
    """How many fits like `problem` repay compiling lanes. Infinite if it does not suit them."""
    cost, size = problem.cost, problem.start.size
    if not isinstance(cost, TracedCost) or size > MOST_PARAMETERS or problem.is_piecewise_linear:
        return math.inf
    if problem.constraints or cost.random_at:
        return math.inf
    formula, data = cost.formula, cost.setting.data
    if structure.has_treads(cost) or (
        data and (not data.is_local or any(map(is_sparse, formula.data)))
    ):
        return math.inf
    order = graph.walk([formula.cost])
    widest = max((rows or cost.rows) * formula.width, *[node.size for node in order])
    if widest > MOST_ELEMENTS or len(order) * size > _MOST_NODES:
        return math.inf
    nodes = _turn_nodes(problem) + 3 * size * len(order)  # the latter are the Hessian's
    return (_COMPILE + _COMPILE_NODE * nodes) / (_FULL_FIT + 30 * problem.pass_work)
