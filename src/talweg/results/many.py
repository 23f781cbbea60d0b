"""What many fits of one cost found."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from talweg.methods.history import History
from talweg.numerics.problem import Point, Problem
from talweg.objective import Parameters
from talweg.optimality.verdict import Status, Verdict, bound_notes, minimum
from talweg.results.intervals import Refits
from talweg.results.result import Result
from talweg.results.summary import Summary, rounded

_STATUSES = list(Status)
_OPEN = -1  # the code of a fit that has not ended
_MOST_FITS, _MOST_PARAMETERS = 30, 8  # that a summary shows


class Ends:
    """Where the fits ended, in arrays that are filled as they do. A fit with no end has NaN."""

    def __init__(self, count: int, size: int) -> None:
        self.x, self.cost = np.full((count, size), np.nan), np.full(count, np.nan)
        self.codes = np.full(count, _OPEN, np.int8)
        self.iterations = np.zeros(count, np.int64)
        self.decrement = np.full(count, np.nan)  # of a fit that has ended cleanly in a lane
        self.verdicts: dict[int, Verdict] = {}
        self._rest: Verdict | None = None  # of the fits that never had their turn

    def have(self, *statuses: Status) -> np.ndarray:
        return np.isin(self.codes, [_STATUSES.index(status) for status in statuses])

    def open(self, among: np.ndarray | None = None) -> np.ndarray:
        """The fits that have not ended."""
        if among is None:
            return np.flatnonzero(self.codes == _OPEN)
        return among[self.codes[among] == _OPEN]

    def take_minima(self, fits: np.ndarray, *values: np.ndarray) -> None:
        """`values` are the parameters, the costs, the iterations and the decrements."""
        self.x[fits], self.cost[fits], self.iterations[fits], self.decrement[fits] = values
        self.codes[fits] = _STATUSES.index(Status.CONVERGED)

    def reopen(self, fits: np.ndarray) -> None:
        self.take_minima(fits, *np.array([np.nan, np.nan, 0, np.nan]))
        self.codes[fits] = _OPEN

    def take(self, fit: int, result: Result) -> None:
        self.x[fit], self.cost[fit] = result._point.x, result.cost
        self.iterations[fit] = result.iterations
        message = result.message.removeprefix(f"{result.status}: ")
        self._judge([fit], Verdict(result.status, message, tuple(result.notes)))

    def refuse(self, fits: list[int], reason: str) -> None:
        self._judge(fits, Verdict(Status.INVALID, reason))

    def paste(self, first: int, part: Ends) -> None:
        """Take the ends of the fits from `first` on."""
        for name in ("x", "cost", "codes", "iterations", "decrement"):
            getattr(self, name)[first : first + len(part.cost)] = getattr(part, name)
        self.verdicts |= {first + fit: verdict for fit, verdict in part.verdicts.items()}

    def close(self, verdict: Verdict) -> None:
        """End the fits that are still open."""
        self.codes[self.codes == _OPEN], self._rest = _STATUSES.index(verdict.status), verdict

    def verdict(self, fit: int) -> Verdict:
        if not np.isnan(left := self.decrement[fit]):
            return minimum(f"the curvature predicts a further decrease of {left:.2g}, within tol")
        assert self._rest
        return self.verdicts.get(fit, self._rest)

    def _judge(self, fits: list[int], verdict: Verdict) -> None:
        self.verdicts |= dict.fromkeys(fits, verdict)
        self.codes[fits] = _STATUSES.index(verdict.status)


class Source(NamedTuple):
    """What needs the cost and the data."""

    problem: Callable[[int, np.ndarray], Problem | None]  # of a fit that ended at a point
    # Of many fits at once, with a mark on those for which they could be found that way.
    errors: Callable[[Results, np.ndarray, str], tuple[np.ndarray, np.ndarray]]
    refits: Refits


class Results:
    """Arrays with an entry for each fit. `params` has the form of the start, with the fits first.

    `results[k]` is the `Result` of fit k, whose history holds only its end. `groups` are the sorted
    labels, or None. Pickled or copied results leave the cost and the data behind.

    >>> fits = tw.minimize_each(lambda w, y: (w - y) ** 2, 0.0, tw.each([[1, 3], [5, 9]]))
    >>> len(fits), fits.cost.round(6), fits[0].converged
    (2, array([1., 4.]), True)
    """

    def __init__(
        self,
        parameters: Parameters,
        ends: Ends,
        groups: np.ndarray | None,
        source: Source,
    ) -> None:
        self.params, self.cost = parameters.unflatten(ends.x), ends.cost
        self.iterations, self.groups = ends.iterations, groups
        self.converged = ends.have(Status.CONVERGED)
        self._parameters, self._ends = parameters, ends
        self._source: Source | None = source
        self._errors: dict[str, np.ndarray] = {}

    @cached_property
    def status(self) -> np.ndarray:
        """The status of each fit, as an array of strings.

        >>> fits = tw.minimize_each(lambda w, y: (w - y) ** 2, 0.0, tw.each([[1, 3], [5, 9]]))
        >>> print(fits.status)
        ['converged' 'converged']
        """
        return np.array([status.value for status in _STATUSES])[self._ends.codes]

    def __len__(self) -> int:
        return len(self.cost)

    def __iter__(self) -> Iterator[Result]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: int) -> Result:
        if not hasattr(index, "__index__") or np.ndim(index):
            raise TypeError(
                f"A fit is chosen by its position, not by {index!r:.80}. "
                "Select from the arrays instead, such as params and groups."
            )
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"There are {len(self):,} fits, so there is no fit {index}.")
        fit, ends = index % len(self), self._ends
        x, value = ends.x[fit].copy(), float(ends.cost[fit])
        problem = self._source.problem(fit, x) if self._source and np.isfinite(value) else None
        point, slope = Point(x, value, x * np.nan, abs(value)), np.nan
        if problem:
            with np.errstate(all="ignore"):
                point = problem.evaluate(x)._replace(value=value)
                slope = float(np.linalg.norm(problem.slope(point)))
        history = History.of((int(ends.iterations[fit]), value, x, np.nan, slope))
        verdict = ends.verdict(fit)
        if problem and fit not in ends.verdicts:
            verdict = verdict._replace(notes=bound_notes(problem, point))
        refits = self._source.refits if self._source else None
        return Result(self._parameters, problem, point, verdict, history, [], refits)

    def standard_errors(self, kind: str = "sandwich") -> Any:
        """Those of each fit's `Result`, in the form of `params`; NaN where there are none.

        >>> fits = tw.minimize_each(lambda w, y: (w - y) ** 2, 0.0, tw.each([[1, 3], [5, 9]]))
        >>> fits.standard_errors("least_squares").round(6)
        array([1., 2.])
        """
        if kind not in self._errors:
            self._errors[kind] = self._flat_errors(np.arange(len(self)), kind)
        return self._parameters.unflatten(self._errors[kind].copy())

    def summary(self, kind: str | None = "sandwich") -> Summary:
        """A count of the verdicts, and a row for each of the first fits.

        >>> fits = tw.minimize_each(lambda w, y: (w - y) ** 2, 0.0, tw.each([[1, 3], [5, 9]]))
        >>> print(fits.summary())
        2 fits: 2 converged
        ...
        """
        shown, size = np.arange(min(len(self), _MOST_FITS)), self._parameters.size
        columns = range(min(size, _MOST_PARAMETERS))
        known = kind and (self._source or kind in self._errors)
        errors = self._flat_errors(shown, kind) if kind and known else None
        names = map(self._parameters.name, columns)
        rows = [["fit" if self.groups is None else "group", "status", "cost", *names]]
        for fit in shown:
            x = self._ends.x[fit]
            cells = [
                " ± ".join(rounded(x[k], errors[fit, k]))
                if errors is not None and np.isfinite(errors[fit, k])
                else f"{x[k]:.6g}"
                for k in columns
            ]
            label = fit if self.groups is None else self.groups[fit]
            status = _STATUSES[self._ends.codes[fit]]
            rows.append([str(label), status, f"{self.cost[fit]:.6g}", *cells])
        hidden = {"fits": len(self) - len(shown), "parameters": size - len(columns)}
        below = [f"and {count:,} more {what}" for what, count in hidden.items() if count]
        if errors is not None:
            below.append(f"± gives the standard error ({kind}).")
        return Summary.table([repr(self)], rows, below)

    def __repr__(self) -> str:
        return f"{len(self):,} fits: {_counted(self._ends.codes)}"

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_source": None}

    def _flat_errors(self, fits: np.ndarray, kind: str) -> np.ndarray:
        if kind in self._errors:
            return self._errors[kind][fits]
        errors = np.full((len(fits), self._parameters.size), np.nan)
        places = np.flatnonzero(self.converged[fits])
        if self._source:
            errors[places], is_known = self._source.errors(self, fits[places], kind)
            places = places[~is_known]
        for place in places:
            errors[place] = self._parameters.flatten(self[fits[place]].standard_errors(kind))
        return errors

    def _complaint(self, bad: np.ndarray) -> str:
        """The warning on the marked fits."""
        first = int(np.argmax(bad))
        verdict = self._ends.verdict(first)
        group = "" if self.groups is None else f" (group {self.groups[first]})"
        return (
            f"{np.count_nonzero(bad):,} of {len(self):,} fits found no minimum: "
            f"{_counted(self._ends.codes[bad])}. The first is fit {first}{group}, "
            f"{verdict.status}: {verdict.message}"
        )


def _counted(codes: np.ndarray) -> str:
    counts = zip(np.bincount(codes), _STATUSES, strict=False)
    return ", ".join(f"{count:,} {status}" for count, status in counts if count)
