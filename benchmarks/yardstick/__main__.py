"""Scores the solver: python -m benchmarks.yardstick FOLDER [SET ...] [--only NAME ...]

FOLDER holds cutest/, nist/ and cases/. A run that is not solved gets a line: its outcome, its
evaluations, its CPU time and what was said. A false failure is solved too, though it says not.
"""

import os

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"  # before NumPy loads

import argparse
import sys
import warnings
from functools import partial
from pathlib import Path

from scipy.optimize import rosen

import talweg as tw
from benchmarks.yardstick import cases, generated, published
from benchmarks.yardstick.scores import Outcome, isolated, summary

USUAL = ("mgh", "nist", "faults", "jobs", "verdicts", "small", "large")
FURTHER = ("starts", "edges", "science", "constrained", "planted", "infeasible")


def runs_of(name, folder, ipopt):
    others = {
        "mgh": published.mgh_runs,
        "nist": published.nist_runs,
        "small": partial(published.cutest_runs, "small", ipopt=ipopt),
        "large": partial(published.cutest_runs, "large"),
        "constrained": partial(published.cutest_runs, "constrained", ipopt=ipopt),
        "planted": generated.planted_runs,
        "infeasible": generated.infeasible_runs,
        "faults": partial(cases.runs, cases.fault, "faults"),
        "jobs": partial(cases.runs, cases.job, "jobs"),
    }
    return others.get(name, partial(cases.runs, cases.assertion, name))(folder)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "sets", nargs="*", help=f"by default {', '.join(USUAL)}; also {', '.join(FURTHER)}"
    )
    parser.add_argument("--only", nargs="+", metavar="NAME", help="as in meyer, or meyer/10")
    parser.add_argument("--each", action="store_true", help="a line for solved runs too")
    parser.add_argument("--ipopt", action="store_true", help="time IPOPT on the small problems")
    asked = parser.parse_args()
    if not asked.folder.is_dir():
        parser.error(f"no such folder: {asked.folder}")
    if unknown := set(asked.sets) - {*USUAL, *FURTHER}:
        parser.error(f"no such set: {', '.join(unknown)}")

    warnings.simplefilter("ignore")
    tw.minimize(rosen, [0.0, 0.0])  # so that no run is charged for imports
    sys.dont_write_bytecode = True  # the folder is only read
    lines = []
    for name in asked.sets or USUAL:
        scores = []
        for problem, run in runs_of(name, asked.folder, asked.ipopt).items():
            if not asked.only or {problem, problem.split("/")[0]} & set(asked.only):
                scores.append(score := isolated(run))
                if asked.each or asked.only or score.outcome is not Outcome.SOLVED:
                    print(score.line(problem), flush=True)
        if scores:
            lines.append(f"{name}: {summary(scores)}")
            print(lines[-1], flush=True)
    if not lines:
        parser.error("these sets hold no such problem")
    if len(lines) > 1:
        print("", *lines, sep="\n")


if __name__ == "__main__":
    main()
