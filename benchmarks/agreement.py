"""Compares each fit of `minimize_each` with `minimize`: python -m benchmarks.agreement [FITS]

The problems are random, with noise of 1% to 30% and starts that are off by factors of up to three.
Some have too few rows, NaN in a row, or no minimum.
"""

import sys
import warnings
from typing import NamedTuple

import numpy as np

import talweg as tw


def squared(model):
    return lambda w, x, y: (model(w, x) - y) ** 2


def decay(w, x):
    return w[0] * np.exp(-w[1] * x) + w[2]


def peak(w, x):
    return w[0] * np.exp(-0.5 * ((x - w[1]) / w[2]) ** 2) + w[3]


def parabola(w, x):
    return w[0] + w[1] * (x - 2) + w[2] * (x - 2) ** 2


def two_decays(w, x):
    return w[0] * np.exp(-w[1] * x) + w[2] * np.exp(-w[3] * x)


def hill(w, x):
    return w[0] / (1 + (x / w[1]) ** w[2])


def saturation(w, x):
    return w[0] * x / (w[1] + x)


def ringing(w, x):
    return w[0] * np.exp(-w[1] * x) * np.cos(w[2] * x)


def huber(w, x, y):
    size = np.abs(decay(w, x) - y)
    return np.where(size < 0.3, 0.5 * size**2, 0.3 * (size - 0.15))


def student(w, x, y):
    return np.log(w[2]) + 2.5 * np.log1p(((y - w[0] - w[1] * x) / w[2]) ** 2 / 4)


def normal(random, mean):
    return mean + random.normal(size=mean.shape) * 10 ** random.uniform(-2, -0.5, (len(mean), 1))


class Family(NamedTuple):
    model: object
    typical: tuple
    cost: object = None  # squared residuals by default
    observe: object = normal
    options: tuple = ()


FAMILIES = {
    "decay": Family(decay, (2, 1, 0.5)),
    "peak": Family(peak, (2, 2, 0.6, 0.5)),
    "two decays": Family(two_decays, (2, 4, 1, 0.5)),
    "Hill": Family(hill, (2, 1.5, 2)),
    "saturation": Family(saturation, (2, 1)),
    "ringing": Family(ringing, (2, 0.3, 2)),
    "bounded": Family(decay, (2, 1, 0.5), options={"lower": [0, 0.9, 0], "upper": [2.2, 5, 9]}),
    "lasso": Family(parabola, (1, 0.1, 0.05), options={"l1": 0.1, "l2": 0.01}),
    "Huber": Family(decay, (2, 1, 0.5), huber),
    "Student": Family(lambda w, x: w[0] + w[1] * x, (1, 1, 0.1), student),
    "logistic": Family(
        parabola,
        (0.5, 2, 0.3),
        lambda w, x, y: np.logaddexp(0, -y * parabola(w, x)),
        lambda random, score: np.sign(score + random.logistic(size=score.shape)),
    ),
    "Poisson": Family(
        peak,
        (40, 2, 0.6, 5),
        lambda w, x, y: peak(w, x) - y * np.log(peak(w, x)),
        lambda random, mean: random.poisson(mean).astype(float),
    ),
}


def problems(family, count, seed=0):
    """The cost, the starts, a long table in any order, and its groups."""
    random, size = np.random.default_rng(seed), len(family.typical)
    true = family.typical * np.exp(random.uniform(-0.4, 0.4, (count, size)))
    starts = true * 3 ** (random.uniform(-1, 1, (count, size)) * random.random((count, 1)))
    x = random.uniform(0, 4, (count, 40))
    x[:, 0] = 0
    y = family.observe(random, family.model(true.T[..., None], x))
    y[random.random(count) < 0.01, 1] = np.nan
    rows = np.where(random.random(count) < 0.02, 2, random.integers(15, 41, count))
    groups, places = random.permutation(np.argwhere(np.arange(40) < rows[:, None])).T
    data = x[groups, places], y[groups, places]
    return family.cost or squared(family.model), starts, data, groups


def compared(family, count, seed=0):
    """The fits together, and for each how it compares with the fit alone."""
    cost, starts, data, groups = problems(family, count, seed)
    options, outcomes = dict(family.options), []
    with warnings.catch_warnings(action="ignore"):
        fits = tw.minimize_each(cost, tw.each(starts), data, groups=groups, **options)
        for k, start in enumerate(starts):
            try:
                alone = tw.minimize(cost, start, tuple(a[groups == k] for a in data), **options)
            except ValueError:
                outcomes.append("same" if fits.status[k] == "invalid" else "other status")
                continue
            if alone.status != fits.status[k]:
                outcomes.append("other status")
            elif np.allclose(fits.params[k], alone.params, rtol=1e-5, atol=1e-8):
                outcomes.append("same")
            else:
                level = np.isclose(fits.cost[k], alone.cost, rtol=1e-9)
                side = "lower" if fits.cost[k] < alone.cost else "higher"
                outcomes.append(f"{'equal' if level else side} minimum")
    return fits, outcomes


if __name__ == "__main__":
    count = -(-int(sys.argv[1] if sys.argv[1:] else 10_000) // len(FAMILIES))
    for name, family in FAMILIES.items():
        fits, outcomes = compared(family, count)
        found = ", ".join(
            f"{n} {what}" for what, n in zip(*np.unique_counts(outcomes), strict=True)
        )
        print(f"{name}: {found}. {fits}; {count - len(fits._ends.verdicts)} in lanes.", flush=True)
