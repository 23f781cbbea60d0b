"""Model files that released versions wrote, with what they predicted for every 12th penguin."""

import json
from pathlib import Path

import pytest

from talweg.cli import main
from talweg.models import storage

HERE = Path(__file__).parent
RELEASED = sorted(path for path in HERE.glob("released/*/*.json") if path.stem != "expected")


@pytest.mark.parametrize("saved_again", [False, True])
@pytest.mark.parametrize("path", RELEASED, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_released_model_predicts_the_same(path, saved_again, tmp_path, capsys):
    expected = json.loads(path.with_stem("expected").read_text())[path.stem]
    if saved_again:
        storage.save(storage.load(path), path := tmp_path / "model.json")
        assert json.loads(path.read_text())["version"] == storage.VERSION
    with pytest.raises(SystemExit):
        main(["predict", str(path), str(HERE.parents[1] / "examples/penguins.csv"), "--json"])
    found = json.loads(capsys.readouterr().out)["predictions"]
    close = [pytest.approx(one, rel=1e-12) if isinstance(one, float) else one for one in expected]
    assert found[::12] == close
