"""2,000 bootstrap fits of a small curve, against 100 calls of SciPy's `curve_fit`."""

import numpy as np

from benchmarks.harness import row, warm


def decay(t, height, rate, floor):
    return height * np.exp(-rate * t) + floor


@row("bootstrap", target=1)
def bootstrap():
    from scipy.optimize import curve_fit

    import talweg as tw

    random, t = np.random.default_rng(0), np.linspace(0, 5, 40)
    y = decay(t, 3, 0.9, 0.5) + random.normal(0, 0.1, len(t))
    result = tw.least_squares(lambda w: decay(t, *w) - y, [1.0, 1.0, 0.0])
    draws, error = random.integers(len(t), size=(100, len(t))), result.standard_errors()

    def ours():
        return np.ptp(result.intervals(method="bootstrap", resamples=2000), axis=0) / 4

    def peer():
        return np.std([curve_fit(decay, t[k], y[k], result.params)[0] for k in draws], axis=0)

    contenders = {"talweg": ours, "100 of curve_fit": peer}
    return warm(contenders, lambda spread: np.allclose(spread, error, rtol=0.3))
