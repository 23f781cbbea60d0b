"""Costs with long loops, in the styles in which people write them. Each takes four parameters."""

import math
from collections import deque
from types import SimpleNamespace

import numpy as np
import pandas as pd

_random = np.random.default_rng(0)
N = 120
Y = _random.normal(size=N)
X = _random.normal(size=(N, 3))
LIST = Y.tolist()
GROUP = np.sort(_random.integers(0, 20, N))
GROUPS = [Y[g == GROUP] for g in np.unique(GROUP)]
STARTS = np.r_[0, np.cumsum([len(each) for each in GROUPS])]
HOME, AWAY = _random.integers(0, 6, N), _random.integers(6, 12, N)
FRAME = pd.DataFrame({"y": Y, "x": X[:, 0], "kind": np.where(Y > 0, "up", "down")})
START = np.array([0.3, 0.2, 0.4, 0.1])


def total_over_range(w):
    total = 0
    for i in range(N):
        total += (Y[i] - X[i] @ w[:3] - w[3]) ** 2
    return total


def total_over_zip(w):
    total = 0.0
    for k, (x, y) in enumerate(zip(X, LIST, strict=True), 1):
        total = total + math.exp(w[0] * x[0]) * y / k - w[1] ** 2
    return total


def generator_sum(w):
    return sum((y - w[0] - w[1] * x) ** 2 for x, y in zip(X[:, 0], Y, strict=True) if y > w[2] - 1)


def comprehension(w):
    return np.sum(np.array([np.sin(w[0] * y) for y in LIST if y > 0]) ** 2)


def double_sum(w):
    return sum(np.cos(w[0] * Y[i] - w[1] * Y[j]) for i in range(30) for j in range(i))


def garch(w):
    h = np.empty(N)
    h[0] = Y.var() * w[3]
    for t in range(1, N):
        h[t] = w[0] + w[1] * Y[t - 1] ** 2 + w[2] * h[t - 1]
    return np.sum(np.log(h) + Y**2 / h)


def first_turn_differs(w):
    h = np.zeros(N)
    for t in range(N):
        if t == 0:
            h[t] = w[3]
        elif Y[t - 1] < w[0]:
            h[t] = w[1] * h[t - 1] + Y[t]
        else:
            h[t] = w[2] * h[t - 2]
    return h @ h


def none_at_first(w):
    level, total = None, 0
    for y in Y:
        level = y if level is None else w[0] * level + w[1] * y
        total += abs(level - y)
    return total


def two_lags_and_a_slice(w):
    e = np.zeros(N)
    for t in range(3, N):
        e[t] = Y[t] - w[:3] @ e[t - 3 : t][::-1] * 0.5 - w[3] * e[t - 2]
    return np.sum(e**2)


def seasons_by_remainder(w):
    season, total = np.zeros(12) + w[3], 0.0
    for t, y in enumerate(Y):
        error = y - season[t % 12]
        season[t % 12] += w[0] * error
        total += error**2
    return total


def appends_and_reads_back(w):
    season, errors = list(Y[:12] * w[3]), []
    for t, y in enumerate(Y):
        errors.append(y - season[t] - w[1] * season[-1])
        season.append(season[t] + w[0] * errors[-1])
    return np.mean(np.square(errors)) + season[-1] + len(errors)


def appends_tuples(w):
    state, path = (1.0, 0.0), []
    for _ in range(N):
        a, b = state
        state = (a - w[0] * b * 0.1, b + w[1] * a * 0.1)
        path.append(state)
    return np.sum((np.array(path)[:, 1] - Y) ** 2)


def appends_after_a_burn_in(w):
    level, kept = 0.0, []
    for t in range(N):
        level = w[0] * level + Y[t]
        if t >= 50:
            kept.append(level)
    return np.var(kept)


def appends_on_a_computed_condition(w):
    level, kept = 0.0, []
    for y in Y:
        level = w[0] * level + y
        if level > 0:
            kept.append(level * w[1])
    return sum(kept) / len(kept)


def preallocated_list(w):
    h = [0.0] * N
    for t in range(1, N):
        h[t] = w[0] * h[t - 1] + LIST[t]
    return sum(x**2 for x in h)


def rows_of_a_matrix(w):
    path = np.zeros((N, 2))
    path[0] = w[:2]
    for t in range(N - 1):
        path[t + 1, 0] = path[t, 0] + 0.1 * path[t, 1]
        path[t + 1, 1] = path[t, 1] - w[2] * np.sin(path[t + 1, 0])
    return np.sum(path**2)


def columns_backwards(w):
    value = np.ones((2, N))
    for t in reversed(range(N - 1)):
        value[:, t] = np.tanh(w.reshape(2, 2) @ value[:, t + 1] + Y[t])
    return value[0] @ Y


def kalman(w):
    a, P, total = np.zeros(2), np.eye(2), 0.0
    T, Q = np.array([[w[0], w[1]], [0, w[2]]]), np.diag(np.exp(w[2:]))
    for y in X[:, :2]:
        S = P + np.eye(2)
        K = P @ np.linalg.inv(S)
        total += np.linalg.slogdet(S)[1] + (y - a) @ np.linalg.solve(S, y - a)
        a, P = T @ (a + K @ (y - a)), T @ (P - K @ P) @ T.T + Q
    return total


def ratings_by_index(w):
    rating, total = np.zeros(12), 0.0
    for i, j, y in zip(HOME, AWAY, Y > 0, strict=True):
        p = 1 / (1 + np.exp(rating[j] - rating[i] - w[1]))
        total -= np.log(p if y else 1 - p)
        rating[i] += w[0] * (y - p)
        rating[j] -= w[0] * (y - p)
    return total


def ratings_by_name(w):
    rating, total = {"up": 0.0, "down": w[1]}, 0.0
    for row in FRAME.itertuples():
        total += (row.y - rating[row.kind]) ** 2
        rating[row.kind] += w[0] * (row.x - rating[row.kind])
    return total


def rows_of_a_frame(w):
    total = 0.0
    for _, row in FRAME.iterrows():
        if row["kind"] == "down":
            continue
        total += (row["y"] - w[0] * row["x"]) ** 2
    return total


def series_by_position(w):
    level = total = 0.0
    for t in range(len(FRAME)):
        level = w[0] * level + FRAME["x"].iloc[t]
        total += (level - FRAME["y"][t]) ** 2
    return total


def breaks(w):
    level = 0.0
    for t in range(N):
        level += w[0] * abs(Y[t])
        if level > 10:
            break
    else:
        level = -1.0
    return level**2 + t * w[1]


def returns_early(w):
    h, total = 1.0, 0.0
    for y in Y:
        h = w[0] + w[1] * h + w[2] * y**2
        if h <= 0:
            return np.inf
        if h > 1e6:
            raise ValueError("too large")
        total += np.log(h) + y**2 / h
    return total


def _kepler(mean, eccentricity):
    anomaly = mean
    for _ in range(50):
        step = (anomaly - eccentricity * np.sin(anomaly) - mean) / (
            1 - eccentricity * np.cos(anomaly)
        )
        anomaly = anomaly - step
        if abs(step) < 1e-14:
            return anomaly
    raise RuntimeError("no convergence")


def newton_in_a_helper(w):
    return sum((_kepler(y + w[0], w[1]) - 1) ** 2 for y in Y)


def while_on_a_computed_value(w):
    x, change = np.ones(3), 1.0
    while change > 1e-13:
        new = np.cos(w[:3] * x.sum() / 3)
        change, x = np.abs(new - x).max(), new
    return x @ x


def while_that_counts(w):
    t, x, path = 0.0, 1.0, []
    while t < 5:
        x += 0.05 * (w[0] - w[1] * x * t)
        t += 0.05
        path.append(x)
    return np.sum(np.array(path) ** 2)


def while_with_an_index(w):
    i, total = 0, 0.0
    while i < N - 2:
        total += np.sum((Y[i : i + 2] - w[:2]) ** 2)
        i += 2
    return total


def groups_by_mask(w):
    total = 0.0
    for g in np.unique(GROUP):
        residuals = Y[g == GROUP] - X[g == GROUP] @ w[:3]
        total += np.log(1 + len(residuals) * w[3]) + residuals.sum() ** 2 + np.mean(residuals**2)
    return total


def groups_by_slice(w):
    fitted = np.zeros(N)
    for g in range(len(GROUPS)):
        rows = slice(STARTS[g], STARTS[g + 1])
        fitted[rows] = w[0] * Y[rows].mean() + w[1] * X[rows, 0]
    return np.sum((fitted - Y) ** 2)


def groups_with_a_recurrence(w):
    total = 0.0
    for y in GROUPS:
        level = y[0]
        for t in range(1, len(y)):
            total += (y[t] - level) ** 2
            level += w[0] * (y[t] - level)
    return total


def all_the_past(w):
    times, total = np.cumsum(abs(Y)), 0.0
    for i in range(N):
        total -= np.log(w[0] + w[1] * np.sum(np.exp(-w[2] * (times[i] - times[:i]))))
    return total


def renewal(w):
    cases, weights = np.ones(60), np.exp(-w[0] * np.arange(1, 61))
    for t in range(1, 60):
        cases[t] = w[1] * np.dot(cases[:t], weights[:t][::-1])
    return np.log(cases).sum()


def risk_sets(w):
    risk, total = np.exp(X @ w[:3]), 0.0
    for i in np.flatnonzero(Y > 0):
        total -= np.log(risk[i] / risk[Y[i] <= Y].sum())
    return total


def grid_of_two_loops(w):
    u = np.zeros((30, 24))
    u[0] = Y[:24]
    for n in range(29):
        for i in range(1, 23):
            u[n + 1, i] = u[n, i] + w[0] * (u[n, i + 1] - 2 * u[n, i] + u[n, i - 1])
    return np.sum(u**2)


def swapped_buffers(w):
    old, new = Y[:20].copy(), np.zeros(20)
    for _ in range(40):
        new[1:-1] = old[1:-1] + w[0] * np.diff(old, 2)
        old, new = new, old
    return old @ old


def sliding_deque(w):
    window, total = deque([0.0] * 3, maxlen=3), 0.0
    for y in Y:
        error = y - sum(a * b for a, b in zip(w, window, strict=False))
        window.append(error)
        total += error**2
    return total


class Smoother:
    def __init__(self, rate):
        self.rate, self.level, self.errors = rate, 0.0, []

    def update(self, y):
        self.errors.append(y - self.level)
        self.level += self.rate * self.errors[-1]


def state_in_an_object(w):
    smoother = Smoother(w[0])
    for y in LIST:
        smoother.update(y)
    return np.sum(np.array(smoother.errors) ** 2)


WORK = SimpleNamespace(buffer=np.zeros(N), scale=2.0)


def writes_to_a_captured_array(w):
    for t in range(N):
        WORK.buffer[t] = WORK.scale * Y[t] + (w[0] * WORK.buffer[t - 1] if t else 0)
    return WORK.buffer @ WORK.buffer


def set_on_some_turns(w):
    total = 0.0
    for t in range(N):
        if t % 10 == 0:
            rate = w[0] * Y[t]
        total += (rate - Y[t]) ** 2
    return total


def total_of_vectors(w):
    total = 0
    for x in X:
        total += np.exp(w[:3] * x)
    return np.log(total).sum()


def concatenates_its_pieces(w):
    pieces = []
    for x in X:
        pieces.append(np.tanh(x * w[:3]))
    return np.concatenate(pieces).std() + np.vstack(pieces)[:, 0] @ Y + np.stack(pieces, 1)[2, 5]


def groups_as_lists(w):
    total = 0.0
    for answers in {k: (each > 0).tolist() for k, each in enumerate(GROUPS)}.values():
        belief = w[0]
        for correct in answers:
            total -= np.log(belief if correct else 1 - belief)
            belief += w[1] * (correct - belief)
    return total


def an_array_for_each_group(w):
    total = 0.0
    for y in GROUPS:
        level = np.zeros(len(y))
        for t in range(1, len(y)):
            level[t] = w[0] * level[t - 1] + y[t]
        total += np.sum((level - y * np.exp(-w[1] * np.arange(len(y)))) ** 2)
    return total


class _Bond:
    def __init__(self, maturity):
        self.maturity = maturity

    def price(self, rate):
        t, value = self.maturity, 0.0
        while t > 0:
            value += np.exp(-rate * t)
            t -= 0.5
        return value


BONDS = [_Bond(abs(y) * 3) for y in LIST]


def methods_of_many_objects(w):
    return sum((bond.price(w[0]) - bond.maturity) ** 2 for bond in BONDS)


def doses_at_some_steps(w):
    amount, doses, seen = 0.0, {0: 2.0, 40: 1.5, 77: 3.0}, []
    for step in range(N):
        if step in doses:
            amount += doses[step]
        amount -= 0.1 * w[0] * amount
        if step not in {3, 4, 90}:
            seen.append(amount)
    return np.sum(np.array(seen) ** 2)


def vectorized(w):
    return np.vectorize(lambda y, a: a * y if y > a else np.exp(y))(Y, w[0]).sum()


def dicts_by_turn(w):
    inputs, hidden, total = {}, {-1: np.zeros(3)}, 0
    for t in range(N):
        inputs[t] = np.zeros(3)
        inputs[t][HOME[t] % 3] = 1
        hidden[t] = np.tanh(w[0] * hidden[t - 1] + w[1:] * inputs[t])
        total += (hidden[t] @ X[t] - Y[t]) ** 2
    return total + hidden[N - 1][0]


def dict_of_numbers(w):
    level = {10: w[2]}
    for t in range(11, N):
        level[t] = w[0] * level[t - 1] + w[1] * Y[t]
    return sum((level[t] - Y[t]) ** 2 for t in range(10, N))


def pieces_appended(w):
    residuals = []
    for group in GROUPS:
        residuals.append(np.sin(w[0] * group) - w[1] * group.mean())
    joined = np.concatenate(residuals)
    return joined @ Y + residuals[2][-1] * len(residuals)


def pieces_of_a_comprehension(w):
    return np.hstack([np.cumsum(np.sin(w[0] * group)) - w[1] for group in GROUPS]) @ Y


def groups_of_a_frame(w):
    total = 0
    for _, group in FRAME.groupby(GROUP):
        residual = group["y"] - w[0] * group["y"].mean() - np.sin(w[1] * group.x)
        total += (residual**2).sum() + len(group) * residual.mean() ** 2
        total += np.sum(group[["x", "y"]].to_numpy() @ w[2:]) ** 2
    return total


def nonlocal_total(w):
    total = 0.0

    def run(level):
        nonlocal total
        for y in Y:
            level = w[0] * level + y
            if y > 0:
                total += level**2

    run(w[1])
    return total


def global_total(w):
    global _total
    _total = level = 0.0
    for y in Y:
        level = w[0] * level + y
        if y > 0:
            _total += level**2
    return _total


class _Smoother:
    def step(self, level, w, t):
        return w[0] * level + math.exp(w[1] * Y[t])


class _Fitter(_Smoother):
    def cost(self, w):
        level = 0.0
        for t in range(N):
            level = super().step(level, w, t)
        return level


def calls_super(w):
    return _Fitter().cost(w)


def assignment_expressions(w):
    level = total = 0.0
    for t in range(count := len(Y)):
        total += (level := w[0] * level + Y[t]) ** 2
    return total / count + level


def maps(w):
    level = 0.0

    def smoothed(y):
        nonlocal level
        level = w[0] * level + y
        return level

    total = sum(map(lambda x, y: (w[1] * x[0] - y) ** 2, X, Y))
    for y, each in zip(Y, map(smoothed, Y), strict=True):
        total += y * each
    return total + np.array(list(map(smoothed, LIST))) @ Y


def draws_from_a_seed(w):
    random, total = np.random.default_rng(1), 0.0
    for _ in range(20):
        level = random.uniform()
        for _ in range(30):
            level = random.normal(w[0] * level, w[1]) + random.poisson(2)
        total += np.sin(level * random.standard_normal(2)).sum()
    return total + w[2] * random.random()


COSTS = {
    name: each
    for name, each in list(globals().items())
    if getattr(each, "__module__", "") == __name__ and name.islower() and name[0] != "_"
}
