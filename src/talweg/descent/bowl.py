"""Steps on a convex quadratic model: Newton's, a damped one, and either within bounds."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from talweg.descent.quadratic import Quadratic

_MOST_FACES = 60  # bounds met within one step; the next iteration meets the rest


class Bowl:
    """The model slopesᵀu + ½·Σ values·u², with u = VᵀD·step, for steps from `x` within `piece`."""

    def __init__(
        self,
        quadratic: Quadratic,
        x: np.ndarray,
        slopes: np.ndarray,
        values: np.ndarray,
        piece: tuple[np.ndarray, np.ndarray] | None,
    ) -> None:
        self.quadratic, self.slopes, self.values = quadratic, slopes, values
        self.x, self.piece = x, piece
        self.damping = 0.0  # of the last step from `damped`
        self._axes: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None
        ratios = slopes / values
        unconfined = quadratic.vectors.dot(ratios) / -quadratic.scale
        self.newton = self._confine(unconfined, None)
        """The step to the model's lowest point."""
        self.decrease = (
            0.5 * float(slopes.dot(ratios)) if self.newton is unconfined else self.gain(self.newton)
        )
        """How much lower that is."""

    def gain(self, step: np.ndarray) -> float:
        """The decrease that the model predicts for a step."""
        along = (step * self.quadratic.scale).dot(self.quadratic.vectors)
        return -float(along.dot(self.slopes + 0.5 * self.values * along))

    def reach(self, step: np.ndarray) -> np.ndarray:
        """Where a step ends."""
        if self.piece is None:
            return self.x + step
        whole = np.zeros(len(self.x))
        whole[self.quadratic.free] = step
        return move(self.x, whole, self.piece)

    def damped(self, radius: float, sizes: np.ndarray) -> np.ndarray:
        """The best step with ‖step / sizes‖ up to about `radius`. `sizes` must not vary."""
        turn, slopes, values = self._principal(sizes)
        self.damping = _damping(slopes.tolist(), values.tolist(), radius)
        step = (slopes / (-self.damping - values)) @ turn * sizes
        return self._confine(step, math.sqrt(self.damping) / sizes)

    def bend(
        self, step: np.ndarray, slope: np.ndarray, miss: float, sizes: np.ndarray
    ) -> np.ndarray:
        """`step`, and from its end sideways to the floor of a curved valley.

        The end has this `slope`, and is higher than predicted by `miss`. Only directions stiff
        enough to account for that are corrected.
        """
        turn, slopes, values = self._principal(sizes)
        along = turn @ (step / sizes)
        surprise = turn @ (slope * sizes) - slopes - values * along
        yields = 1 / (values + self.damping + miss / (along @ along))
        give = along * yields
        surprise -= along * ((give @ surprise) / (give @ along))
        return step - (surprise * yields) @ turn * sizes

    def _principal(self, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The model's axes in units of `sizes`, as rows, and its slopes and curvatures on them."""
        if self._axes is None:
            # In these units the Hessian is RᵀR. Decomposing R, not RᵀR, keeps twice the digits.
            rows = self.quadratic.vectors.T * (self.quadratic.scale * sizes)
            root = np.sqrt(self.values)[:, None] * rows
            _, singular, turn = np.linalg.svd(np.fmax(np.fmin(root, 1e150), -1e150))
            self._axes = turn, turn @ (self.slopes @ rows), singular * singular
        return self._axes

    def _confine(self, target: np.ndarray, damping: np.ndarray | None) -> np.ndarray:
        """Walk towards `target`, hold parameters that run out of room, and aim the rest anew."""
        if self.piece is None:
            return target
        low, high = ((corner - self.x)[self.quadratic.free] for corner in self.piece)
        if ((low <= target) & (target <= high)).all():
            return target
        scale, roots = self.quadratic.scale, np.sqrt(self.values)
        # The damped model is ½‖matrix·(D·step) + offset‖², less a constant.
        matrix, offset = roots[:, None] * self.quadratic.vectors.T, self.slopes / roots
        if damping is not None:
            matrix = np.vstack([matrix, np.diag(damping / scale)])
            offset = np.concatenate([offset, np.zeros(len(scale))])

        def height(step: np.ndarray) -> float:
            moved = matrix @ (scale * step)
            return float(moved @ (offset + 0.5 * moved))

        step, moving = np.zeros(len(scale)), np.ones(len(scale), bool)
        for _ in range(_MOST_FACES):
            clipped = np.clip(target, low, high)
            held = clipped != target
            if not held.any():
                return target
            shares = np.where(held, (clipped - step) / (target - step), np.inf)
            first = shares <= shares.min()
            nearest = np.where(first, clipped, step + shares.min() * (target - step))
            if height(clipped) < height(nearest):
                step = clipped
            else:
                step, held = np.clip(nearest, low, high), first
            moving &= ~held
            if not moving.any():
                break
            residual = matrix @ (scale * step) + offset
            upper = np.asarray(np.linalg.qr(np.column_stack([matrix[:, moving], residual]), "r"))
            count = int(moving.sum())
            target = step.copy()
            target[moving] -= (
                np.linalg.solve(upper[:count, :count], upper[:count, -1]) / scale[moving]
            )
        return step


def move(x: np.ndarray, step: np.ndarray, piece: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    """x + step, within `piece`. A step that goes to a bound or to zero ends exactly there."""
    low, high = piece
    inside = np.clip(x + step, low, high)
    return np.where(step <= low - x, low, np.where(step >= high - x, high, inside))


def _damping(slopes: list[float], values: list[float], radius: float) -> float:
    """The μ > 0 at which ‖slopes / (values + μ)‖ comes down to about `radius`.

    The reciprocal of that norm is concave in μ, so Newton's method climbs to it from below.
    """
    pairs = list(zip(slopes, values, strict=True))
    damping = max(1e-300, *[abs(slope) / radius - value for slope, value in pairs])
    for _ in range(30):
        square = rate = 0.0
        for slope, value in pairs:
            part = slope / (value + damping) / radius
            square += part * part
            rate += part * part / (value + damping)
        if not (square > 1.1 and rate > 0):
            break
        damping += (math.sqrt(square) - 1) * square / rate
    return damping
