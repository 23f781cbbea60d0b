"""Wide regressions with l1 on sparse rows, each to within 1e-6 of its least cost."""

import numpy as np
from scipy import sparse

from benchmarks.harness import row, warm

ACCURACY = 1e-6


def words(rows=20_000, columns=50_000, each=50):
    """Like scaled counts of words: columns of very uneven frequency, of which 300 matter."""
    rng = np.random.default_rng(0)
    chances = 1 / np.arange(20, columns + 20) ** 0.8
    places = rng.choice(columns, rows * each, p=chances / chances.sum()).astype(np.int32)
    starts = np.arange(0, rows * each + 1, each, dtype=np.int32)
    x = sparse.csr_array((rng.exponential(size=rows * each), places, starts), (rows, columns))
    x.sum_duplicates()
    truth = np.zeros(columns)
    truth[rng.choice(columns // 10, 300, replace=False)] = rng.normal(size=300)
    return x, x @ truth + 0.5 * rng.normal(size=rows)


def squared(w, x, y):
    return 0.5 * (x @ w - y) ** 2


def logistic(w, x, y):
    return np.logaddexp(0, -y * (x @ w))


def race(loss, x, y, strengths, contenders):
    """Each contender gives its weights, one row for each strength."""

    def costs(weights):
        pairs = zip(np.atleast_2d(weights), strengths, strict=True)
        return np.array([loss(w, x, y).mean() + l1 * np.abs(w).sum() for w, l1 in pairs])

    least = np.min([costs(run()) for run in contenders.values()], axis=0)
    return warm(contenders, lambda weights: (costs(weights) <= least * (1 + ACCURACY)).all())


def lasso_contenders(share=0.01, **size):
    from sklearn.linear_model import Lasso

    import talweg as tw

    x, y = words(**size)
    l1, by_column, zeros = share * np.abs(x.T @ y).max() / len(y), x.tocsc(), np.zeros(x.shape[1])
    contenders = {
        "talweg": lambda: tw.minimize(squared, zeros, (x, y), l1=l1, tol=ACCURACY).params,
        "scikit-learn": lambda: Lasso(l1, fit_intercept=False, tol=1e-4).fit(by_column, y).coef_,
    }
    return squared, x, y, [l1], contenders


def logistic_contenders(share=0.02, **size):
    from sklearn.linear_model import LogisticRegression

    import talweg as tw

    x, y = words(**size)
    y, zeros = np.sign(y), np.zeros(x.shape[1])
    l1 = share * np.abs(x.T @ y).max() / len(y) / 2
    settings = {"l1_ratio": 1, "solver": "liblinear", "fit_intercept": False, "tol": 1e-4}
    contenders = {
        "talweg": lambda: tw.minimize(logistic, zeros, (x, y), l1=l1, tol=ACCURACY).params,
        "scikit-learn": lambda: LogisticRegression(C=1 / l1 / len(y), **settings).fit(x, y).coef_,
    }
    return logistic, x, y, [l1], contenders


def path_contenders(**size):
    from celer import celer_path

    import talweg as tw

    x, y = words(**size)
    strengths = np.geomspace(0.9, 0.01, 20) * np.abs(x.T @ y).max() / len(y)
    by_column, zeros = sparse.csc_matrix(x), np.zeros(x.shape[1])

    def with_talweg():
        return tw.minimize_each(squared, zeros, (x, y), l1=tw.each(strengths), tol=ACCURACY).params

    def with_celer():
        return celer_path(by_column, y, "lasso", alphas=strengths, tol=1e-5)[1].T

    return squared, x, y, strengths, {"talweg": with_talweg, "celer": with_celer}


@row("wide-lasso", target=2)
def lasso_row():
    return race(*lasso_contenders())


@row("wide-logistic", target=2)
def logistic_row():
    return race(*logistic_contenders())


@row("wide-path", target=1)
def path_row():
    return race(*path_contenders())
