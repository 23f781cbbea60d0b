"""Ending a fit when the loss on held-out rows stops falling."""

from typing import Any

import numpy as np

from talweg.models.learner import Learner
from talweg.numerics.arguments import require_fraction, whole
from talweg.results.result import Result


class EarlyStopping:
    """Holds rows out by giving them no weight in the fit, so the others are not copied."""

    def __init__(
        self,
        learner: Learner,
        x: Any,
        y: np.ndarray,
        weight: Any,
        share: float,
        patience: int,
        seed: int,
    ) -> None:
        require_fraction("validation_fraction", share)
        self.patience = whole("n_iter_no_change", patience, 1)
        weight = np.ones(len(y)) if weight is None else weight.copy()
        order = np.random.default_rng(seed).permutation(np.flatnonzero(weight))
        if learner.classes:  # Evenly spaced picks then take the same share of each class.
            order = order[np.argsort(y[order], kind="stable")]
        count = max(round(share * len(order)), 1)
        if count >= len(order):
            raise ValueError(f"Early stopping cannot hold out {count} of {len(order)} rows.")
        held = np.sort(order[((np.arange(count) + 0.5) * len(order) / count).astype(int)])
        self.learner, self.held_out = learner, (x[held], y[held], weight[held])
        weight[held] = 0
        self.training = x, y, weight
        self.losses: list[float] = []

    def fit(self, **options: Any) -> Result:
        """Fit, and leave the learner at the parameters that did best on the held-out rows."""
        learner = self.learner
        learner.begin(*self.training, options["seed"])
        objective, best = learner.objective(*self.held_out), learner.params

        def callback(state: Any) -> bool:
            nonlocal best
            self.losses.append(float(objective.value(state.params)))
            waited = len(self.losses) - 1 - int(np.argmin(np.nan_to_num(self.losses, nan=np.inf)))
            if not waited:
                best = {name: np.copy(value)[()] for name, value in state.params.items()}
            return waited >= self.patience

        result = learner.fit(*self.training, callback=callback, **options)
        learner.params = best
        return result
