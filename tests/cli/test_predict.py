import csv
import io
import json
from pathlib import Path

import openpyxl
import pytest

from talweg.models import storage


@pytest.fixture
def model(talweg):
    """y = 1 + 2·x + 10·(kind is b)"""
    Path("t.csv").write_text("y,x,kind\n1,0,a\n3,1,a\n11,0,b\n15,2,b\n")
    assert talweg("fit", "t.csv", "--target", "y", "--out", "m.json").status == 0
    return Path("m.json")


def test_one_prediction_for_each_row_by_column_name(talweg, model):
    Path("new.csv").write_text("id;KIND;x\n1;b;0,5\n2;c;1\n3;a;NA\n4;A;2\n")
    run = talweg("predict", model, "new.csv")
    header, *rows = csv.reader(io.StringIO(run.out))
    assert (run.status, header) == (0, ["prediction"])
    assert [cell and float(cell) for (cell,) in rows] == [
        pytest.approx(12),
        "",
        "",
        pytest.approx(5),
    ]
    assert run.err.count("1 row(s) have no prediction") == 2
    talweg("predict", model, "new.csv", "--out", "p.json", "--json")
    assert json.loads(Path("p.json").read_text())["empty"]["unseen_category"] == 1


@pytest.mark.parametrize(
    ("text", "count"), [("x,kind\n", 0), ("x,kind", 0), ("x,kind\nNA,NA\n", 1)]
)
def test_nothing_to_predict(talweg, model, text, count):
    Path("new.csv").write_text(text)
    assert talweg("predict", model, "new.csv", "--json").json["predictions"] == [None] * count


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (",,\ns,1,a\n,,\nt,2,b\n,,\n", [None, 3, None, 15, None]),
        ("\ns,1,a\n\n,,\nt,2,b\n\n", [3, None, 15]),
        ('"s\n,,\nt",1,a\n\n"","",""\n', [3, None]),
        ("#general,1,a\ndm,2,b\n#news,,\n", [3, 15, None]),
        ("Good,0,a\nPoor,2,a\nAverage,1,a\n", [1, 5, 3]),
        ("s,0,a\nTotal,1,a\nMin,2,a\nMax,2,b\nAcme Inc.,,\n", [1, 3, 5, 15, None]),
        ("s,1,a\n# a remark\nt,2,b\n\nSource: us\n", [3, 15]),
    ],
)
def test_every_row_is_answered(talweg, model, rows, expected):
    Path("new.csv").write_text("name,x,kind\n" + rows)
    found = talweg("predict", model, "new.csv", "--json").json["predictions"]
    assert found == pytest.approx(expected)


def test_an_empty_row_of_a_sheet_is_answered(talweg, model):
    book = openpyxl.Workbook()
    for row in [["x", "kind"], [1, "a"], [], [2, "b"]]:
        book.active.append(row)
    book.save("new.xlsx")
    found = talweg("predict", model, "new.xlsx", "--json").json["predictions"]
    assert found == pytest.approx([3, None, 15])


def test_a_lacking_column_and_a_stray_word(talweg, model):
    for text, message in [("x\n1\n", "no column 'kind'"), ("x,kind\nten,a\n", "row 2, column 'x'")]:
        Path("new.csv").write_text(text)
        run = talweg("predict", model, "new.csv")
        assert (run.status, run.out) == (2, "")
        assert message in run.err


def test_classes_cannot_become_formulas(talweg):
    Path("t.csv").write_text("y,x\n" + "=A+B,0\n" * 3 + "@x,0\n" + "@x,1\n" * 3 + "=A+B,1\n")
    talweg("fit", "t.csv", "--target", "y", "--out", "m.json")
    rows = list(
        csv.reader(io.StringIO(talweg("predict", "m.json", "t.csv", "--probabilities").out))
    )
    assert rows[0] == ["prediction", "p(=A+B)", "p(@x)"]
    assert (rows[1][0], rows[-1][0]) == ("'=A+B", "'@x")
    assert float(rows[1][1]) == pytest.approx(0.75)


def test_a_saved_network_predicts_as_it_was_scored(talweg, penguins):
    options = "--target species --hidden 5,4 --activation tanh --max-iter 2 --out m.json --json"
    accuracy = talweg("fit", penguins, *options.split()).json["quality"]["accuracy"]
    predicted = talweg("predict", "m.json", penguins, "--json").json["predictions"]
    truth = [line.split(",")[0] for line in penguins.read_text().splitlines()[1:]]
    right = [guess == known for guess, known in zip(predicted, truth, strict=True) if guess]
    assert sum(right) / 333 == pytest.approx(accuracy)


def test_a_newer_model_is_refused(talweg, model):
    model.write_text(json.dumps(json.loads(model.read_text()) | {"version": 3}))
    run = talweg("predict", model, "t.csv")
    assert run.status == 2
    assert "m.json has format version 3" in run.err


def test_any_changed_or_cut_model_is_refused_or_means_the_same(model):
    whole = model.read_bytes().strip()
    expected = repr(storage.load(model))
    for at in range(len(whole)):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]):
            model.write_bytes(damaged)
            try:
                assert repr(storage.load(model)) == expected
            except ValueError as error:
                assert "m.json" in str(error)


@pytest.mark.parametrize(
    "key", ["classes", "features", "terms", "missing", "layers", "loss", "activation"]
)
@pytest.mark.parametrize("value", [None, 3, "x", [[]], {}, [{"weights": [1], "bias": 0}]])
def test_a_model_of_the_wrong_form_is_refused_despite_its_checksum(model, key, value):
    content = json.loads(model.read_text()) | {key: value}
    del content["checksum"]
    model.write_text(json.dumps(content | {"checksum": storage.checksum(content)}))
    with pytest.raises(ValueError, match=r"m\.json is damaged"):
        storage.load(model)
