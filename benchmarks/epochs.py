"""Many small steps. talweg is timed through `minimize`: checks, history and verdict included."""

import itertools

import numpy as np

import talweg as tw
from benchmarks.harness import geometric_mean, jax_float64, row, warm
from benchmarks.passes import logistic, logistic_rows

EPOCHS = 10


def with_talweg(cost, start, data, epochs=EPOCHS, **options):
    return lambda: tw.minimize(cost, start, data, max_iter=epochs, tol=0, **options).params


def _scikit_learn(X, y, rate, l2=0.0, epochs=EPOCHS):
    from sklearn.linear_model import SGDClassifier

    options = {"learning_rate": "constant", "eta0": rate, "max_iter": epochs, "tol": None}
    penalty = {"penalty": "l2", "alpha": l2} if l2 else {"penalty": None}
    model = SGDClassifier("log_loss", fit_intercept=False, random_state=0, **penalty, **options)
    return lambda: model.fit(X, y).coef_[0]


def with_jax(cost, start, data, optimiser, batch):
    """One compiled scan an epoch, which picks each batch's rows or reads a shuffled copy.

    NumPy shuffles, as it does that faster than JAX.
    """
    import optax

    jax, jnp = jax_float64()
    slope = jax.grad(lambda w, *rows: jnp.mean(cost(w, *rows, xp=jnp)))

    def step(carried, rows):
        update, state = optimiser.update(slope(carried[0], *rows), carried[1])
        return (optax.apply_updates(carried[0], update), state), None

    @jax.jit
    def picking(carried, order, *data):
        return jax.lax.scan(lambda c, rows: step(c, [a[rows] for a in data]), carried, order)[0]

    @jax.jit
    def copying(carried, order, *data):
        return jax.lax.scan(step, carried, [a[order] for a in data])[0]

    arrays, first = jax.tree.map(jnp.asarray, (data, start))

    def run(epoch):
        random, carried = np.random.default_rng(0), (first, optimiser.init(first))
        for _ in range(EPOCHS):
            carried = epoch(carried, random.permutation(len(data[0])).reshape(-1, batch), *arrays)
        return jax.tree.map(np.asarray, carried[0])

    return {"JAX": lambda: run(picking), "JAX on a copy": lambda: run(copying)}


def _as_good_as(cost, data, reference, slack):
    """Shuffles differ, so answers agree if they reach the same cost."""
    goal = np.mean(cost(reference, *data)) * (1 + slack)
    return lambda w: np.mean(cost(w, *data)) < goal


@row("sgd", target=4)
def sgd_row():
    import optax

    data, start, rate = logistic_rows(), np.zeros(48), 1e-4
    contenders = {
        "talweg": with_talweg(logistic, start, data, method="sgd", learning_rate=rate),
        "scikit-learn": _scikit_learn(*data, rate),
        **with_jax(logistic, start, data, optax.sgd(rate), 1),
    }
    is_right = _as_good_as(logistic, data, contenders["scikit-learn"](), 1e-3)
    return warm(contenders, is_right, rounds=3, per=EPOCHS)


@row("minibatch", target=4)
def minibatch_row():
    import optax
    import torch

    data, start, rate = logistic_rows(), np.zeros(48), 3e-3
    X, y = map(torch.from_numpy, data)

    def with_torch():
        w = torch.zeros(48, dtype=torch.float64, requires_grad=True)
        for rows in torch.randperm(len(y)).view(-1, 32):
            loss = torch.nn.functional.binary_cross_entropy_with_logits(X[rows] @ w, y[rows])
            w.data -= rate * torch.autograd.grad(loss, w)[0]
        return w.detach().numpy()

    contenders = {
        "talweg": with_talweg(logistic, start, data, batch_size=32, learning_rate=rate),
        **with_jax(logistic, start, data, optax.sgd(rate), 32),
    }
    is_right = _as_good_as(logistic, data, contenders["JAX"](), 1e-3)
    race = warm(contenders, is_right, rounds=3, per=EPOCHS)
    slow = warm({"PyTorch": with_torch}, is_right, rounds=1)  # one epoch is enough to see
    race.seconds |= slow.seconds
    race.wrong |= slow.wrong
    return race


def _beside_scikit_learn(X, y, epochs, rate, l2=0.0, slack=1e-2):
    options = {"method": "sgd", "learning_rate": rate, "l2": l2}
    contenders = {
        "talweg": with_talweg(logistic, np.zeros(X.shape[1]), (X, y), epochs, **options),
        "scikit-learn": _scikit_learn(X, y, rate, l2, epochs),
    }
    return warm(contenders, _as_good_as(logistic, (X, y), contenders["scikit-learn"](), slack))


def _sparse_rows(skewed, rows=300_000, columns=2**18, entries=40):
    """Skewed columns have counts by Zipf's law, as words do."""
    import scipy.sparse

    random = np.random.default_rng(0)
    shares = random.random((rows, entries))
    places = np.int32(columns**shares - 1 if skewed else columns * shares).ravel()
    starts = np.arange(0, rows * entries + 1, entries, np.int32)
    values = random.normal(size=rows * entries) / entries**0.5
    X = scipy.sparse.csr_array((values, places, starts), (rows, columns))
    X.sum_duplicates()
    return X, (random.logistic(size=rows) < X @ random.normal(size=columns) * 3).astype(float)


@row("one-pass", target=2)
def one_pass_row():
    return _beside_scikit_learn(*logistic_rows(300_000), 1, 1e-4, slack=1e-3)


@row("one-pass-sparse", target=1)
def one_sparse_pass_row():
    return _beside_scikit_learn(*_sparse_rows(skewed=False), 1, 0.1, 1e-6)


@row("sparse", target=2)
def sparse_row():
    return _beside_scikit_learn(*_sparse_rows(skewed=True), 8, 0.1, 1e-6)


def _layers(w, x, xp):
    depth = len(w) // 2
    for k in range(depth):
        x = x @ w[f"weights{k}"] + w[f"bias{k}"]
        x = xp.maximum(x, 0) if k < depth - 1 else x
    return x


def regression(w, x, y, xp=np):
    return (_layers(w, x, xp)[..., 0] - y) ** 2


def softmax(w, x, one_hot, xp=np):
    z = _layers(w, x, xp)
    z = z - xp.max(z, axis=-1, keepdims=True)
    return xp.log(xp.sum(xp.exp(z), axis=-1)) - xp.sum(z * one_hot, axis=-1)


def _network(cost, widths, data, batch):
    import optax
    import torch

    random, start = np.random.default_rng(0), {}
    for k, shape in enumerate(itertools.pairwise(widths)):
        start[f"weights{k}"] = np.float32(random.normal(size=shape) * (2 / shape[0]) ** 0.5)
        start[f"bias{k}"] = np.zeros(shape[1], np.float32)
    options = {"method": "adam", "learning_rate": 1e-3, "batch_size": batch, "dtype": np.float32}
    contenders = {
        "talweg": with_talweg(cost, start, data, **options),
        **with_jax(cost, start, data, optax.adam(1e-3), batch),
    }
    steps, (X, y) = len(data[0]) // batch, map(torch.from_numpy, data)

    def with_torch():
        layers = [torch.nn.Linear(*shape) for shape in itertools.pairwise(widths)]
        net = torch.nn.Sequential(*[part for x in layers for part in (x, torch.nn.ReLU())][:-1])
        adam = torch.optim.Adam(net.parameters(), 1e-3, fused=True)
        loss = torch.nn.MSELoss() if cost is regression else torch.nn.CrossEntropyLoss()
        for rows in torch.randperm(len(y)).view(-1, batch):
            adam.zero_grad()
            loss(net(X[rows]).squeeze(1), y[rows]).backward()
            adam.step()

    is_right = _as_good_as(cost, data, contenders["JAX"](), 0.15)
    race = warm(contenders, is_right, rounds=3, per=EPOCHS * steps)
    race.seconds |= warm({"PyTorch": with_torch}, lambda _: True, rounds=1, per=steps).seconds
    return race


@row("network", target=2)
def network_row():
    random = np.random.default_rng(0)
    X = random.normal(size=(64_000, 20)).astype(np.float32)
    y = np.sin(X[:, 0]) + X[:, 1] * X[:, 2] + np.float32(0.3 * random.normal(size=len(X)))
    races = {}
    for widths, batch in [((20, 16, 1), 16), ((20, 64, 64, 1), 32), ((20, 100, 1), 256)]:
        name = f"{'-'.join(map(str, widths))} at batch {batch}"
        races[name] = _network(regression, widths, (X, y), batch)
    return geometric_mean(races)


@row("wide-network", target=1.5)
def wide_network_row():
    random = np.random.default_rng(0)
    X = random.random((25_600, 784), np.float32)
    scores = (X - 0.5) @ random.normal(size=(784, 10)) / 4 + random.gumbel(size=(len(X), 10))
    race = _network(
        softmax, (784, 128, 10), (X, np.eye(10, dtype=np.float32)[scores.argmax(1)]), 128
    )
    square = X[:2048].T.copy()
    peak = warm({"BLAS": lambda: square @ X[2048:4096]}, lambda _: True).seconds["BLAS"]
    limit = peak / (784 * 2048 * 784) * 128 * (2 * 784 * 128 + 3 * 128 * 10)
    race.note = (
        f"BLAS's peak on all cores would take {limit / race.seconds['talweg']:.0%} of the time"
    )
    return race


@row("steps", target=1)
def steps_row():
    jax, jnp = jax_float64()
    start, rate, steps = np.array([-1.2, 1.0]), 1e-5, 1_000_000

    def rosenbrock(w):
        return (1 - w[0]) ** 2 + 100 * (w[1] - w[0] ** 2) ** 2

    @jax.jit
    def scan(w):
        return jax.lax.scan(
            lambda w, _: (w - rate * jax.grad(rosenbrock)(w), None), w, length=steps
        )

    contenders = {
        "talweg": with_talweg(rosenbrock, start, None, steps, learning_rate=rate),
        "JAX": lambda: np.asarray(scan(jnp.asarray(start))[0]),
    }
    expected = contenders["JAX"]()
    return warm(contenders, lambda w: np.allclose(w, expected, rtol=1e-9), repeats=3)
