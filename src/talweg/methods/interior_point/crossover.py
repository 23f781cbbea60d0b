"""From near a solution to the solution, with the active bounds and constraints met exactly.

This is the primal-dual active-set method, a semismooth Newton method (Hintermüller, Ito and Kunisch
2003). A bound or a row is active where its multiplier exceeds its distance. Each step solves
Newton's equations with those as equalities, and without the others.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from talweg.numerics.kkt import KKT
from talweg.numerics.lagrangian import Site
from talweg.numerics.problem import shrink

_STEPS = 60  # at a degenerate solution, convergence is only linear
_SETBACKS = 2  # steps that may fail to lower the error, while the active set changes
_SHIFTS = 1e-12, 1e-8, 1e-4  # of the Hessian, until it is convex along the active constraints
_VANISHED = 1e-12  # of a parameter's or a multiplier's unit
_DONE = 1e-15  # an error that is all rounding, unless the solution is zero


class Guess(NamedTuple):
    """A point, its multipliers, and the active set that they suggest."""

    site: Site
    multipliers: np.ndarray
    slope: np.ndarray  # of the Lagrangian, with the l1 term
    held: np.ndarray
    aim: np.ndarray  # of the parameters that are held
    sides: np.ndarray  # of the rows, and NaN for those that are not active
    error: float

    @classmethod
    def at(cls, site: Site, y: np.ndarray) -> Guess:
        scaled, slope = site.lagrangian, site.slope(y)
        moved = shrink(site.x - slope, scaled.l1)
        aim = np.clip(moved, scaled.lower, scaled.upper)
        held = (aim != moved) | (scaled.lower == scaled.upper) | ((aim == 0) & (scaled.l1 > 0))
        aim = np.where(scaled.lower == scaled.upper, site.x, aim)
        slope = np.where(held, 0, slope + scaled.l1 * np.sign(aim))
        pushed = site.values + y
        is_active = (pushed < scaled.low) | (pushed > scaled.high) | (scaled.low == scaled.high)
        sides = np.where(is_active, np.clip(pushed, scaled.low, scaled.high), np.nan)
        errors = (
            np.where(held, site.x - aim, slope),
            np.where(is_active, site.values - sides, y),
        )
        error = float(np.abs(np.concatenate(errors)).max()) if site.is_usable else math.inf
        return cls(site, y, slope, held, aim, sides, math.inf if math.isnan(error) else error)


def cross_over(site: Site, multipliers: np.ndarray, kkt: KKT) -> Guess | None:
    """The best point that the steps reach, if it is better than `site`."""
    best = guess = first = Guess.at(site, multipliers)
    setbacks = 0
    for _ in range(_STEPS):
        if not (following := _step(guess, kkt)):
            break
        # Where convergence is quadratic, it has now reached rounding.
        is_done, guess = following.error <= min(_DONE, 1e-3 * guess.error), following
        setbacks += not guess.error < 0.9 * best.error
        if guess.error < best.error or (best is first and guess.error <= _DONE):
            best = guess
        is_settled = np.array_equal(guess.held, best.held) and setbacks and best.error < 1e-12
        if setbacks > _SETBACKS or is_settled or is_done:
            break
    return None if best is first else _with_zeros(best)


def _with_zeros(guess: Guess) -> Guess:
    """What has all but vanished becomes zero, if that is no worse. Steps would only approach it."""
    site, scaled = guess.site, guess.site.lagrangian
    x, y = (np.where(np.abs(each) < _VANISHED, 0, each) for each in (site.x, guess.multipliers))
    if not np.array_equal(x := np.clip(x, scaled.lower, scaled.upper), site.x):
        site = scaled.at(x)
    other = Guess.at(site, y)
    return other if other.error <= 2 * guess.error else guess


def _step(guess: Guess, kkt: KKT) -> Guess | None:
    site, scaled, is_active = guess.site, guess.site.lagrangian, ~np.isnan(guess.sides)
    if guess.error == math.inf:
        return None
    y = np.where(is_active, guess.multipliers, 0)
    hessian, jump = scaled.hessian(site.x, y), np.where(guess.held, guess.aim - site.x, 0)
    top = guess.slope + site.slope(y - guess.multipliers, 0) + hessian @ jump
    bottom = np.where(is_active, site.values + site.jacobian @ jump - guess.sides, 0)
    dual, metric = np.where(is_active, 0, np.inf), 1 / np.maximum(np.abs(site.x), 1) ** 2
    # Where solutions are not unique, a shift as large as the error keeps the steps short, and their
    # convergence quadratic (Yamashita and Fukushima 2001).
    for shift in np.unique(np.maximum(_SHIFTS, min(guess.error, _SHIFTS[-1]))):
        if kkt.factorise(
            hessian, site.jacobian, np.where(guess.held, np.inf, shift * metric), dual
        ):
            step, change = kkt.solve(-top, -bottom)
            x = np.clip(np.where(guess.held, guess.aim, site.x + step), scaled.lower, scaled.upper)
            return Guess.at(scaled.at(x), y + change) if np.isfinite(x).all() else None
    return None
