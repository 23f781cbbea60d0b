"""Losses of one row: functions of a model's score and the row's target."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

REGRESSION = ("squared", "absolute", "huber", "quantile", "poisson", "gamma")
LOGARITHMIC = ("poisson", "gamma")  # whose score is the logarithm of the mean
ROBUST = ("absolute", "huber", "quantile")  # which an outlier pulls no harder than a near row
CLASSIFICATION = ("logistic", "softmax", "hinge")

Derivative = Callable[[np.ndarray, np.ndarray], Any]  # of the scores and targets of many rows


@dataclass(frozen=True)
class Loss:
    """`function(score, y)`. With classes, y is a position; more than two get a score each."""

    name: str
    function: Callable[[Any, Any], Any]
    delta: float = 1.0  # where Huber's loss turns linear

    @property
    def slope(self) -> Derivative | None:
        """Of a loss that is smooth and strictly convex in its one score."""
        return _SLOPES.get(self.name)

    @property
    def curvature(self) -> Derivative | None:
        """Of a smooth loss, along each score."""
        return _CURVATURES.get(self.name)


def squared(score: Any, y: Any) -> Any:
    return 0.5 * (score - y) ** 2


def absolute(score: Any, y: Any) -> Any:
    return np.abs(score - y)


def huber(score: Any, y: Any, delta: float) -> Any:
    distance = np.abs(score - y)
    return np.where(distance <= delta, squared(score, y), delta * (distance - 0.5 * delta))


def pinball(score: Any, y: Any, quantile: float) -> Any:
    return np.maximum(quantile * (y - score), (quantile - 1) * (y - score))


def poisson(score: Any, y: Any) -> Any:
    return np.exp(score) - y * score


def gamma(score: Any, y: Any) -> Any:
    return y * np.exp(-score) + score


def logistic(score: Any, y: Any) -> Any:
    return np.logaddexp(0, score) - y * score


def softmax(scores: Any, y: Any) -> Any:
    return np.logaddexp.reduce(scores) - scores[y]


def hinge(score: Any, y: Any) -> Any:
    return np.maximum(0, 1 - (2 * y - 1) * score)


def hinge_against_the_rest(scores: Any, y: Any) -> Any:
    return np.sum(hinge(scores, np.where(np.arange(len(scores)) == y, 1.0, 0.0)))


def probabilities(scores: np.ndarray, axis: int) -> np.ndarray:
    """Of the classes, whose scores lie along `axis`."""
    odds = np.exp(scores - scores.max(axis=axis, keepdims=True))
    odds /= odds.sum(axis=axis, keepdims=True)
    return odds


_SLOPES: dict[str, Derivative] = {
    "poisson": lambda scores, y: np.exp(scores) - y,
    "gamma": lambda scores, y: 1 - y * np.exp(-scores),
    "logistic": lambda scores, y: 1 / (1 + np.exp(-scores)) - y,
}
_CURVATURES: dict[str, Derivative] = {
    "squared": lambda scores, y: np.ones(scores.shape),
    "poisson": lambda scores, y: np.exp(scores),
    "gamma": lambda scores, y: y * np.exp(-scores),
    "logistic": lambda scores, y: 0.25 / np.cosh(scores / 2) ** 2,
    "softmax": lambda scores, y: (p := probabilities(scores, 1)) * (1 - p),
}


def choose_loss(
    loss: str | Callable[[Any, Any], Any],
    classes: int = 0,
    delta: float = 1.0,
    quantile: float = 0.5,
) -> Loss:
    """The loss of this name for a target with so many classes, or with none."""
    if callable(loss):
        return Loss("custom", loss)
    names = CLASSIFICATION if classes else REGRESSION
    if loss not in names:
        task = "classification" if classes else "regression"
        raise ValueError(f"{loss!r} is no loss for {task}. Choose from {', '.join(names)}.")
    if not 0 < delta < np.inf:
        raise ValueError(f"delta must be positive and finite, not {delta}.")
    if not 0 < quantile < 1:
        raise ValueError(f"quantile must be between 0 and 1, not {quantile}.")
    if loss in ("logistic", "softmax"):
        loss = "logistic" if classes == 2 else "softmax"
    functions: dict[str, Callable[[Any, Any], Any]] = {
        "squared": squared,
        "absolute": absolute,
        "huber": partial(huber, delta=delta),
        "quantile": partial(pinball, quantile=quantile),
        "poisson": poisson,
        "gamma": gamma,
        "logistic": logistic,
        "softmax": softmax,
        "hinge": hinge if classes == 2 else hinge_against_the_rest,
    }
    return Loss(loss, functions[loss], delta)
