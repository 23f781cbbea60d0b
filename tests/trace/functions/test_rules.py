"""Every rule against the function that it stands for, and the manual's list against the rules."""

import re
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from talweg.trace.functions.distributions import DISTRIBUTIONS
from talweg.trace.overrides import OVERRIDES
from talweg.trace.rules import RULES
from talweg.trace.solvers import front
from tests.trace.checking import assert_traces
from tests.trace.functions.calls import CALLS, CASES, A, W, attribute, positive


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::PendingDeprecationWarning")
@pytest.mark.parametrize(("module", "name", "call"), CASES, ids=[name for _, name, _ in CASES])
def test_function(module, name, call):
    assert_traces(lambda w: np.array(call(attribute(module, name), w)), W)


SHAPES = {"n": 7, "p": 0.4, "a": 0.5, "b": 2.5, "c": 0.3}


@pytest.mark.parametrize("name", [k for k, each in DISTRIBUTIONS.items() if each.form != "joint"])
def test_distribution(name):
    family = DISTRIBUTIONS[name]
    discrete = family.form == "discrete"
    x = np.array([-1, 0, 1, 2.5, 3, 9]) if discrete else np.array([-0.7, 0.6, 0.9, 1.7, 3.1])
    methods = ["logpmf", "pmf"] if discrete else ["logpdf", "pdf"]
    methods += ["logcdf", "cdf", "logsf", "sf"] if family.log_cdf else []

    def density(w):
        shapes = [SHAPES.get(k, 1.5) * (1 if k == "n" else w[1]) for k in family.shapes]
        place = {} if discrete else {"loc": w[0], "scale": 1 + w[2]}
        distribution = getattr(stats, name)
        direct = [getattr(distribution, method)(x, *shapes, **place) for method in methods]
        frozen = getattr(distribution(*shapes, **place), methods[0])(x)
        return np.maximum([*direct, frozen], -1000)

    assert_traces(density, W)


def test_joint_distributions():
    prior = stats.multivariate_normal(W[:3], positive(W))
    assert_traces(lambda w: stats.multivariate_normal.logpdf(A, w[:3], positive(w)), W)
    assert_traces(lambda w: stats.multivariate_normal(mean=w[:3], cov=w[3:]).pdf(A[0]), W)
    assert_traces(lambda w: prior.logpdf(w[3:]), W)
    assert_traces(lambda w: stats.dirichlet.logpdf([0.2, 0.3, 0.5], w[:3]), W)
    assert_traces(lambda w: stats.multinomial.logpmf([1, 4], 5, [w[0], 1 - w[0]]), W)


def test_numpy_functions_without_a_rule_trace_through_their_own_code():
    assert_traces(lambda w: np.dstack([w[:2], w[4:]]), W)
    assert_traces(lambda w: np.gradient(w) + np.polyder(np.append(w, 1)), W)


def test_the_manual_lists_what_traces_and_all_of_it_is_tested():
    page = (Path(__file__).parents[3] / "docs" / "writing-costs.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| `([a-z._]+)` \| (.*) \|$", page, re.MULTILINE)
    listed = {(module, name) for module, names in rows for name in re.findall(r"`(\S+)`", names)}
    modules = {module.__name__ for module, _, _ in CALLS}
    rules = {(module, name) for name, found in RULES.items() for module in found} | set(OVERRIDES)
    rules -= set(front.OVERRIDES)  # which have a page and tests of their own
    rules = {(module, name) for module, name in rules if module in modules}
    assert listed == rules | {("scipy.stats", name) for name in DISTRIBUTIONS}
    assert rules == {(m.__name__, name) for m, names, _ in CALLS for name in names.split()}
