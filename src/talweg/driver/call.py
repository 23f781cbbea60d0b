"""One call of `minimize`, which begins again on the user's functions if a trace proves wrong."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from talweg.backends.deadline import building
from talweg.driver.limits import Limits
from talweg.driver.multistart import Multistart
from talweg.driver.options import Plan
from talweg.driver.progress import Bar
from talweg.driver.refits import REFITS
from talweg.driver.starts import NotFinite, Starts
from talweg.driver.validation import HeldOut
from talweg.methods import Rule
from talweg.numerics import work
from talweg.numerics.problem import Problem
from talweg.numerics.tolerances import BATCHED_TOLERANCE, TOLERANCE
from talweg.objective import Cost, Objective
from talweg.objective.constraints import Constraints
from talweg.objective.rewrites.structure import split_l1
from talweg.optimality.verdict import Status
from talweg.results.result import Result

if TYPE_CHECKING:
    from talweg.driver.checkpoint import Checkpoint

_FAR = 1e9  # from here, the rounding of terms that cancel is more than a solution may have
_FLED = 1e15  # where a run has gone this far, the user's function is not asked


class Call:
    """`build(gradient=...)` makes the objective."""

    checkpoint: Checkpoint | None = None
    multistart: Multistart  # the latest

    def __init__(
        self,
        build: Callable[..., Objective],
        gradient: Any,
        plan: Plan,
        limits: Limits,
        tol: float | None,
        starts: Starts,
        constraints: Constraints | None,
        held_out: HeldOut | None,
    ) -> None:
        patience = held_out and held_out.patience
        if constraints:
            plan.check_constraints()
            if patience:
                raise ValueError("patience picks an iterate, which may break constraints.")
        self.objective = build(gradient=gradient)
        cost = self.objective.cost
        if held_out:
            limits = limits._replace(validation=held_out.validation(build, cost))
        plan.check_random(cost)
        if isinstance(plan.method, Rule) and (limits.max_iter is not None or patience):
            limits = limits._replace(training=True, noisy=plan.is_noisy(cost))
        self.is_batched = bool(plan.rows_per_step(cost.rows))
        self.tolerance = float(tol or (BATCHED_TOLERANCE if self.is_batched else TOLERANCE))
        self.build, self.gradient, self.plan, self.limits = build, gradient, plan, limits
        self.starts, self.constraints, self.held_out = starts, constraints, held_out

    def keep_in(self, path: str | os.PathLike[str], has_data: bool) -> None:
        """Save the runs in this checkpoint, and resume those that it holds."""
        from talweg.driver.checkpoint import Checkpoint
        from talweg.objective.identity import identify

        (given, count, notes), limits = self.starts, self.limits
        seed = self.objective.cost.setting.seed
        settings = self.plan.identity() | {"seed": str(seed), "number of starts": str(count)}
        settings["method"] += " under constraints" if self.constraints else ""
        settings["tolerance"] = repr(0 if limits.exhaustive else self.tolerance)
        held_out = limits.validation and limits.validation.objective
        identity = identify(self.objective, given, has_data, held_out, self.constraints)
        self.checkpoint = Checkpoint(path, identity, settings)
        if self.checkpoint.fallback and self.gradient is None:
            self.objective = self.build(gradient="finite differences")
            self.starts = self.starts._replace(notes=notes + self.checkpoint.fallback)

    def solve(self, function: Callable[..., Any], progress: bool | None) -> Result:
        """Run until the cost and the constraints agree with the user's functions at the end."""
        cost = self.objective.cost
        while True:
            try:
                result = self._run(cost, function, progress)
            except NotFinite as error:
                if not (called := cost.fallback_at(self.starts.given[0])):
                    raise ValueError(*error.args) from None
                cost = called
                continue
            x = result._point.x
            has_fled = result.status is Status.DIVERGED or np.abs(x).max() > _FLED
            passing = not result.converged and np.abs(x).max() > _FAR
            if (result.converged or not has_fled) and (called := cost.fallback_at(x, passing)):
                cost = called
                if self.checkpoint:
                    self.checkpoint.begin_again(list(cost.notes))
            elif self.constraints and (constraints := self.constraints.fallback_at(x)):
                self.constraints, self.checkpoint = constraints, None
            else:
                return result

    def _run(self, cost: Cost, function: Callable[..., Any], progress: bool | None) -> Result:
        (given, count, notes), limits, setting = self.starts, self.limits, cost.setting
        l1, seed = self.objective.l1, setting.seed or 0
        problem = Problem(cost, given[0], l1, setting.lower, setting.upper, self.tolerance, seed)
        problem.constraints = self.constraints
        if not isinstance(self.plan.method, Rule) and work.may_compile_later(problem):
            problem.cost = cost.changed(spent=problem.tally)
        if meter := getattr(type(function), "_meter", None):  # a front's wrapper counts passes
            meter(function, problem)
        bar = Bar(limits, count, "epoch" if self.is_batched else "step", progress)
        with building.until(limits.ready_by):
            if self.plan.rate is None and not cost.random_at:
                problem = _with_l1_apart(problem)
            if self.held_out:
                limits = limits._replace(validation=self.held_out.validation(self.build, cost))
        self.multistart = Multistart(
            problem, self.plan, limits, given, count, notes, bar, self.checkpoint, REFITS
        )
        return self.multistart.run()


def _with_l1_apart(problem: Problem) -> Problem:
    """The same J, with an l1 term that was written into the cost moved to where zeros are exact."""
    if not (parts := split_l1(problem.cost)):
        return problem
    return replace(problem, cost=parts[0], l1=parts[1] + (0 if problem.l1 is None else problem.l1))
