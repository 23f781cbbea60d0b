"""The covariance of the estimates, of each kind that the cost allows."""

from __future__ import annotations

import contextlib
import dataclasses
import math
from functools import cached_property, partial
from typing import Any

import numpy as np

from talweg.numerics.lifting import lifting
from talweg.numerics.problem import Point, Problem, Tally
from talweg.numerics.work import MOST_DENSE
from talweg.optimality.edges import is_against_edge
from talweg.results import information, noise
from talweg.results.covariance import Covariance, DenseCovariance, Undefined
from talweg.results.information import MOST_PARAMETERS, Information, require_unchanged
from talweg.results.observations import Observations
from talweg.results.reading.factors import Shares
from talweg.results.sandwich import are_few, meat, sandwich, shares
from talweg.results.sparse import SparseCovariance, SparseInverse

KINDS = ("sandwich", "likelihood", "least_squares", "chi_square")
ADVICE = " Use the kind"
_USES = {
    "sandwich": "",
    "likelihood": " if the cost is a negative log-likelihood",
    "least_squares": " if the noise is the same everywhere",
    "chi_square": " if the cost is a χ²",
}
_ROUGH = "The cost is far from a parabola within the standard errors"


class Minimum:
    """The end of a run, and what has been measured there. `problem` has the same minimum as the
    run's, and the cost of the `observations`."""

    def __init__(self, problem: Problem, point: Point, trusts_factor: bool = False) -> None:
        self.trusts_factor = trusts_factor  # as where the cost is ours
        problem = dataclasses.replace(problem, tally=Tally())
        require_unchanged(problem, point, "standard errors")
        self.observations = Observations(problem, point.x)
        self.problem, self.point, self._written = problem, point, self.observations.written
        if self._written and self.observations.cost is not problem.cost:
            self.problem = dataclasses.replace(problem, cost=self.observations.cost)
            self.point = self.problem.evaluate(point.x)
            if point.multipliers is not None:
                multipliers = point.multipliers / self._written.outer_slope
                self.point = self.point._replace(multipliers=multipliers)

    def covariance(self, kind: str, clusters: Any = None) -> Covariance:
        try:
            return self._covariance(kind, clusters)
        except Undefined as reason:
            others = [f'"{other}"{_USES[other]}' for other in KINDS if self._has(other, kind)]
            advice = f"{ADVICE} {', or '.join(others)}." if others else ""
            note = f"Standard errors ({kind}) are not defined: {reason}.{advice}"
            return DenseCovariance.none(self.point.x.size, note)

    def _has(self, kind: str, other_than: str) -> bool:
        try:
            return kind != other_than and bool((self._covariance(kind).errors > 0).any())
        except Undefined:
            return False

    def _covariance(self, kind: str, clusters: Any = None) -> Covariance:
        problem, x = self.problem, self.point.x
        if problem.constraints and (lifted := lifting(problem)) and lifted.has_kinked_rows:
            raise Undefined("a constraint has kinks")
        self.require_interior()
        if kind == "sandwich":
            found = self._sandwich(None if clusters is None else self.observations.codes(clusters))
        elif self.is_on_kinks:
            raise Undefined("the cost has kinks at its minimum, and no curvature there")
        else:
            found = self._least_squares() if kind == "least_squares" else self._likelihood(kind)
        assert found.information
        (lower, upper), loose = problem.box, found.information.is_loose()
        found.held = information.held_at(problem, x) & (lower < upper)
        if problem.constraints and (problem.constraints.lower < problem.constraints.upper).any():
            assert isinstance(found, DenseCovariance)
            found.held |= ~found.axes.any(axis=1) & ~loose & (lower < upper)
        few = np.isnan(found.errors) & ~loose & ~found.held
        found.notes += [
            f"No standard error for {problem.names(which)}: {reason}."
            for which, reason in (
                (few, "determined by too few observations to show their spread"),
                (found.held, "held at a bound or a constraint, or at zero by l1"),
                (loose, "not determined by the cost"),
            )
            if which.any()
        ]
        if self.is_penalised:
            found.notes.append(
                "A penalty shrinks the estimates and their standard errors, which do not allow "
                "for that shrinkage."
            )
        return found

    def require_interior(self) -> None:
        if not self.problem.constraints and is_against_edge(self.problem, self.point):
            raise Undefined("the minimum lies on the edge of the cost's domain")

    @property
    def is_penalised(self) -> bool:
        penalties = self.problem.l1, self.problem.cost.setting.l2
        terms = self._written.sum.terms if self._written else []
        return any(term.is_penalty for term in terms) or any(each is not None for each in penalties)

    @cached_property
    def is_on_kinks(self) -> bool:
        """A kink inside a residual does not count: the residuals' signs cancel its effect."""
        if self._written and self._written.sum.is_trimmed:
            return True  # Its kinks repel the minimum, but count all the same.
        return information.is_on_kinks(self.problem, self.point) and not self.observations.squares

    @cached_property
    def information(self) -> Information | SparseInverse:
        """From the rate at which the gradient changes, whatever the cost is."""
        return self._secants() if self.is_on_kinks else self._hessian

    def _secants(self) -> Information:
        spread, count = partial(meat, self.observations), int(self.observations.live.sum())
        return information.by_secants(self.problem, self.point, spread, count)

    @cached_property
    def _hessian(self) -> Information | SparseInverse:
        return self._measure(gauss_newton=False)

    @cached_property
    def _gauss_newton(self) -> Information | SparseInverse:
        return self._measure(gauss_newton=True)

    def _measure(self, gauss_newton: bool) -> Information | SparseInverse:
        problem, x = self.problem, self.point.x
        may_be_sparse = x.size > MOST_DENSE and not problem.constraints
        if may_be_sparse and (found := SparseInverse.of(problem, x, gauss_newton)):
            return found
        if x.size > MOST_PARAMETERS:
            raise Undefined(
                f"beyond {MOST_PARAMETERS:,} parameters they need a sparse Hessian, and no "
                "constraints"
            )
        return information.by_hessian(problem, self.point, gauss_newton)

    def _is_rough(self, found: Covariance) -> bool:
        """Whether errors from the Hessian are in doubt, as at the rounded kink of √(r² + ε)."""
        problem = self.problem
        if problem.cost.is_least_squares or not problem.is_exact or self.is_on_kinks:
            return False
        return isinstance(found, DenseCovariance) and information.is_rough(
            problem, self.point, found
        )

    def _sandwich(self, clusters: np.ndarray | None) -> Covariance:
        found = sandwich(self.observations, self.information, clusters)
        if not self._is_rough(found):
            return found
        rank, advice = self.information.rank, "They are unreliable, so use bootstrap intervals"
        with contextlib.suppress(Undefined):
            if not are_few(self.observations, rank) and (secants := self._secants()).rank == rank:
                found = sandwich(self.observations, secants, clusters)
                advice = "Secants take the place of its Hessian"
        found.notes.append(f"{_ROUGH} (sandwich). {advice}.")
        return found

    def _least_squares(self) -> Covariance:
        squares = self.observations.squares or self.observations.implied_squares()
        if not squares:
            raise Undefined(
                "the cost is not seen to be a sum of squares. If it is one, give its residuals "
                "to least_squares"
            )
        self.observations.require_own_data()
        notes = self.observations.check_unmixed()
        if not (self.problem.cost.is_least_squares or self.problem.is_quadratic):
            notes += ["The full Hessian stands in for the Gauss-Newton matrix of this cost."]
        known = self._gauss_newton
        freedom = self.observations.residual_freedom(squares, known.rank)
        self.observations.require_spare(freedom, squares.residuals)
        noise.require_constant(squares, freedom)
        return _multiple(known, 2 * squares.total / freedom, notes, freedom)

    def _likelihood(self, kind: str) -> Covariance:
        """The cost is −log L, or for a χ² twice that."""
        observations, squares = self.observations, self.observations.squares
        if kind == "likelihood" and squares and noise.is_concentrated(observations):
            return _multiple(self._hessian, 2 * squares.total / squares.residuals, [])
        notes = []
        if not self.trusts_factor:
            notes += noise.check_factor(observations, kind, self.point.x.size, self._shares)
        known = self._gauss_newton if kind == "chi_square" else self._hessian
        notes += noise.check_size(observations, kind, known.rank)
        found = _multiple(known, noise.MULTIPLES[kind] * self.problem.cost.setting.scale, notes)
        if self._is_rough(found):
            found.notes.append(f"{_ROUGH} ({kind}). They are unreliable, so use profile intervals.")
        if not self.is_penalised:
            found.measures = self._measures(kind, known.rank)
        return found

    def _shares(self) -> Shares | None:
        known = self._hessian
        return shares(self.observations, known) if isinstance(known, Information) else None

    def _measures(self, kind: str, rank: int) -> dict[str, float]:
        """Of the fit as a whole, by which models are compared."""
        setting, squares = self.problem.cost.setting, self.observations.squares
        total = self.point.value / setting.scale
        if kind == "chi_square":
            if not squares:
                return {"χ²": total}
            freedom = self.observations.residual_freedom(squares, rank)
            return {"χ²": squares.total / setting.scale, "degrees of freedom": freedom}
        measures = {"log-likelihood": -total, "AIC": 2 * total + 2 * rank}
        with contextlib.suppress(Undefined):
            data = setting.data if self.observations.has_rows else None
            count = data.total_weight if data else self.observations.live.sum()
            measures["BIC"] = 2 * total + rank * math.log(count)
        return measures


def _multiple(
    known: Information | SparseInverse,
    dispersion: float,
    notes: list[str],
    freedom: float = math.inf,
) -> Covariance:
    found: Covariance
    if isinstance(known, SparseInverse):
        found = SparseCovariance(information=known)
    else:
        variances = np.full(known.rank, dispersion)
        found = DenseCovariance(information=known, axes=known.root, variances=variances)
    return dataclasses.replace(found, dispersion=dispersion, notes=notes, freedom=freedom)
