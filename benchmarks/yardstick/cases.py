"""The reference folder's cases. Each function gives the runs of one file, by name."""

import inspect
import re
import sys
import time
import traceback
from functools import partial
from unittest import mock

import numpy as np

import talweg as tw
from benchmarks.yardstick.scores import Outcome, Score, load, timed


def runs(judge, file, folder):
    sys.path.append(str(folder / "cases"))  # cases import each other
    module = load(folder / "cases" / f"{file}.py")
    return {
        name: partial(judge, case)
        for name, case in vars(module).items()
        if inspect.isfunction(case) and case.__module__ == file and not name.startswith("_")
    }


def assertion(case):
    """Score a case that asserts, or that returns something with a `check` which does.

    The assertion that fails tells the outcome. One that opens with `not result.converged` has
    caught a false success, and one of `result.converged` alone a false failure.
    """
    minimize, score = tw.minimize, Score(Outcome.SOLVED)

    def counted(*arguments, **options):
        result = minimize(*arguments, **options)
        score.evaluations += result.evaluations
        score.remark = result.message
        return result

    began = time.process_time()
    try:
        with mock.patch.object(tw, "minimize", counted):
            if hasattr(job := case(), "check"):
                job.check()
    except Exception as error:
        line = traceback.extract_tb(error.__traceback__)[-1].line
        score.outcome, score.remark = Outcome.FAILED, f"{type(error).__name__}: {error}"
        if re.match(r"assert not result\.converged\b", line):
            score.outcome = Outcome.FALSE_SUCCESS
        elif re.match(r"assert result\.converged(,|$)", line):
            score.outcome = Outcome.FALSE_FAILURE
    score.seconds = time.process_time() - began
    return score


def job(case):
    """Score a case that states its minimum."""
    case = case()
    result, seconds = _minimize(case, *(case["bounds"] or (None, None)))
    reached = np.isclose(result.cost, case["minimum"], rtol=1e-7, atol=0)
    remark = f"cost {result.cost:.10g}, best {case['minimum']:.10g}; {result.message}"
    return Score(Outcome.of(reached, result.converged), result.evaluations, seconds, remark)


def fault(case):
    """Score a case that states its verdict. One that changes must be right before and after."""
    case = case()
    score = _against(case, case["expected"])
    if "mutate" in case and score.outcome is Outcome.SOLVED:
        case["mutate"]()
        return _against(case, case["expected_after"])
    return score


def _against(case, expected):
    verdict = expected["verdict"]
    bounds = map(list, zip(*case["bounds"], strict=True)) if case["bounds"] else (None, None)
    try:
        result, seconds = _minimize(case, *bounds)
    except (ValueError, IndexError) as error:
        return Score(Outcome.SOLVED if verdict == "error" else Outcome.FAILED, remark=str(error))
    if verdict == "minimum":
        outcome = Outcome.of(_agrees(result, expected), result.converged)
    elif verdict == "warning":
        outcome = Outcome.of(_agrees(result, expected), bool(result.notes))
    elif verdict == "no finite minimiser" and result.status == "unbounded":
        outcome = Outcome.SOLVED
    else:
        outcome = Outcome.of(False, result.converged)
    return Score(outcome, result.evaluations, seconds, f"cost {result.cost:.10g}; {result.message}")


def _agrees(result, expected):
    """Whether the cost is the minimum. A cost of zero has no scale, so there the point decides."""
    if expected["f"]:
        return np.isclose(result.cost, expected["f"], rtol=1e-7, atol=0)
    return np.allclose(abs(result.params), np.abs(expected["w"]), rtol=1e-5, atol=0)


def _minimize(case, lower, upper):
    return timed(tw.minimize, case["cost"], case["start"], case["data"], lower=lower, upper=upper)
