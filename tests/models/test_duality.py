"""Wide linear models end within their stated gap of the minimum that a peer finds."""

import numpy as np
import pytest
from scipy import sparse
from sklearn import datasets, linear_model, svm

from talweg.estimators import Classifier, Regressor

random = np.random.RandomState(0)
WORDS = sparse.csr_array(random.rand(300, 150) * (random.rand(300, 150) < 0.1))
SCORES = WORDS @ random.randn(150, 3) + [1, 0, -1]
TOPICS = np.argmax(SCORES + random.gumbel(size=(300, 3)), axis=1)


def assert_near(model, least):
    result = model.result_
    assert result.converged and "duality gap" in result.message
    assert least - 1e-7 * abs(least) <= result.cost <= least + 1e-4 * result._point.magnitude


@pytest.mark.filterwarnings("ignore:The line search")
@pytest.mark.parametrize(
    ("x", "y"),
    [
        (WORDS, TOPICS),
        (WORDS.toarray() + 50, TOPICS > 0),
        datasets.load_digits(n_class=3, return_X_y=True),
    ],
)
def test_probabilities(x, y):
    peer = linear_model.LogisticRegression(C=1e4 / len(y), solver="newton-cg", tol=1e-11)
    chances = peer.fit(x, y).predict_proba(x)[np.arange(len(y)), y * 1]
    assert_near(Classifier().fit(x, y), 0.5e-4 * np.sum(peer.coef_**2) - np.log(chances).mean())


@pytest.mark.parametrize("y", [TOPICS > 0, TOPICS])
def test_the_hinge_with_a_free_bias_and_weights(y):
    weight, least = random.rand(300) * (random.rand(300) < 0.9), 0.0
    for label in np.unique(y)[-1 if y.dtype == bool else 0 :]:
        peer = svm.SVC(kernel="linear", C=100 / weight.sum(), tol=1e-9)
        peer.fit(WORDS.toarray()[weight > 0], (y == label)[weight > 0], weight[weight > 0])
        margins = np.where(y == label, 1, -1) * peer.decision_function(WORDS.toarray())
        least += np.average((1 - margins).clip(0), weights=weight) + np.sum(peer.coef_**2) / 200
    assert_near(Classifier("hinge", l2=0.01).fit(WORDS, y, weight), least)


@pytest.mark.parametrize("x", [WORDS, WORDS.toarray()])
def test_counts_with_an_offset(x):
    offset = random.randn(300)
    y = random.poisson(np.exp(SCORES[:, 1] / 3 + offset))
    exact = Regressor("poisson", l2=0.01, tol=1e-12).fit(x, y, offset=offset).result_
    assert "duality" not in exact.message
    assert_near(Regressor("poisson", l2=0.01).fit(x, y, offset=offset), exact.cost)


def test_columns_that_defeat_the_gap_go_to_the_default_method():
    x = sparse.hstack([WORDS, 2000 + random.randn(300, 1), 1e5 * random.rand(300, 1)], "csr")
    for loss in ("logistic", "hinge"):
        model = Classifier(loss).fit(x, TOPICS > 0)
        exact = Classifier(loss, tol=1e-10).fit(x, TOPICS > 0)
        assert model.result_.converged
        assert model.result_.cost == pytest.approx(exact.result_.cost, rel=1e-4)
