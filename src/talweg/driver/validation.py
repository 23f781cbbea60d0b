"""The cost on rows that are held out of the fit, and stopping early by it."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from talweg.data.validation import named_tables
from talweg.numerics.arguments import whole
from talweg.numerics.problem import Point
from talweg.objective import Cost, Objective
from talweg.optimality.verdict import Status, Verdict, sentences


class Patience(NamedTuple):
    iterations: int
    first: int = 0  # the first iteration that may be the best. An estimator always trains.


class Validation(NamedTuple):
    objective: Objective  # on the held-out rows, without penalties
    patience: Patience | None


@dataclass
class HeldOut:
    """The user's `validation` and `patience`."""

    rows: dict[str, Any]  # the arguments `data` and `sample_weight`
    patience: Patience | None
    _built: dict[bool, Validation] = field(default_factory=dict)

    def validation(self, build: Callable[..., Objective], cost: Cost) -> Validation:
        """Traced only if the `cost` of the fit is."""
        if (is_traced := cost.differentiation == "exact") not in self._built:
            gradient = None if is_traced else "finite differences"
            try:
                objective = build(**self.rows, l1=None, l2=None, gradient=gradient)
                start = objective.parameters.start
                if not math.isfinite(objective.cost.value(start)):
                    raise objective.cost.explain_non_finite(start)
            except (TypeError, ValueError, IndexError) as error:
                if type(error) in (TypeError, ValueError, IndexError):
                    raise type(error)(f"With the rows of validation as data: {error}") from error
                raise
            self._built[is_traced] = Validation(objective, self.patience)
        return self._built[is_traced]


def read_held_out(validation: Any, patience: Any, data: Any, is_weighted: bool) -> HeldOut | None:
    if patience is not None and not isinstance(patience, Patience):
        patience = Patience(whole("patience", patience, 1))
    if validation is None:
        if patience:
            raise ValueError("patience watches the cost on held-out rows. Give them as validation.")
        return None
    if data is None:
        raise ValueError("validation holds rows like those of data, but no data was given.")
    tables = validation if isinstance(validation, tuple) else (validation,)
    given, kind = named_tables(data), type(validation).__name__
    count = len(given)
    if len(tables) != count and not (is_weighted and len(tables) == count + 1):
        raise ValueError(
            f"validation must be a tuple of as many arrays as data has, {count}, but is "
            f"{f'one of {len(tables)}' if tables is validation else f'a {kind}'}. "
            "They hold the rows that are held out. With sample_weight, one more may weigh those."
        )
    for (name, own), held in zip(given.items(), tables, strict=False):
        _check_columns(name, own, held)
    return HeldOut({"data": tables[:count], "sample_weight": (*tables, None)[count]}, patience)


def _check_columns(name: str, own: Any, held: Any) -> None:
    """The cost reads a row by position, so two data frames must list their columns alike."""
    if not all(hasattr(frame, "columns") and hasattr(frame, "dtypes") for frame in (own, held)):
        return
    for position, (ours, theirs) in enumerate(zip(own.columns, held.columns, strict=False)):
        if ours != theirs:
            raise ValueError(
                f"Column {position} of {name} is {ours!r}, but in validation it is {theirs!r}. "
                "Give both frames the same columns in the same order, or pass arrays."
            )


@dataclass
class Record:
    """The validation costs of one run, and its best iterate."""

    costs: list[float] = field(default_factory=list)  # by iteration; NaN where none was taken
    best: Point | None = None
    best_at: int = 0

    @property
    def lowest(self) -> float:
        return self.costs[self.best_at] if self.best else math.inf

    def follow(self, validation: Validation, iteration: int, point: Point) -> None:
        if iteration < len(self.costs):
            return
        cost = validation.objective.cost.value(point.x)
        first = validation.patience.first if validation.patience else 0
        if cost < self.lowest and iteration >= first:
            self.best, self.best_at = point, iteration
        self.costs = self.up_to(iteration - 1)
        self.costs.append(cost)

    def up_to(self, iteration: int) -> list[float]:
        missing = iteration + 1 - len(self.costs)
        return self.costs + [math.nan] * missing if missing else self.costs

    def stop(self, patience: Patience | None) -> Verdict | None:
        if not patience or (idle := len(self.costs) - 1 - self.best_at) < patience.iterations:
            return None
        plural = "s" * (idle > 1)
        return Verdict(
            Status.STOPPED, f"the validation cost has not fallen in {idle:,} iteration{plural}."
        )

    def at_best(self, last: Verdict) -> Verdict:
        """The verdict for the best iterate, of a run that went on and ended with `last`."""
        message = last.message
        if last.status is not Status.STOPPED:
            message = f"at iteration {len(self.costs) - 1:,}, {message}"
        best = f"the result is iteration {self.best_at:,}, with the lowest validation cost"
        # These two say that the run had reached its goal, and that was at another point.
        passed = last.status in (Status.CONVERGED, Status.UNBOUNDED)
        status = Status.STOPPED if passed else last.status
        return Verdict(status, sentences(message, f"{best}, {self.lowest:.6g}."))
