import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.utils.class_weight import compute_sample_weight

from talweg.models import quality


def rare_classes(count):
    random = np.random.default_rng(0)
    x = random.normal(size=600).round(1)  # So that scores tie.
    y = np.digitize(x + random.normal(size=600), [1.2, 2.2][: count - 1])
    table = pd.DataFrame({"x": x, "y": np.array(list("abc"))[y], "w": random.uniform(1, 3, 600)})
    table.to_csv("t.csv", index=False)
    return table


@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.parametrize("options", ["", "--weight w", "--class-weight balanced"])
def test_the_report_matches_scikit_learn(talweg, count, options):
    table = rare_classes(count)
    x, y, weight = table[["x"]], table.y, table.w if "--weight" in options else np.ones(600)
    fit_weight = compute_sample_weight("balanced", y) if "balanced" in options else weight
    peer = LogisticRegression(C=np.inf, tol=1e-12, solver="newton-cg").fit(x, y, fit_weight)
    chances, predicted = peer.predict_proba(x), peer.predict(x)
    arguments = f"fit t.csv --target y --features x {options}".split()
    found = talweg(*arguments, "--json").json["quality"]
    recalls = metrics.recall_score(y, predicted, average=None, sample_weight=weight)
    assert found.pop("recall") == pytest.approx(dict(zip("abc", recalls, strict=False)))
    ranked = chances[:, 1] if count == 2 else chances
    assert found == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(y, predicted, sample_weight=weight),
            "majority_share": np.average(y == "a", weights=weight),
            "auc": metrics.roc_auc_score(y, ranked, sample_weight=weight, multi_class="ovr"),
            "log_loss": metrics.log_loss(y, chances, sample_weight=weight),
        }
    )
    assert f"Recall: a {recalls[0]:.4g}, b {recalls[1]:.4g}" in talweg(*arguments).out


def test_the_auc_of_very_many_rows_is_that_of_a_sample(talweg, monkeypatch):
    table = rare_classes(2)
    monkeypatch.setattr(quality, "_MOST_RANKED", 400)
    found = talweg("fit", "t.csv", "--target", "y", "--features", "x", "--json").json
    assert 0 < abs(found["quality"]["auc"] - metrics.roc_auc_score(table.y, table.x)) < 0.04


def test_a_class_that_is_not_held_out_has_no_recall(talweg):
    rare_classes(2)
    options = "--target y --features x --holdout 0.002 --json"
    found = talweg("fit", "t.csv", *options.split()).json["held_out_quality"]
    assert found["auc"] is None
    assert list(found["recall"].values()).count(None) == 1
