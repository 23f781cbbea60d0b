"""The rows that are held out of a fit, to stop it early."""

from typing import Any

import numpy as np

from talweg.numerics.arguments import require_fraction


def hold_out(
    tables: tuple[Any, ...], weight: Any, share: float, stratified: bool, seed: int
) -> tuple[np.ndarray, tuple[Any, ...]]:
    """The weights for the fit, and the held-out rows with theirs. The second table is y.

    Rows are held out by giving them no weight, so the others are not copied.
    """
    require_fraction("validation_fraction", share)
    y = tables[1]
    weight = np.ones(len(y)) if weight is None else weight.copy()
    order = np.random.default_rng(seed).permutation(np.flatnonzero(weight))
    if stratified:  # Evenly spaced picks then take the same share of each class.
        order = order[np.argsort(y[order], kind="stable")]
    count = max(round(share * len(order)), 1)
    if count >= len(order):
        raise ValueError(f"Early stopping cannot hold out {count} of {len(order)} rows.")
    held = np.sort(order[((np.arange(count) + 0.5) * len(order) / count).astype(int)])
    validation = tuple(table[held] for table in (*tables, weight))
    weight[held] = 0
    return weight, validation
