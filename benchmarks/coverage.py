"""How often 95% intervals hold the truth: python -m benchmarks.coverage [--runs N] [MODEL ...]

Each model draws a data set and gives its cost in several styles, each with the kinds to be tried.
"""

import argparse
import warnings
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
from scipy import special, stats

import talweg as tw

MODELS = {}
SQUARES, LIKELIHOOD = ("least_squares", "sandwich"), ("likelihood", "sandwich")


class Style(NamedTuple):
    cost: Any
    kinds: tuple
    data: Any = None
    clusters: Any = None


def model(*truth):
    def register(function):
        MODELS[function.__name__] = function, np.array(truth, float)
        return function

    return register


def design(random, rows):
    return np.c_[np.ones(rows), random.uniform(-2, 2, rows)]


@model(1, 2)
def uneven_noise(random, truth):
    X = design(random, 300)
    y = X @ truth + random.normal(size=300) * (0.3 + abs(X[:, 1]))
    sigma = 0.3 + abs(X[:, 1])
    return {
        "rows": Style(lambda w, x, y: (x @ w - y) ** 2, ("sandwich",), (X, y)),
        "norm": Style(lambda w: np.linalg.norm(X @ w - y), ("sandwich",)),
        "chi-square": Style(lambda w: np.sum(((X @ w - y) / sigma) ** 2), ("chi_square",)),
    }


@model(3, 0.7)
def decay_with_gaps(random, truth):
    t, used = np.linspace(0, 4, 600), np.arange(600) % 2 == 0
    y = truth[0] * np.exp(-truth[1] * t) + random.normal(0, 0.2, 600)
    gappy = np.where(used, y, np.nan)
    return {
        "mask": Style(lambda w: np.sum(used * (w[0] * np.exp(-w[1] * t) - y) ** 2) + 5, SQUARES),
        "nanmean": Style(lambda w: np.nanmean((w[0] * np.exp(-w[1] * t) - gappy) ** 2), SQUARES),
    }


@model(10, 2)
def replicates(random, truth):
    dose = np.array([0.5, 1, 2, 4, 8, 16])
    y = truth[0] * dose / (truth[1] + dose) + random.normal(0, 0.5, (3, 6))

    def by_series(w):
        return sum(np.sum((w[0] * dose / (w[1] + dose) - series) ** 2) for series in y)

    return {
        "table": Style(lambda w: np.mean((w[0] * dose / (w[1] + dose) - y) ** 2), SQUARES),
        "series": Style(by_series, ("least_squares",)),
    }


@model(-0.5, 1)
def logistic(random, truth):
    X = design(random, 300)
    y = 1.0 * (random.random(300) < special.expit(X @ truth))
    return {
        "rows": Style(lambda w, x, y: np.logaddexp(0, x @ w) - y * (x @ w), LIKELIHOOD, (X, y)),
        "two sums": Style(lambda w: np.logaddexp(0, X @ w).sum() - y @ (X @ w), LIKELIHOOD),
        "mean": Style(lambda w: np.mean(np.logaddexp(0, X @ w) - y * (X @ w)), LIKELIHOOD),
    }


@model(1, 0.4)
def counts(random, truth):
    X = design(random, 300)
    y = random.poisson(np.exp(X @ truth))
    return {
        "density": Style(lambda w: -stats.poisson.logpmf(y, np.exp(X @ w)).sum(), LIKELIHOOD),
        "sufficient": Style(lambda w: np.exp(X @ w).sum() - (y @ X) @ w, LIKELIHOOD),
    }


@model(5, 2)
def normal(random, truth):
    y = random.normal(*truth, 400)

    def with_count(w):
        return 400 * np.log(w[1]) + np.sum((y - w[0]) ** 2) / (2 * w[1] ** 2)

    return {
        "density": Style(lambda w: -stats.norm.logpdf(y, w[0], w[1]).sum(), LIKELIHOOD),
        "count": Style(with_count, LIKELIHOOD),
    }


@model(2, 1.5)
def survival(random, truth):
    life = truth[0] * random.weibull(truth[1], 300)
    t, died = np.minimum(life, 2.5), life < 2.5

    def log_hazard(w, t):
        return np.log(w[1] / w[0]) + (w[1] - 1) * np.log(t / w[0])

    def row(w, t, died):
        return (t / w[0]) ** w[1] - died * log_hazard(w, t)

    return {
        "rows": Style(row, LIKELIHOOD, (t, died)),
        "mask": Style(lambda w: np.sum((t / w[0]) ** w[1]) - died @ log_hazard(w, t), LIKELIHOOD),
    }


@model(1, 2)
def upper_quartile(random, truth):
    X = design(random, 400)
    y = X @ truth + (random.normal(size=400) - stats.norm.ppf(0.75)) * (1 + X[:, 1] / 4)

    def pinball(r):
        return np.maximum(0.75 * r, -0.25 * r)

    return {
        "rows": Style(lambda w, x, y: pinball(y - x @ w), ("sandwich",), (X, y)),
        "ridge": Style(lambda w: np.mean(pinball(y - X @ w)) + 1e-6 * w @ w, ("sandwich",)),
    }


@model(1, 2)
def panel(random, truth):
    x = random.normal(size=(50, 1)) + random.normal(size=(50, 6))
    y = truth[0] + truth[1] * x + random.normal(size=(50, 1)) + random.normal(size=(50, 6))
    subject, kinds = np.arange(50)[:, None], ("sandwich",)

    def squares(w, x, y):
        return np.sum((w[0] + w[1] * x - y) ** 2)

    return {
        "long": Style(squares, kinds, (x.ravel(), y.ravel()), np.repeat(subject, 6)),
        "table": Style(lambda w: squares(w, x, y), kinds, None, subject),
        "wide": Style(squares, kinds, (x, y)),
    }


@model(0.6, 1)
def autoregression(random, truth):
    y = np.zeros(400)
    for k, shock in enumerate(random.normal(0, truth[1], 399)):
        y[k + 1] = truth[0] * y[k] + shock

    def looped(w):
        total = 0.0
        for k in range(1, 400):
            total += np.log(w[1]) + (y[k] - w[0] * y[k - 1]) ** 2 / (2 * w[1] ** 2)
        return total

    return {
        "shifted": Style(
            lambda w: -stats.norm.logpdf(y[1:], w[0] * y[:-1], w[1]).sum(), LIKELIHOOD
        ),
        "loop": Style(looped, LIKELIHOOD),
    }


def simulate(name, runs, method):
    """For each style and kind: whether each run's intervals cover, or NaN where it has none."""
    (draw, truth), hits = MODELS[name], defaultdict(list)
    for seed in range(runs):
        for label, style in draw(np.random.default_rng(seed), truth).items():
            result = tw.minimize(style.cost, truth, style.data, progress=False)
            for kind in style.kinds[: 1 if method == "bootstrap" else None]:
                clusters = style.clusters
                low, high = result.intervals(kind, method=method, clusters=clusters)
                hits[label, kind].append(
                    np.where(np.isnan(low), np.nan, (low < truth) & (truth < high))
                )
    return {key: np.array(rows) for key, rows in hits.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help=f"all by default: {', '.join(MODELS)}")
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--method", default="wald", choices=["wald", "profile", "bootstrap"])
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print("| model | style | kind | cover | NaN |\n|---|---|---|---|---|")
    for name in options.models or MODELS:
        for (label, kind), hits in simulate(name, options.runs, options.method).items():
            shares = [f"{each:.1%}" for each in np.nanmean(hits, axis=0) if each == each]
            cells = name, label, kind, ", ".join(shares), f"{np.isnan(hits).mean():.0%}"
            print(f"| {' | '.join(cells)} |", flush=True)
