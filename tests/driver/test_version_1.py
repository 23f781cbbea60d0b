"""Checkpoints that a released version wrote, and where its own unbroken runs ended."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import talweg as tw

pytestmark = pytest.mark.filterwarnings("ignore::talweg.ConvergenceWarning")
FOLDER = Path(__file__).with_name("released")
EXPECTED = json.loads((FOLDER / "expected.json").read_text())

random = np.random.RandomState(0)
X = random.randn(400, 6)
LABELS = (X[:, 0] - X[:, 1] + random.randn(400) > 0) * 1.0


def logistic(w, x, y):
    z = x @ w["weights"] + w["bias"]
    return np.logaddexp(0, z) - y * z


def valley(w):
    return np.sum(100 * (w[1:] - w[:-1] ** 2) ** 2 + (1 - w[:-1]) ** 2)


ON_ROWS = {"cost": logistic, "start": {"weights": np.zeros(6), "bias": 0.0}, "data": (X, LABELS)}
IN_VALLEY = {"cost": valley, "start": np.zeros(4)}
RUNS = {  # the call, and how near the released version's end it must come
    "adam": (
        ON_ROWS
        | {"method": "adam", "batch_size": 32, "learning_rate": 0.01, "tol": 0, "max_iter": 12},
        1e-9,
    ),
    "momentum": (
        IN_VALLEY | {"method": "momentum", "learning_rate": 1e-4, "tol": 0, "max_iter": 50},
        1e-9,
    ),
    "sgd-auto-rate": (ON_ROWS | {"method": "sgd", "tol": 0, "max_iter": 60}, 0.1),
    "lbfgs": (IN_VALLEY | {"method": "lbfgs"}, 1e-5),
    "auto": (IN_VALLEY, 1e-5),
}


@pytest.mark.parametrize("name", RUNS)
def test_it_resumes_with_its_history(name, tmp_path):
    (call, near), seen = RUNS[name], []
    path = shutil.copy(FOLDER / f"{name}.npz", tmp_path)
    result = tw.minimize(**call, checkpoint=path, callback=seen.append)
    assert seen[0].iteration == 6 and result.history.cost[:6].tolist() == EXPECTED[name]["costs"]
    end = np.hstack(list(result.params.values())) if "data" in call else result.params
    np.testing.assert_allclose(end, EXPECTED[name]["end"], atol=near)


@pytest.mark.parametrize(
    ("change", "name"),
    [
        ({"data": (X, 1 - LABELS)}, "cost or data"),
        ({"l2": 0.1}, "cost or data"),
        ({"start": {"weights": np.ones(6), "bias": 0.0}}, "start"),
        ({"upper": 50}, "set of bounds"),
        ({"batch_size": 16}, "method"),
    ],
)
def test_another_problem_is_refused(change, name, tmp_path):
    with pytest.raises(ValueError, match=f"another {name}"):
        tw.minimize(
            **RUNS["adam"][0] | change, checkpoint=shutil.copy(FOLDER / "adam.npz", tmp_path)
        )
