"""What the parts of a run take, in the back ends' unit of work. Every choice by price is made here.

A count, unlike a clock, is the same in every run.
"""

import math

import numpy as np

from talweg.backends import cost_model
from talweg.graph import contract, dependents, walk
from talweg.numerics.problem import Point, Problem
from talweg.objective import TracedCost
from talweg.objective.cost import LONG_RUN
from talweg.objective.programs.formula import sparse_products
from talweg.objective.rewrites.narrowing import NarrowCost

UNNOTICED = 3e8  # about a tenth of a second
FEW = 100  # parameters, up to which a Hessian is always affordable
SEARCHED = 20  # parameters, up to which a fit that ends badly is tried from other starts
MOST_DENSE = 2000  # free parameters, whose Hessian takes about a second to decompose

ANALYSIS, ENTRY = 70, 4  # for each entry that a sparse Hessian follows: once, and in each one
FACTORISATION = 1.5  # for each of its multiplications

_FEW_PASSES = 4
_PROFILES, _PRODUCTS = 300, 1000  # the passes that each may need, where a verdict is in sight
_BRIEF = 200  # columns of a Hessian, which take as long as the 30 products of a short check
_ITERATION = 3e5  # of Python, in an iteration of any method
_METRIC = 1 << 26  # rows × parameters², in measuring a preconditioner
_COSTLY = 3e6  # in a pass, from which passes are most of a run


def is_costly(problem: Problem) -> bool:
    """Whether every pass that can be spared should be."""
    return problem.pass_work >= _COSTLY


def is_threaded(problem: Problem) -> bool:
    """Whether our own passes, or BLAS, may take several cores."""
    return problem.start.size >= FEW or problem.cost.rows > 10_000 or is_costly(problem)


def may_compile_later(problem: Problem) -> bool:
    """Whether a long run would take more than loading the compiler does."""
    return problem.is_exact and LONG_RUN * problem.pass_work > cost_model.START


def iteration(problem: Problem) -> float:
    """An iteration of L-BFGS, or of conjugate gradients."""
    return problem.pass_work + 100 * problem.start.size + _ITERATION


def unnoticed_passes(problem: Problem) -> float:
    return UNNOTICED / iteration(problem)


def allowance(problem: Problem, decisive: bool) -> float:
    """The passes that a check may take: a tenth of the run's, or a few, or what goes unnoticed.

    One that is about to end the run gets more, since going on would cost more still. Profiles take
    as many passes after any run, and conjugate gradients about as many as the run has.
    """
    spent, least = problem.tally.work, max(_FEW_PASSES, unnoticed_passes(problem))
    return max(spent / 10, max(5 * least, _PROFILES, min(spent, _PRODUCTS)) if decisive else least)


def newton(problem: Problem, free: int, share: float = 1.0) -> float:
    """An iteration with a dense Hessian of a `share` of the rows, in iterations of L-BFGS."""
    if not problem.is_exact:  # each column of the Hessian takes a gradient or two
        return free if problem.start.size <= 3 * FEW else math.inf
    if free > MOST_DENSE or problem.start.size > 3 * MOST_DENSE:
        return math.inf
    return 3 + (share * free * problem.pass_work / 6 + free**3 / 2) / iteration(problem)


def newton_at(problem: Problem, point: Point, share: float = 1.0) -> float:
    return newton(problem, int(np.count_nonzero(problem.free(point))), share)


def entries(problem: Problem) -> float:
    """The most that a sparse Hessian may touch: more would take longer than a dense one."""
    size = problem.start.size
    return (size * problem.pass_work / 6 + size**3 / 2) / ANALYSIS


def compiled_step(problem: Problem, batch: int, update: float) -> float:
    """A step of an update rule in machine code, or infinity if it cannot be compiled.

    `update` is the rule's own work.
    """
    cost = problem.cost
    assert isinstance(cost, TracedCost)
    formula, data = cost.formula, cost.setting.data
    nodes = formula.per_row if data else walk([formula.cost])
    if not cost_model.worth_compiling(nodes, 1, math.inf, overhead=20):
        return math.inf
    row = cost_model.work([node for node in nodes if node.operation is not contract])
    sparse = sparse_products([formula.cost], formula.data)
    for node in (node for node in nodes if node.operation is contract):
        share = 10 * data.density if data and node in sparse else 1 / 8
        row += share * cost_model.multiplications(node)
    return 100 + 3 * row * (batch or cost.rows or 1) + update


def affords_newton(problem: Problem) -> bool:
    """Whether every iteration can have a Hessian of its own."""
    return problem.start.size <= FEW


def affords_matrix(problem: Problem) -> bool:
    """Whether one Hessian goes unnoticed, or takes no longer than products would in its place."""
    size, each = problem.start.size, problem.pass_work
    if size <= FEW or size > 5 * FEW or not problem.is_exact:
        return size <= FEW
    dense_rows = each >= problem.cost.rows * size > 0
    is_brief = isinstance(problem.cost, NarrowCost)  # the whole run takes only a few passes
    return dense_rows or each * size <= (_BRIEF * iteration(problem) if is_brief else UNNOTICED)


def last_matrix(problem: Problem, point: Point) -> float:
    """A Hessian for a check that products have not decided, or infinity if it is too dear."""
    price = newton_at(problem, point)
    return price if problem.is_exact and price <= _PRODUCTS else math.inf


def affords_mixing(problem: Problem, batch: int) -> bool:
    """Whether a square preconditioner is worth two products a step. A linear model gains most."""
    size, cost = problem.start.size, problem.cost
    if size <= 256:
        return True
    if size > min(1024, 256 * math.sqrt(batch or math.inf)) or not isinstance(cost, TracedCost):
        return False
    formula = cost.formula
    moving = dependents(walk([formula.cost]), formula.parameters)
    return all(node.size in (1, size) for node in formula.per_row if node in moving)


def metric_rows(problem: Problem, square: bool) -> int:
    """How many rows an update rule's preconditioner is measured on, as a matrix or a diagonal."""
    size, data = problem.start.size, problem.cost.setting.data
    rows = max(_METRIC // size**2, 50 * size) if square else max(_METRIC // 8 // size, 32)
    must_fetch = data and not data.is_local
    return min(rows, max(2000, 50 * size)) if must_fetch else rows


def sample_size(problem: Problem, saving: int) -> int:
    """How many rows determine the curvature well, or 0 unless all are `saving` times as many."""
    count = max(2000, 100 * problem.start.size)
    return count if problem.cost.rows >= saving * count else 0
