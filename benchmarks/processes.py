"""Whole processes: the command, and the import."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import judged, row, warm

SCRIPT = """
import sys
import pandas as pd
from sklearn.linear_model import LinearRegression

table = pd.read_csv(sys.argv[1], engine="pyarrow")
X = pd.get_dummies(table.drop(columns="price"), drop_first=True, dtype=float)
print(LinearRegression().fit(X, table.price).coef_[0])
"""


def _python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, check=True).stdout


@row("command", target=2)
def command_row():
    import pandas as pd

    random, rows = np.random.default_rng(0), 1_000_000
    table = pd.DataFrame(random.normal(size=(rows, 8)).round(4), columns=list("abcdefgh"))
    table["city"] = random.choice(["Bern", "Graz", "Lyon", "Porto", "Turku"], rows)
    table["price"] = (
        3 * table.a - table.b + (table.city == "Lyon") + random.normal(size=rows)
    ).round(2)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "houses.csv")
        table.to_csv(path, index=False)
        command = "-m", "talweg", "fit", path, "--target", "price", "--json"
        contenders = {
            "talweg": lambda: json.loads(_python(*command))["params"]["a"],
            "pandas with scikit-learn": lambda: float(_python("-c", SCRIPT, path)),
        }
        expected = contenders["pandas with scikit-learn"]()
        return warm(contenders, lambda slope: abs(slope / expected - 1) < 1e-8)


@row("import", target=2)
def import_row():
    timer = (
        "import time; start = time.perf_counter(); import {}; print(time.perf_counter() - start)"
    )
    times = {"talweg": [], "scipy.optimize": []}
    for _ in range(9):
        for name, each in times.items():
            each.append(float(_python("-c", timer.format(name))))
    return judged(times, {}, None)
