"""Features that were built apart, used together."""

import contextlib
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, optimize, sparse, special

import talweg as tw
from talweg import plot
from talweg.data.dask.partitions import Partitioned

random = np.random.default_rng(0)
T = np.linspace(0.1, 3, 20)
CURVES = 3 * np.exp(-np.array([[0.5], [0.9]]) * T) + random.normal(0, 0.05, (2, 20))
NESTED = {"size": 2.5, "decay": [{"rate": 0.6}]}
X = random.normal(size=(60, 3)) * (random.random((60, 3)) < 0.7)
Y = X @ [1, -2, 0.5] + random.normal(0, 0.3, 60)
TRAINING = {"method": "adam", "learning_rate": 0.02, "batch_size": 8, "shuffle": False}
CONTAINERS = {
    "sparse": lambda x, y: (sparse.csr_array(x), y),
    "dask": lambda x, y: (da.from_array(x, chunks=(25, 3)), y),
    "dask frame": lambda x, y: (dd.from_pandas(pd.DataFrame(x), npartitions=2), y),
}
in_containers = pytest.mark.parametrize("held", CONTAINERS.values(), ids=CONTAINERS)


def decay(t, size, rate):
    return size * np.exp(-rate * t)


def by_loop(t, size, rate):
    for _ in range(600):
        size = size * np.exp(-rate * t / 600)
    return size


def by_equation(t, size, rate):
    return integrate.odeint(lambda v, _: -rate * v, [size], [0, t])[-1, 0]


def by_integral(t, size, rate):
    return size - integrate.quad(lambda s: rate * decay(s, size, rate), 0, t)[0]


def by_root(t, size, rate):
    return optimize.brentq(lambda v: v * np.exp(rate * t) - size, -100, 100)


def flat(w):
    return np.stack([w["size"], w["decay"][0]["rate"]], axis=-1)


def nested_cost(model):
    return lambda w, t, y: (model(t, w["size"], w["decay"][0]["rate"]) - y) ** 2


def scipy_fit(y, t=T):
    best, covariance = optimize.curve_fit(decay, t, y, [2.5, 0.6], xtol=1e-14, ftol=1e-14)
    return best, np.sqrt(covariance.diagonal())


def squared(w, x, y):
    return (x @ w - y) ** 2


def noisy(w, x, y):
    return squared(w, tw.dropout(x, 0.1), y + 0.01 * random.normal())


def axes():
    return Figure().add_subplot()


@pytest.mark.parametrize("model", [by_loop, by_equation, by_integral, by_root])
def test_a_solver_in_a_row_of_unequal_groups_with_nested_parameters(model):
    data, groups = (np.tile(T, 2)[3:], CURVES.ravel()[3:]), np.repeat(["a", "b"], 20)[3:]
    fits = tw.minimize_each(nested_cost(model), NESTED, data, groups=groups, gradient="exact")
    best, errors = zip(scipy_fit(CURVES[0, 3:], T[3:]), scipy_fit(CURVES[1]), strict=True)
    assert_allclose(flat(fits.params), best, 1e-6)
    assert_allclose(flat(fits.standard_errors("least_squares")), errors, 1e-4)


def test_nested_parameters_have_the_intervals_of_flat_ones():
    nested = tw.minimize(nested_cost(decay), NESTED, (T, CURVES[0]))
    plain = tw.minimize(lambda w, t, y: (decay(t, *w) - y) ** 2, [2.5, 0.6], (T, CURVES[0]))
    for options in ({"method": "profile"}, {"method": "bootstrap", "resamples": 40}):
        assert_allclose([*map(flat, nested.intervals(**options))], plain.intervals(**options), 1e-6)
    assert plot.profile(nested, "decay[0].rate", axes()).get_xlabel() == "decay[0].rate"


def least_deviations(x, y):
    """The least mean, with weights that add up to zero, by linear programming."""
    eye = np.eye(len(y))
    rows = np.vstack([np.hstack([x, eye, -eye]), np.r_[np.ones(3), np.zeros(2 * len(y))]])
    prices = np.r_[np.zeros(3), np.ones(2 * len(y))] / len(y)
    bounds = [(None, None)] * 3 + [(0, None)] * 2 * len(y)
    return optimize.linprog(prices, A_eq=rows, b_eq=np.r_[y, 0], bounds=bounds).fun


def deviations(data, **options):
    level = {"type": "eq", "fun": np.sum}
    cost, start = lambda w, x, y: abs(x @ w - y), np.zeros(3)
    return tw.minimize(cost, start, data, constraints=level, max_iter=100, **options)


@in_containers
def test_a_kinked_cost_under_constraints_on_any_rows(held):
    result = deviations(held(X, Y))
    assert result.converged and result.cost == pytest.approx(least_deviations(X, Y))


def test_a_kinked_cost_under_constraints_leaves_out_rows_without_weight():
    result = deviations((X, np.r_[np.nan, Y[1:]]), sample_weight=np.arange(60) > 0)
    assert result.converged and result.cost == pytest.approx(least_deviations(X[1:], Y[1:]))


@pytest.mark.parametrize(
    ("data", "gradient"),
    [
        *[(held(X, Y), None) for held in CONTAINERS.values()],
        ((np.tile(X, (9000, 1)), np.tile(Y, 9000)), None),
        ((X, Y), lambda w, x, y: 2 * x * (x @ w - y)),
        ((X, Y), "finite differences"),
    ],
    ids=[*CONTAINERS, "many rows", "own gradient", "differences"],
)
def test_a_kinked_constraint_beside_any_smooth_cost(data, gradient):
    ball = {"type": "ineq", "fun": lambda w: 1.5 - np.abs(w).sum()}
    options = {"constraints": ball, "gradient": gradient, "l2": 0.1, "max_iter": 100}
    result = tw.minimize(squared, np.zeros(3), data, **options)

    def split(v):  # into the positive and the negative parts
        return np.mean(squared(w := v[:3] - v[3:], X, Y)) + 0.05 * w @ w

    simplex = optimize.LinearConstraint(np.ones(6), ub=1.5)
    v = optimize.minimize(split, np.zeros(6), bounds=[(0, 2)] * 6, constraints=simplex, tol=1e-14).x
    assert result.converged
    assert_allclose(result.params, v[:3] - v[3:], atol=1e-6)


@in_containers
def test_draws_resume_from_a_checkpoint_on_any_rows(held, tmp_path):
    options = TRAINING | {"validation": (X, Y + 1)}
    for epochs in (2, 4):
        saved = {"max_iter": epochs, "checkpoint": tmp_path / "run.npz"}
        resumed = tw.minimize(noisy, np.zeros(3), held(X, Y), **saved, **options)
    unbroken = tw.minimize(noisy, np.zeros(3), (X, Y), max_iter=4, **options)
    assert_allclose(resumed.params, unbroken.params, 1e-9)
    assert_allclose(resumed.history.validation_cost, unbroken.history.validation_cost, 1e-9)


def test_draws_are_refused_where_differences_of_them_would_be_taken():
    def simulated(w):
        return np.mean(w + random.normal(size=100))

    with pytest.raises(ValueError, match=r"Differences of constraints\[0\] would be noise"):
        tw.minimize(lambda w: w**2, 1.0, constraints={"type": "eq", "fun": simulated})
    result = tw.minimize(lambda w, y: (w - y) ** 2, 0.0, Y)
    with pytest.raises(ValueError, match="Differences of the derived quantity would be noise"):
        result.derived(simulated)
    _, error = result.derived(lambda w: w + np.random.default_rng(0).normal())
    assert error == pytest.approx(Y.std() / np.sqrt(60))


def test_apply_traces_inside_a_cost_and_keeps_dropout_off():
    def cost(w):
        return tw.apply(lambda w, x, y: squared(w, tw.dropout(x, 0.5), y), w, (X, Y)).mean()

    result = tw.minimize(cost, np.zeros(3), gradient="exact")
    assert_allclose(result.params, np.linalg.lstsq(X, Y)[0], 1e-9)


@pytest.mark.parametrize(
    "loss",
    [lambda z, k: np.logaddexp.reduce(z) - z[k], lambda z, k: -special.log_softmax(z)[k]],
    ids=["logaddexp", "log_softmax"],
)
def test_a_softmax_of_separated_classes_keeps_its_trace(loss):
    """Its rows' costs fall to 1e-40 in the function, and to the rounding of 1 in the trace."""
    x, labels = np.column_stack([Y, np.ones(60)]), np.digitize(Y, [-1, 1])
    with pytest.warns(tw.ConvergenceWarning, match="unbounded"):
        tw.minimize(
            lambda w, x, k: loss(np.concatenate([[0.0], x @ w]), k),
            np.zeros((2, 2)),
            (x, labels),
            gradient="exact",
        )


LAZY = da.from_array(X)


@pytest.mark.parametrize(
    ("cost", "reason"),
    [
        (lambda w: tw.minimize(lambda v: np.sum((v - w) ** 2), 0.0).cost, "a fit inside a cost"),
        (lambda w: tw.apply(squared, w, (sparse.csr_array(X), Y)).sum(), "sparse rows"),
        (lambda w: tw.apply(lambda w, x: (x @ w, x), w, X)[0].sum(), "several arrays"),
        (lambda w: np.sum(LAZY @ w), "Array.__matmul__"),
    ],
)
def test_what_does_not_trace_is_named_at_the_users_line(cost, reason):
    with pytest.raises(ValueError, match=f"test_together.py, line .*: [^:]*{reason}"):
        tw.compile(cost, np.zeros(3), gradient="exact")


def test_a_map_of_a_fit_on_dask_takes_few_rounds(monkeypatch):
    lazy = tw.minimize(squared, np.zeros(3), CONTAINERS["dask"](X, Y))
    rounds, send = [], Partitioned._round
    monkeypatch.setattr(Partitioned, "_round", lambda *given: rounds.append(1) or send(*given))
    line = plot.curve(lazy, axes(), parameter=1).lines[0]
    points = [np.r_[lazy.params[0], value, lazy.params[2]] for value in line.get_xdata()]
    assert_allclose(line.get_ydata(), [np.mean(squared(w, X, Y)) for w in points])
    assert len(rounds) < 5


def test_curves_and_pictures_load_a_dask_frame():
    rows = dd.from_pandas(pd.DataFrame({"t": T, "y": CURVES[0]}), npartitions=2)
    best = tw.curve_fit(lambda x, *w: decay(x["t"].to_numpy(), *w), rows, rows["y"], [2, 1])[0]
    assert_allclose(best, scipy_fit(CURVES[0])[0], 1e-6)
    ax = plot.fitted(lambda t: decay(t, *best), rows["t"], rows["y"], axes())
    assert ax.get_title("left") == "20 rows"
    ax = plot.boundary(lambda x: x["t"] > 1, rows, rows["t"] > 1, axes())
    assert ax.get_title("left") == "20 of 20 correct"


def test_pictures_name_what_they_cannot_take(tmp_path):
    one = tw.minimize(squared, np.zeros(3), (X, Y), fixed="w[0]")
    many = tw.minimize_each(squared, np.zeros(3), (X, Y), l2=tw.each([0, 1]))
    with pytest.raises(TypeError, match="one result"):
        plot.profile(many)
    with pytest.raises(TypeError, match="one result"):
        plot.fitted(lambda w, x: x @ w, X, Y, result=many)
    with pytest.raises(TypeError, match="ax must be"):
        plot.curve(one, "w[1]")
    with pytest.raises(ValueError, match="It is fixed"):
        plot.profile(one, "w[0]")
    with pytest.raises(ValueError, match="sweep takes none"):
        plot.sweep(squared, np.zeros(3), (X, Y), checkpoint=tmp_path / "run.npz")


def test_threads_train_at_once_and_their_results_pickle():
    def train(seed):
        result = tw.minimize(noisy, np.zeros(3), (X, Y), seed=seed % 2, max_iter=3, **TRAINING)
        return pickle.loads(pickle.dumps(result)).params

    with ThreadPoolExecutor(4) as pool:
        assert_array_equal([*pool.map(train, range(8))], [train(0), train(1)] * 4)


SCRIPT = """
import numpy as np, talweg as tw
t = np.linspace(0, 3, 200_000)
cost = lambda w, t, y: (w[0] * np.exp(-w[1] * t) - y) ** 2
print(*tw.minimize(cost, [1.0, 1.0], (t, 3 * np.exp(-0.7 * t))).params.tolist())
"""


def test_processes_fill_one_cache_at_once(tmp_path):
    environment = os.environ | {"TALWEG_CACHE_DIR": str(tmp_path)}
    options = {"env": environment, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    command = [sys.executable, "-c", SCRIPT]
    with contextlib.ExitStack() as stack:
        racers = [stack.enter_context(subprocess.Popen(command, **options)) for _ in range(4)]
        printed = {each.communicate()[0] for each in racers}
    assert any(path.is_file() for path in tmp_path.rglob("*"))
    assert printed == {subprocess.run(command, check=True, **options).stdout}
    assert_allclose([*map(float, printed.pop().split())], [3, 0.7])


def test_a_penalised_softmax_has_sandwich_errors():
    """Only the penalty holds the sum over the classes, so no row has a slope along it."""
    labels = np.digitize(Y + np.sin(np.arange(60.0) ** 2), [-1, 1])

    def cost(w, x, label):
        return np.logaddexp.reduce(x @ w) - (x @ w)[label]

    result = tw.minimize(cost, np.zeros((3, 3)), (X, labels), l2=1e-3)
    odds = special.softmax(X @ result.params, axis=1)
    scores = np.einsum("mi,mk->mik", X, odds - np.eye(3)[labels]).reshape(60, 9)
    bends = [
        np.kron(np.outer(x, x), np.diag(p) - np.outer(p, p)) for x, p in zip(X, odds, strict=True)
    ]
    moves = np.linalg.solve(np.mean(bends, axis=0) + 1e-3 * np.eye(9), scores.T)
    assert_allclose(result.standard_errors().ravel(), moves.std(axis=1) / np.sqrt(60), 1e-6)


def test_a_penalty_gives_no_error_to_what_one_row_or_none_determines():
    rare = np.column_stack([X, np.arange(60) == 0, np.zeros(60)])
    result = tw.minimize(squared, np.zeros(5), (rare, Y), l2=[0.1, 0.1, 0.1, 0, 0.1])
    assert np.isnan(result.standard_errors()).tolist() == [False] * 3 + [True] * 2
