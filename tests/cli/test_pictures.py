import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize(("name", "start"), [("p.png", b"\x89PNG"), ("p.gif", b"GIF")])
def test_minimize_draws_its_steps(talweg, name, start):
    run = talweg(
        "minimize",
        "w^2",
        "--start",
        5,
        "--learning-rate",
        "0.1,0.6",
        "--max-iter",
        2,
        "--plot",
        name,
    )
    assert run.status == 0
    assert Path(name).read_bytes().startswith(start)


def test_the_report_of_a_fit_has_its_table_with_names_escaped(talweg):
    Path("t.csv").write_text("y,<b>x\n1,0\n3,1\n4,2\n")
    assert talweg("fit", "t.csv", "--target", "y", "--report", "r.html").status == 0
    page = Path("r.html").read_text()
    assert "<td>&lt;b&gt;x</td><td>1.5" in page
    assert (page.count("<img"), page.count("<b>")) == (2, 0)


def test_a_bad_suffix_is_refused_before_any_work(talweg):
    run = talweg("fit", "absent.csv", "--target", "y", "--plot", "p.doc")
    assert run.status == 2
    assert "p.doc" in run.err


def test_without_matplotlib_the_message_says_what_to_install(tmp_path):
    script = "import sys; sys.modules['matplotlib'] = None; from talweg.cli import main; main()"
    command = [sys.executable, "-c", script, "minimize", "w^2", "--plot", tmp_path / "p.png"]
    run = subprocess.run(command, capture_output=True, text=True)
    assert (run.returncode, run.stdout) == (2, "")
    assert "pip install matplotlib" in run.stderr
