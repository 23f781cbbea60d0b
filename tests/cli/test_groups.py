import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

WELLS = """well,t,y,w
10,0,4,1
2,0,2,1
2,1,1,2
=A1,0,,1
10,1,1,1
,1,7,1
2,2,0.5,1
10,2,0.25,3
"""


def test_each_group_has_its_own_line(talweg, penguins):
    columns = "--target", "body_mass_g", "--features", "flipper_length_mm"
    done = talweg("fit", penguins, *columns, "--by", "species", "--errors", "least_squares")
    found = pd.read_csv(io.StringIO(done.out), index_col="species")
    assert done.status == 0 and list(found.index) == ["Adelie", "Chinstrap", "Gentoo"]
    for name, rows in pd.read_csv(penguins).dropna(subset="body_mass_g").groupby("species"):
        line = stats.linregress(rows.flipper_length_mm, rows.body_mass_g)
        names = ["rows", "intercept", "flipper_length_mm", "se(flipper_length_mm)"]
        expected = [len(rows), line.intercept, line.slope, line.stderr]
        np.testing.assert_allclose(found.loc[name, names].astype(float), expected)


def test_a_formula_by_group_and_a_group_without_rows(talweg):
    Path("wells.csv").write_text(WELLS)
    fit = "fit", "wells.csv", "--formula", "y = a * b^t", "--by", "well", "--weight", "w"
    done = talweg(*fit, "--json", "--out", "fits.csv")
    groups = {group["group"]: group for group in done.json["groups"]}
    assert done.status == 1 and groups["=A1"]["status"] == "invalid"
    assert groups["2"]["params"] == pytest.approx({"a": 2, "b": 0.5})
    assert groups["10"]["params"] == pytest.approx({"a": 4, "b": 0.25})
    assert "'=A1,invalid,0,,,,,,Each of its rows" in Path("fits.csv").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--by", "well", "--hidden", "4"], "--hidden is for a single fit"),
        (["--by", "y"], "only one of --by, target"),
        (["--by", "plate"], "plate"),
        (["--by", "well", "--by", "w"], "--by takes one column"),
    ],
)
def test_what_does_not_go_with_groups(talweg, options, message):
    Path("wells.csv").write_text(WELLS)
    done = talweg("fit", "wells.csv", "--target", "y", *options)
    assert done.status == 2 and message in done.err


def test_groups_named_only_in_their_first_rows_are_refused(talweg):
    Path("wells.csv").write_text("well,t,y\nA,0,1\n,1,2\n,2,4\nB,0,3\n,1,5\n,2,6\n")
    done = talweg("fit", "wells.csv", "--target", "y", "--by", "well")
    assert done.status == 2 and "4 of 6 rows have no 'well'" in done.err
