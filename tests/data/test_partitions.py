import os
import signal
import warnings

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.linear_model import LogisticRegression

import talweg as tw
from talweg import graph
from talweg.backends.loop import Loop
from talweg.data.dask.workers import packed, unpacked
from talweg.estimators import Classifier, Regressor
from talweg.graph.node import OPERATIONS

random = np.random.default_rng(0)
ROWS = 3000
X = random.normal(size=(ROWS, 4))
y = X @ [1.0, -2.0, 0.5, 0.0] + random.normal(size=ROWS)
weights = random.integers(0, 3, ROWS).astype(float)
START, SOLUTION = np.zeros(4), np.linalg.lstsq(X, y)[0]
FRAME = pd.DataFrame(X, columns=list("abcd")).assign(y=y)


def squared(w, x, y):
    return (x @ w - y) ** 2


@pytest.fixture(scope="module")
def cluster():
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def client(cluster):
    # By name, since a worker that is started again is sent the configuration.
    with dask.config.set(scheduler="distributed"), cluster.as_current():
        yield cluster


@pytest.fixture(params=["here", "cluster"])
def anywhere(request):
    if request.param == "cluster":
        request.getfixturevalue("client")


def lazy():
    return da.from_array(X, chunks=((1000, 0, 3, 1997), 3)), da.from_array(y, chunks=700)


def frames():
    frame = dd.from_pandas(FRAME, npartitions=3)
    return frame[list("abcd")], frame["y"]


FORMS = {
    "chunked differently": lazy,
    "frames": frames,
    "frame and array": lambda: (frames()[0], lazy()[1]),
    "with NumPy": lambda: (lazy()[0], y),
    "unknown lengths": lambda: (lazy()[0], lazy()[1][lazy()[1] < np.inf]),
    "sparse": lambda: (da.from_array(X, chunks=(800, 4)).map_blocks(sparse.csr_array), y),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_least_squares(anywhere, form):
    result = tw.minimize(squared, START, FORMS[form]())
    assert result.converged
    assert result.params == pytest.approx(SOLUTION, abs=1e-10)


def test_weights_and_standard_errors(anywhere):
    result = tw.minimize(squared, START, lazy(), sample_weight=da.from_array(weights, chunks=900))
    inverse = np.linalg.inv(X.T * weights @ X)
    solution = inverse @ (X.T * weights @ y)
    covariance = inverse @ (X.T * (weights * (X @ solution - y)) ** 2 @ X) @ inverse
    assert result.params == pytest.approx(solution)
    assert result.standard_errors() == pytest.approx(np.sqrt(covariance.diagonal()))


def test_a_users_gradient_runs_beside_the_rows(anywhere):
    objective = tw.compile(squared, START, lazy(), gradient=lambda w, x, y: 2 * (x @ w - y) * x)
    value, gradient = objective.value_and_gradient(START)
    assert [value, *gradient] == pytest.approx([y @ y / ROWS, *(-2 * y @ X / ROWS)])


def test_partitions_are_loaded_once(anywhere, tmp_path):
    def part(k):
        with open(tmp_path / "loads", "a") as log:
            log.write(str(k))
        return FRAME[1000 * k : 1000 * (k + 1)]

    frame = dd.from_delayed([dask.delayed(part)(k) for k in range(3)], meta=FRAME[:0])
    tw.minimize(squared, START, (frame[list("abcd")], frame["y"]))
    assert sorted((tmp_path / "loads").read_text()) == list("012")
    (tmp_path / "loads").unlink()
    Regressor().fit(frame[list("abcd")], frame["y"])
    assert sorted((tmp_path / "loads").read_text()) == list("012")


def test_bad_rows_are_named(anywhere):
    gaps = y.copy()
    gaps[[1500, 2999]] = np.nan
    with pytest.raises(ValueError, match=r"data\[1\] is NaN in row 1500 \(2 rows"):
        tw.minimize(squared, START, (lazy()[0], da.from_array(gaps, chunks=700)))
    with pytest.raises(ValueError, match=r"data\[1\] has 2999"):
        tw.minimize(squared, START, (lazy()[0], lazy()[1][1:]))
    with pytest.raises(TypeError, match=r"data\[0\] must hold numbers.*column 'a'"):
        tw.minimize(squared, START, (frames()[0].assign(a="text"), y))


def textbook_sgd(order, size, rate):
    w = START
    for start in range(0, len(order), size):
        rows = order[start : start + size]
        w = w - rate * 2 * (X[rows] @ w - y[rows]) @ X[rows] / len(rows)
    return w


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.integers(7, 1500), st.integers(150, 3000), st.sampled_from(["own", "any", "none"]))
def test_batches_are_the_textbooks_in_any_order(size, chunk, shuffle):
    cost = tw.compile(squared, START, (da.from_array(X, chunks=(chunk, 4)), y)).cost
    random = np.random.default_rng(size)
    order = {"own": cost.setting.data.shuffled, "any": lambda r: r.permutation(ROWS)}.get(
        shuffle, lambda _: np.arange(ROWS)
    )(random)
    assert np.array_equal(np.sort(order), np.arange(ROWS))
    w, rates = START.copy(), np.full(-(-ROWS // size), 0.01)
    cost.stepper(lambda w, g, rate, count: w - rate * g, size, 1)([w], 0, rates, order)
    assert w == pytest.approx(textbook_sgd(order, size, 0.01))


def test_batched_and_full_steps_on_a_cluster(client):
    options = {"learning_rate": 0.01, "max_iter": 2}
    result = tw.minimize(squared, START, lazy(), batch_size=30, shuffle=False, **options)
    assert result.params == pytest.approx(textbook_sgd(np.arange(2 * ROWS) % ROWS, 30, 0.01))
    result = tw.minimize(squared, START, lazy(), **options)
    assert result.params == pytest.approx(textbook_sgd(np.arange(2 * ROWS) % ROWS, ROWS, 0.01))
    result = tw.minimize(squared, START, lazy(), method="adam", batch_size=32)
    assert result.converged
    assert result.params == pytest.approx(SOLUTION, abs=0.05)


def test_a_checkpoint_knows_the_rows(anywhere, tmp_path):
    options = {"learning_rate": 0.1, "checkpoint": tmp_path / "fit"}
    tw.minimize(squared, START, lazy(), max_iter=2, **options)
    with pytest.raises(ValueError, match="data"):
        tw.minimize(squared, START, (lazy()[0], y + 1), max_iter=4, **options)
    resumed = tw.minimize(squared, START, lazy(), max_iter=4, **options)
    assert resumed.params == pytest.approx(textbook_sgd(np.arange(4 * ROWS) % ROWS, ROWS, 0.1))


@pytest.mark.parametrize(
    "options", [{"hidden": 4, "max_iter": 3, "tol": 0}, {"early_stopping": True}, {"l1": 0.01}]
)
def test_the_regressor(anywhere, options):
    fitted = Regressor(**options).fit(*frames())
    assert fitted.score(*frames()) > 0.7


def test_the_classifier(anywhere):
    fitted = Classifier(l2=1 / ROWS).fit(lazy()[0], lazy()[1] > 0)
    peer = LogisticRegression(solver="newton-cholesky", tol=1e-10).fit(X, y > 0)
    assert fitted.coef_ == pytest.approx(peer.coef_, abs=1e-6)
    assert np.array_equal(fitted.predict(lazy()[0]).compute(), peer.predict(X))


def test_a_killed_worker_changes_no_bit(client):
    def kill(state):
        if state.iteration == 3:
            os.kill(min(client.run(os.getpid).values()), signal.SIGTERM)

    options = {"learning_rate": 0.1, "max_iter": 8}
    before = set(client.run(os.getpid).values())
    unbroken = tw.minimize(squared, START, lazy(), **options)
    with warnings.catch_warnings(action="ignore"):
        broken = tw.minimize(squared, START, lazy(), callback=kill, **options)
    assert set(client.run(os.getpid).values()) != before
    assert np.array_equal(broken.params, unbroken.params)


def test_a_deep_loop_travels():
    node = state = graph.leaf("w")
    for k in range(3000):
        node = graph.elementwise.sin(node) + float(k)
    loop = Loop(np.dtype(float), (), (state,), (node,))
    assert unpacked(packed(loop)) == loop
    assert len({operation.name for operation in OPERATIONS}) == len(OPERATIONS)
