"""Models trained by Adam in float32, as whole calls, beside one JAX `scan` an epoch, and PyTorch.

Each job is written for one row in NumPy, and again for a batch in each peer's own best terms.
"""

import itertools
import warnings
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import talweg as tw
from benchmarks.harness import cold, geometric_mean, row, warm


class Job(NamedTuple):
    cost: Any  # of (w, *row)
    for_jax: Any  # from the module jax to the mean cost of (w, key, *batch)
    for_torch: Any  # the same from torch.nn.functional, without a key
    start: Any
    data: tuple
    rate: float
    batch: int
    epochs: int


def _weights(random, *shape):
    return random.normal(size=shape) / np.sqrt(np.prod(shape[:-1]))


def _cross_entropy(scores, label):
    scores = scores - scores.max()
    return np.log(np.exp(scores).sum()) - scores[label]


def _mean_entropy(scores, labels):
    import optax

    return optax.softmax_cross_entropy_with_integer_labels(scores, labels).mean()


def _digits():
    from sklearn.datasets import load_digits

    images, labels = load_digits(return_X_y=True)
    return np.float32(images[:1408] / 16), labels[:1408]


def _prose():
    from pydoc_data.topics import topics

    return " ".join(" ".join(topics[name] for name in sorted(topics)).lower().split())


def _windows(length, rows):
    """Stretches of text in 29 letters, and the same stretches one letter later."""
    alphabet = "abcdefghijklmnopqrstuvwxyz .,"
    codes = np.array([alphabet.index(letter) for letter in _prose() if letter in alphabet])
    windows = codes[: rows * (length + 1)].reshape(rows, length + 1)
    return windows[:, :-1].copy(), windows[:, 1:].copy()


def dropout_network():
    random, widths = np.random.default_rng(0), (64, 128, 64, 10)
    start = [{"W": _weights(random, m, n), "b": np.zeros(n)} for m, n in itertools.pairwise(widths)]

    def cost(layers, x, label):
        for layer in layers[:-1]:
            x = tw.dropout(np.maximum(x @ layer["W"] + layer["b"], 0), 0.2)
        return _cross_entropy(x @ layers[-1]["W"] + layers[-1]["b"], label)

    def for_jax(jax, layers, key, x, labels):
        for layer, own in zip(layers[:-1], jax.random.split(key), strict=True):
            x = jax.nn.relu(x @ layer["W"] + layer["b"])
            x = x * jax.random.bernoulli(own, 0.8, x.shape) / 0.8
        return _mean_entropy(x @ layers[-1]["W"] + layers[-1]["b"], labels)

    def for_torch(F, layers, x, labels):
        for layer in layers[:-1]:
            x = F.dropout(layer["b"].addmm(x, layer["W"]).relu(), 0.2)
        return F.cross_entropy(layers[-1]["b"].addmm(x, layers[-1]["W"]), labels)

    return Job(cost, for_jax, for_torch, start, _digits(), 1e-3, 32, 30)


def convolutions():
    random, (images, labels) = np.random.default_rng(0), _digits()
    start = {"k1": _weights(random, 3, 3, 1, 8), "k2": _weights(random, 3, 3, 8, 16)}
    start |= {"b1": np.zeros(8), "b2": np.zeros(16), "W": _weights(random, 64, 10)}

    def cost(w, x, label):
        for k in "12":
            patches = np.lib.stride_tricks.sliding_window_view(x, (3, 3), axis=(0, 1))
            x = np.maximum(np.einsum("hwcij,ijco->hwo", patches, w["k" + k]) + w["b" + k], 0)
        return _cross_entropy(x.reshape(2, 2, 2, 2, 16).max(axis=(1, 3)).ravel() @ w["W"], label)

    def for_jax(jax, w, key, x, labels):
        for k in "12":
            axes = "NHWC", "HWIO", "NHWC"
            x = jax.lax.conv_general_dilated(x, w["k" + k], (1, 1), "VALID", None, None, axes)
            x = jax.nn.relu(x + w["b" + k])
        pooled = x.reshape(-1, 2, 2, 2, 2, 16).max(axis=(2, 4))
        return _mean_entropy(pooled.reshape(-1, 64) @ w["W"], labels)

    def for_torch(F, w, x, labels):
        x = x.permute(0, 3, 1, 2)
        for k in "12":
            x = F.conv2d(x, w["k" + k].permute(3, 2, 0, 1), w["b" + k]).relu()
        return F.cross_entropy(F.max_pool2d(x, 2).permute(0, 2, 3, 1).flatten(1) @ w["W"], labels)

    return Job(cost, for_jax, for_torch, start, (images.reshape(-1, 8, 8, 1), labels), 3e-3, 32, 20)


def recurrent_network():
    random, length, width = np.random.default_rng(0), 32, 64
    start = {"embed": 0.1 * random.normal(size=(29, width)), "bias": np.zeros(width)}
    start |= {"recur": _weights(random, width, width), "out": _weights(random, width, 29)}

    def cost(w, letters, targets):
        state, total = np.zeros(width), 0.0
        for letter, target in zip(letters, targets, strict=True):
            state = np.tanh(w["embed"][letter] + state @ w["recur"] + w["bias"])
            total += _cross_entropy(state @ w["out"], target)
        return total / length

    def for_jax(jax, w, key, letters, targets):
        def turn(state, embedded):
            return (jax.numpy.tanh(embedded + state @ w["recur"] + w["bias"]),) * 2

        zero = jax.numpy.zeros((len(letters), width), np.float32)
        return _mean_entropy(
            jax.lax.scan(turn, zero, w["embed"][letters.T])[1] @ w["out"], targets.T
        )

    def for_torch(F, w, letters, targets):
        import torch

        states = [torch.zeros(len(letters), width)]
        for embedded in F.embedding(letters.T, w["embed"]) + w["bias"]:
            states.append(embedded.addmm(states[-1], w["recur"]).tanh())
        return F.cross_entropy(torch.cat(states[1:]) @ w["out"], targets.T.ravel())

    return Job(cost, for_jax, for_torch, start, _windows(length, 4000), 3e-3, 32, 5)


def transformer():
    """One block: causal attention with four heads and a hidden layer, each after a layer norm."""
    random, length, width, heads = np.random.default_rng(0), 32, 64, 4
    shapes = dict.fromkeys("qkvo", (width, width)) | {"out": (width, 29)}
    shapes |= {"up": (width, 4 * width), "down": (4 * width, width)}
    start = {name: _weights(random, *shape) for name, shape in shapes.items()}
    start |= {"embed": random.normal(size=(29, width)), "place": np.zeros((length, width))}
    mask = np.float32(np.triu(np.full((length, length), -1e9), 1))

    def scores(xp, w, letters):
        def norm(x):
            x = x - x.mean(axis=-1, keepdims=True)
            return x / xp.sqrt((x * x).mean(axis=-1, keepdims=True) + 1e-5)

        x = w["embed"][letters] + w["place"]
        q, k, v = ((norm(x) @ w[name]).reshape(length, heads, -1) for name in "qkv")
        affinity = xp.einsum("ihd,jhd->hij", q, k) / (width / heads) ** 0.5 + mask
        shares = xp.exp(affinity - affinity.max(axis=-1, keepdims=True))
        shares = shares / shares.sum(axis=-1, keepdims=True)
        x = x + xp.einsum("hij,jhd->ihd", shares, v).reshape(length, width) @ w["o"]
        x = x + xp.maximum(norm(x) @ w["up"], 0) @ w["down"]
        return norm(x) @ w["out"]

    def cost(w, letters, targets):
        z = scores(np, w, letters)
        z = z - z.max(axis=1, keepdims=True)
        return np.mean(np.log(np.exp(z).sum(axis=1)) - z[np.arange(length), targets])

    def for_jax(jax, w, key, letters, targets):
        return _mean_entropy(jax.vmap(partial(scores, jax.numpy, w))(letters), targets)

    def for_torch(F, w, letters, targets):
        norm = partial(F.layer_norm, normalized_shape=(width,))
        normed = norm(x := F.embedding(letters, w["embed"]) + w["place"])
        qkv = ((normed @ w[name]).unflatten(2, (heads, -1)).transpose(1, 2) for name in "qkv")
        attended = F.scaled_dot_product_attention(*qkv, is_causal=True)
        x = x + attended.transpose(1, 2).flatten(2) @ w["o"]
        x = x + (norm(x) @ w["up"]).relu() @ w["down"]
        return F.cross_entropy(norm(x).flatten(0, 1) @ w["out"], targets.ravel())

    return Job(cost, for_jax, for_torch, start, _windows(length, 4000), 3e-3, 32, 5)


def _mapped(cost):
    """`for_jax` of a cost that takes the array module as `xp`."""
    return lambda jax, w, key, *batch: jax.vmap(partial(cost, w, xp=jax.numpy))(*batch).mean()


def word_vectors():
    """Skip-gram with five negative samples."""
    random = np.random.default_rng(0)
    words = "".join(letter if letter.isalpha() else " " for letter in _prose()).split()
    _, codes, counts = np.unique(words, return_inverse=True, return_counts=True)
    near = np.concatenate([np.c_[codes[:-k], codes[k:]] for k in (1, 2)])
    centre, context = np.concatenate([near, near[:, ::-1]])[: 768 * 256].T.copy()
    noise = random.choice(len(counts), (len(centre), 5), p=counts**0.75 / np.sum(counts**0.75))
    start = {"in": 0.1 * random.normal(size=(len(counts), 50)), "out": np.zeros((len(counts), 50))}

    def cost(w, centre, context, noise, xp=np):
        vector = w["in"][centre]
        far = xp.logaddexp(0, w["out"][noise] @ vector).sum()
        return xp.logaddexp(0, -w["out"][context] @ vector) + far

    def for_torch(F, w, centre, context, noise):
        vector = F.embedding(centre, w["in"])
        far = F.softplus((F.embedding(noise, w["out"]) * vector[:, None]).sum(2)).sum(1)
        return (F.softplus(-(F.embedding(context, w["out"]) * vector).sum(1)) + far).mean()

    return Job(cost, _mapped(cost), for_torch, start, (centre, context, noise), 3e-3, 256, 3)


def factorisation():
    """900,000 ratings by 6,040 users of 3,700 items, at rank 32."""
    random, users, items, rows = np.random.default_rng(0), 6040, 3700, 880 * 1024
    odds = 1 / (np.arange(items) + 30)
    user, item = random.integers(users, size=rows), random.choice(items, rows, p=odds / odds.sum())
    tastes, traits = 0.5 * random.normal(size=(users, 8)), 0.5 * random.normal(size=(items, 8))
    stars = 3.5 + (tastes[user] * traits[item]).sum(axis=1) + random.normal(0, 0.8, rows)
    start = {"P": 0.1 * random.normal(size=(users, 32)), "Q": 0.1 * random.normal(size=(items, 32))}
    start |= {"user": np.zeros(users), "item": np.zeros(items), "mean": 3.5}

    def cost(w, user, item, stars, xp=np):
        p, q = w["P"][user], w["Q"][item]
        error = w["mean"] + w["user"][user] + w["item"][item] + p @ q - stars
        return error**2 + 0.05 * (p @ p + q @ q)

    def for_torch(F, w, user, item, stars):
        p, q = F.embedding(user, w["P"]), F.embedding(item, w["Q"])
        error = w["mean"] + w["user"][user] + w["item"][item] + (p * q).sum(1) - stars
        return (error**2 + 0.05 * (p * p + q * q).sum(1)).mean()

    return Job(
        cost, _mapped(cost), for_torch, start, (user, item, np.float32(stars)), 5e-3, 1024, 5
    )


JOBS = dropout_network, convolutions, recurrent_network, transformer, word_vectors, factorisation


def _judge(job):
    """The mean cost of a thousand rows or more, by the NumPy function."""
    gap = min(len(job.data[0]) // 1000, 40)
    rows = list(zip(*[table[::gap] for table in job.data], strict=True))
    return lambda w: np.mean([job.cost(w, *each) for each in rows])


def with_talweg(make, **options):
    job = make()
    options |= {"method": "adam", "learning_rate": job.rate, "batch_size": job.batch, "tol": 0}
    options |= {"max_iter": job.epochs, "dtype": np.float32, "gradient": "exact"}
    warnings.simplefilter("ignore")
    return lambda: tw.minimize(job.cost, job.start, job.data, **options).params, _judge(job)


def with_jax(make):
    import jax
    import optax

    job = make()
    adam, slope = optax.adam(job.rate), jax.grad(partial(job.for_jax, jax))
    start, data = jax.tree.map(np.float32, job.start), jax.device_put(job.data)

    @jax.jit
    def epoch(carried, order, seed, *data):
        def step(carried, drawn):
            (w, state), (key, rows) = carried, drawn
            update, state = adam.update(slope(w, key, *[table[rows] for table in data]), state)
            return (optax.apply_updates(w, update), state), None

        keys = jax.random.split(jax.random.key(seed), len(order))
        return jax.lax.scan(step, carried, (keys, order))[0]

    def run():
        random, carried = np.random.default_rng(0), (start, jax.jit(adam.init)(start))
        for seed in range(job.epochs):
            order = random.permutation(len(data[0])).reshape(-1, job.batch)
            carried = epoch(carried, order, seed, *data)
        return jax.tree.map(np.asarray, carried[0])

    return run, _judge(job)


def with_torch(make):
    """Eagerly, which has nothing to compile, and so is the peer to beat in a first call."""
    import torch
    import torch._dynamo  # which the first optimiser would import
    from torch.utils._pytree import tree_leaves, tree_map

    job = make()
    data = [*map(torch.from_numpy, job.data)]

    def run():
        torch.manual_seed(0)
        w = tree_map(lambda x: torch.tensor(np.float32(x), requires_grad=True), job.start)
        adam = torch.optim.Adam(tree_leaves(w), job.rate, fused=True)
        for _ in range(job.epochs):
            for rows in torch.randperm(len(data[0])).view(-1, job.batch):
                adam.zero_grad()
                job.for_torch(torch.nn.functional, w, *[table[rows] for table in data]).backward()
                adam.step()
        return tree_map(lambda x: x.detach().numpy(), w)

    return run, _judge(job)


CONTENDERS = {"talweg": with_talweg, "JAX": with_jax, "PyTorch": with_torch}


def _as_low_as_jax(make):
    """Shuffles and draws differ, so a run is right if it makes 95% of JAX's descent."""
    run, judge = with_jax(make)
    first, last = judge(make().start), judge(run())
    return lambda cost: first - cost > 0.95 * (first - last)


@row("training", target=2)
def training_row():
    def race(make):
        runs = {name: prepare(make)[0] for name, prepare in CONTENDERS.items()}
        judge, is_right = _judge(make()), _as_low_as_jax(make)
        return warm(runs, lambda w: is_right(judge(w)), rounds=3)

    return geometric_mean({make.__name__: race(make) for make in JOBS})


@row("training-cold", target=2)
def cold_training_row():
    return geometric_mean(
        {make.__name__: cold(CONTENDERS, _as_low_as_jax(make), make) for make in JOBS}
    )
