"""The manual's code, the examples, the picture script and the docstrings' examples all run."""

import doctest
import importlib
import itertools
import linecache
import re
import runpy
import shlex
import shutil
from pathlib import Path

import matplotlib
import pytest
from matplotlib import pyplot

from talweg.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
DOCUMENTED = [path for path in sorted(ROOT.glob("src/**/*.py")) if b">>> " in path.read_bytes()]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE

pytestmark = pytest.mark.filterwarnings("ignore::talweg.ConvergenceWarning")


def name(path):
    return path.relative_to(ROOT).as_posix()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Work in an empty folder with a copy of the examples, and open no window."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    monkeypatch.setattr(pyplot, "show", lambda: None)
    yield
    pyplot.close("all")


def run_page(page):
    text, namespace = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    for match in FENCE.finditer(text):
        language, code = match.groups()
        line = text.count("\n", 0, match.start(2))
        if language == "sh":
            run_commands(code)
        elif language == "python" and ">>> " in code:
            test = doctest.DocTestParser().get_doctest(code, {}, page.name, str(page), line)
            test.globs, complaints = namespace, []
            doctest.DocTestRunner(optionflags=FLAGS).run(test, None, complaints.append, False)
            assert not complaints, "".join(complaints)
        elif language == "python":
            source, cell = "\n" * line + code, f"<{page.name} at line {line}>"
            linecache.cache[cell] = (
                len(source),
                None,
                source.splitlines(True),
                cell,
            )  # as a notebook
            exec(compile(source, cell, "exec"), namespace)


def run_commands(code):
    for line in code.replace("\\\n", " ").splitlines():
        if line.startswith("talweg "):
            words = shlex.split(line, comments=True)[1:]
            with pytest.raises(SystemExit) as exit:
                main(list(itertools.takewhile(lambda word: word not in ("|", ">"), words)))
            assert exit.value.code in (0, 1), line  # 1 is a verdict other than "converged".


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_a_page_runs(page):
    run_page(page)


@pytest.mark.parametrize(
    "block", ["python\n>>> 1 + 1\n3", "python\nassert 1 == 2", "sh\ntalweg minimize 'w +'"]
)
def test_a_wrong_page_fails(block):
    page = Path("page.md")
    page.write_text(f"```{block}\n```\n")
    with pytest.raises(AssertionError):
        run_page(page)


def prose(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_somewhere(page):
    text = re.sub(r"`[^`\n]*`", "", prose(page))
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", prose(target), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


@pytest.mark.parametrize("source", DOCUMENTED, ids=name)
def test_docstrings(source):
    parts = source.relative_to(ROOT / "src").with_suffix("").parts
    module = importlib.import_module(".".join(parts).removesuffix(".__init__"))
    failed, attempted = doctest.testmod(module, optionflags=FLAGS)
    assert attempted and not failed


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=name)
def test_an_example_finds_its_answer(example):
    found = runpy.run_path(f"examples/{example.name}", run_name="__main__")
    assert found["result"].converged if "result" in found else found["accuracy"] > 0.95


def test_the_script_makes_every_picture():
    made = Path("made")
    made.mkdir()
    runpy.run_path(str(ROOT / "docs/pictures/make.py"))["main"](made)
    kept = {path.name for path in ROOT.glob("docs/pictures/*.*")} - {"make.py"}
    assert {path.name for path in made.iterdir()} == kept
