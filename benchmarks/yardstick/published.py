"""The published sets. Each function gives the runs of one, by name."""

import csv
from functools import partial

import numpy as np
from scipy import optimize

import talweg as tw
from benchmarks import mgh, nist
from benchmarks.yardstick.scores import Outcome, Score, load, timed

NIST_DIGITS = 4  # the usual mark of a solved problem (McCullough, 1998)
PAPER_ERROR = 1e-5  # relative, of a minimum that is cut to six digits
ZERO = 1e-12


def cutest_runs(size, folder, ipopt=False):
    """The folder's script builds, runs and judges each problem. Its table is only read."""
    script = load(folder / "cutest" / "cutest.py")
    if ipopt:
        script.ca.load_nlpsol("ipopt")
    outcomes = {
        "solved": Outcome.SOLVED,
        "modest": Outcome.FALSE_FAILURE,
        "FALSE": Outcome.FALSE_SUCCESS,
    }

    def ipopt_seconds(row):
        """As among the script's peers: IPOPT is given the expression, and makes its derivatives."""
        problem = script.Problem(row["problem"], row["argument"])
        problem.exact("fg")
        return timed(problem.solve, "IPOPT", problem.x0, problem.lo, problem.hi)[1]

    def run(row):
        best, ends = script.measure(row, ["talweg"])
        end = ends["talweg"]
        remark = f"cost {end['cost']:.9g}, best {best:.9g}; {end['said']}"
        outcome = outcomes.get(end["outcome"], Outcome.FAILED)
        score = Score(outcome, end["evaluations"], end["seconds"], remark)
        if ipopt and end["gap"] <= script.TOL and row["IPOPT"] in ("solved", "modest"):
            score.figures["time/IPOPT"] = end["seconds"] / ipopt_seconds(row)
        return score

    with (folder / "cutest" / "cutest.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["set"] == size]
    return {row["problem"]: partial(run, row) for row in rows}


def nist_runs(folder):
    def run(path, number):
        (*starts, certified, _), x, y = nist.read(path)
        result, seconds = timed(nist.fit, path.stem, starts[number - 1], x, y)
        digits = nist.digits(result.params, certified)
        outcome = Outcome.of(digits >= NIST_DIGITS, result.converged)
        return Score(outcome, result.evaluations, seconds, result.message, {"digits": digits})

    paths = nist.files(folder / "nist")
    return {f"{path.stem}/{k}": partial(run, path, k) for path in paths for k in (1, 2)}


def mgh_runs(_folder):
    def run(problem, factor):
        result, seconds = timed(tw.minimize, problem.cost, problem.scaled_start(factor))
        outcome = mgh_outcome(problem, result.params, result.status)
        remark = f"cost {result.cost:.7g}, best {problem.minima[0]:g}; {result.message}"
        return Score(outcome, result.evaluations, seconds, remark)

    return {
        f"{name}/{factor}": partial(run, problem, factor)
        for name, problem in mgh.PROBLEMS.items()
        for factor in (1, 10, 100)
        if np.isfinite(problem.cost(problem.scaled_start(factor)))
    }


def mgh_outcome(problem, x, status):
    """Solved is a minimum of the paper's, another strict one, or an infimum called unbounded."""
    cost = problem.cost(x)
    if np.isclose(cost, problem.infima, rtol=PAPER_ERROR, atol=0).any():
        if status == "converged":
            return Outcome.FALSE_SUCCESS
        return Outcome.of(True, status == "unbounded")
    listed = np.isclose(cost, problem.minima, rtol=PAPER_ERROR, atol=ZERO).any()
    return Outcome.of(listed or _is_strict_minimum(problem, x), status == "converged")


def _is_strict_minimum(problem, x):
    """Whether SciPy gets no lower from `x`, and second differences rise above their rounding."""
    cost, steps = problem.cost(x), 1e-4 * np.diag(np.maximum(abs(x), 1e-2))

    def difference(a, b):
        f = problem.cost
        return f(x + a + b) - f(x + a - b) - f(x - a + b) + f(x - a - b)

    hessian = np.array([[difference(a, b) for a in steps] for b in steps])
    rounding = 100 * np.finfo(float).eps * cost
    if not (np.isfinite(hessian).all() and np.linalg.eigvalsh(hessian)[0] > rounding):
        return False
    end = optimize.least_squares(problem.residuals, x, x_scale="jac", ftol=1e-14, xtol=1e-14)
    return problem.cost(end.x) > (1 - 1e-6) * cost
