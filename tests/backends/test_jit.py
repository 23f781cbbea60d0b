import subprocess
import sys
import threading

import numpy as np
import pytest

import talweg as tw
from talweg.backends.native import jit, llvm

DENIED = """
import ctypes, numpy as np, talweg as tw
if ctypes.CDLL(None).prctl(65, 1, 0, 0, 0):  # PR_SET_MDWE, as systemd's MemoryDenyWriteExecute
    raise SystemExit(77)
x = np.linspace(0, 1, 300_000)
_, slope = tw.compile(lambda w, x: np.exp(w * x) + np.sin(w + x), 0.5, x).value_and_gradient(0.5)
assert np.isclose(slope, np.mean(x * np.exp(0.5 * x) + np.cos(0.5 + x)))
fit = tw.minimize(lambda w, x: (w - 3 * x) ** 2, 0.0, x, method="adam", batch_size=64, max_iter=2)
assert abs(fit.params - 1.5) < 0.1
"""


@pytest.mark.skipif(sys.platform != "linux", reason="prctl is Linux's")
def test_without_executable_memory_the_interpreter_runs():
    status = subprocess.run([sys.executable, "-c", DENIED], timeout=120).returncode
    if status == 77:
        pytest.skip("this kernel cannot deny executable memory")
    assert status == 0


def test_the_steps_and_the_pass_of_attention_compile_at_once_and_are_right(monkeypatch):
    monkeypatch.setenv("TALWEG_CACHE_DIR", "")
    both, emit, met = threading.Barrier(2, timeout=60), llvm._emit, []
    rows = np.random.default_rng(0).normal(size=(30_000, 9, 13)) / 4
    start = np.eye(13) + 0.1

    monkeypatch.setattr(llvm, "_emit", lambda *given: met.append(both.wait()) or emit(*given))
    jit.compiled.cache_clear()
    options = {"learning_rate": 1e-3, "batch_size": 50, "shuffle": False, "max_iter": 1, "tol": 0}
    result = tw.minimize(lambda w, x: np.sum((x @ w @ x.T) ** 2), start, rows, threads=2, **options)
    w = start
    for x in rows.reshape(-1, 50, 9, 13):
        w = w - 1e-3 * 2 * np.mean(x.mT @ (x @ w @ x.mT) @ x, axis=0)
    assert sorted(met) == [0, 1]
    assert result.params == pytest.approx(w, abs=1e-12)
