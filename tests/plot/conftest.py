import warnings

import matplotlib
import pytest
from matplotlib import pyplot

import talweg as tw


@pytest.fixture(autouse=True)
def _quiet_figures(tmp_path, monkeypatch):
    """Open no window, and fail on any warning from arithmetic or layout."""
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        warnings.simplefilter("error", UserWarning)
        warnings.simplefilter("ignore", DeprecationWarning)  # pyparsing's are UserWarnings too
        warnings.simplefilter("ignore", tw.ConvergenceWarning)
        yield
    pyplot.close("all")
