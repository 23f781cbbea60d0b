"""Runs one problem from many starts, in lanes."""

import time
from dataclasses import replace

import numpy as np

from talweg.data.table import Data
from talweg.driver.lanes import pool
from talweg.driver.lanes.block import LaneEnds
from talweg.driver.lanes.jobs import Job, padded_rows
from talweg.numerics.problem import Problem


def descents(problem: Problem, starts: np.ndarray, deadline: float) -> tuple[np.ndarray, LaneEnds]:
    """The starts whose lanes have ended in time, and those ends, lowest first."""
    job = Job.of(_padded(problem), lambda fits: {"start": starts[fits].T}, ["start"]).guarded()
    parts: list[tuple[np.ndarray, ...]] = []
    with np.errstate(all="ignore"):
        pool.run(
            job,
            np.arange(len(starts)),
            lambda fits, ends: parts.append((fits, *ends)),
            lambda: not parts or time.monotonic() < deadline,
            problem.cost.setting.threads,
        )
    fits, *columns = map(np.concatenate, zip(*parts, strict=True))
    ends = LaneEnds(*columns)
    order = np.lexsort((fits, ends.cost))
    return starts[fits[order]], LaneEnds(*[column[order] for column in ends])


def _padded(problem: Problem) -> Problem:
    """With rows of no weight up to one of few counts, each of which has code of its own."""
    if not (data := problem.cost.setting.data):
        return problem
    rows = np.arange(padded_rows(data.rows))
    taken = data.take(np.minimum(rows, data.rows - 1))
    weights = np.where(rows < data.rows, 1.0 if taken.weights is None else taken.weights, 0.0)
    return replace(problem, cost=problem.cost.changed(data=Data(taken.tables, weights)))
