import subprocess
import sys

import pytest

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
