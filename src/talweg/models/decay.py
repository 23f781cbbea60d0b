"""The default `l2` of a network: a prior on its weights, against the noise that the rows show.

With weights of variance 1/k, the posterior's mode has l2 = k·σ²/n under the squared loss. A row's
nearest neighbour tells σ²: half their mean squared difference (Rice's estimate, or the delta test).
"""

from typing import Any

import numpy as np

from talweg.data.sampling import positions
from talweg.models.losses import LOGARITHMIC, ROBUST, Loss
from talweg.models.scaling import Scaling, winsorised

_PRECISION = 4  # k, from cross-validation on real tables
_ROWS = 600  # among which neighbours are sought


def decay(x: Any, y: np.ndarray, weight: Any, scaling: Scaling, loss: Loss, classify: bool) -> Any:
    """The part of `l2` that each target calls for."""
    counted = np.arange(len(y)) if weight is None else np.flatnonzero(weight)
    if len(counted) < 2 or (loss.name == "custom" and not classify):
        return 0.0
    chosen = counted[positions(len(counted), _ROWS)]
    if hasattr(x, "tocsr"):
        rows = x[chosen].multiply(scaling.factor).tocsr()
        products = (rows @ rows.T).toarray()
    else:
        rows = (np.asarray(x[chosen]) - scaling.centre) * scaling.factor
        products = rows @ rows.T
    distances = products.diagonal() - 2 * products  # but for each row's own length
    np.fill_diagonal(distances, np.inf)
    y = winsorised(y, weight) if loss.name in ROBUST else y
    own, near = y[chosen], y[chosen[distances.argmin(axis=1)]]
    if classify:
        noise = own != near
    elif loss.name in LOGARITHMIC:  # Pearson's statistic, which is in the units of the deviance
        assert loss.curvature
        mean = np.maximum((own + near) / 2, np.finfo(float).tiny)
        noise = loss.curvature(np.log(mean), mean) * ((own - near) / mean) ** 2 / 2
    else:
        noise = loss.function(near, own)
    return _PRECISION * np.sum(noise, axis=0) / len(chosen) / len(counted)
