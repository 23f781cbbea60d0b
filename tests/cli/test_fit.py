import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from talweg.models import encoding
from talweg.tables import delimited, spool


def renamed(series):
    return {
        name.replace("[T.", "=").replace("]", "").replace("Intercept", "intercept"): value
        for name, value in series.items()
    }


def test_least_squares_matches_statsmodels(talweg, penguins):
    table = pd.read_csv(penguins).dropna()
    peer = smf.ols("body_mass_g ~" + "+".join(table.columns.drop("body_mass_g")), table).fit()
    run = talweg("fit", penguins, "--target", "body_mass_g", "--json")
    found = run.json
    assert (run.status, found["task"], found["rows"], found["rows_left_out"]) == (
        0,
        "regression",
        333,
        11,
    )
    assert found["params"] == pytest.approx(renamed(peer.params))
    assert found["standard_errors"] == pytest.approx(renamed(peer.HC0_se))
    assert found["quality"]["r2"] == pytest.approx(peer.rsquared)
    text = talweg("fit", penguins, "--target", "Body Mass G").out
    assert "333 rows fitted; 11 left out" in text
    assert "species=Gentoo" in text


def test_weights_and_chosen_columns(talweg, penguins):
    table = pd.read_csv(penguins).dropna(subset="body_mass_g")
    peer = smf.wls("body_mass_g ~ island + C(year)", table, weights=table.bill_depth_mm).fit()
    options = (
        "--target body_mass_g --features island,year --categorical year --weight bill_depth_mm"
    )
    found = talweg("fit", penguins, *options.split(), "--json").json
    assert list(found["params"].values()) == pytest.approx(peer.params.tolist())
    assert (found["rows"], list(found["params"])[-1]) == (342, "year=2009")


def test_classes_match_statsmodels(talweg, penguins):
    table = pd.read_csv(penguins).dropna(subset="body_mass_g")
    table["code"] = table.species.astype("category").cat.codes
    peer = smf.mnlogit("code ~ body_mass_g", table).fit(disp=0)
    options = "--target species --features body_mass_g --errors likelihood --json"
    found = talweg("fit", penguins, *options.split()).json
    assert found["task"] == "classification"
    assert found["params"]["Gentoo: body_mass_g"] == pytest.approx(
        peer.params.loc["body_mass_g", 1]
    )
    assert list(found["standard_errors"].values()) == pytest.approx(np.ravel(peer.bse.T))
    assert found["quality"]["log_loss"] == pytest.approx(-peer.llf / len(table))


def test_separable_classes_get_the_verdict_and_the_flag(talweg):
    Path("t.csv").write_text("y,size\n0,1\n0,2\n0,3\n1,4\n1,5\n")
    run = talweg("fit", "t.csv", "--target", "y")
    assert run.status == 1
    assert all(word in run.out.split("unbounded:")[1] for word in ("size", "--l2"))
    assert talweg("fit", "t.csv", "--target", "y", "--l2", 0.001).status == 0


def test_formula(talweg):
    t = np.linspace(0, 5, 30)
    pd.DataFrame({"Time s": t, "y": 3 * np.exp(-0.7 * t) + 2, "note": "x"}).to_csv("t.csv")
    formula = "y = a*exp(-b*time_s) + c"
    run = talweg(
        "fit", "t.csv", "--formula", formula, "--start", "a=1", "--out", "m.json", "--json"
    )
    assert run.json["params"] == pytest.approx({"a": 3, "b": 0.7, "c": 2})
    Path("new.csv").write_text("TIME_S\n0\n\n10\n")
    predicted = talweg("predict", "m.json", "new.csv", "--json").json["predictions"]
    assert predicted == [pytest.approx(5), None, pytest.approx(3 * np.exp(-7) + 2)]


def test_a_network_learns_a_curve_from_raw_columns(talweg):
    x = np.random.default_rng(0).uniform(-1, 1, 300)
    pd.DataFrame({"x": 1e9 + 1e4 * x, "y": 5e5 + 1e5 * x**2}).to_csv("t.csv", index=False)
    options = "--target y --hidden 16 --holdout 0.2 --max-iter 100 --json"
    found = talweg("fit", "t.csv", *options.split()).json
    assert (found["rows"], found["rows_held_out"]) == (240, 60)
    assert found["held_out_quality"]["r2"] > 0.98


@pytest.mark.parametrize(("options", "status"), [("", 0), ("--max-iter 1", 1)])
def test_a_network_that_trains_as_planned_succeeds(talweg, penguins, options, status):
    run = talweg("fit", penguins, *f"--target sex --hidden 8 --json {options}".split())
    assert (run.status, run.json["status"], run.json["converged"]) == (status, "budget", False)
    assert ("planned epochs" in run.json["message"]) == (status == 0)


def test_working_files_and_sparse_indicators_change_nothing(talweg, penguins, monkeypatch):
    arguments = "fit", penguins, "--target", "body_mass_g", "--json"
    expected = talweg(*arguments).json["params"]
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 1000)
    monkeypatch.setattr(spool, "MEMORY_BYTES", 1000)
    assert talweg(*arguments).json["params"] == pytest.approx(expected)
    assert talweg(*arguments, "--holdout", 0.25).json["rows"] == 250
    monkeypatch.setattr(encoding, "_DENSE_ZEROS", 0)
    assert talweg(*arguments).json["params"] == pytest.approx(expected)


def test_a_checkpoint_belongs_to_its_data(talweg, penguins):
    arguments = "fit", penguins, "--target", "body_mass_g", "--checkpoint", "run.npz", "--json"
    assert talweg(*arguments).json["params"] == talweg(*arguments).json["params"]
    other = talweg(*arguments, "--exclude", "year")
    assert other.status == 2
    assert "run.npz" in other.err


def test_names_stay_text_and_keep_their_coefficient(talweg):
    Path("t.csv").write_text("y,intercept,[red]\x1b[2J\n1,0,0\n3,1,0\n4,0,1\n6,1,1\n")
    assert "[red]\\x1b[2J" in talweg("fit", "t.csv", "--target", "y").out
    found = talweg("fit", "t.csv", "--target", "y", "--json").json["params"]
    assert found == pytest.approx({"(intercept)": 1, "intercept": 2, "[red]\x1b[2J": 3})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "--target"),
        ("--target sizes", "Did you mean 'size'"),
        ("--target kind --loss squared", "row 2, column 'kind'"),
        ("--target y --loss poisson", "row 3, column 'y': -2.0 is negative"),
        ("--target size --weight y", "row 3, column 'y': -2.0 is negative"),
        ("--target y --features y", "only one of"),
        ("--target y --exclude size,kind", "no column is left"),
        ("--target y --quantile 0.9", "--loss quantile"),
        ("--target y --hidden 0", "--hidden"),
        ("--target y --holdout 20", "--holdout"),
        ("--target y --l2 -1", "l2"),
        ("--target y --out t.csv", "overwrite"),
        ("--target y --out no/m.json", "cannot be written"),
        ("--formula y=a*kind", "a formula needs numbers"),
        ("--formula y=a[kind]*kind", "kind none outside brackets"),
        ("--formula y=a[kind]+a*size", "a can have no other use"),
        ("--formula y=a[sort]*size", "no column 'sort'"),
        ("--formula y=a*exp[size]", "round brackets"),
        ("--formula log(y)=a*size", "row 3: log(y) is not finite where y is -2"),
        ("--target size --features sqrt(y)", "row 3: sqrt(y) is not finite where y is -2"),
        ("--target y --features size*kind", "age,sex,age:sex"),
        ("--target y --features log(sizes)", "no column 'log(sizes)'"),
        ("--target y --features size:sort", "no column 'sort'"),
        ("--target y --features size:size", "x^2"),
        ("--target y --features y^2", "only one of"),
        ("--target y --class-weight balanced", "is for classes"),
        ("--formula y=a*sise", "needs a column"),
    ],
)
def test_bad_input(talweg, options, message):
    Path("t.csv").write_text("y,size,kind\n1,1,a\n-2,2,b\n3,4,a\n")
    run = talweg("fit", "t.csv", *options.split())
    assert (run.status, run.out) == (2, "")
    assert message in run.err


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_a_fit_loads_no_heavy_library(penguins, tmp_path, suffix):
    table, path = pd.read_csv(penguins), tmp_path / f"t.{suffix}"
    getattr(table, "to_" + suffix.replace("xlsx", "excel"))(path)
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "talweg",
        "fit",
        path,
        "--target",
        "body_mass_g",
    ]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.split("|")[-1].strip() for line in run.stderr.splitlines()}
    assert "R² 0.8768" in run.stdout
    assert "numpy" in loaded
    assert not loaded & {"pandas", "sklearn", "scipy", "matplotlib"}
