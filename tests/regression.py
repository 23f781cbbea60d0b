"""A small least-squares problem that the tests of the loop share."""

import numpy as np

random = np.random.RandomState(0)
X = random.randn(23, 3)
Y = X @ [1.0, -2.0, 0.05] + 0.3 * random.randn(23)
DATA = X, Y
START = np.array([0.5, 0.5, 0.5])
BEST = np.linalg.lstsq(X, Y, rcond=None)[0]


def squared(w, x, y):
    return (x @ w - y) ** 2
