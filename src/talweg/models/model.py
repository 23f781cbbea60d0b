"""A fitted model together with the columns that it takes: what a model file holds."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from talweg.models.encoding import Design, Encoding, Feature, Recoder, imputed, select
from talweg.models.predictors import Curve, Layers, predictions
from talweg.models.terms import Term, plain
from talweg.tables import Table


@dataclass
class Model:
    target: str
    loss: str
    classes: list[Any]  # Empty for regression.
    features: list[Feature]
    predictor: Layers | Curve
    terms: list[Term] = field(default_factory=list)  # By default, one for each feature.
    missing: tuple[str, ...] = ()  # Cells that were said to stand for a missing value.

    def __post_init__(self) -> None:
        self.terms = self.terms or [plain(feature.name) for feature in self.features]
        self.encoding = Encoding(self.features, self.terms, isinstance(self.predictor, Curve))

    def predictions(self, scores: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return predictions(scores, self.loss, bool(self.classes))

    def score_table(
        self, table: Table, counts: Counter[str]
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Block by block: which rows can be scored, and their scores.

        The table's columns are the features. `counts` gets the other rows by cause, and those
        that were "imputed".
        """
        recode = Recoder(self.features, table.columns)
        for block in table.blocks:
            recoded = recode(list(block[:-1]))
            complete, given = ~np.isnan(block).any(axis=0), ~np.isnan(recoded).any(axis=0)
            recoded = imputed(self.features, recoded)
            known = np.asarray(~np.isnan(recoded).any(axis=0))
            design = Design(self.encoding, int(known.sum()))
            design.extend(select(recoded, known))
            with np.errstate(all="ignore"):
                scores = self.predictor.scores(x := design.finish())
                defined = np.isfinite(self.predictions(scores) + x @ np.zeros(x.shape[1]))
            counts["imputed"] += int((known & ~given).sum())
            counts["missing_value"] += int((~complete & ~known).sum())
            counts["unseen_category"] += int((complete & ~known).sum())
            counts["undefined"] += int((~defined).sum())
            known[known] = defined
            yield known, scores[defined]
