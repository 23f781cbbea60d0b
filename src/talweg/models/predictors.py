"""Fitted models: from rows of numbers to scores, and from scores to predictions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from talweg.models.expression import Expression
from talweg.models.losses import LOGARITHMIC

ACTIVATIONS: dict[str, Callable[[Any], Any]] = {"relu": lambda h: np.maximum(h, 0), "tanh": np.tanh}
PROBABILISTIC = ("logistic", "softmax")
_CHUNK_VALUES = 1 << 20


def forward(layers: Sequence[tuple[Any, Any]], activation: str, x: Any) -> Any:
    """The scores of one row, or of a matrix of rows, under layers of weights and biases."""
    for weights, bias in layers[:-1]:
        x = ACTIVATIONS[activation](x @ weights + bias)
    weights, bias = layers[-1]
    return x @ weights + bias


def chunks(x: Any, derived: int = 1) -> list[slice]:
    """Slices that cover the rows of x, each small enough to copy, with `derived` values a row."""
    rows = x.shape[0]
    stored = x.size // max(rows, 1)  # For sparse rows, the non-zeros.
    step = max(1, _CHUNK_VALUES // max(stored, derived))
    return [slice(first, first + step) for first in range(0, max(rows, 1), step)]


@dataclass
class Layers:
    """A linear model or a network, in the user's units. A single output has no axis of its own."""

    layers: list[tuple[np.ndarray, np.ndarray]]
    activation: str = "relu"

    def at(self, params: dict[str, Any]) -> "Layers":
        """A linear model with other parameters."""
        return Layers([(params["weights"], params["bias"])])

    def scores(self, x: Any) -> np.ndarray:
        parts = chunks(x, max(bias.size for _, bias in self.layers))
        return np.concatenate([forward(self.layers, self.activation, x[part]) for part in parts])


@dataclass
class Curve:
    """A formula, the names by which it calls the columns of x, and its parameters."""

    expression: Expression
    inputs: list[str]
    params: dict[str, Any]
    logarithmic: bool = False  # Whether the score is the formula's logarithm, as for Poisson.

    def at(self, params: dict[str, Any]) -> "Curve":
        return replace(self, params=params)

    def score(self, params: dict[str, Any], columns: Any) -> Any:
        values = {name: columns[position] for position, name in enumerate(self.inputs)}
        mean = self.expression(values | params)
        return np.log(mean) if self.logarithmic else mean

    def scores(self, x: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return self.score(self.params, x.T)


def predictions(scores: np.ndarray, loss: str, classify: bool) -> np.ndarray:
    """The predicted numbers, or the positions of the predicted classes."""
    if classify:
        return scores.argmax(axis=1) if scores.ndim == 2 else (scores > 0).astype(np.intp)
    return np.exp(scores) if loss in LOGARITHMIC else scores


def log_probabilities(scores: np.ndarray) -> np.ndarray:
    """One column for each class, from the scores of a logistic or softmax model."""
    if scores.ndim == 1:
        return -np.logaddexp(0, np.column_stack([scores, -scores]))
    shifted = scores - scores.max(axis=1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
