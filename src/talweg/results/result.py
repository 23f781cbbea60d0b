"""What a run found."""

from __future__ import annotations

import importlib
import math
from dataclasses import replace
from typing import Any

import numpy as np

from talweg.methods.history import History
from talweg.numerics.problem import Point, Problem
from talweg.objective import Parameters
from talweg.optimality.verdict import Status, Verdict
from talweg.results import inference
from talweg.results.summary import Summary


class ConvergenceWarning(UserWarning):
    """A run ended without a minimum, and not at the user's own request."""


class Result:
    """The end of a run. `params` and `gradient` have the form of the start.

    A pickled or copied result leaves the cost and the data behind. It keeps the standard errors
    that had been computed by then.
    """

    _kind = "sandwich"  # what "auto" stands for; `least_squares` sets its own

    def __init__(
        self,
        parameters: Parameters,
        problem: Problem | None,
        point: Point,
        verdict: Verdict,
        history: History,
        notes: list[str],
        validation: np.ndarray | None = None,
    ) -> None:
        gradient = point.gradient
        if problem and problem.l1 is not None:  # the shortest subgradient, which no bound blocks
            gradient = replace(problem, lower=None, upper=None).slope(point)
        self.params, self.cost = parameters.unflatten(point.x.copy()), point.value
        self.gradient = parameters.unflatten(gradient.copy())
        self.status, self.message = verdict.status, f"{verdict.status}: {verdict.message}"
        self.notes = [*notes, *verdict.notes]
        self.iterations = int(history.iteration[-1])
        self.evaluations = math.ceil(problem.tally.passes) if problem else 0
        self.history = history.shaped(parameters, validation)
        self._validation = validation  # the cost of every iteration, which a long history thins
        self._limit = verdict.limit  # that the cost tends to, if it is unbounded
        self._parameters, self._point, self._problem = parameters, point, problem
        self._others: list[Result] = []  # the other ends of several starts
        self._arrivals: list[History] = []  # of other starts that ended here
        self._errors: dict[str, np.ndarray] = {}

    @classmethod
    def unstarted(
        cls, parameters: Parameters, value: float, max_time: float | None, notes: list[str]
    ) -> Result:
        """The start, where time ran out before the gradient could be computed."""
        x, unknown = parameters.start, np.full(parameters.size, np.nan)
        message = (
            f"max_time={max_time:g} ran out while the cost was being traced and differentiated, "
            "so this is still the start. Raise max_time."
        )
        end = Point(x, value, unknown, abs(value)), Verdict(Status.BUDGET, message)
        result = cls(parameters, None, *end, History.of((0, value, x, np.nan, np.nan)), notes)
        result._errors = dict.fromkeys(inference.KINDS, inference.unknown(x.size))
        return result

    @property
    def converged(self) -> bool:
        return self.status is Status.CONVERGED

    @property
    def minima(self) -> list[Result]:
        """The distinct results of the starts, best first. The first is this one."""
        return [self, *self._others]

    @property
    def names(self) -> list[str]:
        """Of the flattened parameters, in the order of `covariance`."""
        return [*map(self._parameters.name, range(self._parameters.size))]

    def covariance(self, kind: str = "auto") -> np.ndarray:
        """The matrix over the flattened parameters, with NaN where `standard_errors` has it."""
        return self._covariance(kind).copy()

    def standard_errors(self, kind: str = "auto") -> Any:
        """Standard errors, in the form of `params`; NaN, with a note, where there are none.

        "sandwich" assumes only that rows are independent. "likelihood" is for a cost that is a
        negative log-likelihood, "least_squares" for a squared residual of constant variance, and
        "chi_square" for Σ(r/σ)² with known σ. "auto" is the first, or after `least_squares` that.
        """
        return self._parameters.unflatten(self._flat_errors(kind))

    def summary(self, kind: str | None = "auto") -> Summary:
        """The verdict and a table of estimates, with standard errors of this `kind` if any."""
        kind = self._kind if kind == "auto" else kind
        known = kind is not None and (self._problem is not None or kind in self._errors)
        errors = self._flat_errors(kind) if kind and known else None
        counts = f"{self.iterations:,} iterations, {self.evaluations:,} evaluations"
        above = [self.message, f"cost {self.cost:.10g}, {counts}"]
        return Summary.of(above, self.notes, self._parameters.name, self._point.x, errors, kind)

    def plot(self, **options: Any) -> Any:
        """Draw the run, as `talweg.plot.result` does."""
        return importlib.import_module("talweg.plot").result(self, **options)

    def __repr__(self) -> str:
        with np.printoptions(threshold=20, precision=6):
            lines = [
                self.message,
                f"params: {self.params}",
                f"cost: {self.cost:.10g} after {self.iterations:,} iterations",
            ]
        return "\n".join(lines + [f"note: {note}" for note in self.notes])

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_problem": None}

    def _flat_errors(self, kind: str) -> np.ndarray:
        return np.sqrt(np.maximum(self._covariance(kind).diagonal(), 0))

    def _covariance(self, kind: str) -> np.ndarray:
        kind = self._kind if kind == "auto" else kind
        if kind not in inference.KINDS:
            raise ValueError(f"Unknown kind {kind!r}. Choose from {', '.join(inference.KINDS)}.")
        if kind not in self._errors:
            if self._problem is None:
                raise ValueError(
                    "This result was pickled or copied, so it no longer has the cost and the "
                    f"data. Call standard_errors({kind!r}) before saving it."
                )
            self._errors[kind], notes = inference.covariance(
                self._problem, self._point, self.status, kind
            )
            self.notes += [note for note in notes if note not in self.notes]
        return self._errors[kind]
