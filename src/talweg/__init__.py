"""Write the cost in plain NumPy. talweg differentiates it, compiles it and minimises it."""

import importlib
from typing import Any

from talweg import methods, rates
from talweg.curve_fitting import curve_fit
from talweg.data.stacks import each
from talweg.driver.least_squares import least_squares
from talweg.driver.many.minimize_each import minimize_each
from talweg.driver.minimize import minimize
from talweg.objective import Objective, compile
from talweg.objective.prediction import apply
from talweg.optimality.verdict import Status
from talweg.results.many import Results
from talweg.results.result import ConvergenceWarning, Result
from talweg.scipy_front import scipy_method
from talweg.trace.random import dropout

__version__ = "0.1.0"
__all__ = [
    "ConvergenceWarning",
    "Objective",
    "Result",
    "Results",
    "Status",
    "apply",
    "compile",
    "curve_fit",
    "dropout",
    "each",
    "least_squares",
    "methods",
    "minimize",
    "minimize_each",
    "rates",
    "scipy_method",
]


def __getattr__(name: str) -> Any:
    """Load on first use the parts that need Matplotlib or scikit-learn."""
    if name in ("plot", "estimators"):
        return importlib.import_module(f"talweg.{name}")
    raise AttributeError(f"module 'talweg' has no attribute {name!r}")
