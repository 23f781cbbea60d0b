import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, special, stats

import talweg as tw

random = np.random.default_rng(0)
ROWS = 300
X, Y = random.normal(size=(2, ROWS, 3))
x, y, z = random.normal(size=(3, ROWS))
across = np.ascontiguousarray(X.T)
group = random.integers(0, 3, ROWS)
frame = pd.DataFrame({"x": x, "y": y})
W = np.array([0.3, -0.7, 1.2])


def guarded(w):
    if w[2] <= 0:
        return np.inf
    return ROWS * np.log(w[2]) + np.sum((y - w[0]) ** 2) / (2 * w[2] ** 2)


def softmax(w):
    return -special.log_softmax(X * w, axis=1)[np.arange(ROWS), group].mean()


SUMS = {
    "mean": lambda w: np.mean((w[0] * np.exp(w[1] * x) - y) ** 2),
    "dot": lambda w: (r := X @ w - y) @ r,
    "norm": lambda w: 0.5 * np.linalg.norm(X @ w - y) ** 2 + 0.1 * w @ w,
    "matrix norm": lambda w: np.linalg.norm(X * w - Y) ** 2,
    "likelihood": lambda w: -np.sum(stats.norm.logpdf(y, w[0] + w[1] * x, w[2])),
    "factor that moves": guarded,
    "columns": lambda w: np.abs(w[0] * X[:, 0] + w[1] * X[:, 2] - y).sum(),
    "rows last": lambda w: np.sum(np.cosh(w @ across - y)),
    "index": lambda w: np.mean((w[group] - y) ** 2),
    "pandas": lambda w: np.mean((w[0] * frame["x"] + w[1] - frame.y) ** 2),
    "weights": lambda w: np.average((X @ w - y) ** 2, weights=z**2),
    "two sums": lambda w: y @ (X @ w) - np.logaddexp(0, X @ w).sum() / 3,
    "sum of means": lambda w: np.mean((X * w - Y) ** 2, axis=0) @ w,
    "softmax": softmax,
    "along": lambda w: np.take_along_axis(np.exp(X * w), group[:, None], 1).sum(),
    "stacked": lambda w: np.column_stack([w[0] * x, w[1] + y]).max(axis=1).sum(),
    "mixture": lambda w: -np.log(np.exp(-((x[:, None] - w) ** 2)).sum(axis=1)).sum(),
    "lagged": lambda w: np.sum((x[1:] - w[0] * x[:-1]) ** 2),
    "running": lambda w: np.sum(np.cumsum(X * w, axis=1) ** 2),
    "mask": lambda w: np.sum((r := X @ w - y)[r > 0] ** 2),
}
OTHERS = {
    "root": lambda w: np.sqrt(np.mean((X @ w - y) ** 2)),
    "ratio": lambda w: np.sum((X @ w) ** 2) / np.sum(np.exp(w[0] * y)),
    "centred": lambda w: np.var(X @ w - y),
    "differences": lambda w: np.sum(np.diff(X @ w - y) ** 2),
    "reversed": lambda w: np.sum((X @ w)[::-1] * np.exp(w[0] * y)),
    "permuted": lambda w: np.sum((X @ w)[np.argsort(z)] ** 2 * y),
    "running": lambda w: np.sum(np.cumsum(X @ w) ** 2),
    "largest": lambda w: np.max(X @ w - y),
    "pairs": lambda w: np.sum(np.cos(w[0] * x[:, None] - w[1] * y)),
    "moments": lambda w: np.sum((X.T @ (X @ w - y)) ** 2),
    "refolded": lambda w: np.sum((X * w).reshape(3, ROWS) * across),
    "two sets": lambda w: np.sum((X @ w - y) ** 2) + np.sum((w[0] - z[:50]) ** 2),
}


def differences(cost, w):
    return [(cost(w + step) - cost(w - step)) / 2e-6 for step in 1e-6 * np.eye(len(w))]


@pytest.mark.parametrize(
    ("cost", "has_rows"),
    [pytest.param(cost, True, id=name) for name, cost in SUMS.items()]
    + [pytest.param(cost, False, id=f"not {name}") for name, cost in OTHERS.items()],
)
def test_only_sums_get_rows_and_all_keep_their_values(cost, has_rows):
    objective = tw.compile(cost, W, gradient="exact")
    assert (objective.cost.rows >= ROWS - 1) == has_rows
    value, gradient = objective.value_and_gradient(W)
    assert value == pytest.approx(cost(W), rel=1e-12)
    assert gradient == pytest.approx(differences(cost, W), rel=1e-5, abs=1e-6)


STEPS = [
    lambda a, w: np.sin(a * w[0]),
    lambda a, w: a.T,
    lambda a, w: a[..., None] * w,
    lambda a, w: a[::-1],
    lambda a, w: a.sum(axis=0, keepdims=True),
    lambda a, w: a.mean(axis=-1, keepdims=True) + a,
    lambda a, w: a.max(axis=-1, keepdims=True),
    lambda a, w: a.reshape(a.shape[::-1]),
    lambda a, w: np.stack([a, a * w[1]], axis=-1),
    lambda a, w: np.cumsum(a, axis=-1),
    lambda a, w: a[..., [0, 0, -1]],
    lambda a, w: a * np.arange(a.shape[0]).reshape(-1, *[1] * (a.ndim - 1)),
    lambda a, w: a / w[2] - 1,
]


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(STEPS), max_size=5))
def test_random_programs_keep_their_values(steps):
    table = X[:7, :2]

    def cost(w):
        a = table + w[0]
        for step in steps:
            a = step(a, w)
        return a.sum()

    assert tw.compile(cost, W, gradient="exact").value(W) == pytest.approx(cost(W), rel=1e-10)


def test_compile_keeps_the_arrays_as_they_were():
    values = y.copy()
    objective = tw.compile(lambda w: np.sum((values - w) ** 2), 0.0)
    values[:] = 0
    assert objective.value(0.0) == pytest.approx(y @ y)


def test_minimize_reads_the_arrays_in_place():
    table, target = random.normal(size=(100_000, 30)), random.normal(size=100_000)
    tw.minimize(lambda w: np.mean((table @ w - target) ** 2), np.zeros(30))  # loads the compiler
    tracemalloc.start()
    result = tw.minimize(lambda w: np.mean((table @ w - target) ** 2), np.zeros(30))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < table.nbytes / 3
    assert result.params == pytest.approx(np.linalg.lstsq(table, target)[0], abs=1e-9)


def test_it_is_still_a_cost_without_data():
    with pytest.raises(ValueError, match="no data was given"):
        tw.minimize(SUMS["mean"], W, batch_size=10)
    gaps = np.where(z > 1, np.nan, y)
    result = tw.minimize(lambda w: np.nansum((gaps - w) ** 2), 0.0)
    assert result.params == pytest.approx(np.nanmean(gaps))
    with pytest.raises(ValueError, match="not finite at the start"):
        tw.minimize(lambda w: np.sum((gaps - w) ** 2), 0.0)


def test_the_users_own_exception_is_raised():
    def cost(w):
        if w < 0:
            raise RuntimeError("negative")
        return np.sum((y - w) ** 2)

    with pytest.raises(RuntimeError, match="negative"):
        tw.compile(cost, 1.0).value(-1.0)


def test_standard_errors():
    result = tw.minimize(lambda w: 0.5 * np.sum((X @ w - y) ** 2), W)
    inverse, residuals = np.linalg.inv(X.T @ X), y - X @ np.linalg.lstsq(X, y)[0]
    covariances = {
        "likelihood": inverse,
        "least_squares": inverse * (residuals @ residuals) / (ROWS - 3),
        "sandwich": inverse @ (X.T * residuals**2) @ X @ inverse,
    }
    for kind, covariance in covariances.items():
        assert result.standard_errors(kind) == pytest.approx(np.sqrt(covariance.diagonal()))


def test_arrays_passed_through_scipy():
    def cost(w, X, y):
        return np.mean((X @ w - y) ** 2)

    result = optimize.minimize(cost, W, args=(X, y), method=tw.scipy_method)
    assert result.x == pytest.approx(np.linalg.lstsq(X, y)[0])
