"""One iteration of the primal-dual barrier method with a filter line search.

It follows Wächter and Biegler, "On the implementation of an interior-point filter line-search
algorithm for large-scale nonlinear programming" (2006), whose symbols and constants these are.
The barrier problem minimises φ = objective − μ·Σ log(distance), where the residuals r are zero.
A step is taken if it lowers either φ or θ = Σ|r|, compared with this point and with earlier ones.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from talweg.methods.interior_point.form import Form
from talweg.numerics.kkt import KKT
from talweg.numerics.lagrangian import Site
from talweg.numerics.poles import crosses_pole
from talweg.numerics.tolerances import rounding
from talweg.objective.finite_differences import EPSILON

FIRST_BARRIER = 0.1  # μ₀
_SOLVED = 10.0  # κ_ε: a barrier problem is solved once its error is this many μ
_FASTEST = 1e-3  # the least factor by which μ falls
_DAMPING = 1e-5  # κ_d: the share of μ that pulls a variable back towards its only bound
_MARGIN_THETA, _MARGIN_PHI, _ARMIJO = 1e-5, 1e-8, 1e-8  # γ_θ, γ_φ and η_φ
_POWER_THETA, _POWER_PHI = 1.1, 2.3  # s_θ and s_φ, of the switching condition
_SURGE = 1e5  # times its size, here or where feasible: the most that φ may rise for a lower θ
_CORRECTIONS = 4  # of second order
_DEVIATION = 1e10  # κ_Σ: the most that a bound's multiplier may differ from μ/distance
_ACCURACY = 1e-10  # of a step's equations
_SHORTEST = 1e-10  # share of a step
_CUT = 0.1  # a smaller share of a step shows that its model was wrong
_SINGULAR = 1e-6  # and a smaller one, that the rows are all but dependent
_MULTIPLIER = 10.0  # the least that multipliers are taken to be, where they are stabilised
_PATIENCE = 5  # iterations: that the filter shortens before it is emptied, or idle before μ falls
_RESETS = 5  # of the filter for one μ. It is what prevents cycles, so they must be few.


@dataclass
class Iterate:
    variables: np.ndarray
    multipliers: np.ndarray  # y, of the rows
    pressures: np.ndarray  # z, the multipliers of the bounds
    barrier: float  # μ
    violation: float  # θ at the start, and at least one
    centre: np.ndarray | None = None  # near which a search for a feasible point stays
    filter: np.ndarray = field(default_factory=lambda: np.zeros((0, 2)))  # pairs of θ and φ
    shift: float = 0.0  # δ_w: the last that was added to the Hessian
    damping: float = 0.0  # the least shift, which grows while steps must be cut short
    is_centred: bool = False  # whether the last step showed that the barrier problem is solved
    idle: int = 0  # successive steps that changed the Lagrangian by less than μ, with θ small
    blocked: int = 0  # successive iterations that the filter has shortened
    is_stabilised: bool = False  # since a step has shown dependent rows
    resets: int = 0  # of the filter, at this μ

    def lower_barrier(self) -> None:
        self.barrier = max(min(0.2 * self.barrier, self.barrier**1.5), _FASTEST * self.barrier)
        self.filter, self.is_centred, self.idle, self.resets = self.filter[:0], False, 0, 0

    def damp_or_give_up(self) -> None:
        """No share of the step has gained. Unless it was far too long, this μ is done with."""
        self.is_centred = self.is_centred or self.damping >= 1
        self.damping = 0.0 if self.is_centred else max(1e3 * self.damping, 1e-6)

    def scale(self, factor: float) -> None:
        """For an objective that has grown by `factor`."""
        self.multipliers, self.pressures = factor * self.multipliers, factor * self.pressures
        self.barrier, self.filter, self.is_centred = factor * self.barrier, self.filter[:0], False


class Direction(NamedTuple):
    variables: np.ndarray
    multipliers: np.ndarray


class Trial(NamedTuple):
    site: Site
    variables: np.ndarray
    residuals: np.ndarray
    theta: float
    phi: float


class Iteration:
    """From `site`, which is where `state` is."""

    def __init__(self, form: Form, kkt: KKT, state: Iterate, site: Site) -> None:
        self.form, self.kkt, self.state, self.site = form, kkt, state, site
        self.distances = form.distances(state.variables)
        self.residuals = form.residuals(site, state.variables)
        self._slope = form.slope(site, state.multipliers)
        self.was_cut = False  # far shorter than the bounds and the functions' domain allowed

    def is_solved(self) -> bool:
        """Whether the barrier problem is, well enough to lower μ."""
        form, state, z = self.form, self.state, self.state.pressures
        count = len(z) + len(state.multipliers)
        size = max((z.sum() + np.abs(state.multipliers).sum()) / (100 * max(count, 1)), 1)
        dual = self._slope + self._proximity(state.variables)[1] - form.by_variable(form.sides * z)
        errors = dual / size, self.residuals, (self.distances * z - state.barrier) / size
        return state.is_centred or np.abs(np.concatenate(errors)).max() <= _SOLVED * state.barrier

    def trial(self, site: Site, v: np.ndarray) -> Trial:
        form, mu = self.form, self.state.barrier
        residuals, distances = form.residuals(site, v), form.distances(v)
        walls = _DAMPING * distances.dot(form.is_one_sided) - np.log(distances).sum()
        phi = form.objective(site, v) + self._proximity(v)[0] + mu * walls
        return Trial(site, v, residuals, float(np.abs(residuals).sum()), float(phi))

    def holds(self) -> bool:
        """Whether the residuals are too small to be why no step was found."""
        return bool((np.abs(self.residuals) <= 1e-9 * np.maximum(self.site.terms, 1)).all())

    def is_new(self, trial: Trial) -> bool:
        """Whether no pair in the filter is better in both ways."""
        thetas, phis = self.state.filter.T
        return bool(((trial.theta < thetas) | (trial.phi < phis)).all())

    def remember(self, here: Trial) -> None:
        pair = (1 - _MARGIN_THETA) * here.theta, here.phi - _MARGIN_PHI * here.theta
        self.state.filter = np.vstack([self.state.filter, pair])

    def step(self) -> tuple[Site, float] | None:
        """Move the state. Returns where to and the share of the step, or None if none will do."""
        form, state = self.form, self.state
        if not self._factorise():
            return None
        walls = state.barrier * form.sides * (_DAMPING * form.is_one_sided - 1 / self.distances)
        extra = self._proximity(state.variables)[1] + form.by_variable(walls)
        self._right = self._slope + extra
        direction = self._direction(self.residuals)
        if not np.isfinite(direction.variables.sum() + direction.multipliers.sum()):
            return None
        descent = (form.slope(self.site, 0 * state.multipliers) + extra).dot(direction.variables)
        test = _Test(self, float(descent))
        if not (found := self._search(direction, test)):
            return None
        end, direction, share = found
        bought = np.abs(state.multipliers).dot(np.abs(end.residuals - self.residuals))
        is_idle = abs(end.phi - test.here.phi) <= state.barrier + test.noise + bought
        is_idle &= end.theta <= math.sqrt(state.barrier + EPSILON) + 100 * test.floor
        state.idle = state.idle + 1 if is_idle else 0
        state.is_centred = bool(state.is_centred or state.idle >= _PATIENCE)
        self._damp(cut := share / self._within_bounds(direction))
        self.was_cut = cut < _CUT and not test.left_domain
        state.is_stabilised |= bool(self.was_cut and cut < _SINGULAR and form.price == math.inf)
        self._take(end, direction, share)
        return end.site, share

    def _proximity(self, v: np.ndarray) -> tuple[float, np.ndarray]:
        """The term that keeps a search for a feasible point near its centre, and its gradient."""
        slope, centre = np.zeros(len(v)), self.state.centre
        if centre is None:
            return 0.0, slope
        away = v[: len(centre)] - centre
        slope[: len(centre)] = self._stiffness() * away
        return 0.5 * float(slope[: len(centre)].dot(away)), slope

    def _stiffness(self) -> np.ndarray | float:
        centre = self.state.centre
        return 0.0 if centre is None else self.state.barrier / np.maximum(np.abs(centre), 1) ** 2

    def _factorise(self) -> bool:
        """Add to the Hessian's diagonal until the step leads down along the constraints."""
        form, state, size = self.form, self.state, self.form.size
        hessian = form.lagrangian.hessian(self.site.x, state.multipliers, form.weight)
        sigma = np.where(form.is_fixed, np.inf, form.by_variable(state.pressures / self.distances))
        sigma[:size] += self._stiffness()
        metric = 1 / np.maximum(np.abs(state.variables), 1) ** 2
        shift, growth = state.damping, 8 if state.shift else 100
        while shift < 1e40:
            self._diagonal = diagonal = sigma + shift * metric
            dual = np.where(form.is_idle, np.inf, form.by_row(1 / diagonal[size:]))
            dual += self._slackening() if shift and state.is_stabilised else 0.0
            if self.kkt.factorise(hessian, self.site.jacobian, diagonal[:size], dual):
                state.shift = shift if shift > state.damping else state.shift
                return True
            first = max(state.shift / 3, 1e-20) if state.shift else 1e-4
            shift = growth * shift if shift >= first else first
        return False

    def _slackening(self) -> float:
        """δ_c: a row may stay broken by this much for each unit by which its multiplier changes.

        On dependent rows, multipliers and the shift drive each other up. This lets the first about
        double in a step, and vanishes with the residuals, as in stabilised SQP (Wright 1998).
        """
        largest = max(np.abs(self.state.multipliers).max(), _MULTIPLIER)
        return min(float(np.abs(self.residuals).max()), 1.0) / largest

    def _direction(self, residuals: np.ndarray) -> Direction:
        form, size = self.form, self.form.size
        right, diagonal = self._right[size:], self._diagonal[size:]
        bottom = form.by_row(form.signs * right / diagonal) - residuals
        step, change = self.kkt.solve(-self._right[:size], bottom, _ACCURACY)
        others = -(right + form.signs * change.take(form.rows)) / diagonal
        return Direction(np.append(step, others), change)

    def _longest(self, positive: np.ndarray, changes: np.ndarray) -> float:
        """The share of `changes` that leaves a hundredth of each of `positive`, or μ of it."""
        return 1 / max((-changes / positive).max(initial=0) / max(0.99, 1 - self.state.barrier), 1)

    def _within_bounds(self, direction: Direction) -> float:
        form = self.form
        return self._longest(self.distances, form.sides * direction.variables.take(form.bounded))

    def _try(self, direction: Direction, share: float) -> Trial:
        form = self.form
        v = np.clip(self.state.variables + share * direction.variables, form.lower, form.upper)
        return self.trial(form.lagrangian.at(v[: form.size]), v)

    def _search(self, direction: Direction, test: _Test) -> tuple[Trial, Direction, float] | None:
        """Halve the step until it is accepted."""
        state, longest = self.state, self._within_bounds(direction)
        # Newton's decrement, unlike the error, has no units and is not held up by rounding.
        pull = np.abs(state.multipliers + direction.multipliers).dot(np.abs(self.residuals))
        is_short = longest == 1 and abs(test.descent) + pull <= 0.1 * state.barrier + test.noise
        is_short &= not state.damping
        state.is_centred = is_short and test.here.theta <= test.floor + _SOLVED * state.barrier
        share = longest
        while share == longest or share >= max(test.least_share(), _SHORTEST * longest):
            end = self._try(direction, share)
            if test.accepts(end, share):
                state.blocked = state.blocked + 1 if test.was_blocked else 0
                if state.blocked >= _PATIENCE and state.resets < _RESETS:
                    state.filter, state.blocked = state.filter[:0], 0
                    state.resets += 1
                return end, direction, share
            is_spoilt = share == longest and math.inf > end.theta >= test.here.theta
            if is_spoilt and (corrected := self._corrected(test, end, share)):
                return corrected
            share /= 2
        return None

    def _corrected(
        self, test: _Test, end: Trial, longest: float
    ) -> tuple[Trial, Direction, float] | None:
        """A curved constraint can spoil a good step, which is then aimed anew."""
        residuals, share, before = self.residuals, longest, math.inf
        for _ in range(_CORRECTIONS):
            if not end.theta < 0.99 * before:
                break
            residuals, before = share * residuals + end.residuals, end.theta
            share = self._within_bounds(direction := self._direction(residuals))
            if test.accepts(end := self._try(direction, share), longest):
                return end, direction, share
        return None

    def _damp(self, share: float) -> None:
        """A step that is too long in a level direction would be cut short in all directions."""
        state = self.state
        if share < _CUT:
            state.damping = max(10 * state.damping, state.barrier)
        elif share == 1:
            state.damping = state.damping / 10 if state.damping > state.barrier else 0.0

    def _take(self, end: Trial, direction: Direction, share: float) -> None:
        form, state, mu, z = self.form, self.state, self.state.barrier, self.state.pressures
        moves = form.sides * direction.variables.take(form.bounded)
        changes = (mu - z * moves) / self.distances - z
        central = mu / form.distances(end.variables)
        z = z + self._longest(z, changes) * changes
        state.pressures = np.clip(z, central / _DEVIATION, central * _DEVIATION)
        prices = form.prices_of_rows  # which no multiplier exceeds at a solution
        state.multipliers = np.clip(
            state.multipliers + share * direction.multipliers, -prices, prices
        )
        state.variables = end.variables


class _Test:
    """Which ends of a step are accepted. `descent` is the slope of φ along it.

    `noise` and `floor` are the rounding of φ and of θ.
    """

    def __init__(self, iteration: Iteration, descent: float) -> None:
        self._iteration, self.descent, self.was_blocked = iteration, descent, False
        self.left_domain = False
        form, state, site = iteration.form, iteration.state, iteration.site
        self.here = here = iteration.trial(site, state.variables)
        scaled = form.lagrangian
        self.noise = form.weight * 3 * rounding(scaled.problem, site.point) / scaled.units.cost
        self.noise += 10 * EPSILON * abs(here.phi)
        self.floor = 10 * EPSILON * float(site.terms.sum())
        self._is_near = here.theta <= 1e-4 * state.violation
        # From this share of the step on, φ promises more than θ could lose.
        theta, fall = np.array([here.theta, -descent])
        self._switch = theta**_POWER_THETA / fall**_POWER_PHI if descent < 0 else math.inf

    def least_share(self) -> float:
        """Below this no step can be accepted, to first order."""
        least = _MARGIN_THETA
        if self.descent < 0:
            least = min(least, _MARGIN_PHI * self.here.theta / -self.descent)
        return 0.05 * (min(least, self._switch) if self._is_near else least)

    @cached_property
    def _feasible_cost(self) -> float:
        """Its size at a feasible point nearby, which is a rise that may be needed."""
        end = self._iteration.site.projected(KKT())
        return abs(end.cost) if end else math.inf

    def accepts(self, end: Trial, share: float) -> bool:
        iteration, here = self._iteration, self.here
        self.left_domain |= not (is_usable := end.site.is_usable)
        if not (is_usable and end.theta <= 1e4 * iteration.state.violation):
            return False
        rise, switches = end.phi - here.phi - self.noise, share > self._switch
        if rise > _SURGE * max(abs(here.phi), 1) and rise > _SURGE * self._feasible_cost:
            return False
        falls = switches and rise <= _ARMIJO * share * self.descent
        gains = rise <= -_MARGIN_PHI * here.theta
        gains |= end.theta <= max((1 - _MARGIN_THETA) * here.theta, self.floor)
        if not (falls if switches and self._is_near else gains):
            return False
        if not iteration.is_new(end._replace(phi=end.phi - self.noise)):
            self.was_blocked = True
            return False
        problem = iteration.form.lagrangian.problem
        if iteration.form.weight and crosses_pole(problem, iteration.site.point, end.site.point):
            self.left_domain = True
            return False
        if not falls:
            iteration.remember(here)
        return True
