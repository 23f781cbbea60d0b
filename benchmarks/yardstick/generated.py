"""The generated sets of constrained problems. Each function gives the runs of one, by name."""

from functools import partial

import numpy as np

import talweg as tw
from benchmarks import planted
from benchmarks.yardstick.scores import Outcome, Score, timed


def planted_runs(_folder):
    def run(seed):
        problem = planted.solvable(seed)
        result, seconds = timed(tw.minimize, problem.cost, problem.start, **problem.options)
        error = np.abs((result.params - problem.solution) / problem.units).max()
        outcome = Outcome.of(error < 1e-5, result.converged)
        return Score(outcome, result.evaluations, seconds, result.message, {"error": error})

    return {f"planted/{seed}": partial(run, seed) for seed in range(200)}


def infeasible_runs(_folder):
    def run(seed):
        problem = planted.infeasible(seed)
        result, seconds = timed(tw.minimize, problem.cost, problem.start, **problem.options)
        named = [name for name in problem.culprits if name in result.message]
        is_right = result.status == "infeasible" and len(named) == len(problem.culprits)
        is_right &= "constraints[0]" not in result.message
        outcome = Outcome.SOLVED if is_right else Outcome.of(False, result.converged)
        return Score(outcome, result.evaluations, seconds, result.message)

    return {f"infeasible/{seed}": partial(run, seed) for seed in range(50)}
