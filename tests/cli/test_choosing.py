"""Which rows and columns a fit uses, and the terms that it makes of them."""

import io
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.optimize import curve_fit

from talweg.models import encoding
from talweg.tables import delimited


@pytest.fixture
def table(talweg, penguins):
    names = {"body_mass_g": "y", "bill_length_mm": "bill", "flipper_length_mm": "wing"}
    table = pd.read_csv(penguins).dropna().rename(columns=names)
    table.to_csv("t.csv", index=False)
    return table


def fit(talweg, options):
    run = talweg("fit", "t.csv", *options.split(), "--out", "m.json", "--json")
    assert run.status == 0, run.err or run.out
    return run.json


def predictions(talweg, name="t.csv"):
    return talweg("predict", "m.json", name, "--json").json["predictions"]


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize(
    ("features", "peer"),
    [
        ("log(bill),wing^2,max(bill,45)", "np.log(bill) + I(wing**2) + np.maximum(bill, 45)"),
        ("bill:wing", "bill:wing"),
        ("bill:species", "bill:species"),
        ("bill,species,bill:species", "bill*species"),
        ("species:sex", "species:sex"),
        ("bill:sex,bill:species", "bill:sex + bill:species"),
        ("bill:sex,bill:species:sex", "bill:sex + bill:species:sex"),
        ("bill:species:sex,bill:sex", "bill:sex + bill:species:sex"),
        ("sex:log(BILL):species,wing", "sex:np.log(bill):species + wing"),
    ],
)
def test_terms_span_what_statsmodels_does(talweg, table, monkeypatch, features, peer, sparse):
    if sparse:
        monkeypatch.setattr(encoding, "_DENSE_ZEROS", -1)
    expected = smf.ols(f"y ~ {peer}", table).fit()
    assert len(fit(talweg, f"--target y --features {features}")["params"]) == expected.df_model + 1
    assert predictions(talweg) == pytest.approx(expected.fittedvalues.tolist())


def test_the_names_of_interactions(talweg, table):
    slopes = smf.ols("y ~ bill:sex", table).fit().params.tolist()
    found = fit(talweg, "--target y --features bill:sex")
    names = "intercept", "bill:sex=female", "bill:sex=male"
    assert found["params"] == pytest.approx(dict(zip(names, slopes, strict=True)))
    assert found["references"] == {}
    found = fit(talweg, "--target y --features bill,bill:sex")
    assert found["params"]["bill:sex=male"] == pytest.approx(slopes[2] - slopes[1])


def test_a_column_goes_before_an_expression(talweg):
    Path("t.csv").write_text("y,a,b,a/b,t (s)\n1,1,1,0,0\n3,2,1,1,0\n9,3,2,4,1\n5,1,3,2,3\n")
    assert fit(talweg, "--target y --features a/b")["params"]["a/b"] == pytest.approx(2)


@pytest.mark.parametrize(
    ("options", "peer"),
    [
        ("--formula log(y)=a+b*log(wing)", "np.log(y) ~ np.log(wing)"),
        ("--target log(y) --features log(wing)", "np.log(y) ~ np.log(wing)"),
        ("--formula y/wing=a+b*wing", "I(y/wing) ~ wing"),
    ],
)
def test_the_target_may_be_an_expression(talweg, table, options, peer):
    expected = smf.ols(peer, table).fit()
    assert list(fit(talweg, options)["params"].values()) == pytest.approx(expected.params.tolist())
    assert predictions(talweg) == pytest.approx(expected.fittedvalues.tolist())


def test_a_parameter_for_each_level(talweg, table):
    codes = table.species.astype("category").cat.codes.to_numpy()

    def curve(wing, *p):
        return np.array(p)[codes] * (wing / 200) ** p[3]

    best, covariance = curve_fit(curve, table.wing, table.y, [4000, 4000, 4000, 1], ftol=1e-14)
    options = "--formula y=a[species]*(wing/200)^b --start a=4000 --lower a=0"
    found = fit(talweg, options + " --errors least_squares")
    assert list(found["params"]) == ["a[Adelie]", "a[Chinstrap]", "a[Gentoo]", "b"]
    assert list(found["params"].values()) == pytest.approx(best, rel=1e-6)
    errors = list(found["standard_errors"].values())
    assert errors == pytest.approx(np.sqrt(np.diag(covariance)), rel=0.01)
    Path("new.csv").write_text("species,wing\nGentoo,200\nEmperor,200\n")
    assert predictions(talweg, "new.csv") == [pytest.approx(best[2], rel=1e-6), None]


def test_numbers_may_index_a_parameter(talweg, table):
    means = {f"a[{year}]": mean for year, mean in table.groupby("year").y.mean().items()}
    assert fit(talweg, "--formula y=a[year]")["params"] == pytest.approx(means)


def test_the_advice_for_a_category_in_a_formula_can_be_followed(talweg, table):
    assert "write a[sex]" in talweg("fit", "t.csv", "--formula", "y = a*sex").err


GAPS = "y,x,kind\n1,1,a\n2,,b\n4,5,\n3,,b\n7,,\n,100,\n5,3,b\n"


def test_most_rows_are_not_lost_unasked(talweg):
    Path("t.csv").write_text(GAPS)
    run = talweg("fit", "t.csv", "--target", "y")
    assert run.status == 2
    assert "only 2 of 6 rows" in run.err
    assert "'x' 3, 'kind' 3" in run.err
    assert fit(talweg, "--target y --features x")["rows"] == 3


def test_imputed_values_are_stored(talweg):
    Path("t.csv").write_text(GAPS)
    filled = pd.read_csv("t.csv").fillna({"x": 3, "kind": "b"})
    expected = smf.ols("y ~ x + kind", filled).fit().predict(filled).tolist()
    found = fit(talweg, "--target y --impute")
    assert (found["rows"], found["imputed"]) == (6, {"x": 3, "kind": "b"})
    assert predictions(talweg) == pytest.approx(expected)
    Path("new.csv").write_text("x,kind\nNA,NA\n3,new\n")
    found = talweg("predict", "m.json", "new.csv", "--json").json
    assert (found["predictions"], found["imputed"]) == (pytest.approx([expected[4]] * 2), 2)
    text = talweg("fit", "t.csv", "--target", "y", "--impute").out
    assert "1 left out for missing values (y 1); missing values imputed (x 3, kind 2)" in text


def test_held_out_rows_have_no_part_in_what_is_imputed(talweg, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 64)
    Path("t.csv").write_text("y,x\n" + "".join(f"{n % 3},{2**n}\n" for n in range(20)))
    total = round(fit(talweg, "--target y --impute --holdout 0.25")["imputed"]["x"] * 15)
    assert total.bit_count() == 15


@pytest.mark.parametrize("name", ["id", "Unnamed: 0", "No.", "#", "PassengerId", "row_id"])
def test_a_column_that_counts_the_rows_is_left_out(talweg, name):
    rows = "".join(f"{n + 1},{n},{n * n % 7},{n * n % 5}\n" for n in range(9))
    Path("t.csv").write_text(f"{name},day,x,y\n{rows}")
    found = fit(talweg, "--target y")
    assert list(found["params"]) == ["intercept", "day", "x"]
    assert f"Column {name!r} only counts the rows" in found["notes"][0]
    assert name in talweg("fit", "t.csv", "--target", "y", "--features", name).out


def test_one_column_does_not_stand_for_two(talweg):
    Path("t.csv").write_text("t,T,y\n0,1,1\n1,0,2\n2,2,7\n3,1,6\n")
    fit(talweg, "--target y")
    Path("new.csv").write_text("t\n1\n")
    assert "only the column 't' for both 't' and 'T'" in talweg("predict", "m.json", "new.csv").err


def test_predict_knows_the_codes_for_missing_values(talweg):
    Path("t.csv").write_text("x,y\n1,3\n-999,4\n2,5\n")
    fit(talweg, "--target y --missing -999")
    assert predictions(talweg) == [pytest.approx(3), None, pytest.approx(5)]


def test_a_term_that_is_not_finite_gives_no_prediction(talweg):
    Path("t.csv").write_text("x,y\n1,a\n2,b\n3,a\n4,b\n")
    fit(talweg, "--target y --features log(x)")
    Path("new.csv").write_text("x\n0\n-1\n9\n")
    assert predictions(talweg, "new.csv") == [None, None, "b"]


def test_standard_input(talweg, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"# x y\n1 3\n2 5\n4 9\n")))
    found = talweg("fit", "-", "--formula", "y = a*x + b", "--json").json
    assert found["params"] == pytest.approx({"a": 2, "b": 1})


def test_a_column_with_a_unit_does_not_become_a_parameter(talweg):
    Path("t.csv").write_text("t(s),v,y\n0,1,1\n1,0,2\n2,2,6\n")
    assert "Write `t(s)`" in talweg("fit", "t.csv", "--formula", "y = a*t + b*v").err
    assert fit(talweg, "--formula y=a*`t(s)`+b*v")["params"] == pytest.approx({"a": 2, "b": 1})


def test_a_sum_of_columns_needs_brackets(talweg):
    Path("sum.csv").write_text("a,b,y\n1,0,2\n2,3,10\n4,1,10\n3,5,16\n")
    fit = "fit", "sum.csv", "--target", "y", "--json", "--features"
    assert "Part terms with commas" in talweg(*fit, "log(a) + b").err
    assert talweg(*fit, "(a+b)").json["params"]["(a+b)"] == pytest.approx(2)


def test_a_start_for_one_level_picks_its_root(talweg):
    Path("roots.csv").write_text('site,x,y\nA,1,4\nA,2,8\n"B, C",1,9\n"B, C",2,18\n')
    fit = "fit", "roots.csv", "--formula", "y = a[site]^2 * x", "--json", "--start"
    params = talweg(*fit, "a=2.5,a[B, C]=-2.5").json["params"]
    assert params == pytest.approx({"a[A]": 2, "a[B, C]": -3})
    assert "the parameters are a[A], a[B, C]" in talweg(*fit, "a[D]=1").err
