"""The covariance of the estimates, of each kind that the cost allows."""

from __future__ import annotations

import contextlib
import dataclasses
import math
from functools import cached_property, partial
from typing import Any

import numpy as np

from talweg.graph import elementwise as e
from talweg.numerics.lifting import lifting
from talweg.numerics.problem import Point, Problem, Tally
from talweg.numerics.tolerances import rounding
from talweg.numerics.work import MOST_DENSE
from talweg.optimality.active import active_constraints
from talweg.optimality.edges import is_against_edge
from talweg.results import information
from talweg.results.covariance import Covariance, DenseCovariance, Undefined
from talweg.results.information import Information
from talweg.results.observations import TOO_FEW, Observations
from talweg.results.reading import factors
from talweg.results.reading.squares import Squares
from talweg.results.sandwich import factored, meat, require_independent, sparse_scores
from talweg.results.sparse import SparseCovariance, SparseInverse

KINDS = ("sandwich", "likelihood", "least_squares", "chi_square")
MOST_PARAMETERS = 5000
ADVICE = " Use the kind"
_USES = {
    "sandwich": "",
    "likelihood": " if the cost is a negative log-likelihood",
    "least_squares": " if the noise is the same everywhere",
    "chi_square": " if the cost is a χ²",
}
# Observations, in all and for each parameter, at which the sandwich's errors are a tenth short.
_FEW, _FEW_EACH = 20, 5
_IMPLAUSIBLE = 5  # standard deviations of χ²
_USUAL = 3  # the same
_MATERIAL = 2  # standard deviations of s², within which it is uncertain anyway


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
        self._measured: dict[bool, Information | SparseInverse] = {}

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
            found = self.sandwich(None if clusters is None else self.observations.codes(clusters))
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
        if not self.is_on_kinks:
            return self._information(False)
        spread, count = partial(meat, self.observations), int(self.observations.live.sum())
        return information.by_secants(self.problem, self.point, spread, count)

    def _information(self, gauss_newton: bool) -> Information | SparseInverse:
        if gauss_newton not in self._measured:
            self._measured[gauss_newton] = self._measure(gauss_newton)
        return self._measured[gauss_newton]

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

    def sandwich(self, clusters: np.ndarray | None) -> Covariance:
        """H⁻¹·meat·H⁻¹. With clusters it has the usual factor for small samples, CR1. Without,
        only its intervals have one: that of MacKinnon and White's HC1, with Student's t."""
        observations = self.observations
        count = int(observations.live.sum())
        known = self.information
        freedom = observations.freedom(rank := known.rank, clusters)
        if clusters is None:
            correction, widening, rank = 1.0, math.sqrt(count / freedom), count - freedom
        else:
            correction, widening = (freedom + 1) / freedom * (count - 1) / (count - rank), 1.0
        notes = [note] if clusters is None and (note := observations.description) else []
        if count < max(_FEW, _FEW_EACH * rank):
            few = f"{count:,} observations for {rank:,} parameters"
            notes.insert(0, f"With {few}, the sandwich's errors tend to be too small.")
        common: dict[str, Any] = {"notes": notes, "freedom": freedom, "widening": widening}
        if isinstance(known, SparseInverse):
            scores = sparse_scores(observations, clusters)
            return SparseCovariance(
                information=known, scores=scores, correction=correction, **common
            )
        axes, variances = factored(observations, known.root, clusters)
        return DenseCovariance(
            information=known, axes=axes, variances=correction * variances, **common
        )

    def _freedom(self, squares: Squares, rank: int) -> int:
        return squares.residuals - self.observations.absorbed - rank

    def _least_squares(self) -> Covariance:
        squares, notes = self.observations.squares or self.observations.implied_squares(), []
        if not squares:
            raise Undefined("the cost is not seen to be a sum of squares")
        self.observations.require_own_data()
        if not (self.problem.cost.is_least_squares or self.problem.is_quadratic):
            notes += ["The full Hessian stands in for the Gauss-Newton matrix of this cost."]
        known = self._information(True)
        if (freedom := self._freedom(squares, known.rank)) <= 0:
            raise Undefined(TOO_FEW)
        _require_one_noise(squares.total, freedom, *squares.inert)
        return _multiple(known, 2 * squares.total / freedom, notes, freedom)

    def _likelihood(self, kind: str) -> Covariance:
        """The cost is −log L, or for a χ² twice that."""
        observations, squares = self.observations, self.observations.squares
        scale, weight = self.problem.cost.setting.scale, 1.0 if kind == "chi_square" else 0.5
        if kind == "likelihood" and squares and self._is_concentrated:
            dispersion = 2 * squares.total / squares.residuals
            return _multiple(self._information(False), dispersion, [])
        if not self.trusts_factor:
            self._require_factor(kind, 2 * weight)
        known, notes = self._information(kind == "chi_square"), list[str]()
        if squares and (freedom := self._freedom(squares, known.rank)) > 0:
            ratio = squares.total / scale / weight / freedom
            other = 0.5 if kind == "chi_square" else 2.0  # the ratio under the other kind
            is_implausible = _deviation(ratio, freedom) > _IMPLAUSIBLE
            if is_implausible or _support(other, ratio, freedom) > factors.STRONG:
                misfit = f"the residuals are {ratio**0.5:.3g} times the noise that the cost implies"
                is_bare = kind == "likelihood" and squares.weight == 0.5 and not squares.is_scaled
                if is_implausible and is_bare:
                    raise Undefined(misfit)
                notes.append(f"The standard errors ({kind}) hold only if σ is right, but {misfit}.")
        elif not (observations.written or observations.has_rows or squares):
            whole = "χ²" if kind == "chi_square" else "negative log-likelihood"
            notes.append(f"The cost is taken as the whole {whole}: a sum, not a mean.")
        found = _multiple(known, 2 * weight * scale, notes)
        if not self.is_penalised:
            found.measures = self._measures(kind, known.rank)
        return found

    @property
    def _is_concentrated(self) -> bool:
        """Whether the cost is n/2·log Σr², which is a likelihood with the variance eliminated."""
        written, squares = self._written, self.observations.squares
        if not (written and squares) or [node.operation for node in written.around] != [e.log]:
            return False
        return math.isclose(2 * written.outer_slope * squares.total, squares.residuals)

    def _require_factor(self, kind: str, stated: float) -> None:
        """The kind states that the cost is this multiple of a negative log-likelihood."""
        written, squares = self._written, self.observations.squares
        found = {2 * squares.weight} if squares and squares.weight else set()
        if written and (written.around or factors.is_product(written)):
            raise Undefined(
                "the cost is a product, or the root, the logarithm or the exponential of a sum"
            )
        is_mean = written and factors.is_mean(written, squares)
        if is_mean and not (squares and self._is_borne_out(stated, 1 / squares.residuals)):
            raise Undefined("the cost looks like a mean. Write it with np.sum")
        if written and not squares:
            if factors.is_plain_quadratic(written):
                found = factors.multiples(written)
            elif multiple := factors.misfit(written, stated, self._shares):
                wanted = "−log L" if stated == 1 else "−2 log L"
                raise Undefined(
                    f"by its factors the cost is {multiple / stated:.3g} times {wanted}, and the "
                    "spread of its slopes does not show otherwise"
                )
        if found == {2 / stated} and not (kind == "chi_square" and self._is_borne_out(2, 0.5)):
            lacks = "has the factor ½" if kind == "chi_square" else "lacks the factor 1/(2σ²)"
            raise Undefined(f"the sum of squares {lacks} of a Gaussian log-likelihood")

    def _is_borne_out(self, stated: float, other: float) -> bool:
        """Whether the residuals have the size that the kind states, and not the `other` χ² for each
        degree of freedom. What looks like a count or a half is then σ², as in 100 squares / 10²."""
        squares = self.observations.squares
        if not squares or (freedom := self._freedom(squares, self.point.x.size)) <= 0:
            return False
        ratio = 2 / stated * squares.total / self.problem.cost.setting.scale / freedom
        is_plausible = _deviation(ratio, freedom) < _USUAL
        return is_plausible and _support(other, ratio, freedom) < -factors.STRONG

    def _shares(self) -> tuple[np.ndarray, int] | None:
        """Of each observation in tr(H⁻¹·meat) / rank of the sum, and the degrees of freedom."""
        observations, known = self.observations, self.information
        setting = self.problem.cost.setting
        if not (isinstance(known, Information) and known.rank):
            return None
        try:
            require_independent(observations, known)
            lengths = [np.sum(scores**2, axis=1) for scores in observations.scores(known.root)]
        except Undefined:
            return None
        live, counts = observations.live, setting.data.weights if setting.data else None
        shares = np.concatenate(lengths)[live] / setting.scale / known.rank
        if observations.has_rows and counts is not None:
            shares /= counts[live]
        freedom = len(shares) - known.rank
        return (shares, freedom) if freedom > 0 and shares.sum() > 0 else None

    def _measures(self, kind: str, rank: int) -> dict[str, float]:
        """Of the fit as a whole, by which models are compared."""
        setting, squares = self.problem.cost.setting, self.observations.squares
        total = self.point.value / setting.scale
        if kind == "chi_square":
            freedom = {"degrees of freedom": self._freedom(squares, rank)} if squares else {}
            return {"χ²": squares.total / setting.scale if squares else total, **freedom}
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
    common: dict[str, Any] = {"dispersion": dispersion, "notes": notes, "freedom": freedom}
    if isinstance(known, SparseInverse):
        return SparseCovariance(information=known, **common)
    variances = np.full(known.rank, dispersion)
    return DenseCovariance(information=known, axes=known.root, variances=variances, **common)


def _require_one_noise(total: float, freedom: int, inert: int, inert_total: float) -> None:
    """A residual that no parameter moves may be a real one, as at a dose of zero, or what a mask
    or padding has left. If they change s², they must be of the others' size, by Fisher's F test."""
    if not (inert and freedom > inert and total > inert_total):
        return
    from scipy.special import fdtr, ndtr

    variance = (total - inert_total) / (rest := freedom - inert)
    below = fdtr(inert, rest, inert_total / inert / variance)
    matters = _deviation(total / freedom / variance, rest) > _MATERIAL
    if matters and min(below, 1 - below) < ndtr(-_IMPLAUSIBLE):
        raise Undefined(
            f"{inert:,} residuals do not depend on the parameters, and differ in size from the "
            "others. If they are padding, leave them out"
        )


def _support(variance: float, ratio: float, freedom: int) -> float:
    """log L(variance) − log L(1) for Gaussian noise, where χ² / freedom is this `ratio`."""
    return freedom * (ratio - ratio / variance - math.log(variance)) / 2


def _deviation(ratio: float, freedom: int) -> float:
    """Of χ² / freedom from 1, in standard deviations. Its cube root is nearly normal."""
    variance = 2 / (9 * freedom)
    return abs(ratio ** (1 / 3) - 1 + variance) / math.sqrt(variance)


def inverse_hessian(problem: Problem, point: Point) -> np.ndarray:
    """Zero for parameters that equal bounds fix, and NaN for the rest if there is no inverse.

    Under active constraints it is Z(ZᵀHZ)⁻¹Zᵀ, for the Lagrangian's H and the moves Z that keep to
    them.
    """
    size, (lower, upper) = point.x.size, problem.box
    if size > MOST_PARAMETERS:
        raise ValueError(f"An inverse Hessian is limited to {MOST_PARAMETERS:,} parameters.")
    problem = dataclasses.replace(problem, tally=Tally())
    inverse, free = np.zeros((size, size)), np.ix_(lower < upper, lower < upper)
    with np.errstate(all="ignore"):
        require_unchanged(problem, point, "the inverse Hessian")
        hessian = problem.cost.hessian(point.x)
        hessian = (hessian + hessian.T) / 2
        try:
            if not (active := active_constraints(problem, point)):
                inverse[free] = np.linalg.inv(hessian[free])
                return inverse
            moves = information.tangents_of(active, np.where(lower < upper, 1, np.inf))
            return moves @ np.linalg.solve(moves.T @ (hessian + active.curvature) @ moves, moves.T)
        except np.linalg.LinAlgError:
            inverse[free] = np.nan
            return inverse


def require_unchanged(problem: Problem, point: Point, wanted: str) -> None:
    if not abs(problem.evaluate(point.x).value - point.value) <= 1e3 * rounding(problem, point):
        raise ValueError(
            f"The data or the cost has changed since the fit, so {wanted} would be wrong. "
            "Ask before changing it, or fit again."
        )
