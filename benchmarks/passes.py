"""One value and gradient over many rows."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

import talweg as tw
from benchmarks.harness import jax_float64, row, warm
from talweg.backends.threads import usable_cores


def logistic_rows(rows=500_000, columns=48):
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, columns))
    z = X @ random.normal(size=columns) / columns**0.5
    return X, (random.logistic(size=rows) < z).astype(float)


def logistic(w, x, y, xp=np):
    z = x @ w
    return xp.logaddexp(0, z) - y * z


def curve(w, t, y, xp=np):
    decay = w[0] * xp.exp(-w[1] * t) + w[2] * xp.exp(-w[3] * t) + w[4] * xp.exp(-w[5] * t)
    return (decay + w[6] + w[7] * t - y) ** 2


def _with_jax(cost, w, data):
    jax, jnp = jax_float64()
    run = jax.jit(jax.value_and_grad(lambda w, *data: jnp.mean(cost(w, *data, xp=jnp))))
    arrays = [jnp.asarray(array) for array in (w, *data)]
    return lambda: jax.block_until_ready(run(*arrays))


def _race(cost, w, data, **peers):
    objective, with_jax = tw.compile(cost, w, data), _with_jax(cost, w, data)
    expected = np.hstack(with_jax())
    return warm(
        {"talweg": lambda: objective.value_and_gradient(w), "JAX": with_jax, **peers},
        lambda answer: np.allclose(np.hstack(answer), expected, rtol=1e-9, atol=1e-13),
        repeats=7,
    )


@row("curve", target=8)
def curve_row():
    import torch

    random = np.random.default_rng(0)
    t = random.uniform(0, 5, 1_000_000)
    y = 3 * np.exp(-t) + random.normal(size=len(t))
    w, tensors = np.linspace(0.2, 2, 8), (torch.from_numpy(t), torch.from_numpy(y))

    def with_torch():
        leaf = torch.tensor(w, requires_grad=True)
        value = curve(leaf, *tensors, xp=torch).mean()
        return value.item(), torch.autograd.grad(value, leaf)[0].numpy()

    return _race(curve, w, (t, y), PyTorch=with_torch)


@row("linear", target=3)
def linear_row():
    X, y = logistic_rows()
    w = np.linspace(-0.2, 0.2, X.shape[1])

    def by_hand():
        z = X @ w
        e = np.exp(-abs(z))
        value = np.mean(np.maximum(z, 0) + np.log1p(e) - y * z)
        return value, (np.where(z > 0, 1, e) / (1 + e) - y) @ X / len(y)

    race = _race(logistic, w, (X, y), NumPy=by_hand)
    with ThreadPoolExecutor() as pool:
        parts = np.array_split(X, usable_cores())
        reads = {"BLAS": lambda: X @ w, "NumPy": lambda: list(pool.map(np.max, parts))}
        limit = min(warm(reads, lambda _: True, repeats=3).seconds.values())
    race.note = f"one read of the data takes {limit / race.seconds['talweg']:.0%} of talweg's time"
    return race
