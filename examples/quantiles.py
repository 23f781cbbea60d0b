"""Quantile regression, a cost with kinks: what Belgian households spent on food, by income.

The budgets are those that Ernst Engel published in 1857, as statsmodels bundles them.
"""

from functools import partial

from statsmodels.datasets import engel

import talweg as tw

households = engel.load().data


def pinball(w, income, food, quantile):
    error = food - (w["base"] + w["share"] * income)
    return quantile * error if error > 0 else (quantile - 1) * error


for quantile in (0.1, 0.5, 0.9):
    result = tw.minimize(
        partial(pinball, quantile=quantile),
        {"base": 0.0, "share": 0.0},
        data=(households["income"], households["foodexp"]),
    )
    base, share = result.params["base"], result.params["share"]
    print(f"quantile {quantile}: food = {base:.1f} + {share:.3f} income ({result.status})")
