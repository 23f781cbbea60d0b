"""What a run found."""

from __future__ import annotations

import importlib
import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from talweg.methods.deferred import completed, detached
from talweg.methods.history import History
from talweg.numerics.arguments import require_fraction, whole
from talweg.numerics.problem import Point, Problem
from talweg.objective import Parameters
from talweg.optimality.active import multipliers_and_violation
from talweg.optimality.verdict import Status, Verdict
from talweg.results import intervals
from talweg.results.bootstrap import MOST_RESAMPLES
from talweg.results.covariance import Covariance, DenseCovariance
from talweg.results.derived import derived
from talweg.results.inference import KINDS, Minimum
from talweg.results.intervals import Refits
from talweg.results.summary import Summary
from talweg.trace import nesting

_LARGEST_COVARIANCE = 10_000  # parameters; the matrix then takes 800 MB
_LEFT_BEHIND = "_problem", "_refits", "_deferred"  # which hold the cost and the data


class ConvergenceWarning(UserWarning):
    """A run ended without a minimum, and not at the user's own request.

    >>> import warnings
    >>> with warnings.catch_warnings(action="ignore", category=tw.ConvergenceWarning):
    ...     print(tw.minimize(lambda w: -w, 0.0).status)
    unbounded
    """


class Result:
    """The end of a run. `params` and `gradient` have the form of the start.

    A pickled or copied result leaves the cost and the data behind. It keeps the standard errors
    that had been computed by then.

    >>> result = tw.minimize(lambda w: (w["a"] - 3) ** 2 + 1, {"a": 0.0})
    >>> print(result.status, result.params["a"].round(6), round(result.cost, 6))
    converged 3.0 1.0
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
        refits: Refits | None = None,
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
        if problem and np.isnan(history.cost[:-1]).any():
            self._deferred: tuple[History, Problem | None] = history, detached(problem)
        else:
            self.history = history.shaped(parameters, validation)
        self._validation = validation  # the cost of every iteration, which a long history thins
        self._best: int | None = None  # the iteration of `params`, if that is not the last
        self._limit = verdict.limit  # that the cost tends to, if it is unbounded
        self.multipliers, self.violation = multipliers_and_violation(problem, point)
        self._parameters, self._point, self._problem = parameters, point, problem
        self._refits = refits
        self._others: list[Result] = []  # the other ends of several starts
        self._arrivals: list[History] = []  # of other starts that ended here
        self._errors: dict[str, Covariance] = {}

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
        return cls(parameters, None, *end, History.of((0, value, x, np.nan, np.nan)), notes)

    @cached_property
    def history(self) -> History:
        """The iterates. Epochs that the run had no need to evaluate are evaluated now.

        >>> tw.minimize(lambda w: w**2, 5.0, learning_rate=0.1, max_iter=2).history.cost
        array([25.  , 16.  , 10.24])
        """
        history, problem = self._deferred
        history = completed(history, problem) if problem else history
        self._deferred = history, None  # which frees the copy of the rows
        return history.shaped(self._parameters, self._validation)

    @property
    def converged(self) -> bool:
        """Whether the point passed the check for a local minimum.

        >>> tw.minimize(np.cosh, 5.0, max_iter=1).converged
        False
        """
        return self.status is Status.CONVERGED

    @property
    def minima(self) -> list[Result]:
        """The distinct results of the starts, best first. The first is this one.

        >>> result = tw.minimize(lambda w: (w**2 - 1) ** 2 + 0.1 * w, 2.0, starts=[-2.0])
        >>> [round(float(minimum.params), 2) for minimum in result.minima]
        [-1.01, 0.99]
        """
        return [self, *self._others]

    @property
    def names(self) -> list[str]:
        """The names of the flattened parameters, in the order of `covariance`.

        >>> tw.minimize(lambda w: w["a"] @ w["a"] + w["b"] ** 2, {"a": [1, 1], "b": 1}).names
        ['a[0]', 'a[1]', 'b']
        """
        return [*map(self._parameters.name, range(self._parameters.size))]

    def covariance(self, kind: str = "auto", *, clusters: Any = None) -> np.ndarray:
        """The matrix over the flattened parameters, with NaN where `standard_errors` has it.

        >>> result = tw.least_squares(lambda w, y: w - y, 0.0, data=[1, 2, 3, 6])
        >>> result.covariance().round(3)
        array([[1.167]])
        """
        if (size := self._parameters.size) > _LARGEST_COVARIANCE:
            raise ValueError(
                f"A covariance matrix is limited to {_LARGEST_COVARIANCE:,} parameters, and there "
                f"are {size:,}. Use standard_errors, or derived for some combinations of them."
            )
        return self._covariance(kind, clusters).among(np.arange(size))

    def standard_errors(self, kind: str = "auto", *, clusters: Any = None) -> Any:
        """Standard errors, in the form of `params`; NaN, with a note, where there are none.

        "sandwich" assumes only that the observations are independent, or that the `clusters` are,
        for which each observation has a label. "likelihood" is for a cost that is a negative
        log-likelihood, "least_squares" for a squared residual of constant variance, and
        "chi_square" for Σ(r/σ)² with known σ. "auto" is the first, or after `least_squares` that.

        >>> result = tw.least_squares(lambda w, y: w - y, 0.0, data=[1, 2, 3, 6])
        >>> print(result.standard_errors().round(2), result.standard_errors("sandwich").round(2))
        1.08 0.94
        """
        return self._parameters.unflatten(self._covariance(kind, clusters).errors.copy())

    def intervals(
        self,
        kind: str = "auto",
        *,
        level: float = 0.95,
        method: str = "wald",
        clusters: Any = None,
        resamples: int = 2000,
        seed: int = 0,
    ) -> tuple[Any, Any]:
        """The lower and the upper ends of confidence intervals, each in the form of `params`.

        "wald" goes a multiple of the standard error each way. "profile" goes to where the cost,
        minimised over the other parameters, has risen by as much, and is infinite if it never
        does. "bootstrap" fits `resamples` draws of the observations or clusters, whatever `kind`.

        >>> result = tw.least_squares(lambda w, y: w - y, 0.0, data=[1, 2, 3, 6])
        >>> np.round(result.intervals(level=0.9), 2)
        array([0.46, 5.54])
        """
        require_fraction("level", level)
        if method not in intervals.METHODS:
            choices = ", ".join(intervals.METHODS)
            raise ValueError(f"Unknown method {method!r}. Choose from {choices}.")
        if whole("resamples", resamples, 2) > MOST_RESAMPLES:
            raise ValueError(f"resamples is limited to {MOST_RESAMPLES:,}, not {resamples:,}.")
        kind, seed = self._named(kind, clusters), whole("seed", seed, 0)
        found: intervals.Found
        with np.errstate(all="ignore"):
            if method == "wald" or not self.converged:
                found = self._covariance(kind, clusters).intervals(self._point.x, level), []
            elif method == "profile":
                covariance, which = self._covariance(kind, clusters), range(self._parameters.size)
                found = intervals.by_profile(*self._refittable(), covariance, level, which)
            else:
                found = intervals.by_bootstrap(
                    *self._refittable(), level, clusters, resamples, seed
                )
        (low, high), notes = found
        self._note(notes)
        return self._parameters.unflatten(low), self._parameters.unflatten(high)

    def derived(
        self, function: Callable[[Any], Any], kind: str = "auto", *, clusters: Any = None
    ) -> tuple[Any, Any]:
        """`function(params)` and its standard error, by the delta method. An array gives a band.

        >>> result = tw.least_squares(lambda w, y: w - y, 0.0, data=[1, 2, 3, 6])
        >>> np.round(result.derived(lambda w: w**2), 2)
        array([9.  , 6.48])
        """
        covariance = self._covariance(kind, clusters)
        value, error = derived(function, self._parameters, self._point.x, covariance)
        if covariance.information and any(np.isnan(each).any() for each in nesting.leaves(error)):
            self._note(["A derived quantity has no error where the data do not determine it."])
        return value, error

    def summary(
        self, kind: str | None = "auto", *, level: float = 0.95, clusters: Any = None
    ) -> Summary:
        """The verdict and a table of estimates, with errors and intervals of this `kind` if any.

        >>> result = tw.least_squares(lambda w, y: w - y, 0.0, data=[1, 2, 3, 6])
        >>> print(result.summary())
        converged: ...
        parameter  estimate  std. error (least_squares)  95% low  95% high
        w              3.00                        1.08    -0.44      6.44
        """
        require_fraction("level", level)
        kind = kind and self._named(kind, clusters)
        known = self._problem is not None or (kind in self._errors and clusters is None)
        covariance = self._covariance(kind, clusters) if kind and known else None
        counts = f"{self.iterations:,} iterations, {self.evaluations:,} evaluations"
        above = [self.message, f"cost {self.cost:.10g}, {counts}"]
        label = kind if clusters is None else "clustered"
        names = self._parameters.name
        return Summary.of(above, self.notes, names, self._point.x, covariance, label, level)

    def plot(self, **options: Any) -> Any:
        """Draw the run, as `talweg.plot.result` does.

        >>> ax = tw.minimize(lambda w: w**2, 5.0, learning_rate=0.1).plot()
        """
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
        return self.__dict__ | {"history": self.history} | dict.fromkeys(_LEFT_BEHIND)

    def _named(self, kind: str, clusters: Any) -> str:
        if kind == "auto":
            return self._kind if clusters is None else "sandwich"
        if kind not in KINDS:
            raise ValueError(f"Unknown kind {kind!r}. Choose from {', '.join(KINDS)}.")
        if clusters is not None and kind != "sandwich":
            raise ValueError(f'clusters go with the kind "sandwich", not with {kind!r}.')
        return kind

    def _minimum(self) -> Minimum:
        if self._problem is None:
            raise ValueError(
                "This result was pickled or copied, so it no longer has the cost and the data. "
                "Only the standard errors that were asked for before that are kept."
            )
        return Minimum(self._problem, self._point)

    def _refittable(self) -> tuple[Minimum, Refits]:
        minimum = self._minimum()
        assert self._refits
        return minimum, self._refits

    def _covariance(self, kind: str, clusters: Any = None) -> Covariance:
        kind = self._named(kind, clusters)
        if kind in self._errors and clusters is None:
            return self._errors[kind]
        if self.converged:
            with np.errstate(all="ignore"):
                found = self._minimum().covariance(kind, clusters)
        else:
            reason = f"the run ended as {self.status}, not at a minimum"
            note = f"Standard errors ({kind}) are not defined: {reason}."
            found = DenseCovariance.none(self._parameters.size, note)
        self._note(found.notes)
        return self._errors.setdefault(kind, found) if clusters is None else found

    def _note(self, notes: list[str]) -> None:
        self.notes += [note for note in notes if note not in self.notes]
