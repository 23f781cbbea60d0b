"""Work of many kinds, for the sweep.

A workload returns a judge and its contenders. A contender imports what it needs, and returns the
call to time. The judge turns that call's answer into a cost: the lowest found is taken as right.
"""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import optimize, special

import talweg as tw
from benchmarks import epochs
from benchmarks.harness import ROOT, jax_float64

WORKLOADS = {}  # name: (function, the share by which a cost may exceed the lowest)
random = np.random.default_rng(7)


def workload(slack=1e-6):
    def register(function):
        WORKLOADS[function.__name__] = function, slack
        return function

    return register


def table(rows, columns):
    """Correlated columns on several scales, and a score of about unit size."""
    X = random.normal(size=(rows, columns)) + 0.5 * random.normal(size=(rows, 1))
    score = X @ random.normal(size=columns) / columns**0.5
    return X * np.geomspace(1, 10, columns), score


def own_cost(cost, start, data, model=None, **bounds):
    """`cost(w, *rows, xp, sp)` through `minimize`, beside JAX with SciPy, and `curve_fit`."""
    start = np.asarray(start, float)

    def with_jax(method):
        jax, jnp = jax_float64()
        mean = jax.value_and_grad(lambda w, rows: cost(w, *rows, jnp, jax.scipy.special).mean())
        slope, rows = jax.jit(mean), [jnp.asarray(each) for each in data]
        limits = optimize.Bounds(bounds["lower"], np.inf) if bounds else None
        tol = 1e-11 if method == "L-BFGS-B" else 1e-6
        return lambda: (
            optimize.minimize(slope, start, rows, method, True, None, None, limits, tol=tol).x
        )

    def for_a_row(w, *row):
        return cost(w, *row, np, special)

    contenders = {
        "talweg": lambda: lambda: tw.minimize(for_a_row, start, data, **bounds).params,
        "JAX with L-BFGS-B": partial(with_jax, "L-BFGS-B"),
    }
    if not bounds:
        contenders["JAX with BFGS"] = partial(with_jax, "BFGS")
    if model:
        fit = partial(optimize.curve_fit, lambda x, *w: model(w, x, np), *data, start)
        contenders["curve_fit"] = lambda: lambda: fit()[0]
    return lambda w: np.mean(for_a_row(w, *data)), contenders


def curve(model, truth, start, x, noise):
    y = model(truth, x, np) + random.normal(0, noise, len(x))
    return own_cost(lambda w, x, y, xp, _: (model(w, x, xp) - y) ** 2, start, (x, y), model)


@workload()
def enzyme_100_rows():
    x = random.uniform(0.1, 10, 100)
    return curve(lambda w, x, _: w[0] * x / (w[1] + x), [5, 2], [1, 1], x, 0.1)


@workload()
def hill_200k_rows():
    def model(w, x, _):
        return w[0] + w[1] / (1 + (w[2] / x) ** w[3])

    return curve(model, [1, 9, 3, 1.7], [0, 5, 2, 1], random.uniform(0.1, 30, 200_000), 0.5)


@workload()
def damped_sine_1m_rows():
    def model(w, t, xp):
        return w[0] * xp.exp(-w[1] * t) * xp.sin(w[2] * t + w[3]) + w[4]

    t = np.linspace(0, 6, 1_000_000)
    return curve(model, [2, 0.4, 3, 0.5, 1], [1, 0.3, 2.8, 0, 0], t, 0.3)


@workload()
def gamma_10m_rows():
    def cost(w, y, xp, sp):
        shape = xp.exp(w[0])
        return sp.gammaln(shape) - shape * w[1] - (shape - 1) * xp.log(y) + y * xp.exp(w[1])

    return own_cost(cost, [0, 0], (random.gamma(3, 2, 10_000_000),))


@workload()
def probit_300k_by_13():
    X, score = table(300_000, 13)
    sign = np.sign(score + random.normal(size=len(X)))
    return own_cost(lambda w, x, s, _, sp: -sp.log_ndtr(s * (x @ w)), np.zeros(13), (X, sign))


@workload()
def negative_binomial_100k_by_7():
    def cost(w, x, y, xp, sp):
        size, z = xp.exp(w[0]), x @ w[1:]
        ways = sp.gammaln(y + size) - sp.gammaln(size) - sp.gammaln(y + 1)
        return (y + size) * xp.logaddexp(w[0], z) - ways - size * w[0] - y * z

    X, score = table(100_000, 7)
    return own_cost(cost, np.zeros(8), (X, random.negative_binomial(2, 2 / (2 + np.exp(score)))))


@workload()
def weibull_50k_by_5():
    def cost(w, x, time, seen, xp, _):
        z = (xp.log(time) - x @ w[1:]) * xp.exp(w[0])
        return xp.exp(z) - xp.where(seen, z + w[0], 0)

    X, score = table(50_000, 5)
    time = np.exp(score) * random.weibull(1.5, len(X))
    return own_cost(cost, np.zeros(6), (X, np.minimum(time, 2), time < 2))


@workload()
def student_10k_by_3():
    def cost(w, x, y, xp, _):
        return w[0] + 2.5 * xp.log1p(((y - x @ w[1:]) / xp.exp(w[0])) ** 2 / 4)

    X, score = table(10_000, 3)
    return own_cost(cost, np.zeros(4), (X, score + random.standard_t(4, len(X))))


@workload()
def mixture_100k_rows():
    def cost(w, y, xp, sp):
        z = (y[..., None] - w[:3]) / xp.exp(w[3:6])
        return sp.logsumexp(w[6:]) - sp.logsumexp(w[6:] - w[3:6] - z**2 / 2, axis=-1)

    y = random.normal(random.choice([-3, 0, 4], 100_000, p=[0.2, 0.5, 0.3]))
    return own_cost(cost, [-2, 1, 3, 0, 0, 0, 0, 0, 0], (y,))


@workload()
def non_negative_20k_by_57():
    X, y = table(20_000, 57)
    judge, contenders = own_cost(
        lambda w, x, y, *_: (x @ w - y) ** 2, np.zeros(57), (X, y), lower=0
    )
    return judge, contenders | {"nnls": lambda: lambda: optimize.nnls(X, y)[0]}


def whole_function(cost, start, *args, **options):
    """The one-word switch, beside SciPy's own methods."""

    def using(method):
        return lambda: optimize.minimize(cost, start, args, method, **options).x

    methods = {"talweg": tw.scipy_method, "L-BFGS-B": "L-BFGS-B", "SLSQP": "SLSQP"}
    methods |= {} if options else {"BFGS": "BFGS"}
    return lambda w: 1 + cost(w, *args), {name: partial(using, m) for name, m in methods.items()}


def chained(w, xp=np):
    return xp.sum(100 * (w[1:] - w[:-1] ** 2) ** 2 + (1 - w[:-1]) ** 2)


@workload()
def scipy_method_rosenbrock_30():
    return whole_function(chained, np.zeros(30))


@workload()
def scipy_method_poisson_20k_by_11():
    def cost(w, X, y):
        return np.mean(np.exp(X @ w) - y * (X @ w))

    X, score = table(20_000, 11)
    return whole_function(cost, np.zeros(11), X, random.poisson(np.exp(score / 2)))


@workload()
def scipy_method_bounded_peak_2k_rows():
    def cost(w, x, y):
        return np.sum((w[0] / (1 + ((x - w[1]) / w[2]) ** 2) - y) ** 2)

    x = np.linspace(-5, 5, 2000)
    y = 3 / (1 + ((x - 1) / 0.7) ** 2) + random.normal(0, 0.1, len(x))
    return whole_function(cost, [1, 0, 1], x, y, bounds=[(0, 2.8), (-3, 3), (0.1, None)])


@workload()
def forty_starts():
    def cost(w):
        x, y = w
        return (4 - 2.1 * x**2 + x**4 / 3) * x**2 + x * y + 4 * (y**2 - 1) * y**2 + 2

    first, *others = starts = random.uniform(-2, 2, (40, 2))
    return float, {
        "talweg": lambda: lambda: tw.minimize(cost, first, starts=others).cost,
        "BFGS": lambda: lambda: min(optimize.minimize(cost, each).fun for each in starts),
    }


@workload()
def gradients_of_100k_parameters():
    """A hundred values and gradients of a cost with no data."""
    w = random.normal(size=100_000)

    def with_talweg():
        objective = tw.compile(chained, w)
        return [objective.value_and_gradient(w)[1].sum() for _ in range(100)][-1]

    def with_jax():
        jax, jnp = jax_float64()
        run = jax.jit(jax.value_and_grad(partial(chained, xp=jnp)))
        return lambda: [np.asarray(run(w)[1]).sum() for _ in range(100)][-1]

    return abs, {"talweg": lambda: with_talweg, "JAX": with_jax}


def estimator(loss, X, y, l1, l2, ours, *peers):
    """Each model is a class's name and its settings. `loss(scores, y)` judges them all."""

    def using(module, name, settings):
        model = getattr(__import__(module, fromlist=[name]), name)(**settings)
        return lambda: model.fit(X, y)

    def judge(model):
        w = np.asarray(model.coef_, float)
        scores = np.squeeze(np.asarray(X, float) @ w.T + model.intercept_)
        return 1 + np.mean(loss(scores, np.asarray(y))) + l1 * abs(w).sum() + l2 * (w**2).sum() / 2

    contenders = {
        "talweg": partial(using, "talweg.estimators", ours[0], ours[1] | {"l1": l1, "l2": l2})
    }
    for name, settings in peers:
        label = f"{name} {settings.get('solver', '')}".strip()
        contenders[label] = partial(using, "sklearn.linear_model", name, settings)
    return judge, contenders


def squared(score, y):
    return (score - y) ** 2 / 2


def classification(X, y, **settings):
    def loss(scores, y):
        scores = scores if scores.ndim == 2 else np.c_[np.zeros(len(y)), scores]
        return special.logsumexp(scores, axis=1) - scores[np.arange(len(y)), y]

    common = {"C": 1e4 / len(y), "max_iter": 1000}
    peers = [("LogisticRegression", common | {"solver": s}) for s in ("lbfgs", "newton-cholesky")]
    return estimator(loss, X, y, 0, 1e-4, ("Classifier", settings), *peers)


def coin(score):
    return (random.logistic(size=len(score)) < score).astype(int)


@workload()
def ridge_10k_by_2000():
    X, score = table(10_000, 2000)
    y = score + random.normal(size=len(X))
    return estimator(squared, X, y, 0, 0.1, ("Regressor", {}), ("Ridge", {"alpha": 1000.0}))


@workload()
def lasso_20k_by_301():
    X, score = table(20_000, 301)
    y = score + random.normal(size=len(X))
    return estimator(squared, X, y, 0.1, 0, ("Regressor", {}), ("Lasso", {"alpha": 0.1}))


@workload()
def logistic_1k_by_9():
    X, score = table(1000, 9)
    return classification(X, coin(score))


@workload()
def logistic_fortran_200k_by_37():
    X, score = table(200_000, 37)
    return classification(np.asfortranarray(X), coin(score))


@workload(slack=1e-5)
def logistic_float32_200k_by_101():
    X, score = table(200_000, 101)
    return classification(X.astype(np.float32), coin(score), dtype=np.float32)


@workload()
def softmax_30_classes_30k_by_33():
    X, _ = table(30_000, 33)
    scores = X @ random.normal(size=(33, 30)) / 20
    return classification(X, np.argmax(scores + random.gumbel(size=scores.shape), axis=1))


@workload()
def poisson_integer_frame_300k_by_9():
    def loss(score, y):
        return np.exp(score) - y * score

    X, score = table(300_000, 9)
    frame, y = pd.DataFrame(X.round().astype(int)), pd.Series(random.poisson(np.exp(score / 2)))
    peers = [("PoissonRegressor", {"alpha": 0, "solver": s}) for s in ("lbfgs", "newton-cholesky")]
    return estimator(loss, frame, y, 0, 0, ("Regressor", {"loss": "poisson"}), *peers)


def descent(cost, start, data, method, rate, batch, optimiser):
    """Ten epochs of one update rule. `optimiser(optax)` is the same rule."""

    def with_jax(name):
        import optax

        return epochs.with_jax(cost, start, data, optimiser(optax), batch)[name]

    options = {"method": method, "learning_rate": rate, "batch_size": batch}
    ours = partial(epochs.with_talweg, cost, start, data, **options)
    peers = {name: partial(with_jax, name) for name in ("JAX", "JAX on a copy")}
    return lambda w: np.mean(cost(w, *data)), {"talweg": ours, **peers}


def robust(rows, columns, *settings):
    def cost(w, x, y, xp=np):
        return xp.sqrt(1 + (x @ w - y) ** 2)

    X, score = table(rows, columns)
    return descent(cost, np.zeros(columns), (X, score + random.standard_t(3, rows)), *settings)


@workload(slack=0.02)
def adagrad_batch_1():
    return robust(50_000, 19, "adagrad", 0.01, 1, lambda optax: optax.adagrad(0.01, 0, 1e-16))


@workload(slack=0.02)
def momentum_batch_8():
    return robust(200_000, 5, "momentum", 1e-4, 8, lambda optax: optax.sgd(1e-4, 0.9))


@workload(slack=0.02)
def nesterov_batch_256():
    return robust(102_400, 250, "nesterov", 1e-4, 256, lambda optax: optax.sgd(1e-4, 0.9, True))


@workload(slack=0.02)
def rmsprop_batch_1024():
    return robust(512_000, 21, "rmsprop", 1e-3, 1024, lambda optax: optax.rmsprop(1e-3))


def factorisation(w, user, item, rating, xp=np):
    return (xp.sum(w["users"][user] * w["items"][item], axis=-1) - rating) ** 2


def ratings(rows=204_800):
    """A start and the data."""
    truth, start = (
        {"users": random.normal(0, s, (2000, 12)), "items": random.normal(0, s, (700, 12))}
        for s in (0.5, 0.1)
    )
    user, item = random.integers(2000, size=rows), random.integers(700, size=rows)
    rating = np.sum(truth["users"][user] * truth["items"][item], axis=1)
    return start, (user, item, rating + random.normal(0, 0.5, rows))


@workload(slack=0.1)
def factorisation_sgd_batch_1():
    """JAX gets one table and its updates by hand, or it copies the tables at every step."""
    start, data = ratings()
    pairs, split = np.c_[data[0], data[1] + len(start["users"])], len(start["users"])

    def with_jax():
        jax, _ = jax_float64()

        def step(table, row):
            both = table[row[0]]
            return table.at[row[0]].add(0.04 * (row[1] - both[0] @ both[1]) * both[::-1]), None

        epoch = jax.jit(lambda table, rows: jax.lax.scan(step, table, rows)[0])

        def run():
            table = np.vstack([start["users"], start["items"]])
            for _ in range(epochs.EPOCHS):
                order = random.permutation(len(pairs))
                table = epoch(table, (pairs[order], data[2][order]))
            return dict(zip(start, np.split(np.asarray(table), [split]), strict=True))

        return run

    judge, contenders = descent(factorisation, start, data, "sgd", 0.02, 1, None)
    return judge, {"talweg": contenders["talweg"], "JAX": with_jax}


@workload(slack=0.1)
def factorisation_adam_batch_512():
    return descent(factorisation, *ratings(), "adam", 0.01, 512, lambda optax: optax.adam(0.01))


def command(frame, options, script):
    """Whole processes. `script` has the table as `t`, and the cost to agree on is the last word."""
    folder = tempfile.TemporaryDirectory()
    path = Path(folder.name, "table.csv")
    frame.to_csv(path, index=False)

    def process(*arguments, _folder=folder):
        return partial(subprocess.check_output, [sys.executable, *arguments], text=True, cwd=ROOT)

    def judge(output):
        return float(output.split('"cost":')[1].split(",")[0] if "{" in output else output)

    reading = (
        f"import numpy as np, pandas as pd\nt = pd.read_csv({str(path)!r}, engine='pyarrow')\n"
    )
    return judge, {
        "talweg": partial(process, "-m", "talweg", "fit", path, "--json", *options),
        "script": partial(process, "-c", reading + script),
    }


@workload()
def command_classes_200k_rows():
    X, score = table(200_000, 15)
    frame = pd.DataFrame(X.round(3)).add_prefix("x").assign(y=coin(score))
    script = """
from sklearn.linear_model import LogisticRegression
X = t.drop(columns="y")
z = LogisticRegression(C=np.inf, solver="newton-cholesky").fit(X, t.y).decision_function(X)
print(np.mean(np.logaddexp(0, z) - t.y * z))"""
    return command(frame, ["--target", "y"], script)


@workload()
def command_formula_500_rows():
    x = np.linspace(0, 5, 500)
    frame = pd.DataFrame({"x": x, "y": 3 * np.exp(-x) + 1 + random.normal(0, 0.1, 500)})
    script = """
from scipy.optimize import curve_fit
model = lambda x, a, b, c: a * np.exp(-b * x) + c
print(np.mean((model(t.x, *curve_fit(model, t.x, t.y)[0]) - t.y) ** 2) / 2)"""
    return command(frame, ["--formula", "y = a*exp(-b*x) + c", "--start", "1"], script)
