"""A fitted model together with the columns that it takes: what a model file holds."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from talweg.models.dataset import Sample
from talweg.models.encoding import Design, Feature, Recoder
from talweg.models.predictors import (
    PROBABILISTIC,
    Curve,
    Layers,
    chunks,
    log_probabilities,
    predictions,
)
from talweg.tables import Table


@dataclass
class Model:
    target: str
    loss: str
    classes: list[Any]  # Empty for regression.
    features: list[Feature]
    predictor: Layers | Curve

    @property
    def terms(self) -> list[str]:
        """The name of each column of the encoded rows."""
        return [term for feature in self.features for term in feature.terms]

    def predictions(self, scores: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return predictions(scores, self.loss, bool(self.classes))

    def score_table(
        self, table: Table, gaps: Counter[str]
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Block by block: which rows can be scored, and their scores.

        The table's columns are the features. The other rows are counted in `gaps`, by cause.
        """
        recode = Recoder(self.features, table.columns)
        for block in table.blocks:
            recoded = recode(block[:-1].copy())
            complete, known = ~np.isnan(block).any(axis=0), ~np.isnan(recoded).any(axis=0)
            design = Design(self.features, int(known.sum()))
            design.extend(recoded[:, known])
            scores = self.predictor.scores(design.finish())
            defined = np.isfinite(self.predictions(scores))
            gaps["missing_value"] += int((~complete).sum())
            gaps["unseen_category"] += int((complete & ~known).sum())
            gaps["undefined"] += int((~defined).sum())
            known[known] = defined
            yield known, scores[defined]

    def quality(self, sample: Sample) -> dict[str, float]:
        """Weighted measures of how well the model predicts these rows."""
        sums: Counter[str] = Counter()
        total, origin = 0.0, float(sample.y[0])
        with np.errstate(all="ignore"):
            for part in chunks(sample.x, 16 + len(self.classes)):
                scores, y = self.predictor.scores(sample.x[part]), sample.y[part]
                weight = np.ones(len(y)) if sample.weight is None else sample.weight[part]
                total += weight.sum()
                for name, values in self._measures(scores, y, origin).items():
                    sums[name] += (weight * values).sum()
            means = {name: float(np.divide(value, total)) for name, value in sums.items()}
        if self.classes:
            return means
        variance = means["y2"] - means["y"] ** 2
        r2 = 1 - means["squared"] / variance if variance > 0 else np.nan
        return {"r2": r2, "rmse": means["squared"] ** 0.5, "mae": means["absolute"]}

    def _measures(self, scores: np.ndarray, y: np.ndarray, origin: float) -> dict[str, np.ndarray]:
        predicted = self.predictions(scores)
        if not self.classes:
            error, y = predicted - y, y - origin
            return {"squared": error**2, "absolute": np.abs(error), "y": y, "y2": y**2}
        measures = {"accuracy": predicted == y}
        if self.loss in PROBABILISTIC:
            measures["log_loss"] = -log_probabilities(scores)[np.arange(len(y)), y]
        return measures
