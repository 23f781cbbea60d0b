"""The errors and intervals that `talweg fit` reports."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

MASS = "--target", "body_mass_g", "--features"


def test_a_regression_estimates_its_noise(talweg, penguins):
    peer = smf.ols("body_mass_g ~ bill_depth_mm", pd.read_csv(penguins)).fit()
    options = penguins, *MASS, "bill_depth_mm", "--errors", "likelihood"
    found = talweg("fit", *options, "--json").json
    assert list(found["standard_errors"].values()) == pytest.approx(peer.bse.tolist())
    assert [*found["intervals"].values()] == pytest.approx(peer.conf_int().to_numpy())
    assert f"{peer.conf_int().iloc[1, 0]:.1f}" in talweg("fit", *options).out


@pytest.mark.parametrize("features", ["bill_depth_mm", "bill_depth_mm,island"])
def test_clusters_match_statsmodels(talweg, penguins, features):
    table = pd.read_csv(penguins).dropna(subset="body_mass_g")
    groups = {"groups": pd.factorize(table.island)[0]}
    model = smf.ols("body_mass_g ~" + features.replace(",", "+"), table)
    peer = model.fit(cov_type="cluster", cov_kwds=groups)
    found = talweg("fit", penguins, *MASS, features, "--cluster", "island", "--json").json
    assert found["standard_errors"]["bill_depth_mm"] == pytest.approx(peer.bse["bill_depth_mm"])
    assert (found["errors"], found["clusters"]) == ("clustered", 3)


def test_a_loss_that_is_no_likelihood_gets_the_sandwich(talweg, penguins):
    options = penguins, *MASS, "bill_depth_mm", "--loss", "absolute", "--json"
    found = talweg("fit", *options, "--errors", "likelihood").json
    assert found["errors"] == "sandwich" and np.isfinite([*found["standard_errors"].values()]).all()


def test_clusters_go_with_the_sandwich(talweg, penguins):
    run = talweg("fit", penguins, *MASS, "year", "--cluster", "island", "--errors", "likelihood")
    assert run.status == 2 and "--cluster" in run.err


def test_the_gamma_loss(talweg, penguins):
    family = sm.families.Gamma(sm.families.links.Log())
    peer = smf.glm("body_mass_g ~ bill_depth_mm", pd.read_csv(penguins), family=family)
    peer = peer.fit(cov_type="HC0", tol=1e-12)
    found = talweg("fit", penguins, *MASS, "bill_depth_mm", "--loss", "gamma", "--json").json
    assert [*found["params"].values()] == pytest.approx(peer.params.tolist(), rel=1e-5)
    assert [*found["standard_errors"].values()] == pytest.approx(peer.bse.tolist(), rel=1e-4)
    Path("t.csv").write_text("x,y\n1,2\n2,0\n3,4\n")
    assert "not positive" in talweg("fit", "t.csv", "--target", "y", "--loss", "gamma").err


def test_the_note_on_a_penalty_is_not_about_the_intercept(talweg, penguins):
    notes = talweg("fit", penguins, *MASS, "bill_depth_mm", "--l2", 0.1, "--json").json["notes"]
    (note,) = (note for note in notes if "penalty" in note)
    assert "intercept" not in note
